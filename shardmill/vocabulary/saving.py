"""Measures a new vocabulary, and saves it with its report."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.config.vocab import REPORT_FILE
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.for_transformers import files_for_transformers
from shardmill.tokenization.icu import words_of
from shardmill.tokenization.locating import VOCAB_FILES
from shardmill.vocabulary.counting import DrawnText


def save_vocabulary(tokenizer: Tokenizer, drawn: Mapping[str, DrawnText], folder: str) -> None:
    total = sum(text.size for text in drawn.values())
    report = {
        name: {
            "sampled_bytes": text.size,
            "sampled_share": round(text.size / total, 6),
            **_measure(tokenizer, text.measuring),
        }
        for name, text in drawn.items()
    }
    saved = tokenizer.as_files() | files_for_transformers(tokenizer)
    saved[REPORT_FILE] = files.json_bytes({"sources": report})
    # A model of the other kind would be loaded instead of this one.
    files.remove(files.join(folder, name) for name in VOCAB_FILES)
    # Write the model last, so that it never exists without its settings.
    for name, data in reversed(saved.items()):
        files.publish(files.join(folder, name), data)


def _measure(tokenizer: Tokenizer, lines: Sequence[str]) -> dict[str, Any]:
    """Returns the tokens per word and the unknown rate on `lines`.

    ICU finds the words, in any language. Punctuation is not a word, but its tokens are counted.
    """
    ids = tokenizer.encode_batch(Texts.of(lines)).ids
    counts = collections.Counter(words_of("\n".join(lines)))
    words = sum(count for word, count in counts.items() if any(map(str.isalnum, word)))
    return {
        "tokens_per_word": round(len(ids) / max(1, words), 4),
        "unknown_rate": round(np.count_nonzero(ids == tokenizer.unk_id) / max(1, len(ids)), 6),
    }
