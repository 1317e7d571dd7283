"""The errors that users see, and helpers for wording their messages."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator

_LONGEST_QUOTE = 40
_BIDI_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_SINGULAR_VERBS = {"are": "is", "were": "was", "have": "has"}
_ENCODED_ERROR = re.compile(r"<(ShardmillError|MachineError) ([0-9a-f]*)>")


class ShardmillError(Exception):
    """A problem that the user can fix. Its message gives the cause and the remedy."""


class MachineError(ShardmillError):
    """A problem with the environment, such as a full disk. The same job may succeed if retried."""


class BadInput(Exception):
    """Raised for one unusable input. The input is dropped, and the job continues."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job, which saved its work first."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[str, int]]:
        return type(self), (str(self), self.signal)


@contextlib.contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turns an `OSError` into a `MachineError`, since it is not a bug and needs no traceback."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise MachineError(
            f"{where}{error.strerror or error}. Mend that and run the same command again."
        ) from error


def encode_error(error: ShardmillError) -> str:
    """Encodes an error as a string that `decode_error` can find in another exception's text.

    Beam and TensorFlow pass on only the text of an exception.
    """
    kind = MachineError if isinstance(error, MachineError) else ShardmillError
    return f"<{kind.__name__} {str(error).encode(errors='backslashreplace').hex()}>"


def decode_error(text: str) -> ShardmillError | None:
    if not (found := _ENCODED_ERROR.search(text)):
        return None
    kind = MachineError if found[1] == MachineError.__name__ else ShardmillError
    return kind(bytes.fromhex(found[2]).decode())


def require_version(found: int, newest: int, path: str) -> None:
    if found > newest:
        raise ShardmillError(
            f"{path} has format_version {found}, and this shardmill reads up to {newest}. "
            "Upgrade shardmill."
        )


def quoted(text: str) -> str:
    """Quotes a user's value for a message, truncating a long one."""
    return repr(text[:_LONGEST_QUOTE] + ("..." if len(text) > _LONGEST_QUOTE else ""))


def quoted_list(values: Collection[str], most: int = 20) -> str:
    shown = ", ".join(map(quoted, itertools.islice(values, most)))
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def counted(count: float, noun: str) -> str:
    """Returns "1 row" or "2,000 rows"."""
    ending = "" if count == 1 else "es" if noun.endswith("atch") else "s"
    return f"{count:,.15g} {noun}{ending}"


def conjugate(count: int, verb: str) -> str:
    """Takes a verb in the plural, and returns the form that goes with `count` things."""
    return _SINGULAR_VERBS.get(verb, f"{verb}s") if count == 1 else verb


def printable(text: str) -> str:
    """Escapes control characters, so that user text cannot control a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _BIDI_CONTROLS
