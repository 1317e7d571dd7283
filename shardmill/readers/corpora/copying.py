"""Copies the files of a corpus that workers cannot start to read in the middle.

Those are the compressed files, and the files in a legacy encoding such as GB18030, in which a
byte does not show whether it starts a character.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from shardmill.readers import text_files
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.seekable import Piece
from shardmill.text_encoding import TextFormat


def needs_copy(origin: CorpusFile) -> bool:
    return origin.form.transcode or bool(text_files.compression_of(origin.file))


def blocks_to_copy(origin: CorpusFile, unpacked: BinaryIO) -> Iterator[bytes]:
    if origin.form.transcode:
        return text_files.transcoded(unpacked, origin.form.codec)
    return text_files.blocks_of(unpacked)


def with_copy(origin: CorpusFile, pieces: Sequence[Piece]) -> CorpusFile:
    """Returns the file as it is to be read from the copy of its `blocks_to_copy`."""
    form = (
        TextFormat(lone_returns=origin.form.lone_returns) if origin.form.transcode else origin.form
    )
    length = sum(piece.length for piece in pieces)
    return dataclasses.replace(origin, form=form, length=length, copy=tuple(pieces))
