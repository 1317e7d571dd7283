"""What `inspect`, `verify`, `report` and `merge` need to know about a task's records."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import DecodedRecord, RecordValues, TokenDecoder, first_value
from shardmill.features.layout import BASE_FEATURES
from shardmill.features.schema import Schema
from shardmill.features.windows import WindowShape
from shardmill.tokenization.base import Tokenizer

FeatureForms = Mapping[str, Mapping[str, Any]]
"""Each feature's `dtype` and `shape`."""
Facts = Iterator[tuple[str, Any]]
"""Titles and values that are shown beside an example's text, such as its label."""
Limits = dict[str, tuple[int, str]]
"""For each feature, a number that all its values are below, and what that limit stands for."""

REFERENCE_LENGTH, REFERENCE_PREDICTIONS = 512, 77
"""The sizes that the manual's page on records shows as L and P."""
IGNORED = -100
BINARY = (2, "0 and 1")


def has_integers(features: FeatureForms, *names: str) -> bool:
    return all(name in features and features[name]["dtype"] == "int64" for name in names)


def or_ignored(labels: NDArray[Any], batch: Columns) -> NDArray[Any]:
    """Gives the rows of padding the label that PyTorch's cross entropy ignores."""
    return np.where(batch["example_weight"] > 0, labels.ravel(), IGNORED)


def masked_lm_labels(batch: Columns) -> NDArray[Any]:
    """Returns the true id at each masked position, and `IGNORED` elsewhere."""
    labels, (rows, slots) = (
        np.full_like(batch["input_ids"], IGNORED),
        batch["masked_lm_weights"].nonzero(),
    )
    labels[rows, batch["masked_lm_positions"][rows, slots]] = batch["masked_lm_ids"][rows, slots]
    return labels


class TaskRecords:
    """Describes one dataset's records. The defaults suit any that have BERT's three features.

    `header` is the top level of the manifest. For a file without a manifest it has only `task`.
    """

    manifest_keys: ClassVar[Mapping[str, Any]] = {}
    """The types of the top-level keys that the task relies on."""
    stats: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """The title and the format of each of its statistics that a summary shows."""
    segment_titles: ClassVar[tuple[str, ...]] = ()

    fixed_keys: ClassVar[tuple[str, ...]] = ()
    """Its top-level keys that must be equal in datasets that are merged."""
    unmerged_keys: ClassVar[tuple[str, ...]] = ()
    """Its top-level keys that a merged dataset does not have."""
    summed_stats: ClassVar[tuple[str, ...]] = ()
    """Its statistics that a merge adds up."""
    has_sources: ClassVar[bool] = False
    """Whether the examples come from unlabelled text, which may be in several named sources."""
    has_one_label: ClassVar[bool] = False
    """Whether an example is one text with one `label_ids`, so that repeated texts are reported."""
    has_label_map: ClassVar[bool] = False
    """Whether the `labels` differ between datasets, so that a merge renumbers them."""
    label_map_feature: ClassVar[str] = "label_ids"
    """The feature that is then renumbered."""

    def __init__(self, header: Mapping[str, Any]) -> None:
        self.header = header

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        """Yields the Markdown and the tables of this task in the manual's page on records."""
        return iter(())

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        """Says whether records without a manifest are this task's."""
        return False

    @classmethod
    def can_decode(cls, features: FeatureForms) -> bool:
        """Says whether a record, which may be damaged, has what `decode` needs."""
        return has_integers(features, *BASE_FEATURES)

    @property
    def title(self) -> str:
        return str(self.header["task"]).replace("_", " ").capitalize()

    @property
    def length(self) -> str:
        """How a summary gives the length of an example."""
        return str(self.header["max_seq_length"])

    @property
    def label_feature(self) -> str | None:
        """The feature whose values the statistic `label_counts` counts."""
        return None

    @property
    def label_titles(self) -> Sequence[str] | None:
        """Names for the keys of `label_counts`, if those are only numbers."""
        return None

    def count_labels(self, columns: Columns) -> dict[int, int]:
        """Returns a batch's share of `label_counts`, by the labels' places there."""
        if self.label_feature not in columns:
            return {}
        ids, times = np.unique(columns[self.label_feature or ""], return_counts=True)
        return dict(zip(ids.tolist(), times.tolist(), strict=True))

    def value_limits(self) -> Limits:
        """Returns the limits that `verify` checks, besides those of the usual features."""
        return {}

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        decoder = TokenDecoder(values, tokenizer, self.answer_positions(values))
        segments = decoder.segments(self.segment_titles)
        return DecodedRecord(len(decoder.used_positions()), dict(self.facts(values)), segments)

    def answer_positions(self, values: RecordValues) -> Container[int]:
        """Returns the positions of the tokens that `inspect` and `report` highlight."""
        return ()

    def facts(self, values: RecordValues) -> Facts:
        return iter(())

    @property
    def labelled(self) -> bool:
        """Whether the split that is being shown has labels."""
        return bool(self.header.get("labelled", True))

    def may_trim(self, feature: str) -> bool:
        """Says whether a feature as wide as `max_seq_length` has a value for each token."""
        return not feature.startswith("masked_lm_")

    def transformers_inputs(self, batch: Columns) -> Columns:
        """Returns a batch under the names that the task's model in `transformers` takes.

        A task adds its labels to these.
        """
        mask = batch["input_mask"].copy()
        mask[..., 0] = 1  # A row of padding needs one token to attend to.
        inputs = {"input_ids": batch["input_ids"], "attention_mask": mask}
        template = self.header["tokenizer"].get("template")
        if template and not (template["second_segment"] and template["middle"]):
            return inputs
        return inputs | {"token_type_ids": batch["segment_ids"]}

    def renumbered(self, column: NDArray[Any], new_ids: NDArray[Any]) -> NDArray[Any]:
        """Returns a column of labels or sources in a merge's ids."""
        return np.asarray(new_ids[column])

    def merged_shape(self, feature: str, shapes: Sequence[list[int]]) -> list[int] | None:
        """Returns the shape to which a merge fills a feature up with zeros, if it may do that."""
        return None

    def merged_keys(self, manifests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Returns the top-level keys of a merge that are not simply the first dataset's."""
        return {}

    def merged_stats(self, parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Returns the statistics of a merged split that are not plain sums over its `parts`."""
        return {}


class WindowRecords(TaskRecords):
    """Records that have a question, a window of a passage, and the span of the answer."""

    stats: ClassVar[Mapping[str, tuple[str, str]]] = {
        "examples_with_answer": ("examples with the answer", "{:,}")
    }
    segment_titles = ("question", "context")
    summed_stats = ("examples_with_answer", "answers_in_no_window")

    @staticmethod
    def describe_windows(title: str, converter: Any) -> Iterator[str | Schema]:
        shape = WindowShape(REFERENCE_LENGTH, doc_stride=1, max_query_length=1)
        train, dev = (converter(shape).schema(training) for training in (True, False))
        yield from (f"## {title}", train, "Dev and test records also have:")
        yield tuple(feature for feature in dev if feature not in train)

    def answer_positions(self, values: RecordValues) -> Container[int]:
        if not (start := first_value(values, "start_positions")):
            return ()
        return range(int(start), int(first_value(values, "end_positions") or 0) + 1)

    def facts(self, values: RecordValues) -> Facts:
        if self.labelled and first_value(values, "start_positions") == 0:
            yield "answer", "not in this window"

    def transformers_inputs(self, batch: Columns) -> Columns:
        """transformers ignores a position beyond the sequence, which padding rows therefore get."""
        is_real, beyond = batch["example_weight"] > 0, batch["input_ids"].shape[1]
        names = ("start_positions", "end_positions") if self.labelled else ()
        spans = {name: np.where(is_real, batch[name], beyond) for name in names}
        return super().transformers_inputs(batch) | spans


class SequenceGroupRecords(TaskRecords):
    """Records with a row of tokens for each of several texts. The last rows may be empty."""

    def merged_shape(self, feature: str, shapes: Sequence[list[int]]) -> list[int] | None:
        return max(shapes)

    def sequences(self, values: RecordValues, tokenizer: Tokenizer) -> Iterator[TokenDecoder]:
        length = self.header["max_seq_length"]
        for start in range(0, len(values["input_mask"]), length):
            if values["input_mask"][start]:
                own = {name: values[name][start : start + length] for name in BASE_FEATURES}
                yield TokenDecoder(own, tokenizer)
