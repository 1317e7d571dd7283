"""Shows a build's progress by polling its receipts, which works wherever the workers run."""

import contextlib
import datetime
import statistics
import threading
import time
from collections.abc import Iterator, Sequence

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from shardmill import files
from shardmill.builds.ledger import Ledger, Stage

_POLL_SECONDS = 0.2
_PLAIN_LINE_SECONDS = 10
_STORE_POLL_SECONDS, _STORE_RECEIPTS_READ = 4, 2
_MAX_RECEIPTS_CHECKED, _MAX_RECEIPTS_READ = 2000, 50


class StageProgress:
    """The progress of one stage. Units that an earlier run finished do not count toward its rate.

    If there are very many receipts, it reads only some of them.
    """

    def __init__(self, ledger: Ledger, stage: Stage) -> None:
        self._ledger, self.stage = ledger, stage
        self.is_remote = files.is_remote(ledger.folder.root)
        self.units: int | None = None
        self.seconds, self._started = 0.0, time.monotonic()
        self._amounts: list[int] = []
        self.done = ledger.units_with_receipts(stage)
        checked = list(self.done)[-_MAX_RECEIPTS_CHECKED:]
        whole = files.in_parallel(
            ledger.folder.root, lambda n: ledger.complete_receipt(stage, n), checked
        )
        self.done -= {unit for unit, receipt in zip(checked, whole, strict=True) if not receipt}
        self.reused = len(self.done)

    @property
    def finished(self) -> bool:
        return self.units is not None and len(self.done) >= self.units

    def refresh(self) -> None:
        if self.units is None:
            self.units = self._ledger.announced_units(self.stage)
            self._started = time.monotonic()
        new = list(self._ledger.units_with_receipts(self.stage) - self.done)
        most, read = _MAX_RECEIPTS_READ, self._ledger.complete_receipt
        if self.is_remote:  # The units are of about one size, so a few give the rate.
            most, read = _STORE_RECEIPTS_READ - len(self._amounts), self._ledger.receipt
        for unit in new[:most]:
            if receipt := read(self.stage, unit):
                self.done.add(unit)
                self._amounts.append(receipt.amount)
        self.done.update(new[most:])
        self.seconds = time.monotonic() - self._started

    def describe_reuse(self) -> str:
        units = self._ledger.announced_units(self.stage)
        return f"{self.stage.title.lower()} {self.reused:,}" + (f" of {units:,}" if units else "")

    def describe(self) -> str:
        """Returns the rate and the time left, once enough units have finished to estimate them."""
        fresh = len(self.done) - self.reused
        words = [f"{self.reused:,} reused"] if self.reused else []
        if self._amounts and self.seconds > _POLL_SECONDS:
            rate = int(statistics.fmean(self._amounts) * fresh / self.seconds)
            measure = self.stage.measure
            words.append(
                f"{filesize.decimal(rate)}/s" if measure == "bytes" else f"{rate:,} {measure}/s"
            )
        if self.finished:
            words.append(f"took {format_duration(self.seconds)}")
        elif fresh and self.units:
            words.append(
                f"{format_duration(self.seconds / fresh * (self.units - len(self.done)))} left"
            )
        return ", ".join(words)


def format_duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class ProgressBars:
    """Shows bars on a terminal. Elsewhere, it prints a line periodically and after each stage."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._last_line = time.monotonic()
        self._tasks: dict[str, TaskID] = {}
        self._bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[pace]}"),
            console=console,
            auto_refresh=False,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )

    def showing(self) -> contextlib.AbstractContextManager[object]:
        return self._bars if self._console.is_interactive else contextlib.nullcontext()

    def show(self, title: str, done: int, total: int, pace: str) -> None:
        if self._console.is_interactive:
            if title not in self._tasks:
                self._tasks[title] = self._bars.add_task(title, total=total, pace="")
            self._bars.update(self._tasks[title], completed=done, pace=pace, refresh=True)
        elif done >= total or time.monotonic() - self._last_line > _PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            line = f"{title}: {done / total:.0%}, {pace}".removesuffix(", ")
            self._console.out(line, highlight=False)


@contextlib.contextmanager
def showing_progress(states: Sequence[StageProgress], console: Console) -> Iterator[None]:
    display = ProgressBars(console)
    pending = list(states)
    stopped = threading.Event()

    def update() -> None:
        while pending:
            (state := pending[0]).refresh()
            if state.units:
                display.show(state.stage.title, len(state.done), state.units, state.describe())
            if not state.finished:
                return
            pending.pop(0)

    def watch() -> None:
        pause = least = _STORE_POLL_SECONDS if states[0].is_remote else _POLL_SECONDS
        while not stopped.wait(pause):
            started = time.monotonic()
            with contextlib.suppress(OSError):  # The workers will report it.
                update()
            pause = max(least, 20 * (time.monotonic() - started))

    watcher = threading.Thread(target=watch, name="progress", daemon=True)
    with display.showing():
        watcher.start()
        try:
            yield
        finally:
            stopped.set()
            watcher.join()
        update()
