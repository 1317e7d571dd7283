"""`prepare_pretraining`: slices -> token store -> plan -> parts -> shards and manifest."""

import functools
import logging
from typing import Any

import apache_beam as beam

from shardmill.config.prepare import RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import Prepare, Reading, Sample, inputs_of
from shardmill.pipelines.pretraining_plan import plan_pretraining
from shardmill.pipelines.tokenizing import TOKENIZE, Sizing, split_names, tokenize_slice
from shardmill.pipelines.units import Decide
from shardmill.readers.corpus import require_prose
from shardmill.readers.windows import plan_slices, sample_slices

_SAMPLED_WINDOWS = 32

_log = logging.getLogger(__name__)


class PreparePretraining(Prepare[PretrainingConfig]):
    """Builds the dataset that `config` describes, and gives a collection of one manifest.

    An input is a document. It is used, or dropped as `empty_document` or `too_short`.
    """

    _command = "prepare_pretraining"

    @explaining_os_errors()
    def __init__(self, config: PretrainingConfig) -> None:
        inputs = inputs_of(config, {"": config.input_file})
        require_prose(inputs[0])  # The wrong kind of file is refused before anything is written.
        self._sizing = Sizing.for_corpus(sum(file.size for file in inputs))
        self._passes = config.dupe_factor
        resolved = {"max_predictions_per_seq": config.predictions}
        reading = Reading(
            TOKENIZE, functools.partial(tokenize_slice, self._sizing), plan_pretraining
        )
        super().__init__(config, inputs, split_names(config), resolved, reading)
        for warning in config.warnings():
            _log.warning(warning)

    def _units(self, root: Any) -> Any:
        slice_bytes = self._sizing.slice_bytes
        return (
            root
            | "Start" >> beam.Create([self._build])
            | "PlanSlices" >> Decide(functools.partial(_plan_slices, slice_bytes))
        )

    def _most_growth(self) -> int:
        """A position takes about five bytes. This allows for documents of forty."""
        return self._passes * max(16, self._build.config.max_seq_length // 8)

    def _sample(self, scratch: Build[PretrainingConfig]) -> Sample:
        """Takes one window from each of many equal stretches of the corpus."""
        config, units = scratch.config, sample_slices(self._inputs, _SAMPLED_WINDOWS)
        sampled = sum(extent.size for unit in units for extent in unit)
        factor = max(1, sum(file.size for file in self._inputs)) / max(1, sampled)
        train, dev = factor * (1 - config.dev_fraction), factor * config.dev_fraction
        weights = {
            "train": ("train", train, train),
            "dev": ("train", dev, dev / config.dupe_factor),
        }
        # A sample may be too small to have a dev split of its own.
        return Sample(
            units, {s: weights[s] for s in split_names(config)}, factor, {"dev_fraction": 0}
        )


def _plan_slices(slice_bytes: int, build: Build[PretrainingConfig]) -> Any:
    return plan_slices(build.inputs(), slice_bytes)


def prepare_pretraining(config: PretrainingConfig, options: RunOptions | None = None) -> Manifest:
    """Turns a corpus into pretraining shards, and returns the contents of `meta_data.json`."""
    return run_build(PreparePretraining(config), options)
