"""`prepare_pretraining`: slices a corpus, deduplicates and tokenizes it, and writes examples."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

from shardmill import files
from shardmill.builds.shuffle import levels_for
from shardmill.config.prepare import RunOptions
from shardmill.config.reading import BYTES_PER_TOKEN, DEFAULT_SOURCE
from shardmill.config.settings import items_of
from shardmill.dataset.folder import DatasetFolder
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.features.layout import too_short
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.from_corpus import PrepareFromCorpus
from shardmill.pipelines.plan.parts import count_parts
from shardmill.pipelines.prepare import InputSample, ReadStage, tokenizer_of
from shardmill.pipelines.read.sources import CheckedCorpus
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers.corpora.finding import find_inputs
from shardmill.readers.corpora.rows import ID_FIELDS, URL_FIELDS
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.estimate import sample_corpus
from shardmill.tasks.pretraining.examples import room_for_text
from shardmill.tasks.pretraining.plan import plan_pretraining
from shardmill.tasks.pretraining.shuffling import ShuffleLevel
from shardmill.tasks.pretraining.tokenizing import TOKENIZE, split_names, tokenize_slice
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.words import aligner_for

_PASS_COST = 0.2  # The cost of a pass over tokenized text, relative to tokenizing it.

_UNKNOWN_BYTES = 10**12  # What a collection is taken to hold.

_log = logging.getLogger(__name__)


class PreparePretraining(PrepareFromCorpus[PretrainingConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a document. It is used, or dropped as malformed, empty, filtered out, a duplicate,
    or not sampled.
    """

    _command = "prepare_pretraining"

    @explaining_os_errors()
    def __init__(self, config: PretrainingConfig) -> None:
        if config.sources():
            output = DatasetFolder(files.locate(config.output_dir))
            self._describe(config, find_inputs(config, output.owns))
        else:
            self._await_collections(config)

    def _describe_collections(self, given: Any) -> tuple[dict[str, Any], Sequence[str]]:
        if not (config := self._waiting):
            return super()._describe_collections(given)
        given = dict(sorted(given.items())) if isinstance(given, dict) else {DEFAULT_SOURCE: given}
        sources = [f"{name}=PCollection" for name in given]
        self._describe(dataclasses.replace(config, source=sources, input_format="jsonl"), [])
        return given, (*items_of(config.text_field), *ID_FIELDS, *URL_FIELDS)

    def _describe(self, config: PretrainingConfig, inputs: Sequence[InputFile]) -> None:
        corpus = CheckedCorpus.of(config, inputs)
        self._sources, self._text_bytes = corpus.sources, corpus.text_bytes
        self._listing_stages, self._other_paths = corpus.stages, corpus.other_paths
        resolved = {"max_predictions_per_seq": config.predictions, **corpus.settings}
        resolved["dupe_factor"] = config.passes
        reading = ReadStage(TOKENIZE, tokenize_slice, plan_pretraining)
        tokenizer = tokenizer_of(config)
        _require_tokens(config, tokenizer)
        super().__init__(config, inputs, split_names(config), resolved, reading, tokenizer)
        # A part has more than a byte of text for each slot, so this errs toward more levels.
        count = levels_for(count_parts(int(self._bytes_passed_over) if inputs else _UNKNOWN_BYTES))
        is_remote = files.is_remote(self._build.folder.root)
        self._levels = [ShuffleLevel(number, count) for number in range(count * is_remote)]
        self._later_stages = tuple(level.stage for level in self._levels)
        for warning in config.warnings():
            _log.warning(warning)

    def _plan(self, root: Any) -> Any:
        plan = unshuffled = super()._plan(root)
        for level in self._levels:
            plan = (
                plan
                | f"ListShuffle{level.number + 1}" >> MapSingleton(level.units)
                | RunUnits(self._build.ledger, level.stage, level.run, unshuffled)
                | f"PlanShuffled{level.number + 1}" >> MapSingleton(level.after, plan)
            )
        return plan

    @functools.cached_property
    def _bytes_passed_over(self) -> float:
        config = self._build.config
        return BYTES_PER_TOKEN * (config.token_budget or 0) or config.passes * self._text_bytes

    def _warm_up(self) -> None:
        super()._warm_up()
        if not self._build.config.causal:
            aligner_for(self._build.tokenizer)

    def _workload(self) -> float:
        return (1 - _PASS_COST) * self._text_bytes + _PASS_COST * self._bytes_passed_over

    def _size_bound(self) -> float:
        """Returns a size bound that allows five bytes a position, and padded 40-byte documents."""
        growth = max(16, self._build.config.max_seq_length // 8)
        return growth * max(self._text_bytes, self._bytes_passed_over)

    def _sample(self, scratch: Build[PretrainingConfig]) -> InputSample:
        return sample_corpus(scratch, self._sources)


def _require_tokens(config: PretrainingConfig, tokenizer: Tokenizer) -> None:
    if config.causal:
        tokenizer.enclosing_template("--objective=causal")
        return
    tokenizer.require_mask(f"--objective={config.objective}")
    if (room := room_for_text(config, tokenizer.template)) < 2:
        raise too_short(config.max_seq_length, config.max_seq_length - room + 2)


def prepare_pretraining(config: PretrainingConfig, options: RunOptions | None = None) -> Manifest:
    """Turns a corpus into pretraining shards, and returns the contents of `meta_data.json`."""
    return run_build(PreparePretraining(config), options)
