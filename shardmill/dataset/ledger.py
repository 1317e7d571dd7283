"""Receipts: the record of each finished unit of work. All totals are sums over them."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import google_crc32c

from shardmill import files
from shardmill.compiling import Bytes
from shardmill.dataset.folder import WORK, DatasetFolder


@dataclasses.dataclass(frozen=True)
class Stage:
    """A step whose units run side by side. `measure` names what their `amount`s count."""

    name: str
    title: str
    measure: str


@dataclasses.dataclass(frozen=True)
class Receipt:
    """`outputs` gives the size and checksum of each file, by its name in the dataset's folder."""

    fingerprint: str
    unit: int
    amount: int
    outputs: dict[str, dict[str, Any]]
    result: dict[str, Any]


class Output:
    """A stream that measures what goes through it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.size = 0
        self.checksum = 0

    def write(self, data: bytes | Bytes) -> None:
        if len(data):
            self.size += self._stream.write(data)  # type: ignore[arg-type]
            self.checksum = google_crc32c.extend(self.checksum, data)


class Attempt:
    """One try at a unit. It publishes the unit's files, and notes them for the receipt."""

    def __init__(self, folder: DatasetFolder, unit: int) -> None:
        self.folder = folder
        self.unit = unit
        self.amount = 0
        self.outputs: dict[str, dict[str, Any]] = {}

    @contextlib.contextmanager
    def publishing(self, name: str) -> Iterator[Output]:
        with files.publishing(self.folder.path(name), self.folder.scratch) as stream:
            output = Output(stream)
            yield output
        self.outputs[name] = {"bytes": output.size, "crc32c": f"{output.checksum:08x}"}


@dataclasses.dataclass(frozen=True)
class Ledger:
    """The receipts of one build. `fingerprint` covers its inputs, settings and libraries."""

    folder: DatasetFolder
    fingerprint: str

    def announce(self, stage: Stage, units: int) -> None:
        """Says how much work a stage has, for whoever shows progress."""
        notice = {"fingerprint": self.fingerprint, "units": units}
        self.folder.publish(f"{WORK}/stages/{stage.name}.json", files.json_bytes(notice))

    def announced(self, stage: Stage) -> int | None:
        notice = files.read_json(self.folder.path(WORK, "stages", f"{stage.name}.json"))
        return notice["units"] if notice and notice["fingerprint"] == self.fingerprint else None

    def once(self, stage: Stage, unit: int, work: Callable[[Attempt], dict[str, Any]]) -> Receipt:
        """Returns a unit's receipt, doing the work unless an earlier attempt finished it."""
        receipt = self.receipt(stage, unit)
        if receipt and all(
            files.size(self.folder.path(name)) == output["bytes"]
            for name, output in receipt.outputs.items()
        ):
            return receipt
        attempt = Attempt(self.folder, unit)
        result = work(attempt)
        receipt = Receipt(self.fingerprint, unit, attempt.amount, attempt.outputs, result)
        self.folder.publish(f"{self._receipts(stage)}/{unit}", files.json_bytes(vars(receipt)))
        return receipt

    def receipt(self, stage: Stage, unit: int) -> Receipt | None:
        fields = files.read_json(self.folder.path(self._receipts(stage), str(unit)))
        return Receipt(**fields) if fields and fields["fingerprint"] == self.fingerprint else None

    def units_with_receipts(self, stage: Stage) -> set[int]:
        names = files.list_folder(self.folder.path(self._receipts(stage)))
        return {int(name) for name in names if name.isdigit()}

    def _receipts(self, stage: Stage) -> str:
        return f"{WORK}/receipts/{stage.name}"
