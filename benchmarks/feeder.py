"""Prints how many records a second the trainer's input gives of a pretraining dataset: `DIR`."""

import sys
import time

from shardmill.dataset.reading import open_dataset
from shardmill.training.feeding.batches import batches
from shardmill.training.feeding.order import Grouping
from shardmill.training.tasks.pretraining import Pretraining

BATCH, WARM_UP, BATCHES = 32, 100, 1500

(split,) = open_dataset(sys.argv[1]).splits("train")
names = (*Pretraining.token_features, *Pretraining.other_features)
stream = iter(batches(split, names, BATCH, seed=0, grouping=Grouping(BATCH, 32)))
for number in range(WARM_UP + BATCHES):
    if number == WARM_UP:
        started = time.monotonic()
    next(stream)
print(BATCH * BATCHES / (time.monotonic() - started))
