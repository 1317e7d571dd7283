"""Runs a model over a split. Outputs come to the host by example, the same on any devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.dataset.reading import Dataset, Split
from shardmill.training.devices import Devices
from shardmill.training.feeding.batches import batches
from shardmill.training.feeding.order import POSITION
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

    def run(self, split: Split, sample: Sample | None = None) -> Iterator[Outputs]:
        """Yields the outputs for a sample, or for the whole split in its order."""
        return self._task.infer(self, split, sample)

    def outputs(self, split: Split, sample: Sample | None = None) -> Iterator[Outputs]:
        count, seed = dataclasses.astuple(sample or Sample(split.examples))
        size = min(self._size, -(-count // self._devices.replicas))
        read = functools.partial(batches, split, self._names(split), size, seed=seed)
        return self._first(map(self._step, self._devices.distribute(read)), count)

    def features(self, split: Split, sample: Sample | None) -> Iterator[Outputs]:
        count, seed = dataclasses.astuple(sample or Sample(split.examples))
        return self._first(
            iter(batches(split, self._names(split), min(self._size, count), seed=seed)), count
        )

    def outputs_of(self, features: Outputs) -> Outputs:
        count, results = len(features["input_ids"]), []
        for start in range(0, count, self._size * self._devices.replicas):

            def share(context: Any, start: int = start) -> Features:
                places = (
                    start + context.replica_id_in_sync_group * self._size + np.arange(self._size)
                )
                own = {name: rows[np.minimum(places, count - 1)] for name, rows in features.items()}
                return {
                    name: tf.constant(rows) for name, rows in (own | {POSITION: places}).items()
                }

            shares = self._devices.strategy.experimental_distribute_values_from_function(share)
            results.append(self._step(shares))
        joined = {name: np.concatenate([one[name] for one in results]) for name in results[0]}
        order = np.argsort(joined.pop(POSITION))[:count]
        return {name: rows[order] for name, rows in joined.items()}

    def _names(self, split: Split) -> tuple[str, ...]:
        task = self._task
        optional = (name for name in task.optional_features if name in split.features)
        return (*task.token_features, *task.other_features, *task.decoding_features, *optional)

    def _first(self, stream: Iterator[Features], count: int) -> Iterator[Outputs]:
        done = 0
        while done < count:
            outputs = {name: rows.numpy() for name, rows in next(stream).items()}
            # The last batch runs on into the next epoch, so that all have one shape.
            order = np.argsort(outputs[POSITION])[: count - done]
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
            for outputs in self.run(split, sample):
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
