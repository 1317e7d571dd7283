"""Joins the requests that have come while the model was busy. None waits for others to come."""

import collections
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """One thread calls `work`, with up to `size` items unless one request has more."""

    def __init__(self, work: Callable[[Sequence[Item]], list[Result]], size: int) -> None:
        self._work, self._size = work, size
        self._waiting = collections.deque[tuple[Sequence[Item], Future[list[Result]]]]()
        self._arrival, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name="model", daemon=True)
        self._thread.start()

    def submit(self, items: Sequence[Item]) -> Future[list[Result]]:
        future = Future[list[Result]]()
        with self._arrival:
            self._waiting.append((items, future))
            self._arrival.notify()
        return future

    def close(self) -> None:
        with self._arrival:
            self._closed = True
            self._arrival.notify()
        self._thread.join()

    def _run(self) -> None:
        while requests := self._next():
            self._serve([one for one in requests if one[1].set_running_or_notify_cancel()])

    def _next(self) -> list[tuple[Sequence[Item], Future[list[Result]]]]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting or self._closed)
            taken, room = list[tuple[Sequence[Item], Future[list[Result]]]](), self._size
            while self._waiting and (not taken or len(self._waiting[0][0]) <= room):
                taken.append(self._waiting.popleft())
                room -= len(taken[-1][0])
            return taken

    def _serve(self, requests: Sequence[tuple[Sequence[Item], Future[list[Result]]]]) -> None:
        """If a batch fails, each request is tried alone, so that one cannot fail the others."""
        try:
            results = self._work([item for items, _ in requests for item in items])
        except Exception as error:
            if len(requests) == 1:
                requests[0][1].set_exception(error)
            for request in requests if len(requests) > 1 else ():
                self._serve([request])
            return
        for items, future in requests:
            future.set_result(results[: len(items)])
            del results[: len(items)]
