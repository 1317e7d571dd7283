"""Prints how many records a second the trainer's input gives of a pretraining dataset: `DIR`."""

import sys
import time

from shardmill.data.opening import open_dataset
from shardmill.tasks.pretraining.model import PretrainingModel
from shardmill.training.input_pipeline.batches import batches
from shardmill.training.input_pipeline.order import Grouping

BATCH, WARM_UP, BATCHES = 32, 100, 1500

(split,) = open_dataset(sys.argv[1]).splits("train")
names = (*PretrainingModel.token_features, *PretrainingModel.other_features)
stream = iter(batches(split, names, BATCH, seed=0, grouping=Grouping(BATCH, 32)))
for number in range(WARM_UP + BATCHES):
    if number == WARM_UP:
        started = time.monotonic()
    next(stream)
print(BATCH * BATCHES / (time.monotonic() - started))
