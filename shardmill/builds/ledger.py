"""Records each finished unit of work in a receipt file. Resuming and all totals use these."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import google_crc32c

from shardmill import files
from shardmill.dataset.folder import BUILD, WORK, DatasetFolder, checksum_of
from shardmill.errors import MachineError
from shardmill.jit import Bytes

_CURRENT = f"{WORK}/current"
_READ_BYTES = 1 << 22


class BuildSuperseded(MachineError):
    """Raised when a worker tries to write after its build has finished or been replaced."""


@dataclasses.dataclass(frozen=True)
class Stage:
    """A step whose units run in parallel. `measure` names what their `amount` counts."""

    name: str
    title: str
    measure: str


@dataclasses.dataclass(frozen=True)
class Receipt:
    """The record of a finished unit. `outputs` maps its files' names to their size and checksum."""

    fingerprint: str
    unit: int
    amount: int
    outputs: dict[str, dict[str, Any]]
    result: dict[str, Any]

    def packed(self) -> bytes:
        return zlib.compress(json.dumps(vars(self)).encode())


class Receipts:
    """A stage's receipts, in order and without repeats. They stay compressed to save memory.

    A large build can have a million of them.
    """

    def __init__(self, numbered: Iterable[tuple[int, bytes]]) -> None:
        self._packed = [packed for _, packed in sorted(dict(numbered).items())]

    def __len__(self) -> int:
        return len(self._packed)

    def __iter__(self) -> Iterator[Receipt]:
        return (Receipt(**json.loads(zlib.decompress(packed))) for packed in self._packed)


class ChecksumWriter:
    """Wraps a stream, and tracks the size and checksum of what is written to it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.size = 0
        self.checksum = 0

    def write(self, data: bytes | Bytes) -> None:
        if len(data):
            self.size += self._stream.write(data)  # type: ignore[arg-type]
            self.checksum = google_crc32c.extend(self.checksum, data)

    def copy(self, path: str) -> None:
        with files.open_file(path) as stream:
            while block := stream.read(_READ_BYTES):
                self.write(block)


class Attempt:
    """One attempt at a unit of work. It publishes the unit's files, and lists them for the receipt.

    `guard` is called before a file is started and before it is published, and may raise an error.
    """

    def __init__(
        self, folder: DatasetFolder, unit: int, guard: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self.unit, self._guard = folder, unit, guard
        self.amount = 0
        self.outputs: dict[str, dict[str, Any]] = {}

    @contextlib.contextmanager
    def publishing(self, name: str) -> Iterator[ChecksumWriter]:
        self._guard()
        with files.publishing(self.folder.path(name), self.folder.scratch) as stream:
            output = ChecksumWriter(stream)
            yield output
            self._guard()
        self.outputs[name] = {"bytes": output.size, "crc32c": f"{output.checksum:08x}"}

    def link(self, path: str, name: str, stored: Mapping[str, Any]) -> bool:
        """Hard-links a file whose size and checksum are known. Returns whether that worked."""
        self._guard()
        if linked := files.link(path, self.folder.path(name), self.folder.scratch):
            self.outputs[name] = dict(stored)
        return linked


@dataclasses.dataclass(frozen=True)
class Ledger:
    """The receipts of one build. `fingerprint` covers its inputs, settings and libraries.

    A cluster may run a unit twice, or after the job has ended. While the build is open, both
    attempts write the same bytes. Once it is closed, or another build is open, they write nothing.
    """

    folder: DatasetFolder
    fingerprint: str

    def open(self) -> None:
        self.folder.publish(_CURRENT, self.fingerprint.encode())

    def holds_folder(self) -> bool:
        """Says whether the folder's `build.json` still describes this build, open or not."""
        description = files.read_json(self.folder.path(BUILD))
        return isinstance(description, dict) and description.get("fingerprint") == self.fingerprint

    def close(self) -> None:
        """Ends the build, and removes its working files."""
        files.remove([self.folder.path(_CURRENT)])
        self.folder.remove_work()

    def require_open(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if files.read_bytes(self.folder.path(_CURRENT)) == self.fingerprint.encode():
                return
        raise BuildSuperseded(
            f"Another job has finished or replaced the build in {self.folder.root}, or its working "
            "files were removed. Run the command again to see what is there."
        )

    def publish(self, name: str, data: bytes) -> None:
        self.require_open()
        self.folder.publish(name, data)

    def announce(self, stage: Stage, units: int) -> None:
        """Records how many units a stage has, for the progress display."""
        self.publish(f"{self._receipts(stage)}.units", b"%d" % units)

    def announced_units(self, stage: Stage) -> int | None:
        units = files.read_json(self.folder.path(f"{self._receipts(stage)}.units"))
        return units if isinstance(units, int) else None

    def once(self, stage: Stage, unit: int, work: Callable[[Attempt], dict[str, Any]]) -> Receipt:
        """Returns a unit's receipt, doing the work unless an earlier attempt finished it."""
        if (receipt := self.complete_receipt(stage, unit)) and self._work_files_intact(receipt):
            return receipt
        attempt = Attempt(self.folder, unit, self.require_open)
        result = work(attempt)
        receipt = Receipt(self.fingerprint, unit, attempt.amount, attempt.outputs, result)
        self.publish(f"{self._receipts(stage)}/{unit}", json.dumps(vars(receipt)).encode())
        return receipt

    def receipt(self, stage: Stage, unit: int) -> Receipt | None:
        fields = files.read_json(self.folder.path(self._receipts(stage), str(unit)))
        ours = isinstance(fields, Mapping) and fields.get("fingerprint") == self.fingerprint
        return Receipt(**fields) if ours else None

    def complete_receipt(self, stage: Stage, unit: int) -> Receipt | None:
        """Returns a unit's receipt, if it has one and all its files have the recorded sizes."""
        receipt = self.receipt(stage, unit)
        whole = receipt and all(
            files.size(self.folder.path(name)) == output["bytes"]
            for name, output in receipt.outputs.items()
        )
        return receipt if whole else None

    def units_with_receipts(self, stage: Stage) -> set[int]:
        names = files.list_folder(self.folder.path(self._receipts(stage)))
        return {int(name) for name in names if name.isdigit()}

    def _work_files_intact(self, receipt: Receipt) -> bool:
        """Verifies the checksums of a unit's working files, whose damage would reach the shards.

        Object stores check their own files, so those are not read.
        """
        return files.is_remote(self.folder.root) or all(
            checksum_of(self.folder.path(name)) == output["crc32c"]
            for name, output in receipt.outputs.items()
            if name.startswith(WORK)
        )

    def _receipts(self, stage: Stage) -> str:
        return f"{WORK}/receipts/{stage.name}"
