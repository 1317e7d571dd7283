"""How the tools that look at a dataset read these records."""

import dataclasses
from collections.abc import Container, Iterator
from typing import ClassVar

import numpy as np

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import DecodedRecord, RecordValues
from shardmill.features.schema import Schema
from shardmill.tasks.records import BINARY, IGNORED, REFERENCE_LENGTH, Limits, TaskRecords
from shardmill.tasks.tagging.examples import tagging_schema
from shardmill.tasks.tagging.tags import OUTSIDE, entities_in
from shardmill.tokenization.base import Tokenizer


class TaggingRecords(TaskRecords):
    manifest_keys: ClassVar = {"labels": list[str]}
    stats: ClassVar = {"entities": ("entities", "{:,}"), "also_in_train": ("also in train", "{:,}")}
    summed_stats = ("entities",)
    has_label_map = True

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield from ("## Tagging", "A record is a window of a sentence, without a segment B.")
        yield tagging_schema(REFERENCE_LENGTH)

    def value_limits(self) -> Limits:
        return dict.fromkeys(("label_mask", "word_mask"), BINARY)

    def count_labels(self, columns: Columns) -> dict[int, int]:
        return dict(enumerate(np.bincount(columns["label_ids"][columns["word_mask"] > 0]).tolist()))

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        shown = (
            f"{tokenizer.decode(values['input_ids'][own.start : own.stop]).strip()} ({label})"
            for label, own in self._entities(values)
        )
        facts = {"entities": ", ".join(shown) or "none"} if self.labelled else {}
        return dataclasses.replace(super().decode(values, tokenizer), facts=facts)

    def answer_positions(self, values: RecordValues) -> Container[int]:
        return {position for _, positions in self._entities(values) for position in positions}

    def transformers_inputs(self, batch: Columns) -> Columns:
        labels = np.where(batch["label_mask"] > 0, batch["label_ids"], IGNORED)
        return super().transformers_inputs(batch) | ({"labels": labels} if self.labelled else {})

    def _entities(self, values: RecordValues) -> list[tuple[str, range]]:
        """Returns each entity's type and positions. The record may be damaged."""
        labels = dict(enumerate(self.header["labels"] if self.labelled else ()))
        marked = zip(values.get("label_mask", ()), values.get("label_ids", ()), strict=False)
        tags = {
            place: labels.get(n, OUTSIDE) for place, (is_start, n) in enumerate(marked) if is_start
        }
        edges = [*tags, sum(map(bool, values["input_mask"])) - 1]
        found = entities_in(list(tags.values()), OUTSIDE in labels.values())
        return [(label, range(edges[start], edges[stop])) for label, start, stop in found]
