"""Reads a corpus file from its start, as UTF-8. An archive reads as its files in turn."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import BinaryIO, Self

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.readers import text_files
from shardmill.readers.corpora import archives, corpus_files
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.markup import format_by_markup
from shardmill.readers.text_files import TextFile


@dataclasses.dataclass(frozen=True)
class WholeText(TextFile):
    """If it has a `stored` stream, it reads that instead of opening the file, and so only once."""

    archive: str = ""
    stored: BinaryIO | None = None

    @classmethod
    def of(cls, origin: CorpusFile, stored: BinaryIO | None = None) -> Self:
        return cls(origin.file, origin.form, True, origin.archive, stored)

    def _unskipped_blocks(self) -> Iterator[bytes]:
        with contextlib.ExitStack() as stack:
            stored = self.stored or stack.enter_context(files.open_input(self.file))
            if self.archive:
                yield from self._joined_members(stored)
            else:
                unpacked = stack.enter_context(text_files.decompressing(stored, self.file))
                yield from text_files.as_utf_8(text_files.blocks_of(unpacked), self.form)

    def _joined_members(self, stored: BinaryIO) -> Iterator[bytes]:
        """A blank line follows each file, so that no document runs from one into the next."""
        first: tuple[str, str] | None = None
        for name, blocks, format in text_members(stored, self.file, self.archive):
            if first and (format != first[1] or format in corpus_files.CONVERTED):
                raise ShardmillError(
                    f"{self.file.path} holds {first[0]} and {name}, which cannot be read as one "
                    "file. Unpack it, and name the files that belong to the corpus."
                )
            first, last = first or (name, format), b""
            for last in blocks:
                yield last
            yield b"\n" * (2 - last.endswith(b"\n"))


def text_members(
    stored: BinaryIO, file: files.InputFile, kind: str
) -> Iterator[tuple[str, Iterator[bytes], str]]:
    """Yields the name, the UTF-8 and the apparent format of each of an archive's files."""
    for name, blocks in archives.members_of(stored, file, kind):
        if head := next(blocks, b""):
            start = head[: text_files.HEAD_BYTES]
            if start.startswith((b"WARC/1.0\r\n", b"WARC/1.1\r\n")):
                raise ShardmillError(
                    f"{name} in {file.path} is a crawl's file, which cannot be read inside an "
                    "archive. Unpack the archive first."
                )
            form = text_encoding.sniff(start, f"{name} in {file.path}", file.encoding)
            format = format_by_markup(start[form.mark_size :].decode(form.codec, "ignore"), name)
            yield name, text_files.as_utf_8(itertools.chain([head], blocks), form), format
