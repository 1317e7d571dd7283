"""The features of a query with its texts, and how the tools read them."""

from collections.abc import Iterator
from typing import ClassVar

from shardmill.features.decoding import DecodedRecord, RecordValues, TextSpans
from shardmill.features.schema import Feature, Schema
from shardmill.features.sequence_groups import EXAMPLE_ID, group_schema
from shardmill.tasks.records import REFERENCE_LENGTH, SequenceGroupRecords
from shardmill.tokenization.base import Tokenizer

TEXT_HASHES = "text_hashes"


def pair_schema(texts: int, length: int) -> Schema:
    hashes = Feature(
        TEXT_HASHES, "int64", (texts,), "Equal for copies of a text. 0 in a spare row."
    )
    return (*group_schema(texts, length), hashes, EXAMPLE_ID)


class PairRecords(SequenceGroupRecords):
    manifest_keys: ClassVar = {"prompts": dict[str, str]}
    stats: ClassVar = {
        "negatives": ("hard negatives", "{:,}"),
        "negatives_left_out": ("hard negatives left out", "{:,}"),
        "also_in_train": ("queries also in train", "{:,}"),
    }
    fixed_keys = ("prompts",)
    summed_stats = ("negatives", "negatives_left_out")

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield "## Pairs"
        yield (
            "The rows are the query, its positive, and its hard negatives, each with its prompt "
            "and without a segment B. All records of a split have equally many rows, here three, "
            "and the `input_mask` of a spare row is all 0."
        )
        yield pair_schema(3, REFERENCE_LENGTH)

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        tokens, segments = 0, dict[str, TextSpans]()
        for number, decoder in enumerate(self.sequences(values, tokenizer)):
            tokens += len(decoder.used_positions())
            title = ("query", "positive")[number] if number < 2 else f"negative {number - 1}"
            segments |= decoder.segments([title])
        return DecodedRecord(tokens, {}, segments)
