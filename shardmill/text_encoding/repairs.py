"""Repairs the lines of a UTF-8 file that are damaged, or that were saved as Windows-1252."""

import codecs
import re

UTF_8, WESTERN = "utf-8", "cp1252"
REPAIR_REASONS = ("invalid_utf8", "windows_1252")
KEEP_INVALID = "shardmill.keep_invalid"
"""The name of a codec error handler that turns undecodable bytes into invalid UTF-8."""

# Western text has its few non-ASCII letters in short runs, and hardly ever these bytes.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{5}|[\x00\x81\x8d\x8f\x90\x9d\xff]")
LONG_BYTES = 1 << 17
_CUT_CHARACTER = re.compile(rb"[\xe0-\xf4][\x80-\xbf]{1,2}\r?$")


def is_utf_8(data: bytes | memoryview) -> bool:
    if len(data) >= LONG_BYTES:
        from shardmill.text_encoding.validation import valid_prefix  # Numba is slow to import.

        if (checked := valid_prefix(data)) < 0:
            return False
        data = data[checked:]
    try:
        str(data, UTF_8)
    except UnicodeDecodeError:
        return False
    return True


def looks_western(damaged: bytes) -> bool:
    """Says whether bytes that are not valid UTF-8 can be read as Windows-1252."""
    return damaged.decode(errors="ignore").isascii() and not _NOT_WESTERN.search(damaged)


def repair_utf_8(data: bytes) -> tuple[bytes, list[tuple[str, int]]]:
    """Returns valid UTF-8, and the reason and 0-based line number of each repair.

    Each line is checked separately, since a file may be a concatenation of files in different
    encodings.
    """
    if is_utf_8(data):
        return data, []
    lines, repairs = data.split(b"\n"), []
    mixed = not data.decode(errors="ignore").isascii()
    for number, line in enumerate(lines):
        if not is_utf_8(line):
            western = looks_western(line) and not (mixed and _CUT_CHARACTER.search(line))
            lines[number] = line.decode(WESTERN if western else UTF_8, "ignore").encode()
            repairs.append(("windows_1252" if western else "invalid_utf8", number))
    return b"\n".join(lines), repairs


def to_utf_8(data: bytes, codec: str) -> bytes:
    """Transcodes to UTF-8. Undecodable bytes stay invalid, so they are counted as damage later."""
    return data.decode(codec, KEEP_INVALID).encode(errors="surrogateescape")


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error(KEEP_INVALID, _keep_invalid)
