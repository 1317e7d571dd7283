"""Runs a model over a split. Outputs come to the host by example, the same on any devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.data.loader import BatchReader, LoaderOptions
from shardmill.dataset.reading import Dataset, Split
from shardmill.evaluation.scores import mean_over_splits
from shardmill.features.schema import Examples, Schema
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.training.engines.base import Runtime
from shardmill.training.model_inputs import POSITION, for_devices, select
from shardmill.training.task_model import EvalSubset, Features, Outputs, TaskModel

TO_SAVE_MEMORY = "Pass a lower --eval_batch_size."
_SORTED_BATCHES = 16  # Predictions run by length within this many batches, to save on padding.


class ModelRunner:
    """`batch_size` is for each device. `advance` is told of the examples done, and of their number.

    `compute` stands in for the model's `outputs`, and may also read the `other_weights`.
    """

    def __init__(
        self,
        model: TaskModel,
        engine: Runtime,
        batch_size: int,
        advance: Callable[[int, int], None] = lambda done, count: None,
        compute: Callable[[Features], Features] | None = None,
        other_weights: Sequence[Any] = (),
    ) -> None:
        self._model, self._engine, self._advance = model, engine, advance
        self._size = batch_size * engine.replicas
        weights = {id(one): one for one in (*model.weights().values(), *other_weights)}
        self._run = engine.compile_model(
            compute or model.outputs, [*weights.values()], model.token_features
        )
        self._on_devices = (*model.token_features, *model.other_features, EXAMPLE_LENGTHS)
        self._names = (*self._on_devices, *model.decoding_features, *model.optional_features)

    def run(
        self, dataset: Dataset, split: Split, sample: EvalSubset | None = None
    ) -> Iterator[Outputs]:
        """Yields the outputs for a sample, or for the whole split in its order."""
        count, seed = dataclasses.astuple(sample or EvalSubset(split.examples))
        size = self._size * (1 if sample else _SORTED_BATCHES)
        options = LoaderOptions(batch_size=size, seed=seed, stop=count)

        def batches() -> Iterator[Outputs]:
            for batch, positions in BatchReader(dataset, split, options, regroup=False).read():
                real = {name: rows[: len(positions)] for name, rows in batch.items()}
                yield select(real, self._names) | {POSITION: positions}
                self._advance(int(positions[-1]) + 1, count)

        outputs_of = functools.partial(self.outputs_of, least=min(count, self._size))
        return self._model.infer(batches(), outputs_of)

    def run_examples(self, examples: Examples, schema: Schema) -> Iterator[Outputs]:
        """Does the same for examples that are in no shard."""
        count, size = len(examples), self._size * _SORTED_BATCHES

        def batches() -> Iterator[Outputs]:
            for start in range(0, count, size):
                columns = examples.batch(start, stop := min(start + size, count)).columns
                wanted = (feature for feature in schema if feature.name in self._names)
                batch = {
                    f.name: columns[f.name].astype(f.dtype).reshape(-1, *f.shape) for f in wanted
                }
                yield batch | {POSITION: np.arange(start, stop)}
                self._advance(stop, count)

        return self._model.infer(batches(), self.outputs_of)

    def score(
        self,
        dataset: Dataset,
        split: Split,
        most: int | None = None,
        between: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """`between` is called after each batch."""
        sample = self._model.sample(split, most)

        def watched() -> Iterator[Outputs]:
            for outputs in self.run(dataset, split, sample):
                yield outputs
                between()

        return {"examples": sample.examples, **self._model.score(watched(), dataset, split)}

    def score_splits(
        self,
        dataset: Dataset,
        splits: Sequence[Split],
        most: int | None = None,
        between: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        return mean_over_splits({s.name: self.score(dataset, s, most, between) for s in splits})

    def outputs_of(self, features: Outputs, least: int = 1) -> Outputs:
        """Runs any number of examples, and passes on the features that are not the tokens'."""
        model, count = self._model, len(features[POSITION])
        order = np.arange(count)
        if count > self._size:
            order = np.argsort(-model.lengths(features).max(axis=1), kind="stable")
        results = [
            self._run_batch({name: rows[own] for name, rows in features.items()}, least)
            for own in np.split(order, range(self._size, count, self._size))
        ]
        hidden = set(model.token_features) - set(model.shown_features)
        passed_on = {name: rows for name, rows in features.items() if name not in hidden}
        places = np.argsort(order)
        return passed_on | {
            name: np.concatenate([one[name] for one in results])[places] for name in results[0]
        }

    def _run_batch(self, batch: Outputs, least: int) -> Outputs:
        """A short batch is filled up to a power of two, since each size may be compiled anew."""
        model, replicas, count = self._model, self._engine.replicas, len(batch[POSITION])
        size = min(self._size, replicas << ((max(count, least) - 1) // replicas).bit_length())
        rows = np.minimum(np.arange(size), count - 1)
        inputs = {name: batch[name][rows] for name in self._on_devices if name in batch}
        length = inputs[model.token_features[0]].shape[1]
        shorter = self._engine.trimmed_length(int(model.lengths(inputs).max()), length)
        outputs = self._run(for_devices(model.trimmed(inputs, shorter)))
        for name in outputs.keys() & model.token_outputs:
            others = [(0, 0)] * (outputs[name].ndim - 2)
            outputs[name] = np.pad(outputs[name], ((0, 0), (0, length - shorter), *others))
        return {name: values[:count] for name, values in outputs.items()}
