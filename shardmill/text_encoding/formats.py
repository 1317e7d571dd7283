"""Detects a text file's encoding and line endings from its first bytes."""

import codecs
import dataclasses
import re

from shardmill.errors import ShardmillError
from shardmill.text_encoding.detection import WIDE, detect, latin_utf_16
from shardmill.text_encoding.repairs import LONG_BYTES, UTF_8, WESTERN, is_utf_8, looks_western
from shardmill.text_encoding.reporting import report_detected

PARQUET_MAGIC = b"PAR1\x15"

_BYTE_ORDER_MARKS = (  # UTF-32's mark starts with UTF-16's, so it comes first.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, UTF_8),
)
_LAST_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,2}\Z")
_NOT_TEXT = (
    (b"\x1f\x8b", "compressed with gzip. Unpack it with gunzip"),
    (b"BZh91AY&SY", "compressed with bzip2. Unpack it with bunzip2"),
    (b"\xfd7zXZ\x00", "compressed with xz. Unpack it with unxz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it with unzstd"),
    (b"PK\x03\x04", "a zip archive or an Office document. Unpack it, or save it as text or CSV"),
    (b"\xd0\xcf\x11\xe0", "an Office document. Save it as text or CSV"),
    (b"%PDF-", "a PDF. Extract its text"),
    (PARQUET_MAGIC, "a Parquet file. Export its text"),
)


@dataclasses.dataclass(frozen=True, slots=True)
class TextFormat:
    """How a text file was saved: its codec, the size of its byte order mark, its line endings.

    `lone_returns` means that lines end in a bare carriage return. If `transcode` is set, a corpus
    is read from a UTF-8 copy, and so gives the same shards as its UTF-8 version. UTF-16 and UTF-32
    with a byte order mark, and UTF-16 in Latin letters, are read in place, because a copy would be
    sliced differently and so change the datasets already made from them.
    """

    codec: str = UTF_8
    mark_size: int = 0
    lone_returns: bool = False
    transcode: bool = False


def sniff(head: bytes, path: str, encoding: str | None = None) -> TextFormat:
    """Returns the format of the file that starts with `head`. Raises an error if it is not text.

    As in a browser, a byte order mark decides first, then the user's `encoding`, then detection.
    """
    for magic, advice in _NOT_TEXT:
        if head.startswith(magic):
            raise ShardmillError(f"{path} is {advice} first.")
    if head[257:263] in (b"ustar\0", b"ustar ") and 0 in head[:257]:
        raise ShardmillError(f"{path} is a tar archive. Unpack it with tar first.")
    mark, codec = next(
        (known for known in _BYTE_ORDER_MARKS if head.startswith(known[0])), (b"", None)
    )
    if codec in WIDE and head.count(0) == 0 and head[len(mark) :].isascii():
        mark, codec = b"", None  # The mark is spurious: UTF-16 or UTF-32 text would have zeros.
    if not (codec or encoding) and _is_long_utf_8(head):
        encoding = UTF_8
    codec = codec or (_named_codec(head, encoding) if encoding else detect(head, path))
    if not (mark or encoding):
        if codec != UTF_8:
            report_detected({path: codec})
        elif _is_western(head):
            report_detected({path: WESTERN})
    return TextFormat(
        codec,
        len(mark),
        lone_returns=b"\r" in head and _has_lone_returns(head, codec),
        transcode=not (mark or codec == UTF_8 or codec == latin_utf_16(head)),
    )


def decode(data: bytes, path: str, encoding: str | None = None) -> str:
    """Returns the text of a small file, with "\\n" or "\\r\\n" between its lines."""
    form = sniff(data, path, encoding)
    codec = WESTERN if form.codec == UTF_8 and not encoding and _is_western(data) else form.codec
    text = data[form.mark_size :].decode(codec, "replace")
    return text.replace("\r", "\n") if form.lone_returns else text


def _named_codec(head: bytes, encoding: str) -> str:
    """Returns the codec for `encoding`, inferring the byte order from spaces and newlines."""
    if encoding not in ("utf-16", "utf-32"):
        return encoding.removesuffix("-sig")
    orders = (f"{encoding}-le", f"{encoding}-be")
    return max(orders, key=lambda codec: sum(map(head.decode(codec, "ignore").count, " \n")))


def _has_lone_returns(head: bytes, codec: str) -> bool:
    import numpy as np  # It counts faster than `bytes`, but --help need not wait for it.

    if codec != UTF_8:
        head = head.decode(codec, "ignore").encode(errors="ignore")
    data = np.frombuffer(head, np.uint8)
    return bool(np.count_nonzero(data == ord("\r")) > 2 * np.count_nonzero(data == ord("\n")))


def _is_long_utf_8(head: bytes) -> bool:
    """Settles the usual case without decoding. The last character may be cut short."""
    if len(head) < LONG_BYTES or b"\0" in head or b"\x1b" in head:
        return False
    cut = _LAST_CHARACTER.search(head, len(head) - 3)
    return is_utf_8(memoryview(head)[: cut.start() if cut else None])


def _is_western(data: bytes) -> bool:
    return not is_utf_8(data) and looks_western(data)
