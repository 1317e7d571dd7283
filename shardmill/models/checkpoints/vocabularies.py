"""Whether a checkpoint's vocabulary suits a dataset, or raw text."""

import logging
import re
from collections.abc import Mapping

from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError, quoted
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.tokenization.base import CLS, MASK, SEP, Tokenizer
from shardmill.tokenization.normalizing import WordPieceNormalizer
from shardmill.tokenization.wordpiece import UNK, WordPiece

_UNUSED_SLOT = re.compile(r"\[unused\d+\]")

_log = logging.getLogger(__name__)


def stand_in(specials: Mapping[int, str], size: int) -> WordPiece:
    """Returns a vocabulary for records that came without one: special tokens and unused slots."""
    pieces = [specials.get(token, f"[unused{token}]") for token in range(size)]
    return WordPiece(pieces, WordPieceNormalizer(True, True), "the records")


def refuse_stand_in(checkpoint: Checkpoint) -> None:
    pieces = checkpoint.tokenizer.pieces if checkpoint.tokenizer else ()
    if pieces and all(p in (UNK, CLS, SEP, MASK) or _UNUSED_SLOT.fullmatch(p) for p in pieces):
        raise ShardmillError(
            f"{checkpoint.name} was trained without a vocabulary, so it cannot read text. Use the "
            "old-style checkpoint of that run, with the real vocabulary beside it."
        )


def tokenizer_of(checkpoint: Checkpoint) -> Tokenizer:
    if not checkpoint.tokenizer:
        raise ShardmillError(
            f"{checkpoint.name} has no tokenizer. Put that beside the weights or, for an old "
            "command's output, name its folder shardmill/run."
        )
    refuse_stand_in(checkpoint)
    return checkpoint.tokenizer


def require_same_vocabulary(checkpoint: Checkpoint, dataset: Dataset) -> None:
    """The checkpoint's vocabulary must be the dataset's, or its start, unused slots aside."""
    ours, theirs, size = dataset.tokenizer, checkpoint.tokenizer, checkpoint.spec.encoder.vocab_size
    way = "Prepare the dataset again with the model's own tokenizer"
    if theirs is None:
        if ours.vocab_size - size not in (0, len(dataset.manifest.get("added_tokens", ()))):
            raise ShardmillError(
                f"{checkpoint.name} has {size:,} word embeddings, but the dataset's tokenizer has "
                f"{ours.vocab_size:,} pieces. {way}, or put that beside the weights."
            )
        _log.warning(
            "%s has no tokenizer, so only the size of its vocabulary was compared with the "
            "dataset's.",
            checkpoint.name,
        )
        return
    pairs = enumerate(zip(theirs.pieces, ours.pieces, strict=False))
    for token, (their_piece, our_piece) in pairs:
        if their_piece != our_piece and not _UNUSED_SLOT.fullmatch(their_piece):
            raise ShardmillError(
                f"{checkpoint.name} has another vocabulary than the dataset: id {token} is "
                f"{quoted(their_piece)} there and {quoted(our_piece)} here. {way}."
            )
    beyond = range(ours.vocab_size, theirs.vocab_size)
    lacking = [token for token in beyond if not _UNUSED_SLOT.fullmatch(theirs.pieces[token])]
    if lacking and all(token in theirs.added_ids for token in lacking):
        _log.warning(
            f"The dataset was prepared without the added tokens of {checkpoint.name}, such as "
            f"{quoted(theirs.pieces[lacking[0]])}. To use them, prepare it again."
        )
    elif lacking:
        raise ShardmillError(
            f"{checkpoint.name} has {theirs.vocab_size:,} pieces, but the dataset's tokenizer only "
            f"{ours.vocab_size:,}. {way}."
        )
    if ours.vocab_size > size:
        _log.info(
            "The dataset has %d more pieces than the model, whose embeddings grow by as many.",
            ours.vocab_size - size,
        )
    if theirs.do_lower_case != ours.do_lower_case:
        raise ShardmillError(
            f"{checkpoint.name} was made with do_lower_case={str(theirs.do_lower_case).lower()}, "
            f"and the dataset was not. {way}, without --do_lower_case."
        )
    if theirs.strip_accents != ours.strip_accents:  # Keeping them can be the point of training.
        _log.warning("%s and the dataset differ in whether they strip accents.", checkpoint.name)
