"""The errors that users see."""

import contextlib
import unicodedata
from collections.abc import Iterator


class ShardmillError(Exception):
    """A problem the user can mend. Its message gives the cause and the way out."""


class MachineError(ShardmillError):
    """A problem of the machine, such as a full disk: the same job may yet succeed."""


@contextlib.contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Rewords the operating system's complaints, which are no bugs and need no traceback."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise MachineError(
            f"{where}{error.strerror or error}. Mend that and run the same command again."
        ) from error


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot steer a terminal or break a line."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char
        for char in text
    )
