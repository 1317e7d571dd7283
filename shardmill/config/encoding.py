"""The `--encoding` of every command that reads users' text."""

import codecs
import dataclasses

from shardmill.config.settings import Config, setting
from shardmill.errors import ShardmillError

# Python lists these as text codecs, but they are escaping schemes, not encodings of files.
_ESCAPES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncodingConfig(Config):
    encoding: str | None = setting(
        None,
        help="Encoding of the input files, such as cp1250 or gb18030. By default it is detected. A "
        "byte order mark in a file takes precedence.",
        recorded_if_given=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoding:
            object.__setattr__(self, "encoding", _codec_named(self.encoding))


def _codec_named(name: str) -> str:
    """Returns the codec's canonical name, so that all its aliases give the same build."""
    try:
        "a".encode(name)
        if (codec := codecs.lookup(name).name) not in _ESCAPES:
            return codec
    except (LookupError, ValueError):
        pass
    raise ShardmillError(
        f"--encoding is {name!r}, which is not a known encoding of text files. Give one of "
        "Python's codecs, such as utf-8, utf-16, cp1252, shift_jis or gb18030."
    )
