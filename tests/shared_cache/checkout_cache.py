"""Lets an installed copy share the checkout's machine code, which takes minutes to compile.

shardmill files the code under a digest of its source, and Numba adds the source's path to that.
"""

from pathlib import Path

from numba.core.caching import UserProvidedCacheLocator

_PACKAGE = Path(__file__).parents[2] / "shardmill"
VARIABLES = {
    "PYTHONPATH": str(Path(__file__).parent),
    "NUMBA_CACHE_DIR": str(_PACKAGE / "__pycache__"),
    "NUMBA_CACHE_LOCATOR_CLASSES": "checkout_cache.Locator",
}


class Locator(UserProvidedCacheLocator):
    @classmethod
    def get_suitable_cache_subpath(cls, py_file):
        return super().get_suitable_cache_subpath(_PACKAGE / py_file.rpartition("/shardmill/")[2])
