"""Encodes a batch as `tf.train.Example` messages in TFRecord frames, without TensorFlow.

A frame is the message's size (8 bytes), that size's checksum, the message, and its checksum.
A message nests like this, each level being a tag, a size and the contents:

    Example { Features { entry { name, Feature { a kind of list { packed values or text }}} ...}}

Sizes come first, so one pass measures every value and a second writes it.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Bytes, Ints, compiled
from shardmill.features.schema import Feature, Schema
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES, masked_checksum
from shardmill.tokenization.batches import as_array, bounds_of

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A
_LIST_TAGS = {"string": _FIELD_1, "float32": _FIELD_2, "int64": _FIELD_3}


def encode_records(schema: Schema, columns: Mapping[str, NDArray[Any]]) -> tuple[Bytes, Ints]:
    """Returns the frames of a batch, end to end, and their bounds."""
    values = [_prepared(feature, columns[feature.name]) for feature in schema]
    if len({len(rows) for rows in values}) != 1:
        raise ValueError("The columns of a batch differ in their number of examples.")
    names = [as_array(feature.name.encode()) for feature in schema]
    packed_sizes = [
        _packed_sizes(rows, columns[f.name]) for f, rows in zip(schema, values, strict=True)
    ]
    bodies = np.zeros(len(values[0]), np.int64)
    for name, sizes in zip(names, packed_sizes, strict=True):
        _add_entry_sizes(bodies, len(name), sizes)
    messages = _field_sizes(bodies)
    bounds = bounds_of(HEADER_BYTES + messages + FOOTER_BYTES)

    out = np.empty(bounds[-1], np.uint8)
    cursors = bounds[:-1] + HEADER_BYTES
    _open_examples(out, cursors, bodies)
    for feature, name, rows, sizes in zip(schema, names, values, packed_sizes, strict=True):
        _open_entries(out, cursors, name, _LIST_TAGS[feature.dtype], sizes)
        if rows.dtype == np.uint8:
            _write_bytes(out, cursors, rows, sizes)
        else:
            _write_varints(out, cursors, rows)
    _seal(out, bounds, messages)
    return out, bounds


def schema_of(features: Mapping[str, Mapping[str, Any]]) -> Schema:
    """Returns the schema of a manifest's features."""
    return tuple(Feature(name, f["dtype"], tuple(f["shape"]), "") for name, f in features.items())


def _prepared(feature: Feature, column: NDArray[Any]) -> NDArray[Any]:
    """Returns a row per example: of bytes to copy as they are, or of integers to encode."""
    rows = column.reshape(len(column), math.prod(feature.shape))
    if feature.dtype == "float32":
        return np.ascontiguousarray(rows, "<f4").view(np.uint8)
    if rows.dtype == np.bool_ or feature.dtype == "string":  # The varint of 0 or 1 is that byte.
        return np.ascontiguousarray(rows).view(np.uint8)
    return np.ascontiguousarray(rows, np.int32 if rows.dtype == np.int32 else np.int64)


def _packed_sizes(rows: NDArray[Any], column: NDArray[Any]) -> Ints:
    if column.dtype.kind == "S":
        return np.strings.str_len(column).ravel().astype(np.int64)
    return np.full(len(rows), rows.shape[1]) if rows.dtype == np.uint8 else _varint_sizes(rows)


def _seal(out: Bytes, bounds: Ints, sizes: Ints) -> None:
    """Writes each frame's size and its two checksums."""
    starts, ends = bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES
    messages = map(out.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
    message_sums = np.fromiter(map(google_crc32c.value, messages), np.int64, len(sizes))
    size_sums = np.fromiter(map(_size_checksum, sizes.tolist()), np.int64, len(sizes))
    _write_frames(out, bounds, size_sums, message_sums)


@functools.lru_cache(maxsize=1 << 14)
def _size_checksum(size: int) -> int:
    return int(google_crc32c.value(size.to_bytes(8, "little")))


@compiled
def _write_frames(out: Bytes, bounds: Ints, size_sums: Ints, message_sums: Ints) -> None:
    for record in range(len(size_sums)):
        start, end = bounds[record], bounds[record + 1]
        _put_fixed(out, start, end - start - HEADER_BYTES - FOOTER_BYTES, 8)
        _put_fixed(out, start + 8, masked_checksum(size_sums[record]), 4)
        _put_fixed(out, end - FOOTER_BYTES, masked_checksum(message_sums[record]), 4)


@compiled
def _put_fixed(out: Bytes, at: int, value: int, size: int) -> None:
    for byte in range(size):
        out[at + byte] = value >> (8 * byte) & 0xFF


@compiled
def _varint_size(value: int) -> int:
    size = 1 + 9 * (value < 0)
    for bits in range(7, 63, 7):
        size += value >= 1 << bits
    return size


@compiled
def _put_varint(out: Bytes, at: int, value: int) -> int:
    rest = np.uint64(value)
    while rest >= np.uint64(0x80):
        out[at] = rest | np.uint64(0x80)
        rest >>= np.uint64(7)
        at += 1
    out[at] = rest
    return at + 1


@compiled
def _field_size(contents: int) -> int:
    return 1 + _varint_size(contents) + contents


@compiled
def _open_field(out: Bytes, at: int, tag: int, contents: int) -> int:
    out[at] = tag
    return _put_varint(out, at + 1, contents)


@compiled
def _field_sizes(contents: Ints) -> Ints:
    sizes = np.empty_like(contents)
    for record in range(len(contents)):
        sizes[record] = _field_size(contents[record])
    return sizes


@compiled
def _nested_sizes(name_size: int, packed_size: int) -> tuple[int, int, int]:
    """Returns the sizes of what an entry, its Feature and its list contain."""
    values = _field_size(packed_size)
    feature = _field_size(values)
    return _field_size(name_size) + _field_size(feature), feature, values


@compiled
def _add_entry_sizes(bodies: Ints, name_size: int, packed_sizes: Ints) -> None:
    for record in range(len(bodies)):
        bodies[record] += _field_size(_nested_sizes(name_size, packed_sizes[record])[0])


@compiled
def _varint_sizes(rows: NDArray[Any]) -> Ints:
    sizes = np.empty(len(rows), np.int64)
    for record in range(len(rows)):
        size = bits = 0
        for i in range(rows.shape[1]):  # Ids take three bytes at most, and this vectorizes.
            size += 1 + (rows[record, i] >= 1 << 7) + (rows[record, i] >= 1 << 14)
            bits |= rows[record, i]
        if bits >> 21:
            size = 0
            for i in range(rows.shape[1]):
                size += _varint_size(rows[record, i])
        sizes[record] = size
    return sizes


@compiled
def _open_examples(out: Bytes, cursors: Ints, bodies: Ints) -> None:
    for record in range(len(cursors)):
        cursors[record] = _open_field(out, cursors[record], _FIELD_1, bodies[record])


@compiled
def _open_entries(out: Bytes, cursors: Ints, name: Bytes, list_tag: int, sizes: Ints) -> None:
    """Writes all of an entry that comes before its values."""
    for record in range(len(cursors)):
        entry, feature, values = _nested_sizes(len(name), sizes[record])
        at = _open_field(out, cursors[record], _FIELD_1, entry)
        at = _open_field(out, at, _FIELD_1, len(name))
        for i in range(len(name)):
            out[at + i] = name[i]
        at = _open_field(out, at + len(name), _FIELD_2, feature)
        at = _open_field(out, at, list_tag, values)
        cursors[record] = _open_field(out, at, _FIELD_1, sizes[record])


@compiled
def _write_bytes(out: Bytes, cursors: Ints, rows: Bytes, sizes: Ints) -> None:
    for record in range(len(cursors)):
        target = out[cursors[record] :]
        for i in range(sizes[record]):
            target[i] = rows[record, i]
        cursors[record] += sizes[record]


@compiled
def _write_varints(out: Bytes, cursors: Ints, rows: NDArray[Any]) -> None:
    for record in range(len(cursors)):
        at = cursors[record]
        for i in range(rows.shape[1]):
            value = np.int64(rows[record, i])
            if value >> 21:
                at = _put_varint(out, at, rows[record, i])
                continue
            # The sizes of ids defeat branch prediction, so always write three bytes. Any spare
            # ones fall on what is written later, at worst on the frame's footer.
            second, third = np.int64(value >= 1 << 7), np.int64(value >= 1 << 14)
            out[np.uint64(at)] = value & 0x7F | second << 7
            out[np.uint64(at + 1)] = value >> 7 & 0x7F | third << 7
            out[np.uint64(at + 2)] = value >> 14
            at += 1 + second + third
        cursors[record] = at
