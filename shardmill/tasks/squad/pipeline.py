"""`prepare_squad`: SQuAD 1.1 and 2.0, and other questions in their formats."""

import functools
from collections.abc import Mapping

from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.tally import Tally
from shardmill.config.prepare import RunOptions
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import inputs_of
from shardmill.pipelines.read.windows import PrepareWindows, window_shape_of
from shardmill.readers.chunks import Inputs
from shardmill.tasks.squad.config import SquadConfig
from shardmill.tasks.squad.examples import Question, SquadConverter
from shardmill.tasks.squad.reader import SquadFile


class PrepareSquad(PrepareWindows[SquadConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a question, and an example is a window of its context.
    """

    _command = "prepare_squad"

    @explaining_os_errors()
    def __init__(self, config: SquadConfig) -> None:
        version_2 = config.version_2_with_negative
        inputs = inputs_of(config, config.files_by_split())
        sources = [SquadFile.open(file, negatives=bool(version_2)) for file in inputs]
        if version_2 is None and any(source.declares_version_2 for source in sources):
            version_2 = True
        converter = SquadConverter(window_shape_of(config), negatives=version_2 is not False)
        super().__init__(config, sources, converter, functools.partial(_describe, version_2))

    @staticmethod
    def _split_keys(parsed: Inputs[Question]) -> tuple[list[str], None]:
        return [question.context for question in parsed.inputs], None

    @staticmethod
    def _whole_text(question: Question) -> str:
        return f"{question.text}\n{question.context}"


def prepare_squad(config: SquadConfig, options: RunOptions | None = None) -> Manifest:
    """Turns questions into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareSquad(config), options)


def _describe(version_2: bool | None, tallies: Mapping[str, Tally]) -> TaskMetadata:
    if "train" in tallies and not tallies["train"].counts["answered"]:
        raise ShardmillError(
            "No training question has an answer. Pass a file without labels as --test_file."
        )
    labelled = {s: t.counts["answered"] + t.counts["impossible"] > 0 for s, t in tallies.items()}
    unanswerable = {
        split: tally.counts["impossible"] + tally.counts["implied"]
        for split, tally in tallies.items()
        if labelled[split]
    }
    if version_2 is None:
        version_2 = any(unanswerable.values())
    header = {"task": "squad", "task_type": "albert_squad", "version_2_with_negative": version_2}
    stats = {
        split: {"unanswerable": unanswerable[split]} if version_2 and labelled[split] else {}
        for split in tallies
    }
    warnings = []
    if version_2 and unanswerable.get("train") == 0 and any(unanswerable.values()):
        warnings.append(
            "Every training question has an answer, and others have none. A model cannot learn "
            "from this when to abstain."
        )
    return TaskMetadata(header, stats, warnings, {s: {"labelled": labelled[s]} for s in tallies})
