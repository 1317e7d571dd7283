"""Reads a few examples through the shards' indexes, and decodes them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.builds.outline import record_noun
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.dataset.record_reading import damaged_shard_error, offsets_in, read_records
from shardmill.features.decoding import DecodedRecord, RecordValues
from shardmill.readers.examples import Example, read_example
from shardmill.tasks import registry
from shardmill.tokenization.base import Tokenizer
from shardmill.tools.record_files import is_decodable, task_of


@dataclasses.dataclass(frozen=True)
class ShownExample:
    """Example `number` of the split or file `origin`. It is `decoded` if its task is known."""

    origin: str
    number: int
    values: RecordValues
    decoded: DecodedRecord | None
    unit: str = "example"

    def as_json(self, key: str) -> dict[str, Any]:
        """Returns the example as JSON values. NaN and infinities become null, and bytes text."""
        decoded = dataclasses.asdict(self.decoded) if self.decoded else {}
        decoded |= {"facts": _as_json(self.decoded.facts)} if self.decoded else {}
        return {
            key: self.origin,
            "number": self.number,
            **decoded,
            "features": _as_json(self.values),
        }


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_example(
    origin: str, number: int, example: Example, header: Manifest | None, tokenizer: Tokenizer | None
) -> ShownExample:
    """Decodes an example for display. Without a `header`, the features decide the task."""
    values = {name: list(items) for name, (_, items) in example.items()}
    forms = {
        name: {"dtype": dtype, "shape": [len(items)]} for name, (dtype, items) in example.items()
    }
    header = header or {"task": task_of(forms)}
    records = registry.records_for(header)
    if not (header["task"] and tokenizer and is_decodable(type(records), forms)):
        return ShownExample(origin, number, values, None)
    return ShownExample(
        origin, number, values, records.decode(values, tokenizer), record_noun(header)
    )


def show_examples(dataset: Dataset, split: Split, runs: Sequence[range]) -> Iterator[ShownExample]:
    header = dataset.manifest | {"labelled": split.labelled}
    for run in runs:
        for number, (path, message) in zip(run, _messages(split, run.start), strict=False):
            if not (example := read_example(message)):
                raise damaged_shard_error(path)
            known = {name: example[name] for name in split.features if name in example}
            yield show_example(split.name, number, known | dict(example), header, dataset.tokenizer)


def _messages(split: Split, first: int) -> Iterator[tuple[str, bytes]]:
    for shard in split.shards:
        if first < shard["examples"]:
            path = files.join(split.root, shard["file"])
            (offset,) = offsets_in(files.join(split.root, shard["index"]), [first])
            messages = itertools.chain(read_records(path, split.gzipped, offset), [None])
            for message in itertools.islice(messages, shard["examples"] - first):
                if message is None:
                    raise damaged_shard_error(path)
                yield path, message
        first = max(0, first - shard["examples"])
