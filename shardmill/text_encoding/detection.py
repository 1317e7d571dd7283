"""Detects the encoding of a file that has no byte order mark, using chardet.

chardet reports only encodings that decode every byte, so it mistakes UTF-8 with one stray byte for
a legacy encoding. The rules here keep such files as UTF-8, and `repairs.py` fixes their lines. The
benchmark `encoding_detectors` measures the libraries with and without these rules.
"""

import codecs

from shardmill.errors import ShardmillError
from shardmill.text_encoding.repairs import UTF_8, WESTERN, is_utf_8, looks_western

WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# Rarer encodings are left out, because chardet often ranks them just above the right one.
LEGACY = (
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1259))),
    *(f"iso8859-{part}" for part in (1, 2, 5, 7)),
    *("big5hkscs", "euc_jis_2004", "gb18030", "koi8-r", "koi8-u", "mac-roman"),
)
_SAMPLE_BYTES = 4096
_MIN_INVALID_BYTES = 4  # Fewer are no evidence of any encoding.
# The margin by which chardet's confidence must exceed its confidence in a Western encoding. For
# languages that it has no model of, such as Albanian, wrong encodings lead by up to 0.1.
_MIN_CONFIDENCE_LEAD = 0.11


def detect(head: bytes, path: str) -> str:
    """Returns the codec of the file that starts with `head`, or raises an error if unsure.

    It returns UTF-8 even if some lines are damaged or are in Windows-1252.
    """
    decoder = codecs.getincrementaldecoder(UTF_8)("ignore")
    valid = decoder.decode(head)
    valid_size = len(valid.encode())
    invalid = len(head) - valid_size - len(decoder.getstate()[0])
    if not invalid and b"\0" not in head and b"\x1b$" not in head:
        return UTF_8  # The common case avoids the slow import of chardet.
    if codec := _wide_or_escaped(head):
        return codec
    if invalid < _MIN_INVALID_BYTES or invalid < valid_size - len(valid.encode("ascii", "ignore")):
        return UTF_8
    guess, sure = _guess_legacy(head)
    if sure:
        return guess
    if invalid > max(8, 0.3 * len(head)) and not looks_western(head):
        raise ShardmillError(
            f"{path} is not text in an encoding that can be told for sure: "
            f"{invalid / len(head):.0%} of its first bytes are not UTF-8. If it is text, name its "
            f"encoding, such as --encoding={guess}, or convert it to UTF-8."
        )
    return UTF_8


def latin_utf_16(head: bytes) -> str | None:
    """Returns the codec if `head` is UTF-16 in Latin letters, where every other byte is zero."""
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 4, 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _wide_or_escaped(head: bytes) -> str | None:
    import chardet

    found = chardet.detect(
        head,
        max_bytes=_SAMPLE_BYTES,
        include_encodings=(*WIDE, "iso2022_jp_2"),
        no_match_encoding=None,
        compat_names=False,
    )
    # chardet misses UTF-16 that has only a few characters, or half of a surrogate pair.
    return found["encoding"] or latin_utf_16(head)


def _guess_legacy(head: bytes) -> tuple[str, bool]:
    """Returns the likeliest legacy encoding, and whether the whole file is surely in it."""
    import chardet

    lines = [line for line in head.split(b"\n") if not line.isascii()]
    ranking = chardet.detect_all(
        b"\n".join(lines), ignore_threshold=True, include_encodings=LEGACY, compat_names=False
    )
    scores = {found["encoding"]: found["confidence"] for found in ranking if found["encoding"]}
    best = next(iter(scores), WESTERN)
    lead = scores.get(best, 0) - max(scores.get(WESTERN, 0), scores.get("iso8859-1", 0))
    mixed = sum(map(is_utf_8, lines)) > len(lines) / 10
    differs = head.decode(best, "ignore") != head.decode(WESTERN, "ignore")
    return best, lead > _MIN_CONFIDENCE_LEAD and differs and not mixed
