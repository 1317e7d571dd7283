"""Warns if a build may not fit on its disk."""

import contextlib
import logging
import shutil
import threading
from collections.abc import Iterator
from typing import Any

from rich import filesize

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.pipelines.plan.estimate import estimate
from shardmill.pipelines.prepare import BuildJob

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def checking_disk(job: BuildJob[Any], in_background: bool) -> Iterator[None]:
    """Estimates the build's size only if a rough bound does not fit.

    That takes about a second, for which the workers need not wait if it is done `in_background`.
    """
    root = job.build.folder.root
    if files.is_remote(root) or job.size_bound < (free := shutil.disk_usage(root).free):
        yield
        return
    written = sum(files.sizes_under(root).values())
    check = threading.Thread(target=_warn_if_too_large, args=(job, free, written), daemon=True)
    check.start()
    if not in_background:
        check.join()
    yield
    check.join()  # A job that fails or is interrupted does not wait for it.


def _warn_if_too_large(job: BuildJob[Any], free: int, already_written: int) -> None:
    try:
        found, build = estimate(job), job.build
    except (ShardmillError, OSError):
        return  # The build itself will report the problem, having seen all of the input.
    if (needed := found["bytes"] + found["working_bytes"] - already_written) > free:
        gzip = ", pass --compression=gzip" * (build.config.compression == "none")
        _log.warning(
            f"This build needs about {filesize.decimal(needed)} more, and {build.folder.root} has "
            f"{filesize.decimal(free)} free. Make room{gzip} or choose another --output_dir. If "
            "the disk fills, the same command goes on from there."
        )
