"""Replaces a finished dataset with one that was built beside it, in its staging folder.

The staged dataset stays whole until the new manifest is in place, so a swap can always be resumed.
"""

import re
from collections.abc import Mapping
from typing import Any

from shardmill import files
from shardmill.builds.cards import write_cards
from shardmill.dataset.folder import (
    BUILD,
    CARD,
    CROISSANT,
    DROPPED,
    GENERATED,
    JOB,
    MANIFEST,
    SHARD_SUFFIX,
    SHARDED_FOLDERS,
    TOKENIZER,
    DatasetFolder,
    damaged_files,
)

CLEARED = ".cleared"
"""Marks that the old dataset's files are gone, so that any in their place are the new one's."""


def swap_in(staging: DatasetFolder, lock: files.Lock) -> bool:
    """Returns False, having changed nothing, unless the staged dataset is complete and whole."""
    folder, manifest = staging.final, files.read_json(staging.path(MANIFEST))
    if damaged_files(staging, manifest) != []:
        return False
    sizes = {
        name: size
        for name, size in files.sizes_under(staging.root).items()
        if not name.startswith(".") and name not in (MANIFEST, CARD, CROISSANT)
    }
    if files.exists(folder.path(JOB)) and not folder.is_generated(JOB):
        sizes.pop(JOB, None)
    lock.require_held()
    if files.size(staging.path(CLEARED)) is None:
        earlier = files.read_json(folder.path(BUILD))
        remove_build(folder, earlier if isinstance(earlier, dict) else {})
        files.remove(map(folder.path, sizes.keys() & files.sizes_under(folder.root).keys()))
        staging.publish(CLEARED, b"")

    def copy(name: str) -> None:
        files.copy(staging.path(name), folder.path(name), sizes[name], staging.scratch)

    present = files.sizes_under(folder.root)
    lacking = [name for name, size in sizes.items() if present.get(name) != size]
    list(files.in_parallel(folder.root, copy, lacking))
    write_cards(folder, manifest)
    folder.publish_manifest(manifest, lock.require_held)
    folder.remove_work()
    discard(staging)
    return True


def discard(staging: DatasetFolder) -> None:
    """The files that make it look complete go first."""
    files.remove([staging.path(MANIFEST)])
    files.remove([staging.path(BUILD)])
    files.remove_folder(staging.root)


def remove_build(folder: DatasetFolder, build: Mapping[str, Any]) -> None:
    """Removes only the files that `build` wrote, starting with the manifest."""
    splits = "|".join(map(re.escape, build.get("splits", ())))
    ours = re.compile(f"({splits}){SHARD_SUFFIX}")
    files.remove([folder.path(MANIFEST)])
    folder.remove_work()
    for place in (folder.root, *map(folder.path, SHARDED_FOLDERS)):
        files.remove(files.join(place, n) for n in files.list_folder(place) if ours.fullmatch(n))
    copied = set(build.get("tokenizer_files", ())) & {*files.list_folder(folder.path(TOKENIZER))}
    files.remove([folder.path(DROPPED), *(folder.path(TOKENIZER, name) for name in copied)])
    files.remove(folder.path(name) for name in GENERATED if folder.is_generated(name))
