"""Arrays that one unit of work leaves for a later stage."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import files
from shardmill.dataset.folder import WORK, DatasetFolder
from shardmill.dataset.ledger import Attempt


def store_arrays(attempt: Attempt, arrays: Mapping[str, NDArray[Any]]) -> None:
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    with attempt.publishing(_name(attempt.unit)) as output:
        output.write(archive.getvalue())


@dataclasses.dataclass(frozen=True)
class StoredArrays:
    """What one unit stored. Only the columns asked for are decoded."""

    folder: DatasetFolder
    unit: int

    def columns(self, *names: str) -> list[NDArray[Any]]:
        with self._opened() as archive:
            return [archive[name] for name in names]

    def under(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Returns the columns whose names start so, by the rest of their names."""
        with self._opened() as archive:
            return {n.removeprefix(prefix): archive[n] for n in archive if n.startswith(prefix)}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        path = self.folder.path(_name(self.unit))
        # From a store, one request for all costs less than the many that an archive's reader makes.
        stream = (
            io.BytesIO(files.read_bytes(path)) if files.is_remote(path) else files.open_file(path)
        )
        with stream, np.load(stream, allow_pickle=False) as archive:
            yield archive

    def fields_of(self, kind: Any) -> list[NDArray[Any]]:
        """Returns the columns named as a dataclass's fields."""
        return self.columns(*(field.name for field in dataclasses.fields(kind)))


def _name(unit: int) -> str:
    return f"{WORK}/arrays/{unit}.npz"
