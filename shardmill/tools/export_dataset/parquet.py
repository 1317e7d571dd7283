"""A Parquet file for each shard, with a column for each feature."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from shardmill import files
from shardmill.dataset.parsing import Columns
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import counted
from shardmill.tokenization.batches import offsets_from_lengths

_TOKENS_IN_A_ROW_GROUP = 1 << 20


def write_split(dataset: Dataset, split: Split, folder: str) -> str:
    """Returns what was written, for the log. Each file's metadata has the manifest's header."""
    header = {key: value for key, value in dataset.manifest.items() if key != "splits"}
    fields = [(name, _type_of(form)) for name, form in split.features.items()]
    schema = pa.schema(fields, {"shardmill": json.dumps(header)})
    rows = max(1, _TOKENS_IN_A_ROW_GROUP // dataset.manifest["max_seq_length"])
    earlier = re.compile(rf"{split.name}-\d+-of-\d+\.parquet")
    files.remove(files.join(folder, n) for n in files.list_folder(folder) if earlier.fullmatch(n))
    for number, shard in enumerate(split.shards):
        name = f"{split.name}-{number:05d}-of-{len(split.shards):05d}.parquet"
        with (
            files.publishing(files.join(folder, name)) as stream,
            parquet.ParquetWriter(stream, schema, compression="zstd") as writer,
        ):
            for batch in SplitRecords(dataclasses.replace(split, shards=[shard])).batches(rows):
                columns = [_column(batch, *feature) for feature in split.features.items()]
                writer.write_table(pa.table(columns, schema=schema))
    return f"{counted(split.examples, 'row')} in {counted(len(split.shards), 'file')}"


def _type_of(form: Mapping[str, Any]) -> Any:
    if form["dtype"] == "string":
        return pa.string()
    return (
        pa.list_(pa.type_for_alias(form["dtype"]))
        if form["shape"]
        else pa.type_for_alias(form["dtype"])
    )


def _column(batch: Columns, name: str, form: Mapping[str, Any]) -> Any:
    """A feature that is stored without padding stays so."""
    rows = batch[name]
    if form["dtype"] == "string":
        return pa.array([text.decode(errors="replace") for text in rows.flat], pa.string())
    if not form["shape"]:
        return pa.array(rows)
    rows = rows.reshape(len(rows), -1)
    kept = np.ones(rows.shape, np.bool_) if form.get("padded", True) else batch["input_mask"] > 0
    return pa.ListArray.from_arrays(offsets_from_lengths(kept.sum(axis=1)), rows[kept])
