"""Reads the raw files that `predict` is given."""

import logging
from collections.abc import Iterator

from shardmill.readers.chunks import ChunkedFile, Parsed
from shardmill.text_encoding import REPAIR_REASONS

_log = logging.getLogger(__name__)


def parsed_chunks(source: ChunkedFile[Parsed]) -> Iterator[Parsed]:
    """Yields what each chunk holds, and warns of the first line that is not UTF-8."""
    source, warned = source.with_options(source.detect_options()), False
    for chunk in source.chunks():
        parsed = source.parse(chunk.data, chunk.line)
        lines = [
            one.line for one in getattr(parsed, "repaired", ()) if one.reason in REPAIR_REASONS
        ]
        if lines and not warned:
            warned = True
            _log.warning(
                f"{source.file.name}, line {lines[0]}: the line is not UTF-8, and was repaired. If "
                "the file is in another encoding than Windows-1252, name it as --encoding."
            )
        yield parsed
