"""`train_vocab`: samples a corpus, trains a tokenizer, measures it and saves it."""

import itertools
import logging
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardmill import files, text_encoding
from shardmill.builds.output_dir import require_empty
from shardmill.config.vocab import REPORT_FILE, VocabConfig
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.readers.corpora.sampling import by_source
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.for_transformers import files_for_transformers
from shardmill.tokenization.icu import words_of
from shardmill.tokenization.locating import VOCAB_FILES
from shardmill.vocabulary.sample import TrainingText
from shardmill.vocabulary.training import train_tokenizer

_MEASURED_BYTES = 1_000_000

_log = logging.getLogger(__name__)


@explaining_os_errors()
def train_vocab(config: VocabConfig) -> Tokenizer:
    """Trains a vocabulary on a bounded sample, saves it with a report, and returns it."""
    found = {
        name: files.match(patterns, requester_pays=config.requester_pays)
        for name, patterns in config.sources().items()
    }
    inputs = files.describe_splits(found, config.encoding)
    folder = files.locate(config.output_dir)
    if not config.overwrite:
        require_empty(folder)
    for warning in config.warnings():
        _log.warning(warning)
    with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
        with text_encoding.collecting_encodings() as detected:
            sample = TrainingText(by_source(inputs), config, scratch)
        text_encoding.report_detected(detected)
        for path in sample.repaired_files[:1]:
            _log.warning(
                f"{path} has lines that are not UTF-8, which were repaired. If they are in "
                "another encoding than Windows-1252, name it as --encoding."
            )
        if not sample.sizes.any():
            raise ShardmillError(
                f"{inputs[0].path} holds no text to train on. Check the input, and any filters."
            )
        for name in itertools.compress(config.sources(), sample.sizes == 0):
            _log.warning("The source %s has no text. Check its files, and any filters.", name)
        names, quotas = list(config.sources()), sample.quotas().tolist()
        drawn = [sample.lines(*pair, "training") for pair in zip(names, quotas, strict=True)]
        amounts = [sum(len(line.encode()) for line in lines) for lines in drawn]
        _log.info(
            f"Training {config.vocab_size:,} pieces on {sum(map(len, drawn)):,} lines, "
            f"{sum(amounts) / 1e6:,.1f} MB drawn from about {sample.sizes.sum() / 1e6:,.1f}."
        )
        tokenizer = train_tokenizer([line for lines in drawn for line in lines], config)
        report = {
            name: {
                "sampled_bytes": amount,
                "sampled_share": round(amount / sum(amounts), 6),
                **_measure(tokenizer, sample.lines(name, min(size, _MEASURED_BYTES), "measuring")),
            }
            for name, amount, size in zip(names, amounts, sample.sizes, strict=True)
        }
    saved = tokenizer.as_files() | files_for_transformers(tokenizer)
    saved[REPORT_FILE] = files.json_bytes({"sources": report})
    # A model of the other kind would be loaded instead of this one.
    files.remove(files.join(folder, name) for name in VOCAB_FILES)
    # Write the model last, so that it never exists without its settings.
    for name, data in reversed(saved.items()):
        files.publish(files.join(folder, name), data)
    return tokenizer


def _measure(tokenizer: Tokenizer, lines: Sequence[str]) -> dict[str, Any]:
    """Returns the tokens per word and the unknown rate on `lines`.

    ICU finds the words, in any language. Punctuation is not a word, but its tokens are counted.
    """
    ids = tokenizer.encode_batch(Texts.of(lines)).ids
    words = sum(any(map(str.isalnum, word)) for word in words_of("\n".join(lines)))
    return {
        "tokens_per_word": round(len(ids) / max(1, words), 4),
        "unknown_rate": round(np.count_nonzero(ids == tokenizer.unk_id) / max(1, len(ids)), 6),
    }
