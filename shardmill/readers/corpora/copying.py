"""Copies the files of a corpus that workers cannot start to read in the middle.

Those are the compressed files, the archives, the formats that must be converted, and the files in a
legacy encoding such as GB18030, in which a byte does not show whether it starts a character.
"""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from msgspec import structs

from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import items_of
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.converting import converted_blocks
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.seekable import Piece
from shardmill.readers.corpora.whole_text import WholeText
from shardmill.text_encoding import TextFormat


def is_rewritten(origin: CorpusFile) -> bool:
    """Says whether a file's copy differs from its unpacked bytes, and so is made in one go."""
    return origin.form.transcode or bool(origin.archive) or origin.format in corpus_files.CONVERTED


def needs_copy(origin: CorpusFile) -> bool:
    return is_rewritten(origin) or origin.compressed


def blocks_to_copy(origin: CorpusFile, stored: BinaryIO, config: ReadingConfig) -> Iterator[bytes]:
    """Reads the file's `stored` bytes from where that stream is."""
    if origin.format in corpus_files.CONVERTED:
        fields = items_of(config.for_source(origin.file.split).text_field)
        yield from text_files.in_full_blocks(converted_blocks(origin, stored, fields))
    elif is_rewritten(origin):
        yield from text_files.in_full_blocks(WholeText.of(origin, stored).blocks())
    else:
        with text_files.decompressing(stored, origin.file) as unpacked:
            yield from text_files.blocks_of(unpacked)


def with_copy(origin: CorpusFile, pieces: Sequence[Piece]) -> CorpusFile:
    """Returns the file as it is to be read from the copy of its `blocks_to_copy`."""
    form = TextFormat() if is_rewritten(origin) else origin.form
    length = sum(piece.length for piece in pieces)
    return structs.replace(origin, form=form, length=length, copy=tuple(pieces))
