"""Opens and checks what a run reads: its data, its folder and its devices. It writes nothing."""

import dataclasses
import os
from collections.abc import Mapping

from shardmill import files
from shardmill.config.training import TrainerConfig
from shardmill.dataset.folder import RUN
from shardmill.dataset.reading import Dataset, open_dataset
from shardmill.errors import ShardmillError
from shardmill.training.devices import choose_devices
from shardmill.training.display import Display
from shardmill.training.model.architecture import architecture_named
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import spec_to_train
from shardmill.training.running.defaults import defaults_for
from shardmill.training.running.folder import EarlierRun, RunFolder
from shardmill.training.running.plan import Plan
from shardmill.training.weights.locating import MODEL
from shardmill.training.weights.model_folder import spec_from_json
from shardmill.training.weights.sources import Source, open_source


class Setup:
    """`models` has the flags, besides `--init_checkpoint`, that name a model which the run reads.

    A run goes on from an `earlier` one, or else starts from its `source`, or else from nothing.
    """

    def __init__(self, config: TrainerConfig, **models: str) -> None:
        self.dataset = open_dataset(config.data_dir)
        self.config = config = _with_defaults(config, self.dataset)
        _require_shapes(config, self.dataset)
        self.splits = [
            self.dataset.splits(name)[0]
            for name in ("train", "dev")
            if name == "train" or self.dataset.names_like(name)
        ]
        self.digests = {split.name: self.dataset.digest_of(split) for split in self.splits}
        self.folder = RunFolder(files.locate(config.output_dir))
        _require_own_folder(self.folder, {"init_checkpoint": config.init_checkpoint, **models})
        self.devices = choose_devices(config)
        self.display = Display(config.progress and self.devices.chief, self.dataset.manifest)
        self.checkpoints_seen = self.folder.checkpoints.paths()
        self.earlier: EarlierRun | None = None
        if config.overwrite:
            self.folder.require_replaceable()
        else:
            self.earlier = self.folder.earlier_run(config.recorded(), self.digests)
        self.source: Source | None = None
        if config.init_checkpoint and not self.earlier:
            self.source = open_source(config.init_checkpoint, config.model_config)

    def spec(self) -> ModelSpec:
        """Returns the earlier run's model, or that of `--init_checkpoint` or `--model_config`."""
        if self.earlier:
            return spec_from_json(self.earlier.description["model"], self.folder.path(RUN))
        if self.source:
            return spec_to_train(self.dataset, self.source.spec.encoder, self.source)
        return spec_to_train(self.dataset, architecture_named(self.config.model_config or ""), None)

    def plan(self, spec: ModelSpec, first_phase: float = 0.0) -> Plan:
        whole = Plan.make(self.config, spec, self.splits[0], self.devices.replicas)
        return whole.in_phases(first_phase, self.earlier)


def _with_defaults(config: TrainerConfig, dataset: Dataset) -> TrainerConfig:
    usual = defaults_for(dataset.manifest.get("task_name"))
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
