"""Finds TFRecord files that have no manifest, and infers what they hold."""

import collections
import dataclasses
import logging
import os
import re
import zlib
from collections.abc import Iterable
from typing import Any

from shardmill import files
from shardmill.config.settings import Names, paths_of
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.reading import Dataset, holds_build
from shardmill.errors import ShardmillError, quoted_list
from shardmill.features.packing import LENGTHS
from shardmill.files import InputFile
from shardmill.readers.examples import Example
from shardmill.readers.frames import starts_with_frame
from shardmill.tasks import registry
from shardmill.tasks.records import FeatureForms, TaskRecords, has_integers

_TFRECORD_NAME = re.compile(r"tf[_.-]?record", re.IGNORECASE)
_POSITIONS = (*LENGTHS, "masked_lm_positions", "masked_lm_ids", "start_positions", "end_positions")
_GZIP_MAGIC, _GZIP_WINDOW, _ZLIB_WINDOW, _HEAD_BYTES = b"\x1f\x8b\x08", 31, 15, 1 << 16
_FRAME_HEADER = re.compile(rb"(?=(.{4}\0{4}(?!\0{4}).{4}))", re.DOTALL)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RecordFile:
    path: str
    name: str
    size: int
    gzipped: bool


def has_tfrecord_name(name: str) -> bool:
    return _TFRECORD_NAME.search(name.rpartition("/")[2]) is not None


def as_records(file: InputFile) -> RecordFile | None:
    """Returns the file as a `RecordFile` if its name or first bytes suggest TFRecord, else None."""
    head = files.read_bytes(file.path, _HEAD_BYTES)
    if starts_with_frame(_decompressed(head, _ZLIB_WINDOW)):
        raise ShardmillError(
            f"{file.path} is compressed with ZLIB, which shardmill does not read. Write its "
            "records again, plain or with GZIP."
        )
    # A TFRecord frame can start with gzip's magic bytes, but a gzip file is hardly ever a valid
    # frame.
    gzipped = head.startswith(_GZIP_MAGIC) and not starts_with_frame(head)
    head = _decompressed(head, _GZIP_WINDOW) if gzipped else head
    has_frame = any(starts_with_frame(found[1]) for found in _FRAME_HEADER.finditer(head))
    if (has_frame and "tfevents" not in os.path.basename(file.path)) or has_tfrecord_name(
        file.name
    ):
        return RecordFile(file.path, file.name, file.size, gzipped)
    return None


def _decompressed(head: bytes, window: int) -> bytes:
    try:
        return zlib.decompressobj(window).decompress(head, _HEAD_BYTES)
    except zlib.error:
        return b""


def dataset_or_files(patterns: Names, split: str | None) -> Dataset | list[RecordFile]:
    """Opens the dataset in a folder, or else finds the TFRecord files that the patterns match."""
    listed = paths_of(patterns)
    folder = files.locate(listed[0]).removesuffix(f"/{MANIFEST}")
    if len(listed) == 1 and holds_build(folder):
        return open_dataset(folder)
    inputs = files.describe(files.match(listed[0] if len(listed) == 1 else listed))
    inside = (os.path.dirname(f.path) for f in inputs if f.path.endswith(f"/{MANIFEST}"))
    if datasets := list(filter(holds_build, inside)):
        raise ShardmillError(f"Name one dataset at a time, by its folder, such as {datasets[0]}.")
    found = list(files.in_parallel(inputs[0].path, as_records, inputs))
    if not any(found):
        raise ShardmillError(
            f"{inputs[0].path} is not a TFRecord file{', nor is another' * (len(inputs) > 1)}. "
            "Name the --output_dir of a prepare command, or TFRecord files, plain or gzipped."
        )
    if split:
        raise ShardmillError("These files are no dataset, and have no splits. Leave --split out.")
    if others := [file.name for file, records in zip(inputs, found, strict=True) if not records]:
        _log.warning("Not read, since they show no records: %s.", quoted_list(others, 5))
    return list(filter(None, found))


def infer_features(examples: Iterable[Example]) -> dict[str, dict[str, Any]]:
    """Returns each feature's commonest `dtype` and `shape`, and the `fewest` and `most` values."""
    seen: dict[str, collections.Counter[tuple[str | None, int]]] = {}
    count = 0
    for example in examples:
        count += 1
        for name, (dtype, values) in example.items():
            seen.setdefault(name, collections.Counter())[dtype, len(values)] += 1
    features = {}
    for name, forms in sorted(seen.items()):
        dtype, size = max(forms, key=lambda form: (form[0] is not None, forms[form]))
        sizes = [size for _, size in forms] + [0] * (forms.total() < count)
        features[name] = {"dtype": dtype, "shape": [size], "fewest": min(sizes), "most": max(sizes)}
    return features


def task_of(features: FeatureForms) -> str | None:
    """Returns the name of the task whose records have these features, if there is one."""
    for task in reversed(registry.all_tasks()):
        if (records := task.records_class()).recognizes(features):
            return task.name if is_decodable(records, features) else None
    return None


def is_decodable(records: type[TaskRecords], features: FeatureForms) -> bool:
    positions = (name for name in _POSITIONS if name in features)
    return records.can_decode(features) and has_integers(features, *positions)
