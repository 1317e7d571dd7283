"""Finds, reads and atomically writes files, on a disk or in `s3://` and `gs://` buckets.

Files on Hugging Face, under `hf://`, can only be read.

No other module touches users' folders.
"""

from shardmill.files.access import (
    copy,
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
    read_nearby,
    read_ranges,
    remove,
    remove_folder,
    remove_temp_files,
    requests_to_remove,
    requests_to_upload,
    size,
    sizes_under,
    with_requester_paying,
)
from shardmill.files.direct_writing import writing_directly
from shardmill.files.inputs import (
    InputFile,
    describe,
    describe_splits,
    match,
    open_input,
)
from shardmill.files.locks import LOCKS, FolderLocked, Lock, locked
from shardmill.files.speeds import (
    seconds_a_request,
    seconds_to_read_a_byte,
    seconds_to_write_a_byte,
)
from shardmill.files.streams import MAX_READ_BYTES

__all__ = [
    "LOCKS",
    "MAX_READ_BYTES",
    "FolderLocked",
    "InputFile",
    "Lock",
    "copy",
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
    "read_nearby",
    "read_ranges",
    "remove",
    "remove_folder",
    "remove_temp_files",
    "requests_to_remove",
    "requests_to_upload",
    "seconds_a_request",
    "seconds_to_read_a_byte",
    "seconds_to_write_a_byte",
    "size",
    "sizes_under",
    "with_requester_paying",
    "writing_directly",
]
