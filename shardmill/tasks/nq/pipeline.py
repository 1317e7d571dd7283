"""`prepare_nq`: Natural Questions, for any vocabulary."""

import functools
import logging
from collections.abc import Mapping, Sequence

from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.tally import Tally
from shardmill.config.prepare import RunOptions
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import inputs_of, tokenizer_of
from shardmill.pipelines.read.windows import PrepareWindows, window_shape_of
from shardmill.readers.chunks import Inputs
from shardmill.tasks.nq.config import NqConfig
from shardmill.tasks.nq.examples import ANSWER_TYPES, NqConverter, Page, missing_markers
from shardmill.tasks.nq.reader import NqFile

_log = logging.getLogger(__name__)


class PrepareNq(PrepareWindows[NqConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a question with its page, and an example is a window of that page.
    """

    _command = "prepare_nq"

    @explaining_os_errors()
    def __init__(self, config: NqConfig) -> None:
        inputs = inputs_of(config, config.files_by_split())
        sources = [NqFile.open(file) for file in inputs]
        tokenizer = tokenizer_of(config)
        if added := missing_markers(tokenizer):
            _log.info("Adding %d markers to the vocabulary, such as %s.", len(added), added[-1])
            source, tokenizer = tokenizer.hub_source, tokenizer.with_markers(added)
            tokenizer.hub_source = source
        converter = NqConverter(
            window_shape_of(config),
            config.max_contexts,
            config.include_unknowns,
            config.random_seed,
        )
        super().__init__(config, sources, converter, functools.partial(_describe, added), tokenizer)

    @staticmethod
    def _split_keys(parsed: Inputs[Page]) -> tuple[list[str], None]:
        return [page.text for page in parsed.inputs], None


def prepare_nq(config: NqConfig, options: RunOptions | None = None) -> Manifest:
    """Turns Natural Questions into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareNq(config), options)


def _describe(added: Sequence[str], tallies: Mapping[str, Tally]) -> TaskMetadata:
    header = {"task": "nq", "task_type": "albert_nq", "added_tokens": list(added)}
    facts = {split: {"labelled": tally.counts["labelled"] > 0} for split, tally in tallies.items()}
    stats = {
        split: {"label_counts": {name: tally.counts[f"type {name}"] for name in ANSWER_TYPES}}
        if facts[split]["labelled"]
        else {}
        for split, tally in tallies.items()
    }
    return TaskMetadata(header, stats, [], facts)
