"""Shows how far a build is by watching its receipts, which works wherever the workers are."""

import contextlib
import dataclasses
import datetime
import threading
import time
from collections.abc import Iterator, Sequence

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from shardmill.dataset.ledger import Ledger, Stage

_POLL_SECONDS = 0.2
_PLAIN_LINE_SECONDS = 10


@dataclasses.dataclass
class StageProgress:
    """How far one stage is. Units that an earlier run finished do not count toward its rate."""

    ledger: Ledger
    stage: Stage
    units: int | None = None
    amount: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        found = self.ledger.units_with_receipts(self.stage)
        self.done = {unit for unit in found if self.ledger.receipt(self.stage, unit)}
        self._reused = len(self.done)
        self._started = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.units is not None and len(self.done) >= self.units

    def refresh(self) -> None:
        if self.units is None:
            self.units = self.ledger.announced(self.stage)
            self._started = time.monotonic()
        for unit in self.ledger.units_with_receipts(self.stage) - self.done:
            if receipt := self.ledger.receipt(self.stage, unit):
                self.done.add(unit)
                self.amount += receipt.amount
        self.seconds = time.monotonic() - self._started

    def describe(self) -> str:
        """Returns the rate and the time left, once there is something to go by."""
        fresh = len(self.done) - self._reused
        words = [f"{self._reused:,} reused"] if self._reused else []
        if fresh and self.seconds > _POLL_SECONDS:
            rate = int(self.amount / self.seconds)
            measure = self.stage.measure
            words.append(
                f"{filesize.decimal(rate)}/s" if measure == "bytes" else f"{rate:,} {measure}/s"
            )
        if self.finished:
            words.append(f"took {clock(self.seconds)}")
        elif fresh and self.units:
            words.append(f"{clock(self.seconds / fresh * (self.units - len(self.done)))} left")
        return ", ".join(words)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class _Display:
    """Bars on a terminal; elsewhere, a line now and then and at the end of each stage."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._last_line = time.monotonic()
        self._tasks: dict[Stage, TaskID] = {}
        self.bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[pace]}"),
            console=console,
            auto_refresh=False,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )

    def show(self, state: StageProgress) -> None:
        title, done, pace = state.stage.title, len(state.done), state.describe()
        if self._console.is_interactive:
            if state.stage not in self._tasks:
                self._tasks[state.stage] = self.bars.add_task(title, total=state.units, pace="")
            self.bars.update(self._tasks[state.stage], completed=done, pace=pace, refresh=True)
        elif state.finished or time.monotonic() - self._last_line > _PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            line = f"{title}: {done / (state.units or 1):.0%}, {pace}".removesuffix(", ")
            self._console.out(line, highlight=False)


@contextlib.contextmanager
def showing_progress(ledger: Ledger, stages: Sequence[Stage], console: Console) -> Iterator[None]:
    display = _Display(console)
    pending = [StageProgress(ledger, stage) for stage in stages]
    stopped = threading.Event()

    def update() -> None:
        while pending:
            pending[0].refresh()
            if pending[0].units:
                display.show(pending[0])
            if not pending[0].finished:
                return
            pending.pop(0)

    def watch() -> None:
        pause = _POLL_SECONDS
        while not stopped.wait(pause):
            started = time.monotonic()
            with contextlib.suppress(OSError):  # The workers will report it.
                update()
            pause = max(_POLL_SECONDS, 20 * (time.monotonic() - started))

    watcher = threading.Thread(target=watch, name="progress", daemon=True)
    with display.bars if console.is_interactive else contextlib.nullcontext():
        watcher.start()
        try:
            yield
        finally:
            stopped.set()
            watcher.join()
        update()
