"""Fetches files of Hugging Face models."""

import contextlib
import os
import re
from collections.abc import Sequence

from shardmill.errors import ShardmillError
from shardmill.process import may_tune

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
# What each of the library's errors means. The first that an error is an instance of counts.
_CAUSES = {
    "GatedRepoError": "is gated on Hugging Face. Accept its terms on its page, and log in with "
    "`hf auth login` or set HF_TOKEN.",
    "RevisionNotFoundError": "names a revision that its repository does not have. Check what "
    "follows the @.",
    "RepositoryNotFoundError": "is no file or folder in {here}, and Hugging Face has no such "
    "repository, or it is private. Check the name, or log in with `hf auth login`.",
}


def could_be_name(source: str) -> bool:
    return _NAME.fullmatch(source) is not None


def download(name: str, patterns: Sequence[str], what: str) -> str:
    """Downloads the files that match from `name` or `name@revision`, and returns their folder.

    The folder is named by the commit. `what` is for errors.
    """
    import huggingface_hub  # This is slow to import, and most jobs do not need it.
    from huggingface_hub.utils.tqdm import disable_progress_bars, tqdm

    if may_tune():
        tqdm.monitor_interval = 0  # Its thread would stay, and keep a build from forking.
    repository, _, revision = name.partition("@")
    try:
        with disable_progress_bars():
            return huggingface_hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=list(patterns)
            )
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        causes = (error, error.__cause__)
        kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
        if known := next((text for kind, text in _CAUSES.items() if kind in kinds), None):
            raise ShardmillError(f"The {what} {name} {known.format(here=os.getcwd())}") from error
        raise ShardmillError(
            f"The {what} {name} is no file or folder in {os.getcwd()}, and Hugging Face did not "
            f"supply it ({type(error).__name__}). Check the name, any @revision and the network, "
            f"or download the {what} and pass its folder."
        ) from error


def files_of(name: str) -> list[str]:
    """Returns the names of all files of a repository, or none if it cannot be listed."""
    import huggingface_hub

    repository, _, revision = name.partition("@")
    with contextlib.suppress(Exception):
        listed = huggingface_hub.model_info(repository, revision=revision or None).siblings
        return [file.rfilename for file in listed or ()]
    return []
