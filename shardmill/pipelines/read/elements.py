"""Turns users' own `PCollection`s into input files, whose bytes do not depend on their order."""

import contextlib
import dataclasses
import functools
import itertools
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.beam_runner import with_error_reporting
from shardmill.builds.ledger import Ledger
from shardmill.dataset.folder import BUILD, work_name
from shardmill.errors import ShardmillError
from shardmill.pipelines.units import MapSingleton
from shardmill.readers.tabular.columns import key_of

FILE_BYTES = 64 << 20


class WriteElements(beam.PTransform):
    """Writes a dict of collections as JSON Lines, and lists the files as the build's inputs.

    The keys are the splits or sources. Only the elements' `fields` are kept, and a string is the
    first of them. A hash of its line chooses each element's file and place. The output is one
    element, once all is written.
    """

    def __init__(self, ledger: Ledger, fields: Sequence[str]) -> None:
        super().__init__()
        self._ledger, self._fields = ledger, fields

    def expand(self, collections: Any) -> Any:
        def step(function: Callable[..., Any], *first: Any) -> Any:
            return with_error_reporting(functools.partial(function, *first))

        written = []
        for name, elements in collections.items():
            lines = elements | f"Encode {name}" >> beam.Map(step(_line_of, self._fields))
            size = (
                lines | f"Size {name}" >> beam.Map(len) | f"Sum {name}" >> beam.CombineGlobally(sum)
            )
            written.append(
                lines
                | f"Key {name}" >> beam.Map(_with_file_number, beam.pvalue.AsSingleton(size))
                | f"Group {name}" >> beam.GroupByKey()
                | f"Write {name}" >> beam.Map(step(_write, self._ledger, name))
            )
        list_inputs = functools.partial(_list_inputs, self._ledger, list(collections))
        return written | beam.Flatten() | beam.combiners.ToList() | MapSingleton(list_inputs)


def _line_of(fields: Sequence[str], element: Any) -> bytes:
    if isinstance(element, str | bytes):
        element = {fields[0]: element}
    elif hasattr(element, "_asdict"):
        element = element._asdict()
    elif not isinstance(element, Mapping):
        raise ShardmillError(
            f"The PCollection has an element of type {type(element).__name__}. Map it to a string, "
            "a dict, a NamedTuple or a beam.Row."
        )
    kept = {field: element[field] for field in fields if field in element}
    if fields[0] not in kept:  # The message about this row lists the keys that it has.
        kept = dict.fromkeys(map(str, element)) | {
            key: element[key] for key in element if key_of(str(key)) in map(key_of, fields)
        }
    text = json.dumps(kept, ensure_ascii=False, default=_as_text)
    return f"{text}\n".encode(errors="backslashreplace")  # JSON escapes a lone surrogate so.


def _as_text(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _with_file_number(line: bytes, size: int) -> tuple[int, bytes]:
    return zlib.crc32(line) % -(-size // FILE_BYTES), line


def _write(ledger: Ledger, name: str, group: tuple[int, Iterable[bytes]]) -> tuple[str, int]:
    """Leaves an earlier attempt's file as it is, since a new version would be a changed input."""
    number, lines = group
    path = ledger.folder.path(work_name("elements", _file_name(name, number)))
    if files.size(path) is None:
        copies = Counter(lines)  # All copies of an element come to one file, however many.
        ledger.require_open()
        with (
            contextlib.suppress(FileExistsError),
            ledger.fenced(),
            files.publishing(path, ledger.folder.scratch, replace=False) as stream,
        ):
            for line in sorted(copies, key=lambda line: (zlib.crc32(line), line)):
                stream.writelines(itertools.repeat(line, copies[line]))
    return name, number


def _list_inputs(ledger: Ledger, names: Sequence[str], written: Sequence[tuple[str, int]]) -> None:
    inputs = []
    for name in names:
        numbers = sorted(number for own, number in written if own == name)
        if not numbers:
            raise ShardmillError(f"The PCollection for {name} is empty. Check what it reads.")
        for file_name in (_file_name(name, number) for number in numbers):
            (file,) = files.describe(
                [ledger.folder.path(work_name("elements", file_name))], "utf-8"
            )
            inputs.append(dataclasses.asdict(file) | {"name": file_name, "split": name})
    description = files.read_json(ledger.folder.path(BUILD))
    ledger.publish(BUILD, files.json_bytes(description | {"inputs": inputs}))


def _file_name(name: str, number: int) -> str:
    return f"{name}-{number:05d}.jsonl"
