"""The settings of every command that reads a corpus or labelled files."""

import dataclasses
from typing import ClassVar

from shardmill.config.encoding import EncodingConfig
from shardmill.config.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputConfig(EncodingConfig):
    _takes_collections: ClassVar[bool] = False
    """Whether the input may be left out, because the transform can be applied to a collection."""

    requester_pays: bool = setting(
        False,
        help="Pay for reading the input, if its bucket demands that. Google bills the project in "
        "GOOGLE_CLOUD_PROJECT, or else that of your credentials.",
        recorded=False,
    )

    def require_input(self) -> None:
        """Raises an error if no input is named."""
