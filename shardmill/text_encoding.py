"""Works out from a file's first bytes how its text was saved."""

import codecs
import dataclasses
import re

from shardmill.errors import ShardmillError

UTF_8 = "utf-8"
PARQUET_MAGIC = b"PAR1\x15"

_MARKS = (  # UTF-32's mark starts with UTF-16's, so it comes first.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, UTF_8),
)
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
# Western text has its few non-ASCII letters in short runs, and hardly ever these bytes.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{5}|[\x00\x81\x8d\x8f\x90\x9d\xff]")
_CUT_CHARACTER = re.compile(rb"[\xe0-\xf4][\x80-\xbf]{1,2}\r?$")


@dataclasses.dataclass(frozen=True)
class TextForm:
    """How a text file was saved: its codec, the size of its byte order mark, its line ends."""

    codec: str = UTF_8
    mark_size: int = 0
    lone_returns: bool = False


def sniff(head: bytes, path: str) -> TextForm:
    """Returns the form of the file that starts with `head`, or refuses one that is not text."""
    for magic, advice in _NOT_TEXT:
        if head.startswith(magic):
            raise ShardmillError(f"{path} is {advice} first.")
    if head[257:263] in (b"ustar\0", b"ustar ") and 0 in head[:257]:
        raise ShardmillError(f"{path} is a tar archive. Unpack it with tar first.")
    mark, codec = next((known for known in _MARKS if head.startswith(known[0])), (b"", None))
    if codec not in (None, UTF_8) and head.count(0) == 0 and head[len(mark) :].isascii():
        mark, codec = b"", None  # Stray bytes before plain text: wide text would hold zeros.
    codec = codec or _unmarked_codec(head, path)
    text = head.decode(codec, "ignore")
    return TextForm(codec, len(mark), lone_returns=text.count("\r") > 2 * text.count("\n"))


def _unmarked_codec(head: bytes, path: str) -> str:
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 4, 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    decoder = codecs.getincrementaldecoder(UTF_8)("ignore")
    valid = decoder.decode(head)
    invalid = len(head) - len(valid.encode()) - len(decoder.getstate()[0])
    if invalid > max(100, 0.3 * len(head)) and not _looks_western(head):
        raise ShardmillError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: {invalid / len(head):.0%} of "
            "its first bytes are invalid. If it is text, convert it: iconv -f ENCODING -t UTF-8."
        )
    return UTF_8


def _looks_western(damaged: bytes) -> bool:
    """Says whether bytes that are not valid UTF-8 are likely to be Windows-1252."""
    return damaged.decode(errors="ignore").isascii() and not _NOT_WESTERN.search(damaged)


def mend(data: bytes) -> tuple[bytes, list[tuple[str, int]]]:
    """Returns valid UTF-8, and the kind and the line, from 0, of each repair.

    Each line is judged alone, since files that were joined may differ in their encoding.
    """
    if _is_utf_8(data):
        return data, []
    lines, repairs = data.split(b"\n"), []
    mixed = not data.decode(errors="ignore").isascii()
    for number, line in enumerate(lines):
        if not _is_utf_8(line):
            western = _looks_western(line) and not (mixed and _CUT_CHARACTER.search(line))
            lines[number] = line.decode("cp1252" if western else UTF_8, "ignore").encode()
            repairs.append(("windows_1252" if western else "invalid_utf8", number))
    return b"\n".join(lines), repairs


def decode(data: bytes, path: str) -> str:
    """Returns the text of a small file, with "\\n" or "\\r\\n" between its lines."""
    form = sniff(data, path)
    western = form.codec == UTF_8 and not _is_utf_8(data) and _looks_western(data)
    text = data[form.mark_size :].decode("cp1252" if western else form.codec, "replace")
    return text.replace("\r", "\n") if form.lone_returns else text


def to_utf_8(data: bytes, codec: str) -> bytes:
    """Converts text. What `codec` cannot read stays invalid, to be counted with other damage."""
    return data.decode(codec, KEEP_INVALID).encode(errors="surrogateescape")


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


KEEP_INVALID = "shardmill.keep_invalid"
codecs.register_error(KEEP_INVALID, _keep_invalid)


def _is_utf_8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
