"""The table of commands. Each loads its heavy libraries only when it runs."""

import dataclasses
from collections.abc import Callable

from shardmill.cli import printing
from shardmill.config.classification import ClassificationConfig, GlueConfig
from shardmill.config.datasets import InspectConfig, MergeConfig, ReportConfig, VerifyConfig
from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.config.distilling import DistillConfig
from shardmill.config.headlines import HeadlinesConfig
from shardmill.config.inference import EvaluateConfig, PredictConfig
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.config.questions import NqConfig, SquadConfig
from shardmill.config.serving import ExportConfig, ServeConfig
from shardmill.config.settings import Config, Setting
from shardmill.config.tables import TablesConfig
from shardmill.config.training import TrainConfig
from shardmill.config.vocab import VocabConfig


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` takes the config and, if the command runs a `pipeline`, its `RunOptions`."""

    name: str
    config: type[Config]
    run: Callable[..., None]
    example: str

    @property
    def pipeline(self) -> bool:
        return issubclass(self.config, PrepareConfig)

    @property
    def purpose(self) -> str:
        return (self.config.__doc__ or "").splitlines()[0]

    @property
    def positional(self) -> Setting | None:
        return next((one for one in self.config.settings() if one.rules.positional), None)

    def settings(self) -> list[Setting]:
        """Returns every flag: those required, the command's own, and then the shared ones."""
        shared = (
            PrepareConfig.settings()
            if self.pipeline
            else DeviceConfig.settings() + JobConfig.settings()
        )
        ordered = sorted(
            self.config.settings(),
            key=lambda s: (not s.rules.positional, not s.required, s in shared),
        )
        return ordered + (RunOptions.settings() if self.pipeline else [])


COMMANDS = {
    command.name: command
    for command in (
        Command(
            "prepare_pretraining",
            PretrainingConfig,
            printing.building("prepare_pretraining"),
            "--input_file='corpus/*.txt' --tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_glue",
            GlueConfig,
            printing.prepare_glue,
            "--task_name=MRPC --data_dir=glue_data --tokenizer=albert/albert-base-v2 "
            "--output_dir=out",
        ),
        Command(
            "prepare_classification",
            ClassificationConfig,
            printing.building("prepare_classification"),
            "--train_file=train.csv --dev_file=dev.csv --tokenizer=albert/albert-base-v2 "
            "--output_dir=out",
        ),
        Command(
            "prepare_squad",
            SquadConfig,
            printing.building("prepare_squad"),
            "--train_file=train-v2.0.json --dev_file=dev-v2.0.json "
            "--tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_nq",
            NqConfig,
            printing.building("prepare_nq"),
            "--train_file='train/*.jsonl.gz' --dev_file='dev/*.jsonl.gz' "
            "--tokenizer=albert/albert-base-v2 --output_dir=out",
        ),
        Command(
            "prepare_tables",
            TablesConfig,
            printing.building("prepare_tables"),
            "--task_name=sqa --data_dir=sqa --tokenizer=google-bert/bert-base-uncased "
            "--output_dir=out",
        ),
        Command(
            "prepare_headlines",
            HeadlinesConfig,
            printing.building("prepare_headlines"),
            "--train_file=train.json --crawled_articles=crawl "
            "--tokenizer=google-bert/bert-base-uncased --output_dir=out",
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
        Command("merge", MergeConfig, printing.building("merge"), "first second --output_dir=both"),
        Command(
            "train",
            TrainConfig,
            printing.as_json("train"),
            "--data_dir=out --init_checkpoint=albert/albert-base-v2 --output_dir=run",
        ),
        Command(
            "distill",
            DistillConfig,
            printing.as_json("distill"),
            "--data_dir=out --teacher=run --teacher_layers=4,8,12 --output_dir=student",
        ),
        Command(
            "evaluate",
            EvaluateConfig,
            printing.as_json("evaluate"),
            "--model_dir=run --data_dir=out",
        ),
        Command(
            "predict",
            PredictConfig,
            printing.predict,
            "--model_dir=run --input_file=new.csv --output_dir=answers",
        ),
        Command(
            "export",
            ExportConfig,
            printing.path_from("export"),
            "--model_dir=run --format=huggingface --output_dir=exported",
        ),
        Command("serve", ServeConfig, printing.serve, "--model_dir=run --port=8501"),
    )
}
