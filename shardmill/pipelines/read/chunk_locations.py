"""Tells a worker where to find one chunk of a file."""

import dataclasses
from typing import Generic, Self, cast

import numpy as np

from shardmill import files
from shardmill.compression import decompress
from shardmill.dataset.folder import DatasetFolder
from shardmill.jit import Bools
from shardmill.readers.chunks import ChunkedFile, Parsed


@dataclasses.dataclass(frozen=True)
class ChunkLocation(Generic[Parsed]):
    """Where to read a chunk of `size` bytes: in its input file, or in a compressed `copy`.

    It takes `stored` bytes there, starting at `offset`. If the chunk's inputs are divided among
    splits, `selection` has their number, and a bit for each that says whether it is this split's.
    """

    source: ChunkedFile[Parsed]
    copy: str | None
    offset: int
    stored: int
    size: int
    line: int
    selection: tuple[int, bytes] | None = None

    def for_split(self, split: str, wanted: Bools) -> Self:
        file = dataclasses.replace(self.source.file, split=split)
        source, bits = dataclasses.replace(self.source, file=file), np.packbits(wanted).tobytes()
        return dataclasses.replace(self, source=source, selection=(len(wanted), bits))

    def read(self, folder: DatasetFolder) -> Parsed:
        with (
            files.open_file(folder.path(self.copy))
            if self.copy
            else files.open_input(self.source.file) as stream
        ):
            stream.seek(self.offset)
            data = stream.read(self.stored)
        if self.copy:
            data = decompress(data, self.size)
        parsed = self.source.parse(data, self.line)
        if not self.selection:
            return parsed
        count, bits = self.selection
        wanted = np.unpackbits(np.frombuffer(bits, np.uint8), count=count).astype(np.bool_)
        return cast(Parsed, self.source.select(parsed, wanted, self.source.file.split == "train"))
