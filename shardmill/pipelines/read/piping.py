"""Lets the other workers start on a corpus that is mostly one file which only one can unpack.

That worker publishes the text piece by piece, and the others read slices behind it. The slices
depend on the unpacked size and on samples from all over the text, so they are predicted from its
start. What was read counts only if its slice turns out the same, so no byte depends on the timing.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from shardmill import files, text_encoding
from shardmill.builds.ledger import Attempt, Ledger, Receipts
from shardmill.config.reading import ReadingConfig
from shardmill.dataset.folder import WORK, work_name
from shardmill.errors import MachineError, ShardmillError
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.read import copies, slices
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files, members
from shardmill.readers.corpora.copying import blocks_to_copy, needs_copy, with_copy
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.detecting import detect_format
from shardmill.readers.corpora.sampling import peek
from shardmill.readers.corpora.seekable import Piece, write_copy

Read = Callable[..., dict[str, Any]]
"""Takes an attempt and a slice, and after the first pass over the corpus also the duplicates."""

_PROGRESS, _SET_ASIDE = f"{WORK}/copies/piped.json", f"{WORK}/piped/"
_PEEKED_BYTES, _MIN_PIECE_BYTES = 4 << 20, 8 << 20
_PATIENCE_SECONDS, _LONGEST_PAUSE = 60, 20
_FASTEST_BYTES_A_SECOND, _ROTATED = 400e6, 8
_gave_up_at: dict[Ledger, Any] = {}


class _Unpacking(NamedTuple):
    """Unpacks the file's first share or, if it has no shares, all of it."""

    number: int
    origin: CorpusFile
    has_shares: bool
    piece_bytes: int


class _Reading(NamedTuple):
    number: int
    predicted: CorpusSlice
    piece_bytes: int


def list_units(build: Build[Any]) -> list[Any]:
    """Returns the units of unpacking, and those that read behind it if the corpus is piped."""
    inputs = build.inputs()
    shares, number = copies.list_shares(build.config, inputs), main_file(inputs)
    own = [share for share in shares if share[0] == number]
    if number is None or build.config.cache_dir:
        return shares
    if own and members.has_second_share(inputs[number]):
        return shares
    origin = detect_format(inputs[number], build.config)
    if not needs_copy(origin) or origin.format == corpus_files.PARQUET:
        return shares
    # The pieces that an interrupted job has listed may be damaged.
    _report(build.ledger, [], is_over=bool(build.ledger.complete_receipt(copies.UNPACK, 0)))
    predict = functools.partial(_predict, build.config)
    predicted = slices.list_slices(
        build, list(files.in_parallel(origin.file.path, predict, inputs))
    )
    blocks = max([_MIN_PIECE_BYTES, *(one.size for one in predicted)]) / text_files.BLOCK_BYTES
    piece_bytes = math.ceil(blocks) * text_files.BLOCK_BYTES
    inside = [n for n, one in enumerate(predicted) if _lies_inside(one, origin.file)]
    readings = (_Reading(n, predicted[n], piece_bytes) for n in sorted(inside, key=_turn_of))
    others = (share for share in shares if share not in own[:1])
    return [_Unpacking(number, origin, bool(own), piece_bytes), *others, *readings]


def main_file(inputs: Sequence[InputFile]) -> int | None:
    """Returns the number of the file to pipe, should that need a copy and have no shares.

    One worker must first look at the start of every other file, so that has to be quick.
    """
    number = max(range(len(inputs)), key=lambda number: inputs[number].size)
    main, others = inputs[number], [one.size for n, one in enumerate(inputs) if n != number]
    peeked = sum(min(size, _PEEKED_BYTES) for size in others)
    is_quick = len(others) < slices.MAX_FILES and peeked < main.size / 4
    return number if members.is_large(main) and main.size > sum(others) and is_quick else None


def _predict(config: ReadingConfig, file: InputFile) -> CorpusFile:
    """Returns the file as the scan will probably find it."""
    with (
        tempfile.TemporaryDirectory(prefix="shardmill-") as scratch,
        text_encoding.collecting_encodings(),  # The scan reports them.
    ):
        start, stored = peek(file, config, _PEEKED_BYTES, scratch, exactly=True)
    return structs.replace(start, length=start.length * file.size // max(1, stored), copy=())


def _lies_inside(one: CorpusSlice, file: InputFile) -> bool:
    last = one.extents[-1]
    return (
        one.extents[0].origin.file == last.origin.file == file and last.stop < last.origin.windows
    )


def _turn_of(number: int) -> tuple[int, int]:
    """Rotates each few slices by one place more than the last.

    Some runners deal units out in turn. The slices that were dealt to the worker which unpacks stay
    unread, and in their own order they would all go to one worker again in the next stage.
    """
    group = number // _ROTATED
    return group, (number + group) % _ROTATED


def run(build: Build[Any], read: Read, attempt: Attempt, unit: Any) -> dict[str, Any]:
    """A unit that meets bad input does nothing, and leaves it to a later stage to report."""
    build.require_same_versions()
    try:
        if isinstance(unit, _Unpacking):
            return _unpack(build, attempt, unit)
        if isinstance(unit, _Reading):
            return _read_behind(build, read, attempt, unit)
        return copies.unpack(build.config, attempt, unit)
    except MachineError:
        raise
    except ShardmillError:
        return {}


def _unpack(build: Build[Any], attempt: Attempt, unit: _Unpacking) -> dict[str, Any]:
    file, pieces = unit.origin.file, list[Piece]()
    share, due = members.Share(file, 0) if unit.has_shares else None, time.monotonic()

    def report(is_over: bool) -> None:
        full = [piece.table for piece in pieces if piece.length == unit.piece_bytes]
        _report(build.ledger, full, is_over)

    with contextlib.ExitStack() as stack:
        stack.callback(report, True)
        if share:
            blocks = text_files.blocks_of(stack.enter_context(share.unpacking()))
        else:
            stored = stack.enter_context(files.open_input(file, file.size))
            blocks = blocks_to_copy(unit.origin, stored, build.config)
        for first in blocks:
            if time.monotonic() >= due:  # Cloud Storage lets an object change once a second.
                report(False)
                due = time.monotonic() + files.is_remote(build.folder.root)
            rest = itertools.islice(blocks, unit.piece_bytes // text_files.BLOCK_BYTES - 1)
            with attempt.publishing(name := _piece_name(len(pieces))) as output:
                written = write_copy(itertools.chain([first], rest), output.write, 0)
            pieces.append(Piece(name, *written))
    attempt.amount = stop = share.stop if share else file.size
    return {"file": unit.number, "start": 0, "stop": stop, "pieces": pieces}


def _piece_name(number: int) -> str:
    return work_name("copies", f"piped-{number}")


def _read_behind(build: Build[Any], read: Read, attempt: Attempt, unit: _Reading) -> dict[str, Any]:
    extents, size = unit.predicted.extents, unit.piece_bytes
    needed = extents[-1].stop * corpus_files.WINDOW_BYTES // size + 1
    if not (tables := _wait_for(build.ledger, needed, size / _FASTEST_BYTES_A_SECOND)):
        return {}
    pieces = [Piece(build.folder.path(_piece_name(n)), at, size) for n, at in enumerate(tables)]
    origin = with_copy(extents[0].origin, pieces)
    extents = [structs.replace(extent, origin=origin) for extent in extents]
    own = attempt.in_advance(unit.number, _SET_ASIDE)
    result = read(own, dataclasses.replace(unit.predicted, extents=extents))
    attempt.amount = own.amount
    return {"slice": _described(unit.number, unit.predicted), "result": result}


def _wait_for(ledger: Ledger, count: int, seconds_a_piece: float) -> list[int]:
    """Returns the tables of the first pieces, or none if the unpacking has ended or stands still.

    A runner may have queued it behind this unit, so a process waits in vain only once.
    """
    last, since = _gave_up_at.get(ledger), -math.inf
    while not (progress := _progress_of(ledger))["is_over"]:
        if (missing := count - len(progress["tables"])) <= 0:
            return list(progress["tables"][:count])
        if progress != last:
            last, since = progress, time.monotonic()
        elif time.monotonic() - since > _PATIENCE_SECONDS:
            _gave_up_at[ledger] = progress
            break
        time.sleep(min(_LONGEST_PAUSE, missing * seconds_a_piece))
    return []


def _report(ledger: Ledger, tables: list[int], is_over: bool) -> None:
    ledger.publish(_PROGRESS, files.json_bytes({"tables": tables, "is_over": is_over}))


def _progress_of(ledger: Ledger) -> dict[str, Any]:
    return files.read_json(ledger.folder.path(_PROGRESS)) or {"tables": [], "is_over": False}


def _described(number: int, one: CorpusSlice) -> str:
    """Returns all that the reading of a slice depends on, if it ends before its only file does."""
    origin = structs.replace(one.extents[0].origin, length=0, in_paragraphs=0, copy=())
    windows = [(own.origin.file.name, own.first, own.stop, own.size) for own in one.extents]
    place = (number, one.source, one.first_extent, one.block_size, one.seams)
    return repr((place, windows, origin.to_json("")))


def list_slices(
    build: Build[Any], origins: Sequence[CorpusFile], unpacked: Receipts
) -> list[CorpusSlice]:
    """Returns the true slices, and marks those that have been read."""
    readers = {one.result["slice"]: one.unit for one in unpacked if "slice" in one.result}
    found = slices.list_slices(build, origins)
    for number, one in enumerate(found if readers else ()):
        found[number] = dataclasses.replace(one, read_by=readers.get(_described(number, one)))
    return found


def once_only(ledger: Ledger, read: Read) -> Read:
    """Makes the first pass over the corpus take the result of a slice that has been read."""
    return functools.partial(_read_once, ledger, read)


def _read_once(
    ledger: Ledger, read: Read, attempt: Attempt, unit: CorpusSlice, *duplicates: Any
) -> dict[str, Any]:
    if unit.read_by is not None and not duplicates:
        receipt = ledger.receipt(copies.UNPACK, unit.read_by)
        if receipt and "result" in receipt.result:  # A late retry may have found nothing to do.
            attempt.take_over(receipt, _SET_ASIDE)
            return dict(receipt.result["result"])
    return read(attempt, unit, *duplicates)
