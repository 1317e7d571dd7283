"""Writes a split's records as plain files at given paths, as the older scripts did."""

import gzip
import os
import shutil
from collections.abc import Collection, Iterator, Sequence

from shardmill import files
from shardmill.dataset.parsing import Columns
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Split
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

    def encoded(columns: Columns) -> bytes:
        frames = encode_records(schema, columns)[0].tobytes()
        return gzip.compress(frames, 1, mtime=0) if split.gzipped else frames

    def batches() -> Iterator[Columns]:
        yield from SplitRecords(split).batches(_BATCH) if floats else ()
        yield from filter(None, [padding])

    unchanged = [] if floats else [shard["file"] for shard in split.shards]
    join_files(split.root, unchanged, path, map(encoded, batches()))


def join_files(
    root: str, names: Sequence[str], path: str, more: Iterator[bytes] | None = None
) -> None:
    """Concatenates TFRecord files. The result is a valid one, whether or not they are gzipped."""
    with files.publishing(files.locate(path)) as target:
        for name in names:
            with files.open_file(files.join(root, name)) as source:
                shutil.copyfileobj(source, target)
        target.writelines(more or ())
