"""Stops a job from changing an object store once another job may have taken its place.

A job can stall at any point, in an outage or while its machine sleeps, and a request is retried for
minutes. So the check cannot be left to the caller: it precedes each attempt at each change. To save
requests, a process trusts its last check for a few seconds, and a job that displaces another waits
for longer than that before its own first change.
"""

import contextlib
import contextvars
import logging
import math
import time
from collections.abc import Callable, Hashable, Iterator

from shardmill.errors import MachineError

TRUSTED_SECONDS, _IN_TRANSIT = 9.0, 4 / 3
_MAX_SLOW_CHECKS = 20

Check = Callable[[], None]
"""Raises an error if the job may no longer write."""

_check = contextvars.ContextVar[Check]("fence", default=lambda: None)
# These are times of day, because the monotonic clock stands still while a machine sleeps.
_confirmed_at: dict[Hashable, float] = {}
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def fenced(check: Check) -> Iterator[None]:
    """Makes `check` precede every request that writes, copies or deletes an object."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def before_change() -> None:
    _check.get()()


@contextlib.contextmanager
def confirming(claim: Hashable) -> Iterator[None]:
    """Trusts a `claim` from the start of the block on, unless the block raises an error."""
    started = time.time()
    try:
        yield
    except Exception:
        forget(claim)
        raise
    _confirmed_at[claim] = started


def forget(claim: Hashable) -> None:
    _confirmed_at.pop(claim, None)


def require_recent(claim: Hashable, confirm: Check) -> None:
    """Calls `confirm` if the claim is no longer trusted, and again if that took too long."""
    for _ in range(_MAX_SLOW_CHECKS):
        if 0 <= time.time() - _confirmed_at.get(claim, -math.inf) < TRUSTED_SECONDS:
            return
        confirm()
    raise MachineError(
        f"The store takes over {TRUSTED_SECONDS:g} seconds for each answer, so this job cannot "
        "tell whether another has replaced it. Check the connection, and run the command again."
    )


def wait_out_trust(reason: str) -> None:
    """Waits until a displaced job no longer trusts its checks, and its requests have arrived."""
    seconds = TRUSTED_SECONDS * _IN_TRANSIT
    _log.info("%s Waiting %g seconds for any of its workers to stop.", reason, seconds)
    time.sleep(seconds)
