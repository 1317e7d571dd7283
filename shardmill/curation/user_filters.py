"""Loads and calls the filters that users write."""

import contextlib
import functools
import hashlib
import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.process import note_users_code


class DocumentText(str):
    """A document's text, with its `id`, `url` and `language`. An unknown one is empty."""

    id: str
    url: str
    language: str

    def __new__(cls, text: str, id: str = "", url: str = "", language: str = "") -> Self:
        self = super().__new__(cls, text)
        self.id, self.url, self.language = id, url, language
        return self


@functools.cache
def load_filter(reference: str) -> Callable[[DocumentText], Any]:
    """Imports `package.module:function`. As with `python -m`, the current folder counts."""
    note_users_code()
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function = pkgutil.resolve_name(reference)
    except Exception as error:
        raise ShardmillError(
            f"--filter has {reference!r}, which cannot be imported ({_described(error)}). Give "
            "package.module:function, without .py, and check both names. The module must be in "
            "the current folder, or be installed wherever the job runs."
        ) from error
    if not callable(function):
        raise ShardmillError(f"--filter has {reference!r}, which is no function. Add :function.")
    return function  # type: ignore[no-any-return]


@functools.cache
def source_digest(reference: str) -> str:
    """Returns a digest of the module that `reference` names, and of the one that defines it.

    Python imports a module once, so a process keeps the digest of the code that it runs.
    """
    defining, digest = inspect.getmodule(load_filter(reference)), hashlib.sha256()
    for module in (sys.modules.get(reference.partition(":")[0]), defining):
        with (
            contextlib.suppress(OSError),
            open(getattr(module, "__file__", "") or "", "rb") as code,
        ):
            digest.update(code.read())
    return digest.hexdigest()


def keeps(reference: str, text: DocumentText, path: str) -> bool:
    """Returns whether a filter keeps a document of the file `path`."""
    function = load_filter(reference)
    try:
        verdict = function(text)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise ShardmillError(
            f"The filter {reference} failed at {frame.filename}, line {frame.lineno} "
            f"({_described(error)}), on the document of {path} that starts {text[:60]!r}. Mend it."
        ) from error
    if not isinstance(verdict, bool | np.bool_):
        raise ShardmillError(
            f"The filter {reference} returned {type(verdict).__name__}. It must return True to "
            "keep a document, or False to drop it."
        )
    return bool(verdict)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
