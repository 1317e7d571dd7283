"""Records each finished unit of work in a receipt file. Resuming and all totals use these."""

import contextlib
import copy
import dataclasses
import functools
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import google_crc32c
from zlib_ng import zlib_ng

from shardmill import files
from shardmill.builds.replacing import swap_in
from shardmill.dataset.folder import (
    BUILD,
    CURRENT,
    MANIFEST,
    WORK,
    DatasetFolder,
    checksum_of,
    work_name,
)
from shardmill.dataset.manifest import Manifest
from shardmill.errors import MachineError
from shardmill.files import fencing
from shardmill.jit import Bytes
from shardmill.readers.json_objects import parse_json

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

    @functools.cached_property
    def as_json(self) -> bytes:
        fields = {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}
        # JSON escapes a lone surrogate as Python does.
        return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace")

    def packed(self) -> bytes:
        return zlib_ng.compress(self.as_json, 1)


class Receipts:
    """A stage's receipts, in order and without repeats. They stay compressed to save memory.

    A large build can have a million of them.
    """

    def __init__(self, numbered: Iterable[tuple[int, bytes]]) -> None:
        self._packed = [packed for _, packed in sorted(dict(numbered).items())]

    def __len__(self) -> int:
        return len(self._packed)

    def __iter__(self) -> Iterator[Receipt]:
        return (Receipt(**parse_json(zlib_ng.decompress(packed))) for packed in self._packed)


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
        with files.open_file(path, sys.maxsize) as stream:
            while block := stream.read(_READ_BYTES):
                self.write(block)


class Sink(io.RawIOBase):
    """Lets a library that needs a file object write to a `ChecksumWriter`."""

    def __init__(self, output: ChecksumWriter) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(bytes(data))
        return len(data)


class Attempt:
    """One attempt at a unit of work. It publishes the unit's files, and lists them for the receipt.

    `guard` is called before a file is started and before it is published, and may raise an error.
    Without `replace`, an object store refuses a file that is already there.
    """

    def __init__(
        self,
        folder: DatasetFolder,
        unit: int,
        guard: Callable[[], None] = lambda: None,
        replace: bool = True,
    ) -> None:
        self.folder, self.unit, self._guard, self._replace = folder, unit, guard, replace
        self.amount = 0
        self.outputs: dict[str, dict[str, Any]] = {}
        self._prefix = ""

    def in_advance(self, unit: int, prefix: str) -> "Attempt":
        """Returns an attempt at a later stage's unit. Its files are this one's, under `prefix`."""
        other = copy.copy(self)
        other.unit, other._prefix = unit, prefix
        return other

    def take_over(self, receipt: Receipt, prefix: str) -> None:
        """Gives the files that were made `in_advance` their own names.

        A copy within a store would be cheaper, but not every store can refuse to overwrite by one.
        """
        for name, stored in receipt.outputs.items():
            path, own = self.folder.path(name), name.removeprefix(prefix)
            if not self.link(path, own, stored):
                with self.publishing(own) as output:
                    output.copy(path)
        self.amount = receipt.amount

    @contextlib.contextmanager
    def publishing(self, name: str) -> Iterator[ChecksumWriter]:
        self._guard()
        name = self._prefix + name
        writing = contextlib.nullcontext if name.startswith(WORK) else files.writing_directly
        with (
            files.publishing(self.folder.path(name), self.folder.scratch, self._replace) as stream,
            writing(stream) as target,
        ):
            output = ChecksumWriter(target)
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
    If the driver holds a `lock` until the end, the build is open only while it does.
    """

    folder: DatasetFolder
    fingerprint: str
    lock: files.Lock | None = None

    def open(self) -> None:
        self.folder.publish(CURRENT, self.fingerprint.encode())

    def holds_folder(self) -> bool:
        """Says whether the folder's `build.json` still describes this build, open or not."""
        return self.folder.fingerprint() == self.fingerprint

    def manifest(self) -> Manifest:
        """Returns this build's manifest, or nothing if it has none yet."""
        is_swapped_in = files.size(self.folder.path(BUILD)) is None
        own = dataclasses.replace(self, folder=self.folder.final) if is_swapped_in else self
        manifest = files.read_json(own.folder.path(MANIFEST))
        return manifest if manifest and own.holds_folder() else {}

    def close(self) -> None:
        """Ends the build, removes its working files, and puts a staged dataset in its place."""
        lock, is_staged = self.lock, self.folder != self.folder.final
        # Whoever else holds the lock will finish the swap.
        with contextlib.suppress(files.FolderLocked), contextlib.ExitStack() as stack:
            if is_staged and not lock:
                lock = stack.enter_context(files.locked(self.folder.final.root))
                if not self.holds_folder():
                    return
            self._require_lock()
            fencing.forget(self)
            files.remove([self.folder.path(CURRENT)])
            self.folder.remove_work()
            if not (is_staged and lock) or swap_in(self.folder, lock):
                return
            if files.size(self.folder.path(MANIFEST)):
                raise MachineError(
                    f"A file in {self.folder.root} was removed or changed during the job. Run the "
                    "same command again."
                )

    def is_open(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return files.read_bytes(self.folder.path(CURRENT)) == self.fingerprint.encode()
        return False

    def require_open(self) -> None:
        self._require_lock()
        with fencing.confirming(self):
            if not self.is_open():
                raise BuildSuperseded(
                    f"Another job has finished or replaced the build in {self.folder.root}, or its "
                    "working files were removed. Run the command again to see what is there."
                )

    def fenced(self) -> contextlib.AbstractContextManager[None]:
        """Lets the block change a store only while the build is open."""
        return fencing.fenced(self._require_recently_open)

    def publish(self, name: str, data: bytes) -> None:
        self.require_open()
        with self.fenced():
            self.folder.publish(name, data)

    def announce(self, stage: Stage, units: int) -> None:
        """Records how many units a stage has, for the progress display."""
        self._publish_note(f"{self._receipts(stage)}.units", b"%d" % units)

    def announced_units(self, stage: Stage) -> int | None:
        units = files.read_json(self.folder.path(f"{self._receipts(stage)}.units"))
        return units if isinstance(units, int) else None

    def once(
        self,
        stage: Stage,
        unit: int,
        work: Callable[[Attempt], dict[str, Any]],
        may_be_done: bool = True,
    ) -> Receipt:
        """Returns a unit's receipt, doing the work unless an earlier attempt finished it.

        In an object store, the first try only creates files. So even an upload that began before
        the job lost its lock cannot overwrite its successor's file.
        """
        if receipt := self._reusable(stage, unit) if may_be_done else None:
            return receipt
        with self.fenced():
            try:
                attempt = Attempt(self.folder, unit, self._require_recently_open, replace=False)
                result = work(attempt)
            except FileExistsError:
                self.require_open()
                if receipt := self._reusable(stage, unit):
                    return receipt
                result = work(attempt := Attempt(self.folder, unit, self.require_open))
        receipt = Receipt(self.fingerprint, unit, attempt.amount, attempt.outputs, result)
        self._publish_note(self._receipt_name(stage, unit), receipt.as_json)
        return receipt

    def receipt(self, stage: Stage, unit: int) -> Receipt | None:
        fields = files.read_json(self.folder.path(self._receipt_name(stage, unit)))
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
        numbers = (name.rpartition("-")[2] for name in names)
        return {int(number) for number in numbers if number.isdigit()}

    def _require_lock(self) -> None:
        if self.lock:
            self.lock.require_held()

    def _require_recently_open(self) -> None:
        if not files.is_remote(self.folder.root):
            self.require_open()
        elif self.lock:  # No other build can be opened while it is held.
            self.lock.require_recently_held()
        else:
            fencing.require_recent(self, self.require_open)

    def _publish_note(self, name: str, data: bytes) -> None:
        """Writes a file that would do no harm to another build."""
        self._require_recently_open()
        with self.fenced():
            self.folder.publish(name, data)

    def _reusable(self, stage: Stage, unit: int) -> Receipt | None:
        receipt = self.complete_receipt(stage, unit)
        return receipt if receipt and self._work_files_intact(receipt) else None

    def _receipt_name(self, stage: Stage, unit: int) -> str:
        if files.is_remote(self.folder.root):
            return work_name(f"receipts/{stage.name}", str(unit))
        return f"{self._receipts(stage)}/{unit}"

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
