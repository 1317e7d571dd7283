"""Trains a SentencePiece model with ALBERT's special tokens in ALBERT's places."""

import io
import re
from collections.abc import Iterable, Iterator

import sentencepiece

from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.tokenization.base import CLS, MASK, SEP
from shardmill.tokenization.normalizing import SentencePieceNormalizer
from shardmill.tokenization.sentence_piece import SentencePiece

# The trainer skips long lines, so they go in as stretches that end at a space where there is one.
_STRETCH = re.compile(r".{1,1000}(?: |$)|.{1000}")
# The trainer's sums depend on how the work is divided, so the number is the same everywhere.
_THREADS = 8


def train_sentence_piece(lines: Iterable[str], config: VocabConfig) -> SentencePiece:
    normalizer = SentencePieceNormalizer(config.do_lower_case, config.strip_accents)

    def stretches() -> Iterator[str]:
        for line in lines:
            yield from _STRETCH.findall(normalizer(line))

    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=stretches(),
            model_writer=model,
            vocab_size=config.vocab_size,
            character_coverage=config.character_coverage,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            control_symbols=[CLS, SEP, MASK],
            num_threads=_THREADS,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise ShardmillError(_explain(str(error), config.vocab_size)) from error
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return SentencePiece(processor, normalizer, "the new model")


def _explain(complaint: str, vocab_size: int) -> str:
    if most := re.search(r"too high.*<= (\d+)", complaint):
        return (
            f"--vocab_size is {vocab_size}, but this text yields at most {most[1]} pieces. "
            "Lower it, or give more text."
        )
    if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", complaint):
        return (
            f"--vocab_size is {vocab_size}, but this text's characters alone need {least[1]} "
            "pieces. Raise it, or lower --character_coverage."
        )
    return f"SentencePiece could not train on this text: {complaint.strip()}"
