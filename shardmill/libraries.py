"""The versions of the software that can affect what a build writes."""

import functools
import importlib.metadata
import sys
import unicodedata

from shardmill.version import VERSION

_LIBRARIES = (
    *("chardet", "fastwarc", "icu4py", "numba", "numpy", "pyarrow", "pycld2", "resiliparse"),
    *("sentencepiece", "sentencex", "tokenizers", "zlib-ng"),
)


@functools.cache
def library_versions() -> dict[str, str]:
    return {
        "shardmill": VERSION,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "unicode": unicodedata.unidata_version,
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
    }
