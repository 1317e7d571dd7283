"""Reads the text files inside a tar or zip archive, in the order in which they are stored."""

import contextlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, BinaryIO

from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files

TAR, ZIP = "tar", "zip"

_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX/)")
# Office documents and e-books are zip archives that start with one of these.
_DOCUMENT = re.compile(
    rb"PK\x03\x04.{26}(\[Content_Types\]|mimetype|_rels/|docProps/|xl/|word/)", re.S
)
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def kind_of(head: bytes) -> str:
    """Returns `TAR`, `ZIP` or nothing, given the start of a file after any decompression."""
    if head.startswith(b"PK\x03\x04") and not _DOCUMENT.match(head):
        return ZIP
    return TAR if head[257:263] in (b"ustar\0", b"ustar ") and 0 in head[:257] else ""


def members_of(
    stored: BinaryIO, file: InputFile, kind: str
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yields the name and the blocks of each file. Folders, links and hidden files are skipped."""
    with _explaining_damage(file, kind):
        for name, stream in (
            _tar_members(stored, file) if kind == TAR else _zip_members(stored, file)
        ):
            if not _HIDDEN.search(name):
                yield name, _blocks_of(stream, file, kind)


def _blocks_of(stream: IO[bytes], file: InputFile, kind: str) -> Iterator[bytes]:
    with text_files.explaining_damage(file), _explaining_damage(file, kind):
        while block := stream.read(text_files.BLOCK_BYTES):
            yield block


def _tar_members(stored: BinaryIO, file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with (
        text_files.decompressing(stored, file) as unpacked,
        tarfile.open(fileobj=unpacked, mode="r|", tarinfo=_CheckedHeader) as archive,
    ):
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isfile() and (stream := archive.extractfile(member)):
                yield member.name, stream


class _CheckedHeader(tarfile.TarInfo):
    """By itself, `tarfile` takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_CheckedHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # The block of zeros that marks the end.
                raise
            raise tarfile.ReadError(str(error)) from None


def _zip_members(stored: BinaryIO, file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(stored) as archive:
        for member in archive.infolist():
            if member.is_dir():
                continue
            try:
                stream = archive.open(member)
            except RuntimeError as error:  # It is encrypted, or its compression is a rare one.
                cause = "it needs a password" if member.flag_bits & 1 else str(error).lower()
                raise ShardmillError(
                    f"{member.filename} in {file.path} cannot be read: {cause}. Unpack the archive "
                    "first."
                ) from None
            with stream:
                yield member.filename, stream


@contextlib.contextmanager
def _explaining_damage(file: InputFile, kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ShardmillError(
            f"{file.path} is a damaged or incomplete {kind} archive ({error}). Copy it again."
        ) from error
