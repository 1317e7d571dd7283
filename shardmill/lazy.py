"""Lets a package export names without importing their slow modules until first use."""

import gc
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

from shardmill.garbage_collection import collecting_rarely
from shardmill.process import may_tune

_MANY_MODULES = 300


def lazy_attributes(package: str, exports: Mapping[str, str]) -> Callable[[str], Any]:
    """Returns a `__getattr__` for `package`. `exports` maps modules to space-separated names."""
    modules = {name: module for module, names in exports.items() for name in names.split()}

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve(f"{modules[name]}:{name}")

    return get


def resolve(reference: str) -> Any:
    """Imports and returns what `package.module:name` refers to."""
    loaded = len(sys.modules)
    with collecting_rarely():
        found = pkgutil.resolve_name(reference)
        if may_tune() and len(sys.modules) > loaded + _MANY_MODULES:
            gc.freeze()  # The libraries' objects are never freed, so the collector can skip them.
    return found
