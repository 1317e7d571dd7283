"""Reads and changes SentencePiece's protobuf messages.

Its own classes for them need a newer protobuf than Beam allows, so the fields that are used here
are declared at run time.
"""

import functools
from collections.abc import Sequence
from typing import Any

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
"""Three of the types of piece."""
_UNIGRAM, _BPE = 1, 2
_SCORE_STEPS = 256
# A model holds its two specs as bytes. Parsing and saving them would reorder their other fields.
_MESSAGES = {
    "Model": "pieces*:Piece trainer_spec:bytes normalizer_spec:bytes",
    "Piece": "piece:bytes score:float type:int32",
    "TrainerSpec": "input*:bytes model_prefix:bytes model_type:int32",
    "NormalizerSpec": "name:bytes precompiled_charsmap:bytes",
}


def character_map_in(model: bytes) -> bytes:
    return bytes(_normalizer_spec(model).precompiled_charsmap)


def has_standard_rules(model: bytes) -> bool:
    """Says whether the model normalizes in one of the library's ways that leave ASCII alone."""
    return _normalizer_spec(model).name in (b"nmt_nfkc", b"nfkc", b"identity")


def is_bpe(model: bytes) -> bool:
    return _model_type(model) == _BPE


def is_unigram(model: bytes) -> bool:
    return _model_type(model) == _UNIGRAM


def piece_types_in(model: bytes) -> list[int]:
    return [piece.type or NORMAL for piece in _class("Model").FromString(model).pieces]


def with_control_pieces(model: bytes, pieces: Sequence[str]) -> bytes:
    """Adds pieces after the others. A message grows when another is appended to it."""
    added = [{"piece": piece.encode(), "type": CONTROL} for piece in pieces]
    return model + bytes(_class("Model")(pieces=added).SerializeToString())


def with_round_scores(model: bytes) -> bytes:
    """Rounds a model's scores, so that their sums are exact.

    Otherwise rounding decides between spellings of equal score, and it differs between 32 and 64
    bits, and with the words before.
    """
    message = _class("Model").FromString(model)
    for piece in message.pieces:
        if piece.HasField("score"):
            piece.score = round(piece.score * _SCORE_STEPS) / _SCORE_STEPS
    return bytes(message.SerializeToString())


def _model_type(model: bytes) -> int:
    spec = _class("Model").FromString(model).trainer_spec
    return _class("TrainerSpec").FromString(spec).model_type or _UNIGRAM


def _normalizer_spec(model: bytes) -> Any:
    return _class("NormalizerSpec").FromString(_class("Model").FromString(model).normalizer_spec)


@functools.cache
def _class(name: str) -> Any:
    """Imports protobuf when it is first needed, since loading a tokenizer does not need it."""
    from google.protobuf import descriptor_pb2

    from shardmill.protos import declare

    file = descriptor_pb2.FileDescriptorProto(name="sentencepiece.proto", package="shardmill")
    return declare(file, {name: _MESSAGES[name], **_MESSAGES})
