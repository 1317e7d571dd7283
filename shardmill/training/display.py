"""Shows progress: a bar on a terminal, and elsewhere a line now and then."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from shardmill.builds.outline import record_noun
from shardmill.builds.progress import format_duration
from shardmill.dataset.manifest import Manifest

_PLAIN_LINE_SECONDS = 30


class ProgressDisplay:
    def __init__(self, enabled: bool, manifest: Manifest | None = None) -> None:
        self._unit = record_noun(manifest or {})
        self._console, self._enabled = Console(stderr=True, quiet=not enabled), enabled
        self._last_line = time.monotonic()
        self._tasks: dict[str, TaskID] = {}
        self._starts: dict[str, tuple[float, int]] = {}
        self._bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.fields[words]}"),
            console=self._console,
            redirect_stdout=False,
            transient=True,
        )

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        animated = self._enabled and self._console.is_interactive
        with self._bars if animated else contextlib.nullcontext():
            yield

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._console.out(line, highlight=False)

    def advance(
        self, title: str, done: int, total: int, *words: str, examples: int = 1, keep: bool = False
    ) -> None:
        """Shows `done` units of so many `examples` each. To `keep` it leaves a line behind.

        The rate leaves out the first report's units, which include tracing.
        """
        now = time.monotonic()
        started, first = self._starts.setdefault(title, (now, done))
        if done > first and now > started:
            rate = (done - first) / (now - started)
            words += (
                f"{rate * examples:,.1f} {self._unit}s/s",
                f"{format_duration((total - done) / rate)} left",
            )
        if title not in self._tasks:
            self._tasks[title] = self._bars.add_task(title, total=total, words="")
        self._bars.update(self._tasks[title], completed=done, words=", ".join(words))
        if keep or (
            not self._console.is_interactive and now - self._last_line > _PLAIN_LINE_SECONDS
        ):
            self.say(", ".join([f"{title} {done:,}/{total:,}", *words]))
        if done == total:
            self._bars.remove_task(self._tasks.pop(title))
            del self._starts[title]

    def examples(self, done: int, total: int) -> None:
        self.advance(self._unit.capitalize(), done, total)
