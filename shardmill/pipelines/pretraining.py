"""`prepare_pretraining`: slices -> token store -> plan -> parts -> shards and manifest."""

import functools
import logging
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.config.prepare import RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.pipelines.prepare import Prepare, run_build
from shardmill.pipelines.pretraining_plan import plan_pretraining
from shardmill.pipelines.tokenizing import TOKENIZE, Sizing, split_names, tokenize_slice
from shardmill.pipelines.units import Decide, RunUnits
from shardmill.readers.corpus import require_prose
from shardmill.readers.windows import plan_slices

_PASS_COST = 0.2  # One pass over tokenized text, relative to tokenizing it.

_log = logging.getLogger(__name__)


class PreparePretraining(Prepare[PretrainingConfig]):
    """Builds the dataset that `config` describes, and gives a collection of one manifest.

    An input is a document. It is used, or dropped as `empty_document` or `too_short`.
    """

    _command = "prepare_pretraining"
    _reading_stages = (TOKENIZE,)

    @explaining_os_errors()
    def __init__(self, config: PretrainingConfig) -> None:
        inputs = files.describe(files.match(config.input_file))
        require_prose(inputs[0])  # The wrong kind of file is refused before anything is written.
        resolved = {"max_predictions_per_seq": config.predictions}
        super().__init__(config, inputs, split_names(config), resolved)
        for warning in config.warnings():
            _log.warning(warning)

    def _plan(self, root: Any) -> Any:
        build = self._build
        sizing = Sizing.for_corpus(sum(file.size for file in self._inputs))
        return (
            root
            | "Inputs" >> beam.Create([self._inputs])
            | "PlanSlices" >> Decide(functools.partial(plan_slices, slice_bytes=sizing.slice_bytes))
            | RunUnits(build.ledger, TOKENIZE, functools.partial(tokenize_slice, build, sizing))
            | "PlanParts" >> Decide(functools.partial(plan_pretraining, build))
        )

    def _workload(self) -> float:
        return super()._workload() * (1 + _PASS_COST * self._build.config.dupe_factor)


def prepare_pretraining(config: PretrainingConfig, options: RunOptions | None = None) -> Manifest:
    """Turns a corpus into pretraining shards, and returns the contents of `meta_data.json`."""
    return run_build(PreparePretraining(config), options)
