"""How the tools that look at a dataset read these records."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from shardmill.dataset.manifest_schema import Count
from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import DecodedRecord, RecordValues, TokenDecoder
from shardmill.features.layout import BASE_FEATURES, sequence_suffixes
from shardmill.features.schema import Schema
from shardmill.tasks.headlines.examples import StoryShape
from shardmill.tasks.records import (
    IGNORED,
    REFERENCE_LENGTH,
    FeatureForms,
    TaskRecords,
    has_integers,
)
from shardmill.tokenization.base import Tokenizer

_SHAPE_KEYS = ("len_title", "len_passage", "max_num_articles")


class HeadlineRecords(TaskRecords):
    manifest_keys: ClassVar = dict.fromkeys(_SHAPE_KEYS, Count)
    stats: ClassVar = {
        "articles": ("articles", "{:,}"),
        "articles_left_out": ("articles left out", "{:,}"),
    }
    fixed_keys = _SHAPE_KEYS
    unmerged_keys = ("crawled_articles",)
    summed_stats = tuple(stats)

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield "## Headlines"
        yield (
            "The headline's features end in `_a`, and their L is `len_title`. The articles' end in "
            "`_b`, `_c` and so on, and their L is `len_passage`. None has a segment B, and a "
            "missing article is `[CLS] [SEP]`."
        )
        yield StoryShape(REFERENCE_LENGTH, REFERENCE_LENGTH, 1).schema()

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return cls.can_decode(features)

    @classmethod
    def can_decode(cls, features: FeatureForms) -> bool:
        return has_integers(features, *(f"{n}_{letter}" for n in BASE_FEATURES for letter in "ab"))

    @property
    def length(self) -> str:
        return "{len_title} + {max_num_articles} x {len_passage}".format_map(self.header)

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        tokens, segments = 0, {}
        for number, suffix in enumerate(sorted(sequence_suffixes(values))):
            padded, mask = values.get(f"input_ids{suffix}", ()), values[f"input_mask{suffix}"]
            ids = [n for n, used in zip(padded, mask, strict=False) if used and isinstance(n, int)]
            tokens += len(ids)
            if text := TokenDecoder({"input_ids": ids}, tokenizer).passage(range(1, len(ids) - 1)):
                segments[f"article {number}" if number else "headline"] = text
        return DecodedRecord(tokens, {}, segments)

    def may_trim(self, feature: str) -> bool:
        """The index has one length for all of a story's texts, which tells too little of each."""
        return False

    def transformers_inputs(self, batch: Columns) -> Columns:
        """An `EncoderDecoderModel` reads the first article, and writes what follows the [CLS]."""
        inputs = super().transformers_inputs({name: batch[f"{name}_b"] for name in BASE_FEATURES})
        labels = np.where(batch["input_mask_a"], batch["input_ids_a"], IGNORED)[:, 1:]
        return inputs | ({"labels": labels} if self.labelled else {})
