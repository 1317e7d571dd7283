"""Everything that describes a model, apart from its weights and its tokenizer."""

import dataclasses
import re
from collections.abc import Sequence

from shardmill.config.headlines import BERT2BERT, LABEL_SMOOTHING, NHNET
from shardmill.dataset.manifest import Manifest
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.selection import SELECTIONS, Selection

_NUMBERED = re.compile(r"(?:LABEL_)?(\d+)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """`text_columns` are those that the model was trained on, if they had names.

    A reader's `objective` is `span`, or `answerability` if it has a head for that too. It gives no
    answer above its `null_score_diff_threshold`. For tables, the `objective` is the task's name.
    For headlines it is the model's type, and `max_seq_length` is that of an article.
    """

    task: str
    encoder: Architecture
    max_seq_length: int
    labels: tuple[str, ...] | None = None
    objective: str | None = None
    num_texts: int | None = None
    text_columns: tuple[str, ...] | None = None
    doc_stride: int | None = None
    max_query_length: int | None = None
    max_contexts: int | None = None
    null_score_diff_threshold: float | None = None
    selection: Selection | None = None
    len_title: int | None = None
    max_num_articles: int | None = None
    label_smoothing: float | None = None

    @property
    def articles_read(self) -> int:
        return (self.max_num_articles or 1) if self.objective == NHNET else 1


def lengths_of(manifest: Manifest) -> dict[str, int]:
    """Returns the lengths of an example's sequences, by their flags. The encoder's is first."""
    flags = ("len_passage", "len_title") if "len_passage" in manifest else ("max_seq_length",)
    return {flag: manifest[flag] for flag in flags}


def spec_for(manifest: Manifest, encoder: Architecture) -> ModelSpec:
    """Returns the model that learns a dataset."""
    objective = manifest.get("objective")
    if manifest["task"] in ("table_qa", "table_entailment"):
        objective = manifest["task_name"]
    if "version_2_with_negative" in manifest:
        objective = "answerability" if manifest["version_2_with_negative"] else "span"
    if headlines := manifest["task"] == "headlines":
        train = manifest["splits"]["train"]
        objective = NHNET if train["stats"]["articles"] > train["examples"] else BERT2BERT
    return ModelSpec(
        task=manifest["task"],
        encoder=encoder,
        max_seq_length=next(iter(lengths_of(manifest).values())),
        labels=tuple(manifest.get("labels") or ()) or None,
        objective=objective,
        num_texts=manifest.get("num_texts"),
        text_columns=tuple(manifest["config"].get("text_columns") or ()) or None,
        doc_stride=manifest.get("doc_stride"),
        max_query_length=manifest.get("max_query_length"),
        max_contexts=manifest["config"].get("max_contexts"),
        selection=SELECTIONS.get(manifest.get("task_name", "")),
        len_title=manifest.get("len_title"),
        max_num_articles=manifest.get("max_num_articles"),
        label_smoothing=LABEL_SMOOTHING if headlines else None,
    )


def match_labels(wanted: Sequence[str], known: Sequence[str]) -> list[int] | None:
    """Returns the place of each `wanted` label among the `known`, or None if they differ.

    Labels match by name or, if one side merely numbers as many from 0, by place.
    """
    for spell in (str, str.casefold, lambda label: label.removeprefix("LABEL_")):
        places = {spell(label): place for place, label in enumerate(known)}
        if len(places) == len(known) and all(spell(label) in places for label in wanted):
            return [places[spell(label)] for label in wanted]
    if len(wanted) == len(known) and (_only_numbered(wanted) or _only_numbered(known)):
        return list(range(len(known)))
    return None


def _only_numbered(labels: Sequence[str]) -> bool:
    found = map(_NUMBERED.fullmatch, labels)
    return all(number and number[1] == str(place) for place, number in enumerate(found))
