"""Fetches files of Hugging Face models."""

import os
import re
from collections.abc import Sequence

from shardmill.errors import ShardmillError

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def could_be_name(source: str) -> bool:
    return _NAME.fullmatch(source) is not None


def download(name: str, patterns: Sequence[str], what: str) -> str:
    """Downloads a model's files that match, and returns their folder. `what` is for errors."""
    import huggingface_hub  # This is slow to import, and most jobs do not need it.
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return str(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        raise ShardmillError(
            f"The {what} {name} is no file or folder in {os.getcwd()}, and Hugging Face did not "
            f"supply it ({type(error).__name__}). Check the name and the network, or download the "
            f"{what} and pass its folder."
        ) from error
