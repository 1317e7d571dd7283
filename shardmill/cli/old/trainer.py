"""What the training scripts share. Datasets and the run go in `shardmill/` under their output."""

import dataclasses
import functools
import json
import logging
import os
import re
from collections.abc import Mapping
from typing import Any

import shardmill
from shardmill import files
from shardmill.builds.output_dir import ConflictingBuild
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.scripts import ALBERT, TF2
from shardmill.cli.printing import summarize
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import RUN, TOKENIZER
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.exporters.albert_tf2 import write_h5
from shardmill.exporters.command import publish_folder
from shardmill.exporters.tf1 import write_checkpoint
from shardmill.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from shardmill.models.checkpoints.locating import latest_checkpoint
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer

WORK, H5 = "shardmill", "tf2_model.h5"
_LENGTHS = ("num_train_steps", "train_step", "num_train_epochs")
_STRATEGIES = {"one": "one_device", "mirror": "mirrored"}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ScriptTrainer:
    flags: ScriptFlags
    folder: str

    def __post_init__(self) -> None:
        """Checks the training flags, so that a mistake is found before any data is prepared."""
        if not (self.flags.do_train or "train" in (self.flags.mode or "")):
            return
        if not (self._start or self.config_file):
            raise ShardmillError("There is no model. Pass its config file, or --init_checkpoint.")
        for name, value in self.flags.pick(*_LENGTHS).items():
            if not value > 0:
                raise ShardmillError(f"--{name} is {value:g}, which trains nothing. Raise it.")
        for pair in ({"train_step", "num_train_epochs"}, {"warmup_step", "warmup_proportion"}):
            if pair <= {*self.flags.given}:
                raise ShardmillError(f"Pass --{' or --'.join(sorted(pair))}, not both.")
        if self._has_old_scripts_model():
            raise ShardmillError(
                f"{self.path()} holds a checkpoint that the old script wrote, which cannot be "
                "resumed. Choose another folder, and give that one as --init_checkpoint."
            )

    def path(self, *names: str) -> str:
        return files.join(files.locate(self.folder), *names)

    @property
    def _start(self) -> str | None:
        return self.flags.init_checkpoint or self.flags.albert_hub_module_handle or None

    @property
    def config_file(self) -> str | None:
        return self.flags.bert_config_file or self.flags.albert_config_file or None

    @functools.cached_property
    def checkpoint(self) -> Checkpoint | None:
        return open_checkpoint(self._start, self.config_file) if self._start else None

    def tokenizer(self) -> str:
        """Returns the tokenizer's path, padding its vocabulary to the checkpoint's if needed."""
        start = self.checkpoint
        if start and start.tokenizer and not (self.flags.vocab_file or self.flags.spm_model_file):
            return self.keep_tokenizer(start.tokenizer)
        given = self.flags.tokenizer
        if start is None or start.tokenizer:
            return given
        own = read_tokenizer(given)[0]
        spare = [f"[unused{n}]" for n in range(own.vocab_size, start.spec.encoder.vocab_size)]
        if not spare:
            return given
        _log.warning("The checkpoint has %d more embeddings than %s has pieces.", len(spare), given)
        return self.keep_tokenizer(own.with_markers(spare))

    def keep_tokenizer(self, tokenizer: Tokenizer) -> str:
        tokenizer.write_to(self.path(WORK, TOKENIZER))
        return self.path(WORK, TOKENIZER)

    def adopt(self, **settings: Any) -> Dataset:
        """Returns a dataset of the script's records, which are read again only if they changed."""
        settings |= self.flags.pick("max_bad_fraction")
        config = shardmill.MergeConfig(**settings, output_dir=self.path(WORK, "adopted"), link=True)
        try:
            manifest = shardmill.merge(config)
        except ConflictingBuild:
            manifest = shardmill.merge(dataclasses.replace(config, overwrite=True))
        summarize(manifest, config.output_dir)
        for name in ("max_seq_length", "max_predictions_per_seq"):
            if name in self.flags.given and (asked := getattr(self.flags, name)) != manifest[name]:
                raise ShardmillError(
                    f"--{name} is {asked}, but the records have {manifest[name]}. Change it."
                )
        return open_dataset(config.output_dir)

    def train(self, dataset: Dataset, **settings: Any) -> None:
        """Trains, and saves the model in the script's format. `settings` override the flags."""
        flags = self.flags
        names = ("train_batch_size", "learning_rate", "optimizer", "weight_decay", "adam_epsilon")
        more = ("warmup_proportion", "save_checkpoints_steps", "gradient_accumulation_steps")
        settings = flags.pick(*names, *more, "overwrite", random_seed="seed") | settings
        steps = flags.num_train_steps or flags.train_step or settings.get("num_train_steps")
        if not steps or "num_train_epochs" in flags.given:
            examples = dataset.manifest["train_data_size"] * flags.num_train_epochs
            steps = max(1, int(examples / max(1, flags.train_batch_size)))
        warmup = flags.num_warmup_steps if flags.warmup_step is None else flags.warmup_step
        if warmup is not None:
            settings.setdefault("warmup_proportion", min(1, warmup / steps))
            # A run that ends within its warm-up never reaches the full rate.
            settings["learning_rate"] *= min(1, steps / max(1, warmup))
        settings["num_train_steps"] = steps
        config = shardmill.TrainConfig(
            **self._devices(flags.eval_batch_size) | settings,
            data_dir=dataset.root,
            output_dir=self.path(WORK, "run"),
            init_checkpoint=self._start,
            model_config=self.config_file,
        )
        kept = shardmill.train(config)["step"]
        if kept != steps:
            _log.warning(f"What is saved as the last model is that of update {kept:,}, the best.")
        publish_folder(self.path(), functools.partial(self._write_old_model, steps, kept))

    def _has_old_scripts_model(self) -> bool:
        present = any(files.exists(self.path(name)) for name in ("checkpoint", H5))
        return present and not files.exists(self.path(WORK, "run", RUN))

    def _write_old_model(self, steps: int, kept: int, staging: str) -> None:
        checkpoint = open_checkpoint(self.path(WORK, "run"))
        if self.flags.dialect == TF2:
            write_h5(checkpoint, files.join(staging, H5), heads=False)
            return
        if self.flags.dialect == ALBERT:
            write_checkpoint(checkpoint, staging, "model.ckpt-best", kept)
        write_checkpoint(checkpoint, staging, f"model.ckpt-{steps}", kept)
        for name in (name for name in os.listdir(staging) if name.endswith(".json")):
            if "shardmill" not in (files.read_json(self.path(name)) or {"shardmill": 0}):
                files.remove([files.join(staging, name)])  # The user's own config stays.

    def model(self, batch_size: int | None, dataset: Dataset, split: str) -> dict[str, Any]:
        """Returns the settings that run the folder's latest model, or else the initial one."""
        settings = self._devices(batch_size)
        settings |= {"data_dir": dataset.root, "split": split, "model_dir": self.path(WORK, "run")}
        if files.exists(self.path(WORK, "run", RUN)):
            return settings
        theirs = self.path() if self._has_old_scripts_model() else self._start
        if not theirs:
            raise ShardmillError(
                f"{self.path()} holds no model. Train one first, or pass --init_checkpoint."
            )
        return settings | {"model_dir": theirs, "model_config": self.config_file}

    @property
    def step(self) -> int:
        if run := files.read_json(self.path(WORK, "run", RUN)):
            return int(run["updates"])
        found = re.search(r"-(\d+)$", latest_checkpoint(self.path()) or "")
        return int(found[1]) if found else 0

    def write_scores(self, scores: Mapping[str, Any], **old_names: str) -> None:
        """Writes `eval_results.txt`, with each score also under the script's name for it."""
        print(json.dumps(scores))
        both = {old: scores[ours] for old, ours in old_names.items() if ours in scores}
        both |= {**scores, "global_step": self.step}
        lines = (f"{name} = {value}\n" for name, value in sorted(both.items()))
        files.publish(self.path("eval_results.txt"), "".join(lines).encode())

    def _devices(self, batch_size: int | None) -> dict[str, Any]:
        flags = self.flags
        settings = flags.pick(xla="enable_xla") | (
            {"eval_batch_size": batch_size} if batch_size else {}
        )
        if flags.use_tpu:
            return settings | {"tpu": flags.tpu_name or flags.master or "local"}
        if unused := [name for name in ("tpu_name", "master") if name in flags.given]:
            raise ShardmillError(
                f"--{unused[0]} is only for --use_tpu. Pass that, or leave it out."
            )
        return settings | {"strategy": _STRATEGIES.get(flags.strategy_type, "one_device")}
