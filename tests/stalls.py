"""Lets a second job take over a folder in a store while a request of the first one is stuck."""

import contextlib
import itertools
import math
import re
import threading
import urllib.parse
from unittest import mock

import shardmill
from shardmill.files import fencing, locks
from tests.support import objects_in

_LOCK_TEXT = re.compile(rb"([0-9a-f]{32}) [0-9a-f]{32}")
_NAME_IN_BODY = re.compile(rb'(?:^--.*?"name": "|<Key>)([^"<]*)', re.DOTALL)
_OPTIONS = shardmill.RunOptions(num_workers=1, progress=False)


@contextlib.contextmanager
def short_leases():
    with (
        mock.patch.object(locks, "HEARTBEAT_SECONDS", 0.25),
        mock.patch.object(fencing, "TRUSTED_SECONDS", 0.75),
    ):
        yield


class Stall:
    """Holds up a job's `number`th change to `url` and its heartbeats, and runs `meanwhile`.

    The request then fails, so the job's client sends it again. If it `arrives_late`, it does not.
    """

    def __init__(self, url, number, meanwhile, arrives_late):
        self._arrives_late = arrives_late
        self._folder = f"/{url.rpartition('/')[2]}/"
        self._number, self._meanwhile, self._numbers = number, meanwhile, itertools.count()
        self._holder, self.stuck, self.changes = None, threading.Lock(), []

    def __call__(self, request, body):
        named = _NAME_IN_BODY.search(body, 0, 1000)
        name = f"{urllib.parse.unquote(request.path)} /{named[1].decode() if named else ''}"
        if request.command in ("GET", "HEAD") or self._folder not in name:
            return False
        if lock := _LOCK_TEXT.search(body):
            self._holder = self._holder or lock[1]
            return self.stuck.locked() and lock[1] == self._holder
        self.changes.append(f"{request.command} {name}")
        if next(self._numbers) != self._number:
            return False
        with self.stuck:
            self._meanwhile()
        return not self._arrives_late


class Rivals:
    """Two jobs for one folder, which start from nothing or both replace an earlier dataset."""

    def __init__(self, proxy, home, tokenizer, replacing, is_rerun):
        self._proxy, self._home, self._tokenizer = proxy, home, tokenizer
        for count in (1, 2, 5):
            (home / f"{count}.csv").write_text("text,label\n" + "a rain,x\nb,y\n" * count)
        self._replacing = replacing
        self._first = {"rows": 2, "overwrite": replacing}
        self._second = {"rows": 5, "overwrite": True, "num_shards": 2}
        if is_rerun:
            self._second = self._first

    def expected(self, url):
        """Returns what the second job writes when it is alone."""
        self._build(url, **self._second)
        return objects_in(url)

    def race(self, url, number=math.inf, arrives_late=False):
        """Returns what the first job changed, the jobs' errors, and the folder's files."""
        if self._replacing:
            self._build(url, rows=1, num_shards=2)
        errors = {}

        def second():
            errors["second"] = self._build(url, **self._second)
            if "Another job is writing" in errors["second"]:  # A last heartbeat was on its way.
                errors["second"] = self._build(url, **self._second)

        stall = Stall(url, number, second, arrives_late)
        self._proxy.watchers.append(stall)
        try:
            errors["first"] = self._build(url, **self._first)
        finally:
            self._proxy.watchers.remove(stall)
        with stall.stuck:  # A job waits only briefly for the release of its lock.
            return stall.changes, errors, objects_in(url)

    def _build(self, url, rows, **settings):
        paths = {"train_file": self._home / f"{rows}.csv", "tokenizer": self._tokenizer}
        try:
            config = shardmill.ClassificationConfig(output_dir=url, **paths, **settings)
            shardmill.prepare_classification(config, _OPTIONS)
        except shardmill.ShardmillError as error:
            return str(error)
        return ""
