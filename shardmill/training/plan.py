"""Works out a run's updates and rates before it starts, and says so."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Self

from shardmill.builds.outline import describe_layout, record_noun
from shardmill.config.training import TrainerConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, counted
from shardmill.models.spec import ModelSpec
from shardmill.training.engines.base import Engine
from shardmill.training.model_loading import model_class
from shardmill.training.run_folder import EarlierRun
from shardmill.training.task_model import TaskModel

_BASE_WIDTH = 768


def _layout(replicas: int, config: TrainerConfig) -> str:
    micro_batches = counted(config.gradient_accumulation_steps, "micro-batch")
    return f"{counted(replicas, 'replica')} x {micro_batches}"


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """The updates of a `first_phase` have a schedule of their own, and are never evaluated."""

    config: TrainerConfig
    spec: ModelSpec
    examples: int
    replicas: int
    updates: int
    first_phase: int = 0

    @classmethod
    def make(cls, config: TrainerConfig, spec: ModelSpec, examples: int, replicas: int) -> Self:
        size, parts = config.train_batch_size, replicas * config.gradient_accumulation_steps
        if size % parts:
            raise ShardmillError(
                f"--train_batch_size={size} cannot be divided among {_layout(replicas, config)}. "
                f"Make it a multiple of {parts}."
            )
        epochs = config.num_train_epochs or model_class(spec.task).default_epochs
        if not (config.num_train_steps or epochs):
            raise ShardmillError(
                f"There is no usual length for {spec.task}. Pass --num_train_steps or "
                f"--num_train_epochs; an epoch is {math.ceil(examples / size):,} updates."
            )
        updates = config.num_train_steps or math.ceil((epochs or 0) * examples / size)
        return cls(config, spec, examples, replicas, updates)

    def in_phases(self, share: float, earlier: EarlierRun | None) -> Self:
        """Makes a `share` of the updates a first phase. One that has ended is never taken up."""
        count = math.floor(share * self.updates)
        if earlier and 0 < share < 1:
            before, step = earlier.description["first_phase_updates"], earlier.progress.step
            count = before if step > before else max(count, step)
            if count == self.updates:
                raise ShardmillError(
                    f"All {step:,} updates so far were of the first phase. Raise "
                    "--num_train_steps, so that there is a second."
                )
        return dataclasses.replace(self, first_phase=count)

    @property
    def peak_rate(self) -> float:
        """By default BERT's and ALBERT's own rates, raised for narrower models."""
        config, narrowing = self.config, max(1, _BASE_WIDTH / self.spec.encoder.hidden_size)
        if config.learning_rate is not None:
            return config.learning_rate
        if config.optimizer == "lamb":
            rate = 0.00176 * math.sqrt(config.train_batch_size / 4096) * narrowing
        elif config.starts_trained:
            rate = (
                self._model.optimizer_defaults(self.spec.objective).learning_rate * narrowing**1.5
            )
            if narrowing == 1:
                return float(rate)
        else:
            rate = 1e-4 * narrowing
        return float(f"{rate:.1g}")

    def _warmup(self, updates: int) -> int:
        return round((self.config.warmup_proportion or 0) * updates)

    @property
    def eval_steps(self) -> int:
        epoch = math.ceil(self.examples / self.config.train_batch_size)
        return self.config.eval_steps or min(max(epoch, 50), 1000)

    def rate(self, update: int) -> float:
        """Returns the learning rate of an update. They count from 1, and none has the rate 0."""
        length = self.first_phase
        if update > self.first_phase:
            update, length = update - self.first_phase, self.updates - self.first_phase
        if update <= (warmup := self._warmup(length)):
            return self.peak_rate * update / warmup
        if self.config.decay == "none":
            return self.peak_rate
        if self.config.decay == "wsd":
            falling = min(round(self.config.decay_proportion * length), length - warmup)
            gone = max(0, update - (length - falling)) / (falling + 1)
            return self.peak_rate * (1 - math.sqrt(gone))
        return self.peak_rate * (length - update + 1) / (length - warmup)

    def sentences(self, dataset: Dataset, split: Split, engine: Engine) -> Iterator[str]:
        config, size, unit = (
            self.config,
            self.config.train_batch_size,
            record_noun(dataset.manifest),
        )
        yield (
            f"Data: {self.spec.task}, {counted(split.examples, unit)} of length "
            f"{self.spec.max_seq_length}, from {dataset.root}{describe_layout(dataset.manifest)}."
        )
        yield f"Devices: {engine.describe()}; {config.precision}."
        layout = f"{_layout(self.replicas, config)} x {self._micro_size}"
        yield f"Batch: {counted(size, unit)}" + (
            f" = {layout}." if size > self._micro_size else "."
        )
        epochs = self.updates * size / self.examples
        if config.num_train_steps:
            yield f"Updates: {self.updates:,} x {counted(size, unit)} = {epochs:,.2f} epochs."
        else:
            asked = config.num_train_epochs or self._model.default_epochs
            seen = f"{counted(asked or 0, 'epoch')} x {counted(self.examples, unit)}"
            yield f"Updates: {seen} / {size:,} = {self.updates:,}."
        late = f"constant, and falling to zero over the last {config.decay_proportion:.0%}"
        then = {"linear": "falling to zero", "none": "constant", "wsd": late}[config.decay]
        yield (
            f"Optimizer: {config.optimizer}, its rate reaching {self.peak_rate:g} at update "
            f"{max(1, self._warmup(self.first_phase or self.updates)):,}, then {then}."
        )
        if 0 < self.first_phase < self.updates:
            yield (
                f"A second phase follows update {self.first_phase:,}. There the rate starts "
                "again, and evaluations begin."
            )

    def warnings(self, engine: Engine) -> Iterator[str]:
        """On a CPU, the system ends a process that takes too much, with no chance for advice."""
        encoder, length = self.spec.encoder, self.spec.max_seq_length
        layers = 1 if self.config.gradient_checkpointing else encoder.num_hidden_layers
        floats = 17 * encoder.hidden_size + 3 * encoder.num_attention_heads * length
        tokens = length * self._model.encoder_inputs(self.spec) * self._micro_size * self.replicas
        needed = 4 * floats * layers * tokens / engine.workers
        with contextlib.suppress(ValueError, OSError):
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            if engine.kind == "CPU" and needed > 0.8 * memory:
                yield (
                    f"A batch of full length needs about {needed / 1e9:,.0f} GB, and this machine "
                    f"has {memory / 1e9:,.0f}. {self.to_save_memory}"
                )

    @property
    def to_save_memory(self) -> str:
        more = 2 * self.config.gradient_accumulation_steps
        return (
            f"Pass --gradient_accumulation_steps={more} or more, or --gradient_checkpointing: "
            "neither changes the update. A mixed --precision, a lower --eval_batch_size or a "
            "shorter dataset also helps."
        )

    @property
    def _model(self) -> type[TaskModel]:
        return model_class(self.spec.task)

    @property
    def _micro_size(self) -> int:
        parts = self.replicas * self.config.gradient_accumulation_steps
        return self.config.train_batch_size // parts
