"""Streams the objects of interest out of JSON, without holding the file or an array of it."""

import codecs
import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from shardmill.errors import BadInput, ShardmillError
from shardmill.jit import Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.readers.chunks import Chunk, LineIssue, cut_text
from shardmill.readers.preamble import is_comment
from shardmill.readers.tabular.columns import key_of
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import as_array

MAX_DEPTH = 100
MAX_OBJECT_BYTES = 64 << 20
_NEWLINE, _SPACE, _QUOTE, _COMMA, _COLON, _BACKSLASH, _OPEN, _CLOSE = b'\n ",:\\[]'
_CURLY = ord("{") - _OPEN  # The bit that tells { from [, and a lower-case letter from a capital.
_STRIDE = 16
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|(?<=[\w"\]}])\s*+,(?=\s*+[]}])')
_decode_leniently = json.JSONDecoder(strict=False).decode

JsonText = TypeVar("JsonText", str, bytes)


class UnreadableInput(BadInput):
    """An input that cannot be parsed. `line` counts from 1 within the input, and `id` names it."""

    def __init__(self, reason: str, detail: str, line: int = 1, id: str | None = None) -> None:
        super().__init__(reason, detail)
        self.line, self.id = line, id

    def as_issue(self, line: int) -> LineIssue:
        """Returns this error as a `LineIssue`, given the input's first line in its file."""
        return LineIssue(self.reason, line, self.detail, self.id)


def field(source: Mapping[str, Any], name: str) -> Any:
    """Returns the value under a key, in whatever letter case, or None."""
    if name in source:
        return source[name]
    wanted = key_of(name)
    for key in source:
        if key_of(key) == wanted:
            return source[key]
    return None


def fields(sources: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    """Returns `field` of each source, with a fast path for when no key has a variant spelling."""
    wanted = key_of(name)
    if any(key != name and key_of(key) == wanted for key in set().union(*sources)):
        return [field(source, name) for source in sources]
    return [source.get(name) for source in sources]


def parse_json(source: str | bytes) -> Any:
    """Parses JSON with msgspec, and falls back to the slower `json` if that fails.

    `json` accepts NaN, raw tabs and lone surrogates, and reports an error's line. No fast parser
    does all of that, as `benchmarks/json_parsers.py` shows.
    """
    try:
        return msgspec.json.decode(source)
    except (ValueError, RecursionError):
        return _decode_leniently(source if isinstance(source, str) else source.decode())


def parse_object(
    source: JsonText, decode: Callable[[JsonText], Any] = parse_json
) -> dict[str, Any]:
    """A comma after the last member of an object or an array is left out."""
    try:
        value = decode(source)
    except json.JSONDecodeError as error:
        if (mended := _STRING_OR_LAST_COMMA.sub(r"\1", error.doc)) != error.doc:
            return parse_object(mended if isinstance(source, str) else mended.encode(), decode)
        cause = error.msg.removesuffix(" at")
        raise UnreadableInput("invalid_json", f"it is not JSON ({cause})", error.lineno) from None
    except (RecursionError, ValueError):
        raise UnreadableInput(
            "invalid_json", "it is nested too deeply, or has a huge number"
        ) from None
    if not isinstance(value, dict):
        raise UnreadableInput("invalid_json", "it is not an object")
    return value


def raw_lines_of(data: bytes, line: int) -> Iterator[tuple[int, bytes]]:
    """Yields the lines that may hold a value, with their numbers. Joined files may each have a BOM.

    Comments and Markdown's fences are skipped, and so is a comma after an object.
    """
    for number, whole in enumerate(data.split(b"\n"), line):
        source = whole.removeprefix(codecs.BOM_UTF8)
        if source.startswith(b"{") or (source.decode().strip() and not is_comment(source)):
            is_listed = source[-1:] != b"}" and (bare := source.rstrip()).endswith(b"},")
            yield number, bare[:-1] if is_listed else source


def lines_of(data: bytes, line: int) -> Iterator[tuple[int, str]]:
    return ((number, source.decode()) for number, source in raw_lines_of(data, line))


def objects_by_line(
    data: bytes, line: int, dropped: list[LineIssue], decode: Callable[[bytes], Any]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, source in raw_lines_of(data, line):
        try:
            yield number, parse_object(source, decode)
        except UnreadableInput as fault:
            dropped.append(fault.as_issue(number))


@dataclasses.dataclass(frozen=True)
class NestedObjects:
    """Finds the outermost objects that have one of the `keys`, at any depth in a file's JSON.

    A syntax error fails the job, because there is no telling how many inputs it affects.
    """

    text: TextFile
    keys: tuple[str, ...]
    preamble: bytes = b""

    def chunks(self) -> Iterator[Chunk]:
        depth, line, closed = 0, 1 + self.preamble.count(b"\n"), True
        skip = len(self.preamble)
        for chunk in cut_text(self.text, self._whole_objects, skip, line, MAX_OBJECT_BYTES):
            spans, change, closed = self._scan(chunk.data, chunk.line)
            depth, line = depth + change, chunk.line + chunk.data.rstrip().count(b"\n")
            if len(spans):
                yield chunk
        if depth or not closed:
            raise self._broken(line, "the file is cut short, or its brackets do not match")

    def parse(self, data: bytes, line: int) -> Iterator[tuple[int, dict[str, Any]]]:
        counted = 0
        for start, end in self._scan(data, line)[0].tolist():
            line, counted = line + data.count(b"\n", counted, start), start
            try:
                yield line, parse_object(data[start:end])
            except UnreadableInput as fault:
                raise self._broken(line + fault.line - 1, fault.detail, data[start:end]) from None

    def _whole_objects(self, data: bytes, line: int) -> int:
        spans, _, _ = self._scan(data, line)
        return int(spans[-1, 1]) if len(spans) else 0

    def _scan(self, data: bytes, line: int) -> tuple[Ints, int, bool]:
        names = as_array("".join(f'{key}"' for key in self.keys).encode())
        spans, depth, closed, fault = _find_objects(as_array(data), names)
        if fault >= 0:
            cause = "a quote is not closed or not escaped, or a comma is missing"
            if depth > MAX_DEPTH:
                cause = f"values are nested over {MAX_DEPTH} deep"
            near = data[max(0, fault - 30) : fault + 10]
            raise self._broken(line + data.count(b"\n", 0, fault), cause, near)
        return spans, depth, closed

    def _broken(self, line: int, cause: str, near: bytes = b"") -> ShardmillError:
        shown = " ".join(near[:80].decode(errors="ignore").split())
        return ShardmillError(
            f"{self.text.file.path}, line {line}: {cause}{f', near {shown!r}' * bool(shown)}. "
            "Mend the JSON, or export it again."
        )


@compiled
def _find_objects(data: Bytes, names: Bytes) -> tuple[Ints, int, bool, int]:
    """Finds the wanted objects in text that starts outside them, but perhaps inside others.

    Returns the wanted objects' spans, the change in depth, whether the last string is closed, and
    the offset of any syntax error, or -1.
    """
    most = len(data) // len('{"":}')  # Only the pages that are used take memory.
    spans, openings = np.empty((most, 2), np.int64), np.empty(MAX_DEPTH + 1, np.int64)
    # `held` counts the open brackets from this text, and `left` the earlier ones that it closed.
    at = count = held = left = wanted = 0
    while at < len(data):
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            start, at = at + 1, _closing_quote(data, at + 1)
            if at >= len(data):
                return spans[:count], held - left, False, -1
            after = at + 1
            while after < len(data) and data[after] <= _SPACE:
                after += 1
            following = data[after] if after < len(data) else _COMMA
            if following == _COLON:
                if (not wanted or held < wanted) and _is_among(data[start:at], names):
                    wanted = held
            elif following != _COMMA and following & ~_CURLY != _CLOSE:
                return spans[:count], held - left, True, after
        elif byte & ~_CURLY == _OPEN:
            if held == MAX_DEPTH:
                return spans[:count], MAX_DEPTH + 1, True, at
            openings[held] = at
            held += 1
        elif byte & ~_CURLY == _CLOSE and not held:
            left += 1
        elif byte & ~_CURLY == _CLOSE:
            if held == wanted:
                while count and spans[count - 1, 0] > openings[held - 1]:
                    count -= 1
                spans[count, 0], spans[count, 1] = openings[held - 1], at + 1
                count += 1
                wanted = 0
            held -= 1
        at += 1
    return spans[:count], held - left, True, -1


@compiled_without_refcounts
def _closing_quote(data: Bytes, at: int) -> int:
    """Returns the offset of a string's closing quote, or an offset past the end if it has none."""
    while at < len(data) and data[np.uint64(at)] != _QUOTE:
        at += 1 + (data[np.uint64(at)] == _BACKSLASH)
        while at + _STRIDE <= len(data) and _is_plain(data, at):
            at += _STRIDE
        while at < len(data) and data[np.uint64(at)] not in (_QUOTE, _BACKSLASH):
            at += 1
    return at


@compiled_without_refcounts
def _is_plain(data: Bytes, at: int) -> bool:
    """Returns whether `_STRIDE` bytes hold no quote or backslash. The loop compiles to SIMD."""
    marks = False
    for step in range(_STRIDE):
        byte = data[np.uint64(at) + np.uint64(step)]
        marks |= (byte == _QUOTE) | (byte == _BACKSLASH)
    return not marks


@compiled_without_refcounts
def _is_among(key: Bytes, names: Bytes) -> bool:
    """Returns whether a key is in `names`, ignoring case. Each name there ends with a quote."""
    start = 0
    for end in range(len(names)):
        if names[end] == _QUOTE:
            same = 0
            while same < min(len(key), end - start) and (
                key[same] | _CURLY == names[start + same] | _CURLY
            ):
                same += 1
            if same == len(key) == end - start:
                return True
            start = end + 1
    return False
