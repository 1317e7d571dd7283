"""Stores the arrays that one unit of work passes to a later stage.

A file has one line of JSON with each array's dtype, shape and place, followed by the arrays'
bytes. Integers are stored in as few bytes as they need, since writing costs more than converting.
NumPy's `.npz` files are slow to open, and their checksums would duplicate the ledger's.
"""

import dataclasses
import errno
import functools
import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.jit import Bytes
from shardmill.tokenization.batches import offsets_from_lengths


def store_arrays(
    attempt: Attempt, arrays: Mapping[str, NDArray[Any]], kind: str = "arrays"
) -> None:
    if any(array.dtype.kind in "OV" for array in arrays.values()):
        raise TypeError("Arrays of objects or records cannot be stored.")
    stored = list(map(_narrowed, arrays.values()))
    bounds = offsets_from_lengths([array.nbytes for array in stored]).tolist()
    index = {
        name: (array.dtype.str, narrow.dtype.str, array.shape, start, narrow.nbytes)
        for (name, array), narrow, start in zip(arrays.items(), stored, bounds, strict=False)
    }
    with attempt.publishing(work_name(kind, str(attempt.unit))) as output:
        output.write(f"{json.dumps(index)}\n".encode())
        for array in stored:
            output.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "i" or (bits := np.bitwise_or.reduce(array, axis=None)) < 0:
        return array
    return array.astype(np.min_scalar_type(bits))


@dataclasses.dataclass(frozen=True, eq=False)
class StoredArrays:
    """Reads the arrays that one unit stored. Only the requested columns are decoded."""

    folder: DatasetFolder
    unit: int
    kind: str = "arrays"

    def columns(self, *names: str) -> list[NDArray[Any]]:
        found = self._read(names.__contains__)
        return [found[name] for name in names]

    def under(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Returns the columns whose names start with `prefix`, keyed by the rest of the name."""
        found = self._read(lambda name: name.startswith(prefix))
        return {name.removeprefix(prefix): array for name, array in found.items()}

    def fields_of(self, kind: Any) -> list[NDArray[Any]]:
        """Returns a column for each field of the dataclass `kind`."""
        return self.columns(*(field.name for field in dataclasses.fields(kind)))

    @property
    def path(self) -> str:
        return self.folder.path(work_name(self.kind, str(self.unit)))

    def _read(self, wanted: Callable[[str], bool]) -> dict[str, NDArray[Any]]:
        found, data = {}, _fetched(self)
        with files.open_file(self.path) if data is None else io.BytesIO(data) as stream:
            index, first = json.loads(stream.readline()), stream.tell()
            for name, (dtype, narrow, shape, start, size) in index.items():
                if wanted(name):
                    stream.seek(first + start)
                    array = _read_array(stream, size).view(narrow).reshape(shape)
                    found[name] = array.astype(dtype, copy=False)
        return found


@functools.lru_cache(1)
def _fetched(stored: StoredArrays) -> bytes | None:
    """In an object store, one request serves all the columns that are read one after another.

    The key is the object and not its path, at which a later build may have another file.
    """
    return files.read_bytes(stored.path) if files.is_remote(stored.path) else None


def count_fetches() -> int:
    """Returns how many files this process has fetched, or would have if they were in a store."""
    return _fetched.cache_info().misses


def _read_array(stream: Any, size: int) -> Bytes:
    if stream.readinto(array := np.empty(size, np.uint8)) != size:
        raise OSError(errno.EIO, "A working file is cut short")
    return array
