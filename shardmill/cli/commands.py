"""The table of commands. Each loads its heavy libraries only when it runs."""

import dataclasses
import functools
from collections.abc import Callable

import shardmill
from shardmill.cli import printing
from shardmill.config.corpus import CorpusConfig
from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.config.distillation import DistillConfig
from shardmill.config.prepare import OutputConfig, PrepareConfig, RunOptions
from shardmill.config.serving import ExportConfig
from shardmill.config.settings import Config, Setting, SettingRules
from shardmill.config.tools import (
    ExportDatasetConfig,
    InspectConfig,
    MergeConfig,
    ReportConfig,
    VerifyConfig,
)
from shardmill.config.vocab import VocabConfig
from shardmill.tasks import registry

_JOB_HELP = "A YAML or TOML file of settings, whose keys are the names of flags. Flags overrule it."
JOB_SETTING = Setting("config", str, True, False, None, SettingRules(_JOB_HELP, recorded=False))


@dataclasses.dataclass(frozen=True)
class Command:
    """A CLI command. `run` takes its config and, if it runs a `pipeline`, its `RunOptions`."""

    name: str
    config: type[Config]
    run: Callable[..., None]
    example: str

    @property
    def pipeline(self) -> bool:
        return issubclass(self.config, OutputConfig | VocabConfig)

    @property
    def purpose(self) -> str:
        return (self.config.__doc__ or "").splitlines()[0]

    @property
    def positional(self) -> Setting | None:
        return next((one for one in self.config.settings() if one.rules.positional), None)

    def settings(self) -> list[Setting]:
        """Returns every flag: first the required ones, then the command's own, then the shared."""
        shared = (
            PrepareConfig.settings()
            if issubclass(self.config, OutputConfig)
            else DeviceConfig.settings() + JobConfig.settings()
        )
        ordered = sorted(
            self.config.settings(),
            key=lambda s: (not s.rules.positional, not s.required, s in shared),
        )
        return ordered + (RunOptions.settings() if self.pipeline else []) + [JOB_SETTING]


@functools.cache
def all_commands() -> dict[str, Command]:
    """Returns each task's `prepare_*` commands, and then those that all tasks share."""
    own = (
        Command(one.name, one.config, printing.prepare(one.function), one.example)
        for task in registry.all_tasks()
        for one in task.commands
    )
    return {command.name: command for command in (*own, *_shared_commands())}


def _shared_commands() -> tuple[Command, ...]:
    return (
        Command(
            "prepare_corpus",
            CorpusConfig,
            printing.prepare("shardmill:prepare_corpus"),
            "--input_file='crawl/*.wet.gz' --keep_languages=hi --quality=gopher --output_dir=out",
        ),
        Command(
            "train_vocab",
            VocabConfig,
            printing.train_vocab,
            "--input_file='corpus/*.txt' --vocab_size=30000 --output_dir=vocab",
        ),
        Command("inspect", InspectConfig, printing.inspect, "out --split=dev --limit=5"),
        Command("verify", VerifyConfig, printing.verify, "out"),
        Command(
            "report",
            ReportConfig,
            printing.path_from("report"),
            "out run --output_file=report.html",
        ),
        Command("merge", MergeConfig, printing.merge, "first second --output_dir=both"),
        Command(
            "export_dataset",
            ExportDatasetConfig,
            printing.path_from("export_dataset"),
            "out --format=megatron --output_dir=for_megatron",
        ),
        Command(
            "train",
            shardmill.TrainConfig,
            printing.as_json("train"),
            "--data_dir=out --init_checkpoint=albert/albert-base-v2 --output_dir=run",
        ),
        Command(
            "sweep",
            shardmill.SweepConfig,
            printing.as_json("sweep"),
            "--data_dir=out --init_checkpoint=albert/albert-base-v2 --grid=learning_rate=1e-5,3e-5 "
            "--grid=random_seed=1,2,3 --output_dir=runs",
        ),
        Command(
            "distill",
            DistillConfig,
            printing.as_json("distill"),
            "--data_dir=out --teacher=run --teacher_layers=4,8,12 --output_dir=student",
        ),
        Command(
            "evaluate",
            shardmill.EvaluateConfig,
            printing.as_json("evaluate"),
            "--model_dir=run --data_dir=out",
        ),
        Command(
            "predict",
            shardmill.PredictConfig,
            printing.predict,
            "--model_dir=run --input_file=new.csv --output_dir=answers",
        ),
        Command(
            "predict_dataset",
            shardmill.PredictDatasetConfig,
            printing.predict_dataset,
            "--model_dir=run --input_file='corpus/*.jsonl' --output_dir=answers",
        ),
        Command(
            "export",
            ExportConfig,
            printing.path_from("export"),
            "--model_dir=run --format=huggingface --output_dir=exported",
        ),
        Command("serve", shardmill.ServeConfig, printing.serve, "--model_dir=run --port=8501"),
    )
