"""Reads and mends SentencePiece's protobuf messages.

Its own classes for them need a newer protobuf than Beam allows.
"""

import struct
from collections.abc import Iterator

_SIZED, _FLOAT = 2, 5
_PIECE, _TRAINER_SPEC, _NORMALIZER_SPEC = 1, 2, 3
_SCORE, _MODEL_TYPE, _CHARACTER_MAP, _BPE = 2, 3, 2, b"\x02"  # Inside each of those.
_NAME, _TYPE, _UNIGRAM = 1, 3, b"\x01"
NORMAL, USER_DEFINED = 1, 4
"""Two of the types of piece."""
_SCORE_STEPS = 256


def character_map_in(model: bytes) -> bytes:
    return _value(_value(model, _NORMALIZER_SPEC), _CHARACTER_MAP)


def has_standard_rules(model: bytes) -> bool:
    """Says whether the model normalizes in one of the library's ways that leave ASCII alone."""
    return _value(_value(model, _NORMALIZER_SPEC), _NAME) in (b"nmt_nfkc", b"nfkc", b"identity")


def is_bpe(model: bytes) -> bool:
    return _value(_value(model, _TRAINER_SPEC), _MODEL_TYPE) == _BPE


def is_unigram(model: bytes) -> bool:
    return _value(_value(model, _TRAINER_SPEC), _MODEL_TYPE) in (b"", _UNIGRAM)


def piece_types_in(model: bytes) -> list[int]:
    pieces = (model[a:b] for field, a, b in _fields(model, 0, len(model)) if field == _PIECE)
    types = (_value(piece, _TYPE) if _TYPE << 3 in piece else b"" for piece in pieces)
    return [kind[0] if kind else NORMAL for kind in types]


def _value(message: bytes, wanted: int) -> bytes:
    fields = _fields(message, 0, len(message))
    return next((message[a:b] for field, a, b in fields if field == wanted), b"")


def with_round_scores(model: bytes) -> bytes:
    """Rounds a model's scores, so that their sums are exact.

    Otherwise rounding decides between spellings of equal score, and it differs between 32 and 64
    bits, and with the words before.
    """
    mended = bytearray(model)
    for field, start, end in _fields(model, 0, len(model)):
        for inner, at, _ in _fields(model, start, end) if field == _PIECE else ():
            if inner == _SCORE:
                (score,) = struct.unpack_from("<f", model, at)
                struct.pack_into("<f", mended, at, round(score * _SCORE_STEPS) / _SCORE_STEPS)
    return bytes(mended)


def _fields(message: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yields each field's number, and where its value starts and ends."""
    while at < end:
        tag, start = _varint(message, at)
        if tag & 7 == _SIZED:
            size, start = _varint(message, start)
            at = start + size
        else:
            at = start + 4 if tag & 7 == _FLOAT else _varint(message, start)[1]
        yield tag >> 3, start, at


def _varint(message: bytes, start: int) -> tuple[int, int]:
    if message[start] < 0x80:
        return message[start], start + 1
    end = next(at for at in range(start, len(message)) if message[at] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * n for n, byte in enumerate(message[start:end])), end
