"""Keeps batches ready on the devices, from a thread of its own."""

import collections
import concurrent.futures
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardmill.data.loader import BatchReader, LoaderOptions
from shardmill.dataset.reading import Dataset, Split
from shardmill.rng import keys_at
from shardmill.training.engines.base import Engine
from shardmill.training.model_inputs import for_devices, select
from shardmill.training.plan import TrainingPlan
from shardmill.training.replica import DROPOUT_SEED
from shardmill.training.task_model import Objective, Outputs, TaskModel

_BATCHES_AHEAD = 16


class FedBatch(NamedTuple):
    """`tokens` and `flops` are those of this worker's rows."""

    on_devices: Any
    tokens: int
    flops: float


def training_batches(
    dataset: Dataset,
    split: Split,
    model: TaskModel,
    objective: Objective,
    engine: Engine,
    plan: TrainingPlan,
    first: int,
) -> Iterator[FedBatch]:
    """Yields this worker's share of each update's batch, from update `first` on."""
    config, length = plan.config, model.spec.max_seq_length
    options = LoaderOptions(
        batch_size=config.train_batch_size,
        seed=config.random_seed,
        stop=plan.updates * config.train_batch_size,
        rank=engine.worker,
        world_size=engine.workers,
        length_buckets=config.length_buckets,
    )
    reader = BatchReader(dataset, split, options)
    names = (*model.token_features, *model.other_features, *objective.stored_features)
    for step, (stored, positions) in enumerate(reader.read(first), first):
        batch: Outputs = select(stored, names)
        lengths = model.lengths(batch)
        if config.length_buckets and engine.workers > 1:  # All must choose the same shapes.
            batch = model.trimmed(batch, engine.trimmed_length(reader.longest(step), length))
        elif config.length_buckets:
            batch = model.trimmed(batch, engine.trimmed_length(int(lengths.max()), length))
            batch = model.without_empty_targets(batch)
        seeds = keys_at(config.random_seed, "dropout", positions).astype(np.uint32)
        on_devices = engine.put(for_devices(batch) | {DROPOUT_SEED: seeds})
        yield FedBatch(on_devices, int(lengths.sum()), objective.training_flops(batch))


class Prefetcher:
    """Works ahead in an iterator. An error there is raised when its turn comes."""

    def __init__(self, batches: Iterator[FedBatch]) -> None:
        self._batches, self._pool = batches, concurrent.futures.ThreadPoolExecutor(1, "input")
        self._ahead = collections.deque(self._submit() for _ in range(_BATCHES_AHEAD))

    def next(self) -> FedBatch:
        self._ahead.append(self._submit())
        return self._ahead.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _submit(self) -> concurrent.futures.Future[FedBatch]:
        return self._pool.submit(next, self._batches)
