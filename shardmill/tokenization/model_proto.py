"""Reads and edits serialized SentencePiece models.

SentencePiece's generated classes need a newer protobuf than Beam allows, so this module declares
the fields it uses at run time.
"""

import functools
from collections.abc import Sequence
from typing import Any

NORMAL, CONTROL, USER_DEFINED, UNUSED = 1, 3, 4, 5
"""The values of SentencePiece's piece type enum that we use."""
_UNIGRAM, _BPE = 1, 2
_SCORE_STEPS = 256
_STOCK_RULES = (b"nmt_nfkc", b"nfkc", b"nmt_nfkc_cf", b"nfkc_cf", b"identity")
# The two specs are declared as bytes, because parsing and saving them would reorder their fields.
_MESSAGES = {
    "Model": "pieces*:Piece trainer_spec:bytes normalizer_spec:bytes",
    "Piece": "piece:bytes score:float type:int32",
    "TrainerSpec": "input*:bytes model_prefix:bytes model_type:int32 vocab_size:int32 "
    "accept_language*:bytes self_test_sample_size:int32 input_format:bytes",
    "NormalizerSpec": "name:bytes precompiled_charsmap:bytes",
}


def character_map_in(model: bytes) -> bytes:
    return bytes(_normalizer_spec(model).precompiled_charsmap)


def has_stock_rules(model: bytes) -> bool:
    """Says whether it normalizes in one of SentencePiece's own ways, which never span a space."""
    return _normalizer_spec(model).name in _STOCK_RULES


def is_bpe(model: bytes) -> bool:
    return _model_type(model) == _BPE


def is_unigram(model: bytes) -> bool:
    return _model_type(model) == _UNIGRAM


def piece_types_in(model: bytes) -> list[int]:
    return [piece.type or NORMAL for piece in _message_class("Model").FromString(model).pieces]


def with_control_pieces(model: bytes, pieces: Sequence[str]) -> bytes:
    """Appends control pieces to a model. Concatenating two protobuf messages merges them."""
    added = [{"piece": piece.encode(), "type": CONTROL} for piece in pieces]
    return model + bytes(_message_class("Model")(pieces=added).SerializeToString())


def with_round_scores(model: bytes) -> bytes:
    """Rounds a model's scores, so that their sums are exact.

    Otherwise rounding errors would break ties between segmentations, and those errors depend on the
    float width and on the preceding words.
    """
    message = _message_class("Model").FromString(model)
    for piece in message.pieces:
        if piece.HasField("score"):
            piece.score = round(piece.score * _SCORE_STEPS) / _SCORE_STEPS
    return bytes(message.SerializeToString())


def for_raw_text(model: bytes, rule_name: str, rules: bytes) -> bytes:
    """Makes a model that was trained on counts of normalized text like one trained on raw text.

    `rules` is the serialized normalizer, which has no name of its own.
    """
    message = _message_class("Model").FromString(model)
    trainer_spec = _message_class("TrainerSpec").FromString(message.trainer_spec)
    trainer_spec.ClearField("input_format")
    message.trainer_spec = trainer_spec.SerializeToString()
    name = _message_class("NormalizerSpec")(name=rule_name.encode()).SerializeToString()
    message.normalizer_spec = name + rules
    return bytes(message.SerializeToString())


def _model_type(model: bytes) -> int:
    spec = _message_class("Model").FromString(model).trainer_spec
    return _message_class("TrainerSpec").FromString(spec).model_type or _UNIGRAM


def _normalizer_spec(model: bytes) -> Any:
    return _message_class("NormalizerSpec").FromString(
        _message_class("Model").FromString(model).normalizer_spec
    )


@functools.cache
def _message_class(name: str) -> Any:
    """Returns a message class. It imports protobuf late, since loading a tokenizer needs none."""
    from google.protobuf import descriptor_pb2

    from shardmill.protos import declare

    file = descriptor_pb2.FileDescriptorProto(name="sentencepiece.proto", package="shardmill")
    return declare(file, {name: _MESSAGES[name], **_MESSAGES})
