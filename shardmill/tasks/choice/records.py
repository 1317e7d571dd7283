"""The features of a multiple-choice record, and how the tools read them."""

from collections.abc import Iterator
from typing import ClassVar

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import DecodedRecord, RecordValues, TextSpans, first_value
from shardmill.features.schema import Feature, Schema
from shardmill.features.sequence_groups import EXAMPLE_ID, group_schema
from shardmill.tasks.choice.config import MAX_CHOICES
from shardmill.tasks.records import REFERENCE_LENGTH, Limits, SequenceGroupRecords, or_ignored
from shardmill.tokenization.base import Tokenizer


def choice_schema(choices: int, length: int) -> Schema:
    label = Feature(
        "label_ids", "int64", (), "The right option's row. 0 in a split without labels."
    )
    return (*group_schema(choices, length), label, EXAMPLE_ID)


class ChoiceRecords(SequenceGroupRecords):
    stats: ClassVar = {"choices": ("options", "{:,}"), "also_in_train": ("also in train", "{:,}")}
    summed_stats = ("choices",)

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield "## Multiple choice"
        yield (
            "Each option has a row, with the context as A. All records of a split have as many "
            "rows as its longest question, here four, and the `input_mask` of a spare row is all 0."
        )
        yield choice_schema(4, REFERENCE_LENGTH)

    @property
    def title(self) -> str:
        return "Multiple-choice"

    def value_limits(self) -> Limits:
        return {"label_ids": (MAX_CHOICES, "the options")}

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        tokens, segments = 0, dict[str, TextSpans]()
        for number, decoder in enumerate(self.sequences(values, tokenizer)):
            tokens += len(decoder.used_positions())
            segments = {**segments, **decoder.segments(("context", f"option {number}"))}
        facts = {"right option": first_value(values, "label_ids")} if self.labelled else {}
        return DecodedRecord(tokens, facts, segments)

    def transformers_inputs(self, batch: Columns) -> Columns:
        labels = {"labels": or_ignored(batch["label_ids"], batch)} if self.labelled else {}
        return super().transformers_inputs(batch) | labels
