"""Writes the reference pages that follow from the configs and schemas: `make docs`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shardmill.cli.commands import COMMANDS
from shardmill.cli.help import default_text, explanation, placeholder
from shardmill.config.devices import JobConfig
from shardmill.config.distilling import DistillConfig
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.settings import Setting
from shardmill.config.training import TrainerConfig
from shardmill.features.classification import classification_schema
from shardmill.features.headlines import Shape
from shardmill.features.natural_questions import NqRecipe
from shardmill.features.packing import most_examples
from shardmill.features.pretraining import pretraining_schema
from shardmill.features.schema import Feature, Schema
from shardmill.features.squad import SquadRecipe
from shardmill.features.tables.layout import table_schema
from shardmill.features.tables.pretraining import table_pretraining_schema
from shardmill.features.tables.questions import ID_CHARS, question_schema
from shardmill.features.windows import Geometry

_NOTICE = "<!-- Written by `make docs`. Change the source, not this page. -->"
_LENGTH, _PREDICTIONS = 512, 77
_SHAPES = {
    (): "scalar",
    (1,): "[1]",
    (_LENGTH,): "[L]",
    (_PREDICTIONS,): "[P]",
    (most_examples(_LENGTH),): "[K]",
}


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
    shared = [*PrepareConfig.settings(), *RunOptions.settings()]
    yield "## Every `prepare_*` command"
    yield _flag_table(shared)
    yield (
        "`prepare_headlines` has lengths of its own, and no `--max_seq_length`. "
        "[Beam's own flags](large_builds.md#dataflow) are passed on to Beam. Where a name is both "
        "Beam's and ours, it is ours."
    )
    yield "## `train`, `distill`, `evaluate`, `predict` and `serve`"
    yield _flag_table(JobConfig.settings())
    yield "`serve` has no `--progress`, and a `--strategy` of its own."
    for command in COMMANDS.values():
        common = shared if command.pipeline else JobConfig.settings()
        yield f"## `{command.name}`"
        yield command.purpose
        if command.config is DistillConfig:
            yield "It has `train`'s flags, but for those of tables and headlines, and:"
            common = TrainerConfig.settings()
        yield _flag_table(s for s in command.settings() if s not in common)


def _shape(feature: Feature) -> str:
    if feature.name == "question_id_ints":
        return f"[{ID_CHARS}]"
    return _SHAPES[feature.shape] if feature.padded else "[up to L]"


def _feature_table(schema: Schema) -> str:
    rows = ([f"`{f.name}`", f.dtype, _shape(f), f.help] for f in schema)
    return _table(["feature", "type", "shape", "meaning"], rows)


def _records() -> Iterator[str]:
    yield "# Records"
    yield (
        "A record is a `tf.train.Example` in a TFRecord file, padded with zeros to fixed shapes. "
        "L is `max_seq_length` and P is `max_predictions_per_seq`. "
        "[The manifest](format.md#meta_datajson) lists each split's features."
    )
    yield "## Pretraining"
    yield _feature_table(pretraining_schema(_LENGTH, _PREDICTIONS))
    yield "### Dynamic and packed"
    yield (
        "A [dynamic](pretraining.md#dynamic-masking) record has only these. The first two are not "
        "padded. K is 1 or, if it is [packed](pretraining.md#packing), L/8 rounded down."
    )
    yield _feature_table(pretraining_schema(_LENGTH, _PREDICTIONS, dynamic=True, packed=True))
    yield (
        "A packed record with static masks has the features of the first table, with its examples "
        "end to end, and the three that have K values here."
    )
    yield "## Classification"
    yield _feature_table(classification_schema(_LENGTH, regression=False))
    yield "For regression, `label_ids` is the score, as a float32."
    geometry = Geometry(_LENGTH, doc_stride=1, max_query_length=1)
    for title, recipe in (("SQuAD", SquadRecipe), ("Natural Questions", NqRecipe)):
        train, dev = (recipe(geometry).schema(training) for training in (True, False))
        yield f"## {title}"
        yield _feature_table(train)
        yield "Dev and test records also have:"
        yield _feature_table(tuple(feature for feature in dev if feature not in train))
    shared, dev = table_schema(_LENGTH), question_schema(_LENGTH, training=False)
    yield "## Tables"
    yield _feature_table(shared)
    yield "Questions and statements also have these, the last only in dev and test:"
    yield _feature_table(dev[len(shared) :])
    yield "Pretraining has these instead:"
    yield _feature_table(table_pretraining_schema(_LENGTH, _PREDICTIONS)[len(shared) :])
    yield "## Headlines"
    yield (
        "The headline has the letter `a`, and there L is `len_title`. The articles have `b`, `c` "
        "and so on, and there L is `len_passage`. None has a B, and one that is absent is "
        "`[CLS] [SEP]`."
    )
    yield _feature_table(Shape(_LENGTH, _LENGTH, 1).schema())


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(name): "\n\n".join([_NOTICE, *blocks]) + "\n"
        for name, blocks in (("flags.md", _flags()), ("records.md", _records()))
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
