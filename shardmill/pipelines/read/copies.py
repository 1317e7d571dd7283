"""Makes the seekable copies of a corpus's files. A large compressed one is shared among workers."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill import files
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.config.corpus import CorpusConfig
from shardmill.dataset.folder import work_name
from shardmill.errors import MachineError, ShardmillError
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.readers import text_files
from shardmill.readers.corpora import members
from shardmill.readers.corpora.copying import blocks_to_copy, needs_copy, with_copy
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.detecting import detect_format
from shardmill.readers.corpora.seekable import Piece, write_copy, write_list

UNPACK = Stage("unpack", "Unpacking", "bytes")
_MOST_PIECES_IN_A_UNIT = 256  # Each of a file's slices names its copy.


@dataclasses.dataclass
class Unpacked:
    """The pieces that hold a file's text up to its compressed byte `stop`."""

    pieces: list[Piece] = dataclasses.field(default_factory=list)
    stop: int = 0


def list_shares(build: Build[Any]) -> list[tuple[int, InputFile, int]]:
    """Returns each share's file, with that file's number and the start of the share's range."""

    def starts_of(file: InputFile) -> range:
        starts = members.share_starts(file)
        # In a legacy encoding, a member could end inside a character.
        return range(0) if starts and detect_format(file, build.config).form.transcode else starts

    inputs = build.inputs()
    found = files.in_parallel(inputs[0].path, starts_of, inputs)
    return [(n, inputs[n], start) for n, starts in enumerate(found) for start in starts]


def unpack(_: CorpusConfig, attempt: Attempt, unit: tuple[int, InputFile, int]) -> dict[str, Any]:
    number, file, offset = unit
    share, name = members.Share(file, offset), work_name("copies", f"share-{attempt.unit}")
    attempt.amount = min(members.SHARE_BYTES, file.size - offset)
    if share.start is None:
        return {}
    try:
        with attempt.publishing(name) as output, share.unpacking() as stream:
            piece = write_copy(text_files.blocks_of(stream), output.write, 0)
    except MachineError:
        raise
    except ShardmillError:  # The scan will read on from here, and report any real damage.
        return {}
    return {"file": number, "start": share.start, "stop": share.stop, "piece": (name, *piece)}


def unpacked_by_file(build: Build[Any], receipts: Receipts) -> dict[int, Unpacked]:
    found: dict[int, Unpacked] = {}
    for result in filter(None, (receipt.result for receipt in receipts)):
        if result["start"] == (own := found.setdefault(result["file"], Unpacked())).stop:
            name, table, length = result["piece"]
            own.pieces.append(Piece(build.folder.path(name), table, length))
            own.stop = result["stop"]
    return found


def copied(
    attempt: Attempt, origins: Sequence[tuple[CorpusFile, Unpacked]]
) -> Iterator[CorpusFile]:
    """Copies whatever is not unpacked yet. The copies can be read once all are yielded."""
    name, output = work_name("copies", str(attempt.unit)), None
    with contextlib.ExitStack() as stack:
        for number, (origin, done) in enumerate(origins):
            pieces = list(done.pieces)
            if needs_copy(origin) and done.stop < origin.file.size:
                output = output or stack.enter_context(attempt.publishing(name))
                with text_files.unpacking(origin.file, done.stop, whole=True) as stream:
                    written = write_copy(blocks_to_copy(origin, stream), output.write, output.size)
                pieces.append(Piece(attempt.folder.path(name), *written))
            if len(pieces) > _MOST_PIECES_IN_A_UNIT:
                listing = work_name("copies", f"list-{attempt.unit}-{number}")
                with attempt.publishing(listing) as own:
                    pieces = [write_list(pieces, own.write, attempt.folder.path(listing))]
            yield with_copy(origin, pieces) if pieces else origin
