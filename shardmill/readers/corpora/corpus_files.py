"""A corpus's files once their format is known, and the extents that they are divided into.

A text file is read in windows of `WINDOW_BYTES`. An extent is a range of windows or Parquet rows.
A plan holds one of each class for every file, and a `Struct` is smaller than a dataclass.
"""

import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, Self

import msgspec

from shardmill import files
from shardmill.files import InputFile
from shardmill.readers.corpora.seekable import Piece, open_copy
from shardmill.text_encoding import TextFormat

WINDOW_BYTES = 256 * 1024

SENTENCES, PARAGRAPHS, LINES = "sentences", "paragraphs", "lines"
WIKITEXT = "wikitext"
JSONL, PARQUET = "jsonl", "parquet"
WIKI, WIKI_JSON = "wikiextractor", "wikiextractor_json"
WARC, WET, MEDIAWIKI = "warc", "wet", "mediawiki"
CSV, JSON, ARROW = CONVERTED = "csv", "json", "arrow"
ARROW_FILE_MAGIC = b"ARROW1\0\0"

# A row group can only be read from its start, so each extent of one decodes all rows before it.
_MAX_EXTENTS_PER_GROUP = 16
_MAX_SAMPLED_GROUPS = 64
_shared_format = functools.cache(TextFormat)  # A corpus may have a million files, but few of these.
_USUAL_FORM = _shared_format()


class CorpusFile(msgspec.Struct, frozen=True, gc=False):
    """A file of a corpus, with everything that was detected about how to read it.

    A file in which workers cannot seek, such as an `archive`, is read from the pieces of a `copy`.
    `length` is the file's size, or the uncompressed size of that copy.
    `groups` has the rows and bytes of text in each Parquet row group. `in_paragraphs` is the
    fraction of the text that is in lines of several sentences. A `doubtful` file is small and has
    no blank line, so it could be one document or one on each line. `header` has a
    MediaWiki dump's description of its wiki.
    """

    file: InputFile
    format: str
    length: int
    form: TextFormat = _USUAL_FORM
    in_paragraphs: float = 0.0
    doubtful: bool = False
    split_sentences: bool = False
    copy: tuple[Piece, ...] = ()
    groups: tuple[tuple[int, int], ...] = ()
    archive: str = ""
    header: str = ""
    compressed: bool = False

    @property
    def size(self) -> int:
        """The bytes that are to be read."""
        return sum(size for _, size in self.groups) if self.format == PARQUET else self.length

    @property
    def windows(self) -> int:
        return -(-self.length // WINDOW_BYTES)

    def open(self, expected: int = 0) -> BinaryIO:
        """`expected` is how many bytes will be read in a row, if that is known."""
        return (
            open_copy(self.copy, expected) if self.copy else files.open_input(self.file, expected)
        )

    def extents(self, max_bytes: int) -> Iterator["Extent"]:
        """Yields extents of about `max_bytes` that cover the whole file."""
        if self.format != PARQUET and 0 < self.length <= max_bytes - WINDOW_BYTES:
            yield Extent(self, 0, self.windows, self.length)
        elif self.format != PARQUET:
            step = max(1, max_bytes // WINDOW_BYTES)
            yield from (self._windows(at, at + step) for at in range(0, self.windows, step))
        for group, (rows, size) in enumerate(self.groups):
            shares = min(max(1, -(-size // max(1, max_bytes))), _MAX_EXTENTS_PER_GROUP, rows)
            for share in range(shares):
                yield self._rows(group, rows * share // shares, rows * (share + 1) // shares)

    def sample(self, fraction: float) -> Iterator["Extent"]:
        """Yields extents that cover about `fraction` of the file, spread evenly over it."""
        if self.format != PARQUET:
            count = min(self.windows, max(1, round(fraction * self.windows)))
            yield from (self._windows(at, at + 1) for at in _spread(self.windows, count))
            return
        filled = [group for group, (rows, _) in enumerate(self.groups) if rows]
        count = min(len(filled), max(_MAX_SAMPLED_GROUPS, round(fraction * len(filled))))
        for group in (filled[at] for at in _spread(len(filled), count)):
            share = min(1, fraction * len(filled) / count)
            yield self._rows(group, 0, max(1, round(share * self.groups[group][0])))

    def _windows(self, first: int, stop: int) -> "Extent":
        size = min(stop * WINDOW_BYTES, self.length) - first * WINDOW_BYTES
        return Extent(self, first, min(stop, self.windows), size)

    def _rows(self, group: int, first: int, stop: int) -> "Extent":
        rows, size = self.groups[group]
        alone = msgspec.structs.replace(self, groups=())  # A unit need not carry them all.
        return Extent(alone, first, stop, size * stop // rows - size * first // rows, group)

    def to_json(self, folder: str) -> dict[str, Any]:
        """Returns the fields that are set, without the file and `folder`, which may move."""
        found = {name: value for name, value in msgspec.to_builtins(self).items() if value}
        del found["file"]
        if self.form == _USUAL_FORM:
            del found["form"]
        if self.copy:
            found["copy"] = [(path.removeprefix(f"{folder}/"), *rest) for path, *rest in self.copy]
        return found

    @classmethod
    def from_json(cls, value: Mapping[str, Any], file: InputFile, folder: str) -> Self:
        fields = {
            **value,
            "format": sys.intern(value["format"]),
            "form": _shared_format(**value.get("form", {})),
        }
        if "copy" in value:
            fields["copy"] = tuple(
                Piece(files.join(folder, name), *at) for name, *at in value["copy"]
            )
        if "groups" in value:
            fields["groups"] = tuple(map(tuple, value["groups"]))
        fields["length"] = value.get("length", 0) if "copy" in value else file.size
        return cls(file, **fields)


class Extent(msgspec.Struct, frozen=True, gc=False):
    """A range of a file that a worker can read by itself.

    In text, it is the passages that end in windows `first` up to `stop`. In Parquet, it is rows
    `first` up to `stop` of a row `group`. A `stream` is the open file, if the extent shares that.
    """

    origin: CorpusFile
    first: int
    stop: int
    size: int
    group: int = 0
    stream: BinaryIO | None = None

    def lengthened(self, size: int) -> "Extent":
        """Returns about `size` bytes of the text around this extent. Rows stay as they are."""
        count = max(1, size // WINDOW_BYTES)
        first = max(0, min(self.first, self.origin.windows - count))
        return self if self.origin.format == PARQUET else self.origin._windows(first, first + count)


def group_extents(extents: Iterable[Extent], max_bytes: int) -> Iterator[list[Extent]]:
    """Yields groups of consecutive extents, each with as many as fit in `max_bytes`."""
    gathered: list[Extent] = []
    size = 0
    for extent in extents:
        if gathered and size + extent.size > max_bytes:
            yield gathered
            gathered, size = [], 0
        gathered.append(extent)
        size += extent.size
    if gathered:
        yield gathered


def sharing_streams(extents: Iterable[Extent]) -> Iterator[Extent]:
    """Lets neighbours in a copy share their requests to a store, of which each needs two."""
    for origin, own in itertools.groupby(extents, lambda extent: extent.origin):
        run = list(own)
        is_whole = all(one.stop == later.first for one, later in itertools.pairwise(run))
        if run[1:] and is_whole and origin.copy and files.is_remote(origin.copy[0].path):
            stream = origin.open(sum(one.size + 2 * WINDOW_BYTES for one in run))
            run = [msgspec.structs.replace(one, stream=stream) for one in run]
        yield from run


def _spread(total: int, count: int) -> Iterator[int]:
    """Yields the midpoints of `count` equal divisions of `range(total)`."""
    return (total * (2 * stretch + 1) // (2 * count) for stretch in range(count))
