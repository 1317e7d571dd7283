"""Writes a split's records as plain files at given paths, as the older scripts did."""

import contextlib
import os
import shutil
from collections.abc import Collection, Sequence
from typing import Any, BinaryIO

from zlib_ng import gzip_ng

from shardmill import files
from shardmill.dataset.parsing import Columns
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import open_shard
from shardmill.dataset.records import encode_records, schema_of

_BATCH = 512


def write_shards(split: Split, paths: Sequence[str]) -> None:
    for shard, path in zip(split.shards, paths, strict=True):
        source = files.join(split.root, shard["file"])
        if not files.link(source, path, os.path.dirname(path)):
            join_files(split.root, [shard["file"]], path)


def write_split(
    split: Split, path: str, as_floats: Collection[str] = (), padding: Columns | None = None
) -> None:
    """Writes a split as one file, with `as_floats` stored as floats and `padding` appended."""
    floats = {n: {**f, "dtype": "float32"} for n, f in split.features.items() if n in as_floats}
    schema = schema_of({**split.features, **floats})

    with files.publishing(files.locate(path)) as file, _packing(file, split.gzipped) as target:
        if floats:
            for columns in SplitRecords(split).batches(_BATCH):
                target.write(encode_records(schema, columns)[0].data)
        else:
            for shard in split.shards:
                with open_shard(files.join(split.root, shard["file"]), split.gzipped) as source:
                    shutil.copyfileobj(source, target)
        if padding:
            target.write(encode_records(schema, padding)[0].data)


def _packing(file: BinaryIO, gzipped: bool) -> contextlib.AbstractContextManager[Any]:
    """It makes one gzip member, since TensorFlow can take a member's end for the file's."""
    return gzip_ng.GzipNGFile("", "wb", 1, file, 0) if gzipped else contextlib.nullcontext(file)


def join_files(root: str, names: Sequence[str], path: str) -> None:
    with files.publishing(files.locate(path)) as target:
        for name in names:
            with files.open_file(files.join(root, name)) as source:
                shutil.copyfileobj(source, target)
