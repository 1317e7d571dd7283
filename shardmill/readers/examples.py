"""Reads one `tf.train.Example` of unknown features, with protobuf and without TensorFlow."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf.message import DecodeError

from shardmill.protos import declare

Example = Mapping[str, tuple[str | None, Sequence[Any]]]
"""Each feature's dtype and values. A feature with no list at all has no dtype."""

_DTYPES = {"strings": "string", "floats": "float32", "integers": "int64"}
_MESSAGES = {
    "Example": "features:Features",
    "Features": "entries*:Entry",
    "Entry": "name:bytes feature:Feature",
    "Feature": "strings:Strings floats:Floats integers:Integers",
    "Strings": "values*:bytes",
    "Floats": "values*:float",
    "Integers": "values*:int64",
}


@functools.cache
def _example_type() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="shardmill")
    return declare(file, _MESSAGES)


def read_example(message: bytes) -> Example | None:
    """Parses a serialized `tf.train.Example`. Returns None if the message is something else."""
    try:
        entries = _example_type().FromString(message).features.entries
    except DecodeError:
        return None
    example: dict[str, tuple[str | None, Sequence[Any]]] = {}
    for entry in entries:
        lists = [(_DTYPES[kind.name], held.values) for kind, held in entry.feature.ListFields()]
        example[entry.name.decode(errors="replace")] = lists[-1] if lists else (None, ())
    return example if example or not message else None
