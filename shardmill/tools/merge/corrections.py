"""Compares the older scripts' meta_data files with their records, and reports wrong numbers."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.dataset.manifest import SIZE_KEYS, Manifest
from shardmill.errors import conjugate, quoted_list
from shardmill.readers.legacy_metadata import LegacyMetadata

_SHAPE_KEYS = ("max_seq_length", "max_predictions_per_seq")
_COMMON_WORDS = {
    *("meta", "data", "metadata", "json", "txt", "tf", "tfrecord", "tfrecords", "record"),
    *("records", "gz", "train", "eval", "dev", "test", "predict"),
}


def corrections(
    metadata_files: Sequence[LegacyMetadata],
    adopted: Mapping[str, Manifest],
    folders: Mapping[str, str],
) -> Iterator[str]:
    """Yields a warning for each wrong number. `adopted` and `folders` are keyed by file name."""
    unmatched, left_files = [], dict(adopted)
    for one in metadata_files:
        if own := _files_of(one, metadata_files, {name: folders[name] for name in left_files}):
            yield from _compare([one], {name: left_files.pop(name) for name in own})
        else:
            unmatched.append(one)
    if unmatched and left_files:
        yield from _compare(unmatched, left_files)
    elif unmatched:
        names = quoted_list([one.name for one in unmatched], 5)
        yield f"No adopted file is left for {names} to describe. Check that none is missing."


def _files_of(
    one: LegacyMetadata, metadata_files: Sequence[LegacyMetadata], names: Mapping[str, Any]
) -> list[str]:
    """Returns the record files that a meta_data file describes.

    If it is its folder's only one, those are the folder's files. Otherwise they are matched by
    name.
    """
    beside = [name for name, folder in names.items() if folder == one.folder]
    if beside and sum(other.folder == one.folder for other in metadata_files) == 1:
        return beside
    return [name for name in beside or names if _stem(name) == _stem(one.name)]


def _stem(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+|\d+", os.path.basename(name).lower())
    return [word for word in words if word not in _COMMON_WORDS]


def _compare(
    metadata_files: Sequence[LegacyMetadata], adopted: Mapping[str, Manifest]
) -> Iterator[str]:
    names = [one.name for one in metadata_files]
    who = f"{quoted_list(names, 3)} {conjugate(len(names), 'give')}"
    for split, key in SIZE_KEYS.items():
        sizes = {
            n: m[key]
            for n, m in adopted.items()
            if key in m and f"{split}_mismatched" not in m["splits"]
        }
        stated = [number for one in metadata_files if (number := one.number(key)) is not None]
        if stated and sum(stated) != sum(sizes.values()):
            truth = f"no {split} file was given"
            if sizes:
                truth = f"there are {sum(sizes.values()):,} in {quoted_list(sizes, 3)}"
            yield f"{who} {key}={sum(stated):,}{' in all' * bool(names[1:])}, but {truth}."
    first = next(iter(adopted.values()))
    for one in metadata_files:
        for key in (*_SHAPE_KEYS, "num_labels"):
            if key in first and one.number(key) not in (None, first[key]):
                yield (
                    f"{one.name!r} gives {key}={one.number(key):,}, but the records have "
                    f"{first[key]:,}."
                )
