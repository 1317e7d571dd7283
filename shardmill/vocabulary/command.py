"""`train_vocab`: has a sample's words counted, trains a tokenizer on them, and saves it."""

import contextlib
import logging
import tempfile
import uuid
from collections.abc import Iterator, Sequence

from shardmill import files, text_encoding
from shardmill.builds.output_dir import require_empty
from shardmill.config.prepare import RunOptions
from shardmill.config.vocab import VocabConfig
from shardmill.dataset.folder import WORK
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.files import InputFile
from shardmill.readers.corpora.cleaning import Cleaner
from shardmill.readers.corpora.finding import find_inputs
from shardmill.readers.corpora.sampling import by_source
from shardmill.tokenization.base import Tokenizer
from shardmill.vocabulary.counting import SampleSummary
from shardmill.vocabulary.in_process import count_in_process
from shardmill.vocabulary.saving import save_vocabulary
from shardmill.vocabulary.training import check_size, train_tokenizer
from shardmill.vocabulary.words import TrainingText
from shardmill.vocabulary.work_files import WorkFiles

# Starting workers takes about as long as one process needs to count this much text.
_SMALL_BYTES = 25_000_000
_READING_COST = 0.1  # The cost of reading a byte, relative to counting its words.

_log = logging.getLogger(__name__)


@explaining_os_errors()
def train_vocab(config: VocabConfig, options: RunOptions | None = None) -> Tokenizer:
    """Trains a vocabulary on a sample of a corpus, saves it with a report, and returns it."""
    options = options or RunOptions()
    _check_options(options)
    check_size(config)
    inputs = find_inputs(config)
    by_source(inputs)  # Refuses a file that is in two sources.
    for source in config.sources():
        Cleaner(config, source).check_files()
    folder = files.locate(config.output_dir)
    if not config.overwrite:
        require_empty(folder)
    for warning in config.warnings():
        _log.warning(warning)
    size = sum(file.size for file in inputs)
    small = min(size, config.sample_mb * 1e6) + _READING_COST * size < _SMALL_BYTES
    wants_beam = options.num_workers or options.beam_args or options.runner != RunOptions.runner
    if small and not wants_beam:
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            text, summary = count_in_process(inputs, config, scratch)
    else:
        text, summary = _count_in_beam(inputs, config, options, small)
    _report_sample(summary, config, inputs[0].path)
    if options.progress:
        drawn = summary.drawn.values()
        _log.info(
            f"Training {config.vocab_size:,} pieces on {sum(one.lines for one in drawn):,} lines, "
            f"{sum(one.size for one in drawn) / 1e6:,.1f} MB drawn from about "
            f"{sum(summary.sizes) / 1e6:,.1f} MB."
        )
    tokenizer = train_tokenizer(text, summary.characters, config)
    save_vocabulary(tokenizer, summary.drawn, folder)
    return tokenizer


def _count_in_beam(
    inputs: Sequence[InputFile], config: VocabConfig, options: RunOptions, small: bool
) -> tuple[TrainingText, SampleSummary]:
    # Importing Beam takes longer than a small job does.
    from shardmill import beam_runner
    from shardmill.vocabulary.pipeline import CountWords

    folder = files.locate(config.output_dir)
    runner = beam_runner.choose_runner(options, small=small)
    lists = (path for source in config.sources() for path in Cleaner(config, source).paths)
    runner.check_can_run([folder, *(file.path for file in inputs), *lists])
    with files.locked(folder), _work_files(folder) as work:
        if options.progress:
            _log.info("Sampling the corpus and counting its words.")
        work.write_inputs(inputs)
        runner.run(CountWords(config, work))
        return work.training_text(), work.summary()


def _check_options(options: RunOptions) -> None:
    if options.dry_run:
        raise ShardmillError("train_vocab has no dry run. Try a small --sample_mb instead.")
    if "--no_wait_until_finish" in options.beam_args:
        raise ShardmillError(
            "train_vocab trains in this process, once the workers have counted the words. Leave "
            "out --no_wait_until_finish."
        )


@contextlib.contextmanager
def _work_files(folder: str) -> Iterator[WorkFiles]:
    """Afterwards it also removes what a killed job left, but not a build's working files."""
    shared = files.join(folder, WORK)
    try:
        yield WorkFiles(files.join(shared, "vocab", uuid.uuid4().hex))
    finally:
        with contextlib.suppress(OSError):
            files.remove_folder(files.join(shared, "vocab"))
            if not files.list_folder(shared):
                files.remove_folder(shared)


def _report_sample(summary: SampleSummary, config: VocabConfig, first_path: str) -> None:
    """Warns of what the sample showed, and raises if that is no text."""
    text_encoding.report_detected(summary.encodings)
    if summary.repaired_file:
        _log.warning(
            f"{summary.repaired_file} has lines that are not UTF-8, which were repaired. If they "
            "are in another encoding than Windows-1252, name it as --encoding."
        )
    if not any(summary.sizes):
        raise ShardmillError(
            f"{first_path} holds no text to train on. Check the input, and any filters."
        )
    for name, size in zip(config.sources(), summary.sizes, strict=True):
        if not size:
            _log.warning("The source %s has no text. Check its files, and any filters.", name)
