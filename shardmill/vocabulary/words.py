"""Normalizes lines, and splits them into the words that each kind of vocabulary is trained on.

A word keeps the mark that precedes it: a space, or `BOUNDARY` in a script without spaces.
"""

import collections
import dataclasses
import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

import sentencepiece

from shardmill.config.vocab import VocabConfig
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.icu import words_of
from shardmill.tokenization.normalizing import SentencePieceNormalizer, WordPieceNormalizer
from shardmill.tokenization.sentence_piece import MARKER
from shardmill.tokenization.words import unspaced_lines

BOUNDARY = "\ue0ff"  # A private-use character that no piece may span or contain.
ERRORS_ONLY = 2
RULE_NAME = "nmt_nfkc"

_RUNNING_TEXT_BYTES = 50_000_000
# SentencePiece skips long lines, so they are cut into chunks, at a space if there is one.
_CHUNK = re.compile(r".{1,1000}(?: |$)|.{1000}")
_RESERVED = "\u2585"  # SentencePiece also skips a line with this character.
_BEFORE_COMMA = re.compile(r"(?<=\d)(?=[,\uff0c])")
_MARKED_WORD = re.compile(f"[{MARKER}{BOUNDARY}][^{MARKER}{BOUNDARY}]*")
_SPACED_WORD = re.compile(f"[ {BOUNDARY}][^ {BOUNDARY}]{{0,1000}}|[^ {BOUNDARY}]{{1,1000}}")
_SPACED_PHRASE = re.compile(" [^ ]{1,1000}|[^ ]{1,1000}")
_WORD_AFTER_SPACES = re.compile(f"\\s*[^ {BOUNDARY}]+| +")
_KEPT = "\u0e33\u0eb3\u200c"  # Thai's and Lao's vowel AM, and the zero-width non-joiner
_LONGEST_RULE = 5  # In bytes


@functools.cache
def character_rules() -> sentencepiece.SentencePieceNormalizer:
    """Returns SentencePiece's NFKC rules, except those that damage words or transformers skips."""
    sentencepiece.set_min_log_level(ERRORS_ONLY)
    usual = sentencepiece.SentencePieceNormalizer(rule_name=RULE_NAME).decompile()
    rules = [(old, new) for old, new in usual if len(old.encode()) <= _LONGEST_RULE]
    return sentencepiece.SentencePieceNormalizer(
        norm_map=[(old, new) for old, new in rules if old not in _KEPT],
        add_dummy_prefix=True,
        escape_whitespaces=True,
        remove_extra_whitespaces=True,
    )


@dataclasses.dataclass
class TrainingText:
    """What a trainer is given: counted `words`, and for unigram some whole `lines`, in order."""

    words: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    lines: list[str] = dataclasses.field(default_factory=list)

    def add(self, words: Iterable[str], lines: list[str], repeats: int) -> None:
        self.lines += lines * repeats
        if repeats == 1:
            self.words.update(words)
        else:
            self.words.update({word: n * repeats for word, n in collections.Counter(words).items()})


def split_words(
    lines: Sequence[str], config: VocabConfig, sample_bytes: float
) -> tuple[Iterable[str], list[str]]:
    """Returns the words to count and the lines to keep, for some lines of `sample_bytes` in all.

    Two kinds keep a bounded amount of running text, which does not repeat as words do. Unigram
    finds its first candidates for pieces in it, so some lines stay whole. In a small sample,
    WordPiece keeps everything between two spaces together, and leaves all of it out if it has a
    rare character.
    """
    whole_share = _RUNNING_TEXT_BYTES / sample_bytes
    marked = _mark_boundaries(lines)
    if config.model_type == "byte_bpe":
        return itertools.chain.from_iterable(map(_WORD_AFTER_SPACES.findall, marked)), []
    if config.model_type == "wordpiece":
        normalizer = WordPieceNormalizer(config.do_lower_case, config.strip_accents)
        text = " ".join(["", *normalizer("\n".join(marked)).split()])
        return (_SPACED_PHRASE if whole_share >= 1 else _SPACED_WORD).findall(text), []
    cased = map(SentencePieceNormalizer(config.do_lower_case, config.strip_accents), marked)
    chunks = (chunk for line in cased for chunk in _CHUNK.findall(line) if _RESERVED not in chunk)
    limit = whole_share * 2**32 if config.model_type == "unigram" else 0
    kept, others = list[str](), list[str]()
    for number, line in enumerate(filter(None, map(character_rules().normalize, chunks))):
        # With its number in the hash, a line that is very common is not kept every time.
        (kept if zlib.crc32(line.encode(), number) < limit else others).append(line)
    return _MARKED_WORD.findall("".join(others)), kept


def _mark_boundaries(lines: Sequence[str]) -> Iterator[str]:
    """Marks word boundaries in scripts without spaces, so that words can be masked whole.

    It also separates a number from a following comma, since ALBERT's tokenizer never uses a piece
    that has both.
    """
    unspaced = set(unspaced_lines(Texts.of(lines)).tolist())
    for number, line in enumerate(lines):
        if number in unspaced:
            line = " ".join(BOUNDARY.join(words_of(part)) for part in line.split())
        yield _BEFORE_COMMA.sub(BOUNDARY, line)
