"""Imports Beam: quietly, and without its optional modules if the job cannot need them."""

import contextlib
import os
import sys
from collections.abc import Iterator

from shardmill.beam_runner.quiet import quiet_beam
from shardmill.garbage_collection import collecting_rarely
from shardmill.process import needs_only_core_beam

CORE_ONLY = "SHARDMILL_CORE_BEAM_ONLY"
"""A driver that hid the optional modules sets this variable for its workers."""
# Beam loads these if they are installed. They take over half of its import's time and memory.
_OPTIONAL = (
    *("apache_beam.io.aws.s3filesystem", "apache_beam.io.gcp.bigquery", "apitools", "bson"),
    *("apache_beam.io.gcp.gcsfilesystem", "google.cloud.dataflow", "pandas", "pyarrow"),
)


@contextlib.contextmanager
def _without_optional_modules() -> Iterator[None]:
    hides = needs_only_core_beam() or os.environ.get(CORE_ONLY)
    hidden = [name for name in _OPTIONAL if hides and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


with quiet_beam(), collecting_rarely(), _without_optional_modules():
    import apache_beam  # noqa: F401
