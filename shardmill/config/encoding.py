"""The `--encoding` of every command that reads users' text."""

import codecs
import dataclasses

from shardmill.config.settings import Config, setting
from shardmill.errors import ShardmillError

# Python has these among its text codecs, but they spell text as escapes and are no file's encoding.
_ESCAPES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncodingConfig(Config):
    encoding: str | None = setting(
        None,
        help="Encoding of the input files, such as cp1250 or gb18030. By default it is detected. "
        "A file with a byte order mark is read as the mark says.",
        recorded_if_given=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoding:
            object.__setattr__(self, "encoding", _codec_named(self.encoding))


def _codec_named(name: str) -> str:
    """Returns the codec's standard name, so that all of its spellings make the same build."""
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
