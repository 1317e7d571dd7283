"""What a caller may ask a model, and the refusal of anything else."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.errors import Fault, ShardmillError, listing, quoted
from shardmill.features.blanks import MOST_BLANKS
from shardmill.features.tables.inputs import Table
from shardmill.readers.tables.table_files import regular_table
from shardmill.tokenization.base import MASK
from shardmill.training.model.spec import ModelSpec

_TABLE_FORMS = 'a list of rows with the header first, or an object such as {"city": ["Rome"]}'


class BadInstance(ShardmillError):
    """The caller's mistake, not the model's or the machine's."""

    def __init__(self, number: int, why: str) -> None:
        super().__init__(f"Instance {number}: {why}.")


@dataclasses.dataclass(frozen=True)
class Instance:
    """`text` is the text or the question, and `second` the other text or the context."""

    text: str
    second: str = ""
    table: Table | None = None
    articles: tuple[str, ...] = ()


def keys_for(spec: ModelSpec) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the keys that an instance must have, and those that it may have besides."""
    if spec.task in ("squad", "nq"):
        return ("question", "context"), ()
    if spec.task in ("table_qa", "table_entailment"):
        return ("question", "table"), ()
    if spec.task == "headlines":
        return ("articles",), ()
    return ("text",), ("text_pair",)


def read_instances(given: Any, spec: ModelSpec) -> list[Instance]:
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise ShardmillError(f"The instances must be a list, such as [{_example(spec)}].")
    instances = []
    for number, one in enumerate(given):
        try:
            instances.append(_instance(one, spec))
        except Fault as fault:
            raise BadInstance(number, fault.detail) from None
    return instances


def _instance(given: Any, spec: ModelSpec) -> Instance:
    required, optional = keys_for(spec)
    if isinstance(given, str) and len(required) == 1:
        given = {required[0]: given}
    if isinstance(given, Mapping) and required == ("articles",) and given.keys() == {"text"}:
        given = {"articles": given["text"]}
    if not isinstance(given, Mapping):
        raise Fault("", f"it must be an object, such as {_example(spec)}")
    given = {str(key): value for key, value in given.items() if value is not None}
    if unknown := [key for key in given if key not in (*required, *optional)]:
        known = listing([*required, *optional])
        raise Fault("", f"this model takes {known}, and no {listing(unknown, 3)}")
    if missing := [key for key in required if key not in given]:
        raise Fault("", f"it lacks {listing(missing)}; this model takes {_example(spec)}")
    if "articles" in given:
        return Instance("", articles=_articles(given["articles"]))
    texts = [_text(key, given.get(key, "")) for key in (*required, *optional) if key != "table"]
    if "question" in given and not texts[0].strip():
        raise Fault("", "its question is empty")
    if spec.task.endswith("pretraining") and sum(t.count(MASK) for t in texts) > MOST_BLANKS:
        raise Fault("", f"it has more than {MOST_BLANKS} of {MASK}")
    if "table" in given:
        return Instance(texts[0], table=_table(given["table"]))
    return Instance(texts[0], texts[1])


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise Fault("", f"its {key} must be text, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise Fault("", f"its {key} has half a character at {error.start}") from None
    return value


def _articles(given: Any) -> tuple[str, ...]:
    texts = (
        _text("article", one) for one in (given if isinstance(given, list | tuple) else [given])
    )
    if not (articles := tuple(text for text in texts if text.strip())):
        raise Fault("", "it has no article with text")
    return articles


def _table(given: Any) -> Table:
    if isinstance(given, Mapping) and all(isinstance(own, list | tuple) for own in given.values()):
        if len(set(map(len, given.values()))) > 1:
            raise Fault("", "the columns of its table differ in length")
        given = [list(given), *zip(*given.values(), strict=True)]
    if not isinstance(given, list | tuple) or not all(isinstance(r, list | tuple) for r in given):
        raise Fault("", f"its table must be {_TABLE_FORMS}")
    if len(given) < 2:
        raise Fault("", f"its table has no rows; give {_TABLE_FORMS}")
    header, *rows = ([_cell(cell) for cell in row] for row in given)
    return regular_table("", header, rows, name="its table")


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple | Mapping):
        raise Fault("", f"the cell {quoted(str(value))} must be text or a number")
    return _text("table", "" if value is None else str(value))


def _example(spec: ModelSpec) -> str:
    return "{" + ", ".join(f'"{key}": ...' for key in keys_for(spec)[0]) + "}"
