"""Runs a model over a split. Outputs come to the host by example, the same on any devices."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.dataset.reading import Dataset, Split
from shardmill.features.schema import Examples, Schema
from shardmill.training.devices import Devices
from shardmill.training.input_pipeline.batches import as_parsed, batches
from shardmill.training.input_pipeline.order import POSITION
from shardmill.training.task_model import BatchRunner, EvalSubset, Features, Outputs, TaskModel

TO_SAVE_MEMORY = "Pass a lower --eval_batch_size."


class ModelRunner:
    """`advance` is told of the examples done, and of how many there are.

    `compute` stands in for the task's `outputs`.
    """

    def __init__(
        self,
        task: TaskModel,
        devices: Devices,
        batch_size: int,
        advance: Callable[[int, int], None] = lambda done, count: None,
        compute: Callable[[Features], Features] | None = None,
    ) -> None:
        self._task, self._devices, self._size, self._advance = task, devices, batch_size, advance
        self._outputs = devices.compiled(compute or task.outputs)
        self._step = tf.function(self._gathered, autograph=False, reduce_retracing=not devices.xla)

    def run(self, split: Split, sample: EvalSubset | None = None) -> Iterator[Outputs]:
        """Yields the outputs for a sample, or for the whole split in its order."""
        count, seed = dataclasses.astuple(sample or EvalSubset(split.examples))
        read = functools.partial(batches, split, self._names(split.features), seed=seed)

        def outputs() -> Iterator[Outputs]:
            size = min(self._size, -(-count // self._devices.replicas))
            shares = self._devices.distribute(functools.partial(read, size))
            return self._first(map(self._step, shares), count)

        def features() -> Iterator[Outputs]:
            return self._first(iter(read(min(self._size, count))), count)

        return self._task.infer(BatchRunner(outputs, features, self.outputs_of))

    def run_examples(self, examples: Examples, schema: Schema) -> Iterator[Outputs]:
        """Does the same for examples that are in no shard."""
        names = self._names([feature.name for feature in schema])
        step, count = self._size * self._devices.replicas, len(examples)

        def features() -> Iterator[Outputs]:
            for start in range(0, count, step):
                columns = examples.batch(start, stop := min(start + step, count)).columns
                yield {f.name: as_parsed(f, columns[f.name]) for f in schema if f.name in names}
                self._advance(stop, count)

        runner = BatchRunner(lambda: map(self.outputs_of, features()), features, self.outputs_of)
        return self._task.infer(runner)

    def outputs_of(self, features: Outputs) -> Outputs:
        """A short batch is filled up to a power of two, since each size is compiled anew."""
        count = len(features[self._task.token_features[0]])
        replicas, results = self._devices.replicas, []
        for start in range(0, count, self._size * replicas):
            size = min(self._size, 1 << ((count - start - 1) // replicas).bit_length())

            def share(context: Any, start: int = start, size: int = size) -> Features:
                places = start + context.replica_id_in_sync_group * size + np.arange(size)
                own = {name: rows[np.minimum(places, count - 1)] for name, rows in features.items()}
                return {
                    name: tf.constant(rows) for name, rows in (own | {POSITION: places}).items()
                }

            shares = self._devices.strategy.experimental_distribute_values_from_function(share)
            results.append(self._step(shares))
        joined = {name: np.concatenate([one[name] for one in results]) for name in results[0]}
        order = np.argsort(joined[POSITION])[:count]
        return {name: rows[order] for name, rows in joined.items()}

    def _names(self, present: Collection[str]) -> tuple[str, ...]:
        task = self._task
        optional = (name for name in task.optional_features if name in present)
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
            bucket = self._devices.bucket(features[self._task.token_features[0]].shape[1])
            outputs = self._outputs(self._task.trimmed(features, bucket))
            return {**outputs, POSITION: features[POSITION]}

        strategy = self._devices.strategy
        shares = strategy.run(on_replica, (batch,))
        return {name: strategy.gather(rows, axis=0) for name, rows in shares.items()}
