"""`prepare_corpus`: slices a corpus, cleans and deduplicates it, and writes its text."""

import functools
import logging

from shardmill import files
from shardmill.config.corpus import CorpusConfig
from shardmill.config.prepare import RunOptions
from shardmill.dataset.folder import DatasetFolder
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.pipelines.corpus.cleaning import CLEAN, clean_slice
from shardmill.pipelines.corpus.estimate import estimate_corpus
from shardmill.pipelines.corpus.plan import plan_corpus
from shardmill.pipelines.corpus.writing import WriteCorpus
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.from_corpus import PrepareFromCorpus
from shardmill.pipelines.prepare import OwnOutput, ReadStage
from shardmill.pipelines.read.sources import CheckedCorpus
from shardmill.readers.corpora.finding import find_inputs

_log = logging.getLogger(__name__)


class PrepareCorpus(PrepareFromCorpus[CorpusConfig]):
    """Writes the clean corpus that `config` describes, and outputs a collection of one manifest."""

    _command = "prepare_corpus"

    @explaining_os_errors()
    def __init__(self, config: CorpusConfig) -> None:
        folder = DatasetFolder(files.locate(config.output_dir))
        inputs = find_inputs(config, folder.owns)
        self._corpus = corpus = CheckedCorpus.of(config, inputs)
        self._listing_stages, self._other_paths = corpus.stages, corpus.other_paths
        estimate = functools.partial(estimate_corpus, corpus.sources, folder.root)
        self._own_output = OwnOutput(WriteCorpus, estimate)
        reading = ReadStage(CLEAN, clean_slice, plan_corpus)
        super().__init__(config, inputs, config.splits, corpus.settings, reading)
        for warning in config.warnings():
            _log.warning(warning)

    def _workload(self) -> float:
        return self._corpus.text_bytes

    def _size_bound(self) -> float:
        """The unpacked copies, the stored documents and the shards exist at the same time."""
        return 3 * self._corpus.text_bytes


def prepare_corpus(config: CorpusConfig, options: RunOptions | None = None) -> Manifest:
    """Turns a corpus into shards of clean text, and returns the contents of `meta_data.json`."""
    return run_build(PrepareCorpus(config), options)
