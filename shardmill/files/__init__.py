"""Finds, reads and atomically writes files, on a disk or in `s3://` and `gs://` buckets.

No other module touches users' folders.
"""

from shardmill.files.access import (
    exists,
    fetched,
    in_parallel,
    is_folder,
    is_remote,
    join,
    json_bytes,
    link,
    list_folder,
    locate,
    open_file,
    publish,
    publishing,
    read_bytes,
    read_json,
    read_ranges,
    remove,
    remove_folder,
    remove_temp_files,
    size,
    sizes_under,
)
from shardmill.files.inputs import (
    InputFile,
    describe,
    describe_splits,
    match,
    open_input,
)
from shardmill.files.locks import LOCKS, locked

__all__ = [
    "LOCKS",
    "InputFile",
    "describe",
    "describe_splits",
    "exists",
    "fetched",
    "in_parallel",
    "is_folder",
    "is_remote",
    "join",
    "json_bytes",
    "link",
    "list_folder",
    "locate",
    "locked",
    "match",
    "open_file",
    "open_input",
    "publish",
    "publishing",
    "read_bytes",
    "read_json",
    "read_ranges",
    "remove",
    "remove_folder",
    "remove_temp_files",
    "size",
    "sizes_under",
]
