"""Opens and checks what a run reads: its data, its folder and its devices. It writes nothing."""

import dataclasses
import os
from collections.abc import Mapping

from shardmill import files
from shardmill.config.training import TrainerConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import RUN
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from shardmill.models.checkpoints.locating import MODEL
from shardmill.models.checkpoints.model_folder import spec_from_json
from shardmill.models.config_files import encoder_config_named
from shardmill.models.spec import ModelSpec
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines import start_engine
from shardmill.training.model_loading import model_class, spec_to_train
from shardmill.training.plan import TrainingPlan
from shardmill.training.run_folder import EarlierRun, RunFolder
from shardmill.training.task_model import BestMetric, TaskModel


class RunContext:
    """`models` has the flags, besides `--init_checkpoint`, that name a model which the run reads.

    A run goes on from an `earlier` one, or else starts from its `checkpoint`, or else from nothing.
    """

    def __init__(self, config: TrainerConfig, **models: str) -> None:
        self.dataset = open_dataset(config.data_dir)
        _require_shapes(config, self.dataset)
        self.config = config = _with_defaults(config, self.dataset)
        self.folder = RunFolder(files.locate(config.output_dir))
        _require_own_folder(self.folder, {"init_checkpoint": config.init_checkpoint, **models})
        dev = self.dataset.splits("dev") if self.dataset.names_like("dev") else []
        earlier = None if config.overwrite else self.folder.description()
        dev = [split for split in dev if earlier and split.name in earlier["data"]] or dev
        self.splits = [self.dataset.splits("train")[0], *dev]
        self.scored_splits = self.splits[1:] or self.splits
        self.digests = {split.name: self.dataset.digest_of(split) for split in self.splits}
        self.engine = start_engine(config)
        self.display = ProgressDisplay(config.progress and self.engine.chief, self.dataset.manifest)
        self.checkpoints_seen = self.folder.checkpoints.paths()
        self.earlier: EarlierRun | None = None
        if config.overwrite:
            self.folder.require_replaceable()
        else:
            self.earlier = self.folder.earlier_run(config.recorded(), self.digests)
        self.checkpoint: Checkpoint | None = None
        if config.init_checkpoint and not self.earlier:
            self.checkpoint = open_checkpoint(config.init_checkpoint, config.model_config)

    def spec(self) -> ModelSpec:
        """Returns the earlier run's model, or that of `--init_checkpoint` or `--model_config`."""
        if self.earlier:
            return spec_from_json(self.earlier.description["model"], self.folder.path(RUN))
        if self.checkpoint:
            return spec_to_train(self.dataset, self.checkpoint.spec.encoder, self.checkpoint)
        return spec_to_train(
            self.dataset, encoder_config_named(self.config.model_config or ""), None
        )

    def best_metric(self, task: TaskModel) -> BestMetric:
        if metric := self.config.metric or (
            self.earlier and self.earlier.description.get("metric")
        ):
            return BestMetric.named(metric)
        return (task.legacy_metric if self.earlier else task.best_metric)(self.dataset)

    def plan(
        self, spec: ModelSpec, first_phase: float = 0.0, examples: int | None = None
    ) -> TrainingPlan:
        """`examples` are those of an epoch, if they are not the training split's."""
        examples = examples or self.splits[0].examples
        whole = TrainingPlan.make(self.config, spec, examples, self.engine.replicas)
        return whole.in_phases(first_phase, self.earlier)


def _with_defaults(config: TrainerConfig, dataset: Dataset) -> TrainerConfig:
    model = model_class(dataset.manifest["task"])
    usual = model.optimizer_defaults(model.objective_for(dataset.manifest))
    names = ("warmup_proportion", "max_grad_norm")
    unset = {name: getattr(usual, name) for name in names if getattr(config, name) is None}
    return dataclasses.replace(config, **unset)


def _require_shapes(config: TrainerConfig, dataset: Dataset) -> None:
    for name in ("max_seq_length", "max_predictions_per_seq"):
        asked, actual = getattr(config, name), dataset.manifest.get(name)
        if asked not in (None, actual):
            raise ShardmillError(
                f"The records in {dataset.root} have {name}={actual}, but the trainer was told "
                f"{asked}. Prepare them again, or leave --{name} out."
            )


def _require_own_folder(folder: RunFolder, inputs: Mapping[str, str | None]) -> None:
    if files.exists(folder.root) and not files.is_folder(folder.root):
        raise ShardmillError(f"--output_dir names the file {folder.root}. Name a folder.")
    root = os.path.realpath(folder.root)
    for flag, name in inputs.items():
        start = os.path.realpath(files.locate(name)) if name else ""
        if start == root or f"{start}/".startswith(files.join(root, MODEL, "")):
            raise ShardmillError(
                f"--output_dir holds --{flag}, which the run would replace. Choose another "
                "folder or, to go on with that run, repeat its own command."
            )
