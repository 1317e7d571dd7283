"""Writes the reference pages that follow from the configs and schemas: `make docs`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shardmill.cli.commands import JOB_SETTING, all_commands
from shardmill.cli.help import default_text, explanation, placeholder
from shardmill.config.devices import JobConfig
from shardmill.config.distillation import DistillConfig
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.settings import Setting
from shardmill.config.training import TrainerConfig
from shardmill.features.packing import max_examples
from shardmill.features.schema import Feature, Schema
from shardmill.tasks import registry
from shardmill.tasks.records import REFERENCE_LENGTH, REFERENCE_PREDICTIONS

_NOTICE = "<!-- Written by `make docs`. Change the source, not this page. -->"
_SHAPES = {
    (): "scalar",
    (1,): "[1]",
    (REFERENCE_LENGTH,): "[L]",
    (REFERENCE_PREDICTIONS,): "[P]",
    (max_examples(REFERENCE_LENGTH),): "[K]",
    **{(rows, REFERENCE_LENGTH): f"[{rows}, L]" for rows in (3, 4)},
}
_LIKE = {"sweep": "train", "predict_dataset": "predict"}
_BUT = {"predict_dataset": " that are for raw files"}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _flag_table(settings: Iterable[Setting]) -> str:
    rows = ([f"`--{s.name}={placeholder(s)}`", default_text(s), explanation(s)] for s in settings)
    return _table(["flag", "default", "meaning"], rows)


def _flags() -> Iterator[str]:
    yield "# Flags"
    yield (
        "`shardmill COMMAND --help` prints the same. A switch can be written `--overwrite`, "
        "`--nooverwrite` or `--overwrite=false`, and choices ignore case. A flag that takes a "
        "list can be repeated. In Python, a flag is "
        "the field of the same name in [the command's config](api.md)."
    )
    yield "## Every command"
    yield _flag_table([JOB_SETTING])
    shared = [*PrepareConfig.settings(), *RunOptions.settings()]
    yield "## Every `prepare_*` command"
    yield _flag_table(shared)
    yield (
        "`prepare_headlines` has lengths of its own, and no `--max_seq_length`. `prepare_corpus` "
        "has only the flags in its own table. "
        "[Beam's own flags](../how-to/clusters.md) are passed on to Beam. Where "
        "a name is both Beam's and ours, it is ours."
    )
    yield "## `train`, `distill`, `evaluate`, `predict` and `serve`"
    yield _flag_table(JobConfig.settings())
    yield "`serve` has no `--progress`, and a `--strategy` of its own."
    for command in all_commands().values():
        common = shared if issubclass(command.config, PrepareConfig) else JobConfig.settings()
        yield f"## `{command.name}`"
        yield command.purpose
        if command.config is DistillConfig:
            yield "It has `train`'s flags, but for those of tables and headlines, and:"
            common = TrainerConfig.settings()
        if like := _LIKE.get(command.name):
            yield f"It has the flags of `{like}`{_BUT.get(command.name, '')}, and:"
            common = all_commands()[like].settings()
        yield _flag_table(s for s in command.settings() if s not in (*common, JOB_SETTING))


def _shape(feature: Feature) -> str:
    return _SHAPES.get(feature.shape, str(list(feature.shape))) if feature.padded else "[up to L]"


def _feature_table(schema: Schema) -> str:
    rows = ([f"`{f.name}`", f.dtype, _shape(f), f.help] for f in schema)
    return _table(["feature", "type", "shape", "meaning"], rows)


def _records() -> Iterator[str]:
    yield "# Records"
    yield (
        "A record is a `tf.train.Example` in a TFRecord file, padded to fixed shapes. "
        "The tables show BERT's special tokens, segment ids and padding id of 0. Another tokenizer "
        "brings [its own](../how-to/tokenizers.md#special-and-added-tokens). "
        "L is `max_seq_length` and P is `max_predictions_per_seq`. "
        "[The manifest](format.md#meta_datajson) lists each split's features."
    )
    for task in registry.all_tasks():
        for block in task.records_class().reference():
            yield block if isinstance(block, str) else _feature_table(block)


def pages() -> dict[Path, str]:
    return {
        Path(__file__).parent / "reference" / name: "\n\n".join([_NOTICE, *blocks]) + "\n"
        for name, blocks in (("flags.md", _flags()), ("records.md", _records()))
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
