"""Everything that describes a model, apart from its weights and its tokenizer."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import msgspec

from shardmill.errors import ShardmillError
from shardmill.models.config import EncoderConfig

_NUMBERED = re.compile(r"(?:LABEL_)?(\d+)")


Params = TypeVar("Params")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """`objective` is the variant of the task, if it has several.

    The model reads `num_texts` texts, which it took from `text_columns` in training, if that is
    known. `task_params` has the JSON values that only the task understands.
    """

    task: str
    encoder: EncoderConfig
    max_seq_length: int
    labels: tuple[str, ...] | None = None
    objective: str | None = None
    num_texts: int | None = None
    text_columns: tuple[str, ...] | None = None
    task_params: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def params(self, kind: type[Params]) -> Params:
        """Returns the `task_params` as a dataclass that has some of them as its fields."""
        try:
            return msgspec.convert(self.task_params, kind)
        except msgspec.ValidationError as error:
            raise ShardmillError(
                f"The model's config does not suit {self.task}: {error}. Copy it again."
            ) from None

    def with_params(self, **changes: Any) -> Self:
        """A value of None removes a parameter."""
        params = {
            k: value for k, value in {**self.task_params, **changes}.items() if value is not None
        }
        return dataclasses.replace(self, task_params=params)


def match_labels(wanted: Sequence[str], known: Sequence[str]) -> list[int] | None:
    """Returns the place of each `wanted` label among the `known`, or None if they differ.

    Labels match by name or, if one side merely numbers as many from 0, by place.
    """
    for normalize in (str, str.casefold, lambda label: label.removeprefix("LABEL_")):
        places = {normalize(label): place for place, label in enumerate(known)}
        if len(places) == len(known) and all(normalize(label) in places for label in wanted):
            return [places[normalize(label)] for label in wanted]
    if len(wanted) == len(known) and (_only_numbered(wanted) or _only_numbered(known)):
        return list(range(len(known)))
    return None


def _only_numbered(labels: Sequence[str]) -> bool:
    found = map(_NUMBERED.fullmatch, labels)
    return all(number and number[1] == str(place) for place, number in enumerate(found))
