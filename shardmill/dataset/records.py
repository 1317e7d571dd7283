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

import numpy as np
from numpy.typing import NDArray

from shardmill.dataset.checksums import frame_checksum
from shardmill.features.layout import count_tokens
from shardmill.features.schema import Feature, Schema
from shardmill.jit import Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES
from shardmill.tokenization.batches import as_array, offsets_from_lengths
from shardmill.unaligned import load, store

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A
_LIST_TAGS = {"string": _FIELD_1, "float32": _FIELD_2, "int64": _FIELD_3}


def encode_records(
    schema: Schema, columns: Mapping[str, NDArray[Any]], lengths: Ints | None = None
) -> tuple[Bytes, Ints]:
    """Returns a batch's concatenated frames and their bounds. All columns must be padded.

    `lengths` has each example's number of tokens, if that is known already.
    """
    values = [_prepared(feature, columns[feature.name]) for feature in schema]
    if len({len(rows) for rows in values}) != 1:
        raise ValueError("The columns of a batch differ in their number of examples.")
    names = [as_array(feature.name.encode()) for feature in schema]
    tokens = functools.cache(lambda: count_tokens(columns) if lengths is None else lengths)
    counts = [
        _value_counts(f, rows, columns[f.name]) if f.padded or f.dtype == "string" else tokens()
        for f, rows in zip(schema, values, strict=True)
    ]
    packed_sizes = [
        own if rows.dtype == np.uint8 else _varint_sizes(rows, own)
        for rows, own in zip(values, counts, strict=True)
    ]
    bodies = np.zeros(len(values[0]), np.int64)
    for name, sizes in zip(names, packed_sizes, strict=True):
        _add_entry_sizes(bodies, len(name), sizes)
    messages = _field_sizes(bodies)
    bounds = offsets_from_lengths(HEADER_BYTES + messages + FOOTER_BYTES)

    out = np.empty(bounds[-1], np.uint8)
    cursors = bounds[:-1] + HEADER_BYTES
    _open_examples(out, cursors, bodies)
    for feature, name, rows, own, sizes in zip(
        schema, names, values, counts, packed_sizes, strict=True
    ):
        _open_entries(out, cursors, name, _LIST_TAGS[feature.dtype], sizes)
        if rows.dtype == np.uint8:
            _write_bytes(out, cursors, rows, sizes)
        else:
            _write_varints(out, cursors, rows, own)
    _write_frame_fields(out, bounds)
    return out, bounds


def schema_of(features: Mapping[str, Mapping[str, Any]]) -> Schema:
    """Returns the schema of a manifest's features."""
    return tuple(
        Feature(name, f["dtype"], tuple(f["shape"]), "", f.get("padded", True))
        for name, f in features.items()
    )


def _prepared(feature: Feature, column: NDArray[Any]) -> NDArray[Any]:
    """Returns a row per example, either of bytes to copy or of integers to encode as varints."""
    rows = column.reshape(len(column), math.prod(feature.shape))
    if feature.dtype == "float32":
        return np.ascontiguousarray(rows, "<f4").view(np.uint8)
    if rows.dtype == np.bool_ or feature.dtype == "string":  # The varint of 0 or 1 is that byte.
        return np.ascontiguousarray(rows).view(np.uint8)
    return np.ascontiguousarray(rows, np.int32 if rows.dtype == np.int32 else np.int64)


def _value_counts(feature: Feature, rows: NDArray[Any], column: NDArray[Any]) -> Ints:
    """Returns how many elements of each row are written, for a string or a padded feature."""
    if feature.dtype == "string":
        return np.strings.str_len(column).ravel().astype(np.int64)
    return np.full(len(rows), rows.shape[1])


@compiled_without_refcounts
def _write_frame_fields(out: Bytes, bounds: Ints) -> None:
    """Writes each frame's size and its two checksums."""
    for record in range(len(bounds) - 1):
        start, footer = bounds[record], bounds[record + 1] - FOOTER_BYTES
        store(out, start, footer - start - HEADER_BYTES, 8)
        store(out, start + 8, frame_checksum(out, start, start + 8), 4)
        store(out, footer, frame_checksum(out, start + HEADER_BYTES, footer), 4)


@compiled
def _varint_size(value: int) -> int:
    if 0 <= value < 1 << 14:
        return 1 + (value >= 1 << 7)
    size = 1 + 9 * (value < 0)
    for bits in range(7, 63, 7):
        size += value >= 1 << bits
    return size


@compiled_without_refcounts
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


@compiled_without_refcounts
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
    """Returns the payload sizes of a map entry, of its Feature and of its value list."""
    values = _field_size(packed_size)
    feature = _field_size(values)
    return _field_size(name_size) + _field_size(feature), feature, values


@compiled
def _add_entry_sizes(bodies: Ints, name_size: int, packed_sizes: Ints) -> None:
    for record in range(len(bodies)):
        bodies[record] += _field_size(_nested_sizes(name_size, packed_sizes[record])[0])


@compiled
def _varint_sizes(rows: NDArray[Any], counts: Ints) -> Ints:
    sizes = np.empty(len(rows), np.int64)
    for record in range(len(rows)):
        row, extra, bits = rows[record, : counts[record]], np.int32(0), rows.dtype.type(0)
        for i in range(len(row)):  # Ids take three bytes at most, and this vectorizes.
            extra = np.int32(extra + (row[i] >= 1 << 7) + (row[i] >= 1 << 14))
            bits = rows.dtype.type(bits | row[i])
        sizes[record] = len(row) + extra
        if bits >> 21:
            sizes[record] = 0
            for value in row:
                sizes[record] += _varint_size(value)
    return sizes


@compiled
def _open_examples(out: Bytes, cursors: Ints, bodies: Ints) -> None:
    for record in range(len(cursors)):
        cursors[record] = _open_field(out, cursors[record], _FIELD_1, bodies[record])


@compiled_without_refcounts
def _open_entries(out: Bytes, cursors: Ints, name: Bytes, list_tag: int, sizes: Ints) -> None:
    """Writes the part of each map entry that precedes its values.

    Most features have the same size in each record, and then the previous record's is copied.
    """
    source = size = 0
    for record in range(len(cursors)):
        start = cursors[record]
        if record and sizes[record] == sizes[record - 1]:
            for step in range(0, size - 8, 8):
                store(out, start + step, load(out, source + step, 8), 8)
            store(out, start + size - 8, load(out, source + size - 8, 8), 8)
            cursors[record] += size
            continue
        entry, feature, values = _nested_sizes(len(name), sizes[record])
        at = _open_field(out, start, _FIELD_1, entry)
        at = _open_field(out, at, _FIELD_1, len(name))
        for i in range(len(name)):
            out[at + i] = name[i]
        at = _open_field(out, at + len(name), _FIELD_2, feature)
        at = _open_field(out, at, list_tag, values)
        cursors[record] = _open_field(out, at, _FIELD_1, sizes[record])
        source, size = start, cursors[record] - start


@compiled_without_refcounts
def _write_bytes(out: Bytes, cursors: Ints, rows: Bytes, sizes: Ints) -> None:
    for record in range(len(cursors)):
        target = out[cursors[record] :]
        for i in range(sizes[record]):
            target[i] = rows[record, i]
        cursors[record] += sizes[record]


@compiled
def _write_varints(out: Bytes, cursors: Ints, rows: NDArray[Any], counts: Ints) -> None:
    codes = np.empty(rows.shape[1], np.uint32)
    for record in range(len(cursors)):
        row, at = rows[record, : counts[record]], cursors[record]
        if _encode_small(row, codes):
            # Always write four bytes, to avoid branching on each id's size. The extra bytes are
            # overwritten later, at the latest by the frame's footer.
            for i in range(len(row)):
                code = int(np.int64(codes[i]))
                store(out, at, code, 4)
                at += code >> 24
        else:
            for value in row:
                at = _put_varint(out, at, value)
        cursors[record] = at


@compiled_without_refcounts
def _encode_small(row: NDArray[Any], codes: NDArray[np.uint32]) -> bool:
    """Encodes each value as a varint in three bytes plus its size. Returns whether all fit."""
    bits = row.dtype.type(0)
    for i in range(len(row)):
        value, bits = np.int32(row[i]), row.dtype.type(bits | row[i])
        spread = value & 0x7F | value << 1 & 0x7F00 | value << 2 & 0x7F0000
        marks = 0x3008080 if value >= 1 << 14 else 0x2000080 if value >= 1 << 7 else 0x1000000
        codes[i] = spread | marks
    return bool(bits >> 21 == 0)
