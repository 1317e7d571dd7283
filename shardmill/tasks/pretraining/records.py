"""How the tools that look at a dataset read these records."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import DecodedRecord, RecordValues, TokenDecoder, named_fact
from shardmill.features.masked_lm import pretraining_schema
from shardmill.features.packing import LENGTHS
from shardmill.features.schema import Schema
from shardmill.jit import Ints
from shardmill.tasks.pretraining.causal import causal_schema
from shardmill.tasks.pretraining.config import CAUSAL, SENTENCE_LABELS
from shardmill.tasks.records import (
    IGNORED,
    REFERENCE_LENGTH,
    REFERENCE_PREDICTIONS,
    Facts,
    FeatureForms,
    TaskRecords,
    has_integers,
    masked_lm_labels,
    or_ignored,
)
from shardmill.tokenization.base import Tokenizer


class PretrainingRecords(TaskRecords):
    manifest_keys: ClassVar = {"objective": str}
    has_sources = True

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        sizes = (REFERENCE_LENGTH, REFERENCE_PREDICTIONS)
        yield from ("## Pretraining", pretraining_schema(*sizes), "### Dynamic and packed")
        yield (
            "A [dynamic](../how-to/pretraining.md#dynamic-masking) record has only the features "
            "below, and the first two are not padded. K is 1, or L/8 rounded down if the record "
            "is [packed](../how-to/pretraining.md#packing)."
        )
        yield pretraining_schema(*sizes, dynamic=True, packed=True)
        yield (
            "A packed record with static masks has the features of the first table, with its "
            "examples end to end, and the three features that have K values here."
        )
        yield from ("### Causal", causal_schema(REFERENCE_LENGTH))

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return "masked_lm_ids" in features or LENGTHS[0] in features

    @classmethod
    def can_decode(cls, features: FeatureForms) -> bool:
        return super().can_decode(features) or has_integers(features, "input_ids", *LENGTHS)

    @property
    def label_feature(self) -> str | None:
        return None if self._is_causal else "next_sentence_labels"

    @property
    def _is_causal(self) -> bool:
        return self.header.get("objective") == CAUSAL

    @property
    def label_titles(self) -> Sequence[str] | None:
        return SENTENCE_LABELS.get(self.header.get("objective", ""))

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        """A dynamic or packed record gives the lengths of its examples. Several are numbered."""
        if self._is_causal:
            used = (decoder := TokenDecoder(values, tokenizer)).used_positions()
            return DecodedRecord(
                len(used), dict(self.facts(values)), {"text": decoder.passage(used)}
            )
        if not all(name in values for name in LENGTHS):
            return super().decode(values, tokenizer)
        decoder, size = TokenDecoder(values, tokenizer), len(values["input_ids"])
        lengths = [(a, b) for a, b in zip(*(values[n] for n in LENGTHS), strict=False) if a > 0]
        # Sentence order in a dynamic record is chosen only when a trainer reads it.
        is_stored = "masked_lm_ids" in values or self.header.get("objective") == "nsp"
        labels = values.get("next_sentence_labels", ()) if is_stored else ()
        facts, segments, end = dict[str, Any](), {}, 0
        for number, (a, b) in enumerate(lengths):
            start, middle, end = end, min(end + a, size), min(end + a + max(b, 0), size)
            tag = f" {number + 1}" * (len(lengths) > 1)
            segments[f"{'A' if b else 'text'}{tag}"] = decoder.passage(range(start + 1, middle - 1))
            if b:
                segments[f"B{tag}"] = decoder.passage(
                    range(middle + tokenizer.template.b_prefix_size, end - 1)
                )
            own = self.facts({**values, "next_sentence_labels": labels[number : number + 1]})
            facts |= {key + tag * (key != "source"): fact for key, fact in own}
        return DecodedRecord(end, facts, segments)

    def facts(self, values: RecordValues) -> Facts:
        if (sources := self.header.get("sources", [DEFAULT_SOURCE])) != [DEFAULT_SOURCE]:
            yield from named_fact("source", values, "source_id", sources)
        if self.header.get("objective") != "mlm":
            yield from named_fact(
                "sentence label", values, "next_sentence_labels", self.label_titles
            )

    def transformers_inputs(self, batch: Columns) -> Columns:
        """A packed sequence gets an attention mask and positions that keep its examples apart."""
        inputs = super().transformers_inputs(batch)
        if self._is_causal:  # A model for causal LM shifts its labels itself.
            return inputs | {"labels": np.where(batch["input_mask"], batch["input_ids"], IGNORED)}
        inputs["labels"] = masked_lm_labels(batch)
        if batch["next_sentence_labels"].shape[1] > 1:
            inputs |= _kept_apart(
                batch[LENGTHS[0]] + batch[LENGTHS[1]], batch["input_ids"].shape[1]
            )
            template = self.header["tokenizer"].get("template")
            if template and len(template["middle"]) == 2:  # RoBERTa counts from its padding id.
                inputs["position_ids"] += template["pad_id"] + 1
            return inputs
        if self.label_titles:  # BERT's and ALBERT's classes have different names for one label.
            labels = or_ignored(batch["next_sentence_labels"], batch)
            inputs |= {"next_sentence_label": labels, "sentence_order_label": labels}
        return inputs


def _kept_apart(lengths: Ints, width: int) -> Columns:
    places, ends = np.arange(width), np.cumsum(lengths, axis=1)
    examples = (ends[:, None, :] <= places[:, None]).sum(axis=2)
    starts = np.take_along_axis(np.pad(ends, ((0, 0), (1, 0))), examples, axis=1)
    apart = examples[:, None, :, None] != examples[:, None, None, :]
    return {"attention_mask": apart * np.float32(-1e4), "position_ids": places - starts}
