"""Reads the meta_data files that the older scripts wrote beside their records."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.files.inputs import InputFile

_MAX_BYTES = 1 << 20
_KEYS = {"train_data_size", "eval_data_size", "test_data_size", "max_seq_length", "task_type"}
_METADATA_NAME = re.compile(r"meta[\W_]?data", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class LegacyMetadata:
    name: str
    folder: str
    values: Mapping[str, Any]

    def number(self, key: str) -> int | None:
        text = str(self.values.get(key)).strip().removesuffix(".0")
        return int(text) if re.fullmatch("[0-9]{1,18}", text) else None


def read_legacy_metadata(file: InputFile) -> LegacyMetadata | None:
    """Parses a meta_data file. Returns None if the file is something else."""
    if file.size > _MAX_BYTES:
        return None
    data = files.read_bytes(file.path)
    try:
        values = json.loads(text_encoding.decode(data, file.path))
    except (ShardmillError, RecursionError):
        return None
    except json.JSONDecodeError as error:
        if _METADATA_NAME.search(os.path.basename(file.name)) and 0 not in data[:12]:
            raise ShardmillError(
                f"{file.path}, line {error.lineno}: this is not JSON ({error.msg}). Mend it or "
                "leave it out; the records are counted either way."
            ) from None
        return None
    except ValueError:
        return None
    if not isinstance(values, dict):
        return None
    values = {key.strip().lower(): value for key, value in values.items()}
    return (
        LegacyMetadata(file.name, os.path.dirname(file.path), values)
        if values.keys() & _KEYS
        else None
    )


def common_value(legacy_metadata: Sequence[LegacyMetadata], key: str) -> Any:
    """Returns a key's value if all the files that have the key agree on it, or else None."""
    values = [metadata.values[key] for metadata in legacy_metadata if key in metadata.values]
    return values[0] if values and all(value == values[0] for value in values) else None
