"""Processes files in parallel threads. That scales because the compiled loops release the GIL."""

import concurrent.futures
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich import filesize
from rich.console import Console

from shardmill.builds.progress import ProgressBars, format_duration
from shardmill.config.tools import ScanConfig
from shardmill.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUIET_SECONDS = 1


def map_files(
    title: str,
    work: Callable[[Item], Result],
    items: Sequence[Item],
    sizes: Sequence[int],
    config: ScanConfig,
) -> Iterator[Result]:
    """Yields the results in order, and shows progress by the items' `sizes` in bytes."""
    display, started, done, total = (
        ProgressBars(Console(stderr=True)),
        time.monotonic(),
        0,
        sum(sizes),
    )
    pool = concurrent.futures.ThreadPoolExecutor(config.num_workers or usable_cores())
    try:
        with display.showing():
            for result, size in zip(pool.map(work, items), sizes, strict=True):
                done, seconds = done + size, time.monotonic() - started
                if config.progress and seconds > _QUIET_SECONDS and size:
                    left = f"{format_duration(seconds * (total - done) / done)} left"
                    pace = f"{filesize.decimal(int(done / seconds))}/s, "
                    pace += left if done < total else f"took {format_duration(seconds)}"
                    display.show(title, done, total, pace)
                yield result
    finally:
        pool.shutdown(cancel_futures=True)
