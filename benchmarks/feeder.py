"""Prints the sequences that a dataset gives per CPU-second: `loader DIR` or `tf_dataset DIR`.

It uses only the public API, so that it can also measure an earlier release.
"""

import itertools
import sys
import time

import shardmill

BATCH, WARM_UP, BATCHES = 256, 20, 400

method, folder = sys.argv[1:]
batches = getattr(shardmill.open_dataset(folder), method)(batch_size=BATCH, seed=0, epochs=None)
for number, _ in enumerate(itertools.islice(batches, WARM_UP + BATCHES), 1):
    if number == WARM_UP:
        started = time.process_time()
print(BATCH * BATCHES / (time.process_time() - started))
