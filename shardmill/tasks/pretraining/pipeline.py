"""`prepare_pretraining`: slices a corpus, deduplicates and tokenizes it, and writes examples."""

import functools
import logging
import tempfile
from typing import Any

from shardmill.config.corpus import BYTES_PER_TOKEN
from shardmill.config.prepare import RunOptions
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.features.layout import too_short
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import InputSample, Prepare, ReadStage, inputs_of, tokenizer_of
from shardmill.pipelines.read import dedup
from shardmill.pipelines.read.chunks import SCAN
from shardmill.pipelines.read.corpus import SliceCorpus
from shardmill.readers.corpora.sampling import by_source, peek
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.estimate import sample_corpus
from shardmill.tasks.pretraining.examples import room_for_text
from shardmill.tasks.pretraining.plan import plan_pretraining
from shardmill.tasks.pretraining.tokenizing import TOKENIZE, split_names, tokenize_slice
from shardmill.tokenization.base import Tokenizer

_PASS_COST = 0.2  # The cost of a pass over tokenized text, relative to tokenizing it.

_log = logging.getLogger(__name__)


class PreparePretraining(Prepare[PretrainingConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a document. It is used, or dropped as malformed, empty, filtered out, a duplicate,
    or not sampled.
    """

    _command = "prepare_pretraining"

    @explaining_os_errors()
    def __init__(self, config: PretrainingConfig) -> None:
        inputs = inputs_of(config, config.sources())
        self._sources, self._text_bytes = by_source(inputs), 0.0
        # The wrong kind of file is refused before anything is written.
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            for own in self._sources.values():
                origin, stored = peek(own[0], config, 0, scratch)
                expansion = max(1, origin.size / max(1, stored))
                self._text_bytes += expansion * sum(file.size for file in own)
        resolved = {"max_predictions_per_seq": config.predictions, "source": list(self._sources)}
        resolved["dupe_factor"] = config.passes
        self._listing_stages = (SCAN, *(dedup.STAGES if config.dedup != "none" else ()))
        reading = ReadStage(TOKENIZE, tokenize_slice, plan_pretraining)
        tokenizer = tokenizer_of(config)
        _require_tokens(config, tokenizer)
        super().__init__(config, inputs, split_names(config), resolved, reading, tokenizer)
        for warning in config.warnings():
            _log.warning(warning)

    def _units(self, root: Any) -> Any:
        return root | SliceCorpus(self._build)

    def _context(self, units: Any) -> list[Any]:
        return (
            []
            if self._build.config.dedup == "none"
            else [units | dedup.FindDuplicates(self._build)]
        )

    @functools.cached_property
    def _bytes_passed_over(self) -> float:
        config = self._build.config
        return BYTES_PER_TOKEN * (config.token_budget or 0) or config.passes * self._text_bytes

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
