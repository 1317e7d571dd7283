"""Checks the instances that a caller sends to a model, and refuses anything else."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from shardmill.errors import BadInput, ShardmillError, quoted_list
from shardmill.models.spec import ModelSpec

_ECHOED = ("id", "top_k")
"""Any instance may have these keys, which its model does not see."""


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
        if isinstance(given, tuple | list) and len(given) == len(self.required) > 1:
            given = dict(zip(self.required, given, strict=True))
        if not isinstance(given, Mapping):
            raise BadInput("", f"it must be an object, such as {self.outline}")
        require_top_k(given.get("top_k"))
        given = {
            str(k): value for k, value in given.items() if value is not None and k not in _ECHOED
        }
        names = self.aliases if len(given) == 1 else {}
        given = {names.get(key, key): value for key, value in given.items()}
        if unknown := [key for key, value in given.items() if key not in self.keys and value != ""]:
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
    if spec.num_texts == 1:
        return InstanceFormat(("text",), example)
    if spec.num_texts == 2:
        return InstanceFormat(("text", "text_pair"), example | {"text_pair": "I liked the film."})
    return InstanceFormat(("text",), example | {"text_pair": ""}, ("text_pair",))


def as_list(given: Any) -> Any:
    """Returns the items of any iterable, array or data frame. Anything else is left as it is."""
    if hasattr(given, "columns") and hasattr(given, "to_dict"):
        return given.to_dict("records")
    for method in ("tolist", "to_pylist"):
        if hasattr(given, method):
            return getattr(given, method)()
    is_listed = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return list(given) if is_listed else given


def finished(given: Any, prediction: dict[str, Any], top_k: int | None = None) -> dict[str, Any]:
    """Adds an instance's `id` to its prediction, and keeps only the `top_k` likeliest labels."""
    own = given if isinstance(given, Mapping) else {}
    if (top_k := own.get("top_k") or top_k) and isinstance(prediction.get("probabilities"), dict):
        likeliest = collections.Counter(prediction["probabilities"]).most_common(top_k)
        prediction = prediction | {"probabilities": dict(likeliest)}
    return {"id": own["id"], **prediction} if "id" in own else prediction


def require_top_k(value: Any) -> None:
    if not (value is None or (type(value) is int and value > 0)):
        raise BadInput("", "its top_k must be a whole number from 1")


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
