"""Makes the seekable copies of a corpus's files. A large compressed one is shared among workers."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from shardmill import files
from shardmill.builds.ledger import Attempt, ChecksumWriter, Receipts, Stage
from shardmill.config.reading import ReadingConfig
from shardmill.dataset.folder import checksum_of, work_name
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.slices import SCAN_UNITS
from shardmill.readers import text_files
from shardmill.readers.cache import Cache, read_entry, write_entry
from shardmill.readers.corpora import members
from shardmill.readers.corpora.copying import blocks_to_copy, is_rewritten, needs_copy, with_copy
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.detecting import detect_format
from shardmill.readers.corpora.seekable import Piece, move_copy, write_copy, write_list

Write = Callable[[bytes], object]
Written = tuple[int, int, int]
"""The offset of a piece's table, its length, and the stored byte of its file at which it stops."""

UNPACK = Stage("unpack", "Unpacking", "bytes")
_MOST_PIECES_IN_A_UNIT = 256  # Each of a file's slices names its copy.


@dataclasses.dataclass
class Unpacked:
    """The pieces that hold a file's text up to its compressed byte `stop`."""

    pieces: list[Piece] = dataclasses.field(default_factory=list)
    stop: int = 0


class _Cached(NamedTuple):
    """A piece in the cache, the stored byte at which it stops, and its file's size and checksum."""

    piece: Piece
    stop: int
    stored: dict[str, Any]


def worth_sharing(inputs: Sequence[InputFile]) -> list[int]:
    """Returns the numbers of the large files, but for those that one unit of the scan can take."""
    least = sum(file.size for file in inputs) // SCAN_UNITS
    return [n for n, file in enumerate(inputs) if members.is_large(file) and file.size > least]


def list_shares(
    config: ReadingConfig, inputs: Sequence[InputFile]
) -> list[tuple[int, InputFile, int]]:
    """Returns each share's file, with that file's number and the start of the share's range."""

    def starts_of(file: InputFile) -> range:
        starts = members.share_starts(file)
        return range(0) if starts and is_rewritten(detect_format(file, config)) else starts

    numbers = worth_sharing(inputs)
    found = files.in_parallel(inputs[0].path, starts_of, [inputs[n] for n in numbers])
    return [(n, inputs[n], at) for n, starts in zip(numbers, found, strict=True) for at in starts]


def unpack(
    config: ReadingConfig, attempt: Attempt, unit: tuple[int, InputFile, int]
) -> dict[str, Any]:
    number, file, offset = unit
    share, name = members.Share(file, offset), work_name("copies", f"share-{attempt.unit}")
    attempt.amount = min(members.SHARE_BYTES, file.size - offset)
    if share.start is None:
        return {}

    def make(write: Write, start: int) -> Written:
        with share.unpacking() as stream:
            return (*write_copy(text_files.blocks_of(stream), write, start), share.stop)

    cached = _from_cache(config, file, ["share", offset], make)
    if cached and attempt.link(cached.piece.path, name, cached.stored):
        (_, table, length), stop = cached.piece, cached.stop
    else:
        with attempt.publishing(name) as output:
            table, length, stop = _write_piece(cached, make, output)
    return {"file": number, "start": share.start, "stop": stop, "pieces": [(name, table, length)]}


def unpacked_by_file(build: Build[Any], receipts: Receipts) -> dict[int, Unpacked]:
    """The scan reads on from where the shares stop following one another."""
    found: dict[int, Unpacked] = {}
    for result in (receipt.result for receipt in receipts if "pieces" in receipt.result):
        if result["start"] == (own := found.setdefault(result["file"], Unpacked())).stop:
            own.pieces += [Piece(build.folder.path(name), *at) for name, *at in result["pieces"]]
            own.stop = result["stop"]
    return found


def copied(
    config: ReadingConfig, attempt: Attempt, origins: Sequence[tuple[CorpusFile, Unpacked]]
) -> Iterator[CorpusFile]:
    """Copies whatever is not unpacked yet. The copies can be read once all are yielded."""
    name, output = work_name("copies", str(attempt.unit)), None
    with contextlib.ExitStack() as stack:
        for number, (origin, done) in enumerate(origins):
            pieces = list(done.pieces)
            if needs_copy(origin) and done.stop < origin.file.size:
                output = output or stack.enter_context(attempt.publishing(name))
                fields = config.for_source(origin.file.split).text_field
                key = [origin.format, origin.form.codec, fields, done.stop]
                make = functools.partial(_copy_rest, config, origin, done.stop)
                cached = _from_cache(config, origin.file, key, make)
                table, length, _ = _write_piece(cached, make, output)
                pieces.append(Piece(attempt.folder.path(name), table, length))
            if len(pieces) > _MOST_PIECES_IN_A_UNIT:
                listing = work_name("copies", f"list-{attempt.unit}-{number}")
                with attempt.publishing(listing) as own:
                    pieces = [write_list(pieces, own.write, attempt.folder.path(listing))]
            yield with_copy(origin, pieces) if pieces else origin


def _copy_rest(
    config: ReadingConfig, origin: CorpusFile, offset: int, write: Write, start: int
) -> Written:
    with files.open_input(origin.file, origin.file.size) as stored:
        stored.seek(offset)
        return (*write_copy(blocks_to_copy(origin, stored, config), write, start), origin.file.size)


def _write_piece(
    cached: _Cached | None, make: Callable[[Write, int], Written], output: ChecksumWriter
) -> Written:
    if not cached:
        return make(output.write, output.size)
    return move_copy(cached.piece, output.write, output.size), cached.piece.length, cached.stop


def _from_cache(
    config: ReadingConfig, file: InputFile, key: list[Any], make: Callable[[Write, int], Written]
) -> _Cached | None:
    """Makes the piece if the cache lacks it. There a file is known by its version."""
    known = [file.path, file.size, file.modified_ns, file.etag, file.encoding]
    if not (cache := Cache.of(config, "unpacked", lambda: [*known, *key])):
        return None
    path, entry = cache.path_of(b"piece"), cache.path_of(b"entry")
    table, length, stop, size, checksum = json.loads(read_entry(entry) or b"[0, 0, 0, -1, 0]")
    # An object store checks its own files.
    if files.size(path) != size or not (files.is_remote(path) or checksum_of(path) == checksum):
        with files.publishing(path) as stream:
            table, length, stop = make((own := ChecksumWriter(stream)).write, 0)
        size, checksum = own.size, f"{own.checksum:08x}"
        write_entry(entry, json.dumps([table, length, stop, size, checksum]).encode())
    return _Cached(Piece(path, table, length), stop, {"bytes": size, "crc32c": checksum})
