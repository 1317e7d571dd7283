"""Tokenized rows between the two halves of a classification build, a file for each chunk."""

import dataclasses
import io
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import files
from shardmill.compiling import Ints
from shardmill.dataset.folder import WORK, DatasetFolder
from shardmill.dataset.ledger import Attempt
from shardmill.features.classification import TextPairs
from shardmill.tokenization.batches import as_array


@dataclasses.dataclass(frozen=True)
class RowLabels:
    """Row `r` has the label `values[codes[r]]`: a class or a score, or "" if it has none."""

    values: list[Any]
    codes: Ints


def store_rows(
    attempt: Attempt, pairs: TextPairs, labels: RowLabels, lines: Ints, numbers: Ints
) -> None:
    values = as_array(json.dumps(labels.values).encode())
    archive = io.BytesIO()
    np.savez(
        archive, **vars(pairs), values=values, codes=labels.codes, lines=lines, numbers=numbers
    )
    with attempt.publishing(_name(attempt.unit)) as output:
        output.write(archive.getvalue())


@dataclasses.dataclass(frozen=True)
class StoredRows:
    """The rows that one unit stored. Only the columns asked for are read."""

    folder: DatasetFolder
    unit: int

    def columns(self, *names: str) -> list[NDArray[Any]]:
        path = self.folder.path(_name(self.unit))
        with files.open_file(path) as stream, np.load(stream, allow_pickle=False) as archive:
            return [archive[name] for name in names]

    def pairs(self) -> TextPairs:
        return TextPairs(*self.columns(*(field.name for field in dataclasses.fields(TextPairs))))

    def labels(self) -> RowLabels:
        values, codes = self.columns("values", "codes")
        return RowLabels(json.loads(values.tobytes()), codes)


def _name(unit: int) -> str:
    return f"{WORK}/rows/{unit}.npz"
