"""Parses `tf.train.Example` messages into an array for each feature, without TensorFlow.

It accepts whatever protobuf allows: fields in any order, packed or unpacked lists, and unknown
fields. It never reads outside a message, even a corrupt one.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import counted
from shardmill.features.packing import LENGTHS, mask_and_segments
from shardmill.jit import Bools, Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import as_array, offsets_from_lengths
from shardmill.tokenization.template import Template

FeatureSpecs = Mapping[str, Mapping[str, Any]]
"""Each feature's `dtype` and `shape`, as a manifest has them."""
Columns = dict[str, NDArray[Any]]

_STRINGS, _FLOATS, _INTEGERS = 1, 2, 3  # The fields of a Feature.
_KINDS = {"string": _STRINGS, "float32": _FLOATS, "int64": _INTEGERS}
_VARINT, _FIXED_64, _LENGTH_DELIMITED, _FIXED_32 = 0, 1, 2, 5
_ABSENT, _OTHER_KIND, _MALFORMED = -1, -2, -3
_BATCH_VALUES = 1 << 18


@dataclasses.dataclass(frozen=True)
class ParsedRecords:
    """A parsed batch. `columns` has a row for each message that is `valid`.

    For every message, `counts` has each feature's number of values, and `expected` the right
    number.
    """

    columns: Columns
    valid: Bools
    counts: Ints
    expected: Ints


class ExampleParser:
    """Parses batches of messages, best about `batch_size` at a time. Strings become `bytes`.

    An unpadded record is padded, and its `input_mask` and `segment_ids` are derived. Without a
    `template`, that is done as for BERT.
    """

    def __init__(self, features: FeatureSpecs, template: Template | None = None) -> None:
        self._features, self._template = features, template or Template(second_segment=1)
        self._kinds = np.array([_KINDS[one["dtype"]] for one in features.values()], np.int64)
        self._widths = np.array([math.prod(one["shape"]) for one in features.values()], np.int64)
        self._unpadded = np.array([not one.get("padded", True) for one in features.values()])
        names = [name.encode() for name in features]
        self._names = as_array(b"".join(names))
        places = offsets_from_lengths(self._widths)
        rows = (offsets_from_lengths(list(map(len, names))), places, np.append(self._kinds, 0))
        self._layout = np.stack(rows, axis=1)
        self.batch_size = max(1, _BATCH_VALUES // max(1, int(places[-1])))

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> ParsedRecords:
        values, counts = _parse(data, starts, ends, self._names, self._layout)
        expected = np.broadcast_to(self._widths, counts.shape)
        if self._unpadded.any():
            tokens = sum(self._column(values, name).sum(axis=1) for name in LENGTHS)
            expected = np.where(self._unpadded, np.clip(tokens, 1, None)[:, None], expected)
            expected = np.minimum(expected, self._widths)
        valid = (counts == expected).all(axis=1)
        values = values if valid.all() else values[valid]
        columns = {}
        for place, (name, feature) in enumerate(self._features.items()):
            column = self._column(values, name)
            if self._kinds[place] == _FLOATS:
                column = column.astype(np.uint32).view(np.float32)
            elif self._kinds[place] == _STRINGS:
                spans = (divmod(code, 1 << 32) for code in column.ravel().tolist())
                column = np.array([data[at : at + size].tobytes() for at, size in spans], object)
            columns[name] = column.reshape(len(values), *feature["shape"])
        if self._unpadded.any():
            mask, segments = mask_and_segments(columns, columns["input_ids"].shape[1])
            if self._template.pad_id:
                columns["input_ids"][mask == 0] = self._template.pad_id
            if not self._template.second_segment:
                segments[:] = 0
            columns["input_mask"], columns["segment_ids"] = mask, segments
        return ParsedRecords(columns, valid, counts, expected)

    def explain(self, parsed: ParsedRecords, message: int) -> str:
        """Says what is wrong with a message."""
        counts, expected = parsed.counts[message], parsed.expected[message]
        # Report fixed-length features first, since the others' expected lengths depend on them.
        place = int(np.argmax((counts != expected) * (2 - self._unpadded)))
        name, count = list(self._features)[place], int(counts[place])
        return {
            _MALFORMED: "it is not a tf.train.Example",
            _ABSENT: f"it has no {name}",
            _OTHER_KIND: f"its {name} is not {self._features[name]['dtype']}",
        }.get(count, f"its {name} has {counted(count, 'value')}, not {expected[place]:,}")

    def _column(self, values: Ints, name: str) -> NDArray[Any]:
        place = list(self._features).index(name)
        return values[:, self._layout[place, 1] : self._layout[place + 1, 1]]


@compiled_without_refcounts
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Returns a varint and the offset after it, which is past `end` if the varint is incomplete."""
    value = shift = 0
    while at < end and shift < 70:
        byte = int(data[np.uint64(at)])
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, end + 1


@compiled_without_refcounts
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Returns a field's number (-1 if it is malformed), wire type, and value bounds."""
    tag, start = _varint(data, at, end)
    wire, stop = tag & 7, end + 1
    if wire == _LENGTH_DELIMITED:
        size, start = _varint(data, start, end)
        stop = start + size if 0 <= size <= end else stop
    elif wire == _VARINT:
        _, stop = _varint(data, start, end)
    elif wire in (_FIXED_32, _FIXED_64):
        stop = start + (4 if wire == _FIXED_32 else 8)
    return (tag >> 3, wire, start, stop) if stop <= end and tag >= 8 else (-1, 0, end, end)


@compiled_without_refcounts
def _copy_single_bytes(data: Bytes, row: Ints) -> bool:
    """Copies bytes to `row`, and says whether each was a whole varint, as in a mask.

    This is a fast path, because the loop vectorizes.
    """
    bits = 0
    for place in range(len(data)):
        row[place] = data[place]
        bits |= data[place]
    return bits < 0x80


@compiled_without_refcounts
def _read_list(data: Bytes, at: int, end: int, kind: int, row: Ints, count: int) -> int:
    """Appends a list's values to the `count` already in `row`, and returns the new count.

    Values that do not fit are only counted. A float is stored as its bits, and a string as its
    offset and size.
    """
    while at < end:
        number, wire, start, at = _field(data, at, end)
        if number < 0:
            return _MALFORMED
        if number != 1:
            continue
        if kind == _INTEGERS and wire in (_VARINT, _LENGTH_DELIMITED):
            if at - start <= len(row) - count and _copy_single_bytes(data[start:at], row[count:]):
                count, start = count + at - start, at
            while start < at:
                value = int(data[np.uint64(start)])
                if value < 0x80:
                    start += 1
                else:
                    value, start = _varint(data, start, at)
                if count < len(row):
                    row[np.uint64(count)] = value
                count += 1
        elif kind == _FLOATS and wire in (_FIXED_32, _LENGTH_DELIMITED):
            while start + 4 <= at:
                if count < len(row):
                    row[count] = 0
                    for byte in range(4):
                        row[count] |= int(data[start + byte]) << 8 * byte
                count, start = count + 1, start + 4
        else:
            if kind == _STRINGS and wire == _LENGTH_DELIMITED:
                if count < len(row):
                    row[count] = start << 32 | at - start
                count += 1
            start = at
        if start != at:
            return _MALFORMED
    return count


@compiled_without_refcounts
def _feature_index(data: Bytes, start: int, end: int, names: Bytes, layout: Ints) -> int:
    for place in range(len(layout) - 1):
        first = layout[place, 0]
        same = layout[place + 1, 0] - first == end - start
        for byte in range(end - start if same else 0):
            same &= names[first + byte] == data[start + byte]
        if same:
            return place
    return -1


@compiled_without_refcounts
def _read_entry(
    data: Bytes, at: int, end: int, names: Bytes, layout: Ints, row: Ints, counts: Ints
) -> bool:
    """Reads a name and its Feature, and says whether they were well formed."""
    place, feature, feature_end = -1, 0, 0
    while at < end:
        number, wire, start, at = _field(data, at, end)
        if number < 0:
            return False
        if number == 1 and wire == _LENGTH_DELIMITED:
            place = _feature_index(data, start, at, names, layout)
        elif number == 2 and wire == _LENGTH_DELIMITED:
            feature, feature_end = start, at
    if place < 0:
        return True
    count, own = 0, row[layout[place, 1] : layout[place + 1, 1]]
    while feature < feature_end:
        number, wire, start, feature = _field(data, feature, feature_end)
        if number == layout[place, 2] and wire == _LENGTH_DELIMITED:
            count = _read_list(data, start, feature, number, own, max(count, 0))
        elif 0 < number <= _INTEGERS and wire == _LENGTH_DELIMITED:
            count = _OTHER_KIND
        if number < 0 or count == _MALFORMED:
            return False
    counts[place] = count
    for unused in range(max(count, 0), len(own)):
        own[unused] = 0
    return True


@compiled
def _parse(data: Bytes, starts: Ints, ends: Ints, names: Bytes, layout: Ints) -> tuple[Ints, Ints]:
    """Returns a row of all values for each message, and how many each feature had.

    A row of `layout` gives where a feature's name starts, where its values start, and its kind.
    """
    values = np.empty((len(starts), layout[-1, 1]), np.int64)
    counts = np.empty((len(starts), len(layout) - 1), np.int64)
    for record in range(len(starts)):
        at, row, own, well_formed = starts[record], values[record], counts[record], True
        own[:] = _ABSENT
        while well_formed and at < ends[record]:
            number, wire, inner, at = _field(data, at, ends[record])
            well_formed, is_features = number >= 0, number == 1 and wire == _LENGTH_DELIMITED
            while well_formed and is_features and inner < at:
                number, wire, start, inner = _field(data, inner, at)
                well_formed = number >= 0
                if number == 1 and wire == _LENGTH_DELIMITED:
                    well_formed = _read_entry(data, start, inner, names, layout, row, own)
        if not well_formed:
            own[:] = _MALFORMED
    return values, counts
