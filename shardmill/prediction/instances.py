"""Checks the instances that a caller sends to a model, and refuses anything else."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shardmill.errors import BadInput, ShardmillError, quoted_list
from shardmill.models.spec import ModelSpec


class BadInstance(ShardmillError):
    """The caller's mistake, not the model's or the machine's."""

    def __init__(self, number: int, why: str) -> None:
        super().__init__(f"Instance {number}: {why}.")


@dataclasses.dataclass(frozen=True)
class InstanceFormat:
    """The keys of an instance. `example` has a value for each one that a form should offer.

    The values are text, unless `json_schemas` describes another form. `aliases` has other names
    that a key may be given under.
    """

    required: tuple[str, ...]
    example: Mapping[str, Any]
    optional: tuple[str, ...] = ()
    json_schemas: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    @property
    def outline(self) -> str:
        return "{" + ", ".join(f'"{key}": ...' for key in self.required) + "}"

    def check(self, given: Any) -> dict[str, Any]:
        """Returns an instance's values by their keys, or raises `BadInput`."""
        if isinstance(given, str) and len(self.required) == 1:
            given = {self.required[0]: given}
        if not isinstance(given, Mapping):
            raise BadInput("", f"it must be an object, such as {self.outline}")
        names = self.aliases if len(given) == 1 else {}
        given = {names.get(k, str(k)): value for k, value in given.items() if value is not None}
        if unknown := [key for key in given if key not in self.keys]:
            raise BadInput(
                "", f"this model takes {quoted_list(self.keys)}, and no {quoted_list(unknown, 3)}"
            )
        if missing := [key for key in self.required if key not in given]:
            raise BadInput("", f"it lacks {quoted_list(missing)}; this model takes {self.outline}")
        texts = (key for key in self.keys if key not in self.json_schemas)
        return {**given, **{key: require_text(key, given.get(key, "")) for key in texts}}


def text_format(spec: ModelSpec) -> InstanceFormat:
    """Returns the format of a model that reads one text, or a pair."""
    example = {"text": "It was a fine film."}
    if spec.num_texts != 1:
        example["text_pair"] = "I liked the film." if spec.num_texts else ""
    return InstanceFormat(("text",), example, ("text_pair",))


def require_question(instance: Mapping[str, Any]) -> str:
    if not instance["question"].strip():
        raise BadInput("", "its question is empty")
    return str(instance["question"])


def require_text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise BadInput("", f"its {key} must be text, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise BadInput("", f"its {key} has half a character at {error.start}") from None
    return value
