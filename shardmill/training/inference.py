"""Runs a model over a split. Outputs come to the host by example, the same on any devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.dataset.reading import Dataset, Split
from shardmill.training.devices import Devices
from shardmill.training.feeding.batches import POSITION, batches
from shardmill.training.tasks.base import Features, Outputs, Sample, Task

TO_SAVE_MEMORY = "Pass a lower --eval_batch_size."


class Inference:
    """`advance` is told of the examples done, and of how many there are."""

    def __init__(
        self, task: Task, devices: Devices, batch_size: int, advance: Callable[[int, int], None]
    ) -> None:
        self._task, self._devices, self._size, self._advance = task, devices, batch_size, advance
        self._outputs = devices.compiled(task.outputs)
        self._step = tf.function(self._gathered, autograph=False)

    def outputs(self, split: Split, sample: Sample | None = None) -> Iterator[Outputs]:
        """Yields the batches of a sample, or of the whole split in its order."""
        task, (count, seed) = self._task, dataclasses.astuple(sample or Sample(split.examples))
        names = (*task.token_features, *task.other_features, *task.decoding_features)
        names += tuple(name for name in task.optional_features if name in split.features)
        size = min(self._size, -(-count // self._devices.replicas))
        stream = iter(
            self._devices.distribute(functools.partial(batches, split, names, size, seed=seed))
        )
        done = 0
        while done < count:
            outputs = {name: rows.numpy() for name, rows in self._step(next(stream)).items()}
            # The last batch runs on into the next epoch, so that all have one shape.
            order = np.argsort(outputs.pop(POSITION))[: count - done]
            done += len(order)
            self._advance(done, count)
            yield {name: rows[order] for name, rows in outputs.items()}

    def score(
        self,
        dataset: Dataset,
        split: Split,
        most: int | None = None,
        between: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """`between` is called after each batch."""
        sample = self._task.sample(split, most)

        def watched() -> Iterator[Outputs]:
            for outputs in self.outputs(split, sample):
                yield outputs
                between()

        return {"examples": sample.examples, **self._task.score(watched(), dataset, split)}

    def _gathered(self, batch: Any) -> Features:
        def on_replica(features: Features) -> Features:
            bucket = self._devices.bucket(features["input_ids"].shape[1])
            outputs = self._outputs(self._task.trimmed(features, bucket))
            return {**outputs, POSITION: features[POSITION]}

        strategy = self._devices.strategy
        shares = strategy.run(on_replica, (batch,))
        return {name: strategy.gather(rows, axis=0) for name, rows in shares.items()}
