"""The table of commands. Each loads its heavy libraries only when it runs."""

import dataclasses
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from rich.console import Console

import shardmill
from shardmill import files
from shardmill.config.classification import ClassificationConfig, GlueConfig
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.config.questions import NqConfig, SquadConfig
from shardmill.config.settings import Config, Setting
from shardmill.config.tables import TablesConfig
from shardmill.config.training import DeviceConfig, EvaluateConfig, PredictConfig, TrainConfig
from shardmill.config.vocab import VocabConfig
from shardmill.errors import printable

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` takes the config and, if the command runs a `pipeline`, its `RunOptions`."""

    name: str
    config: type[Config]
    run: Callable[..., None]
    example: str
    pipeline: bool = True

    @property
    def purpose(self) -> str:
        return (self.config.__doc__ or "").splitlines()[0]

    def settings(self) -> list[Setting]:
        """Returns every flag: those required, the command's own, and then the shared ones."""
        shared = (PrepareConfig if self.pipeline else DeviceConfig).settings()
        ordered = sorted(self.config.settings(), key=lambda s: (not s.required, s in shared))
        return ordered + (RunOptions.settings() if self.pipeline else [])


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 200)


def _summarize(manifest: dict[str, Any], location: str) -> None:
    from shardmill.dataset.summary import print_estimate, print_summary

    console = _console()
    if manifest.get("dry_run"):
        print_estimate(manifest, location, console)
    if "format_version" not in manifest:
        return
    print_summary(manifest, location, console)
    if not _streams_meet():  # A redirected summary must not hide its warnings.
        for warning in manifest["warnings"]:
            _log.warning(warning)


def _streams_meet() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False


def _preparing(function: str) -> Callable[[PrepareConfig, RunOptions], None]:
    def prepare(config: PrepareConfig, options: RunOptions) -> None:
        _summarize(getattr(shardmill, function)(config, options), config.output_dir)

    return prepare


def _prepare_glue(config: GlueConfig, options: RunOptions) -> None:
    for task, manifest in shardmill.prepare_glue(config, options).items():
        _summarize(manifest, config.output_dir_of(task))


def _train_vocab(config: VocabConfig) -> None:
    from shardmill.vocabulary.summary import print_vocabulary

    print_vocabulary(shardmill.train_vocab(config), config, _console())


def _train(config: TrainConfig) -> None:
    print(json.dumps(shardmill.train(config)))


def _evaluate(config: EvaluateConfig) -> None:
    print(json.dumps(shardmill.evaluate(config)))


def _predict(config: PredictConfig) -> None:
    written = shardmill.predict(config)
    if config.question:  # The answers are few, and are what was asked for.
        for line in files.read_bytes(next(iter(written))).splitlines():
            print(printable(json.dumps(json.loads(line), ensure_ascii=False)))
    for path, count in written.items():
        (_log.info if config.question else print)(f"{count:,} predictions in {printable(path)}")


COMMANDS = {
    command.name: command
    for command in (
        Command(
            "prepare_pretraining",
            PretrainingConfig,
            _preparing("prepare_pretraining"),
            "--input_file='corpus/*.txt' --tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_glue",
            GlueConfig,
            _prepare_glue,
            "--task_name=MRPC --data_dir=glue_data --tokenizer=albert/albert-base-v2 "
            "--output_dir=out",
        ),
        Command(
            "prepare_classification",
            ClassificationConfig,
            _preparing("prepare_classification"),
            "--train_file=train.csv --dev_file=dev.csv --tokenizer=albert/albert-base-v2 "
            "--output_dir=out",
        ),
        Command(
            "prepare_squad",
            SquadConfig,
            _preparing("prepare_squad"),
            "--train_file=train-v2.0.json --dev_file=dev-v2.0.json "
            "--tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_nq",
            NqConfig,
            _preparing("prepare_nq"),
            "--train_file='train/*.jsonl.gz' --dev_file='dev/*.jsonl.gz' "
            "--tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_tables",
            TablesConfig,
            _preparing("prepare_tables"),
            "--task_name=sqa --data_dir=sqa --tokenizer=google-bert/bert-base-uncased "
            "--output_dir=out",
        ),
        Command(
            "train_vocab",
            VocabConfig,
            _train_vocab,
            "--input_file='corpus/*.txt' --vocab_size=30000 --output_dir=vocab",
            pipeline=False,
        ),
        Command(
            "train",
            TrainConfig,
            _train,
            "--data_dir=out --init_checkpoint=albert/albert-base-v2 --output_dir=run",
            pipeline=False,
        ),
        Command(
            "evaluate", EvaluateConfig, _evaluate, "--model_dir=run --data_dir=out", pipeline=False
        ),
        Command(
            "predict",
            PredictConfig,
            _predict,
            "--model_dir=run --input_file=new.csv --output_dir=answers",
            pipeline=False,
        ),
    )
}
