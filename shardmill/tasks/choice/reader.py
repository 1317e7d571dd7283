"""Reads multiple-choice questions from rows, and RACE's articles with their several questions."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from shardmill.errors import BadInput, counted
from shardmill.files.inputs import InputFile
from shardmill.readers.chunks import Inputs
from shardmill.readers.json_objects import field
from shardmill.readers.json_values import text_of
from shardmill.readers.tabular.cells import is_empty, structure_in
from shardmill.readers.tabular.columns import LABEL, A, HeaderMismatch, first_place, key_of
from shardmill.readers.tabular.converted_rows import ConvertedRows, Row, StructuredRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.tasks.choice.config import MAX_CHOICES
from shardmill.tasks.choice.examples import Question

CONTEXT, CHOICE = "context ", "choice "
_PASSAGES = ("context", "article", "passage", "premise", "ctx", "sent1", "sentence", "text", "goal")
_QUESTIONS = ("question", "questions", "question_stem", "sent2", "prompt", "query")
_LISTS = ("choices", "options", "endings", "candidates")
_NUMBERED = re.compile(r"(choice|option|ending|answer|sol|op|)(\d{1,3}|[a-z])")
_LABELS = (
    "label",
    "answer_key",
    "answer_idx",
    "answer_index",
    "answer",
    "answers",
    "gold",
    "correct",
)


class _Columns(StructuredRequest):
    """Fills in the roles that no flag has named."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        names = dict(self.names)
        if A not in names:
            places = (first_place(own, header) for own in (_PASSAGES, _QUESTIONS))
            names |= _context_roles([header[place] for place in places if place is not None])
        if A not in names:
            raise HeaderMismatch("has no obvious context column", "Pass --context_columns")
        if f"{CHOICE}0" not in names:
            names |= _numbered(CHOICE, _usual_choices(header, names))
        if LABEL not in names and (place := first_place(_LABELS, header)) is not None:
            names[LABEL] = header[place]
        if LABEL not in (*names, *self.optional):
            raise HeaderMismatch("has no obvious label column", "Pass --label_column")
        return StructuredRequest(names, optional=self.optional, labelled=False).find(header)


def _context_roles(names: Sequence[str]) -> dict[str, str]:
    return {A: names[0], **_numbered(CONTEXT, names[1:])} if names else {}


def _numbered(role: str, names: Sequence[str]) -> dict[str, str]:
    return {f"{role}{number}": name for number, name in enumerate(names)}


def _usual_choices(header: Sequence[str], taken: Mapping[str, str]) -> list[str]:
    """Without any, the options may be inside the question's object, as in OpenBookQA."""
    if (place := first_place(_LISTS, header)) is not None:
        return [header[place]]
    found = {name: one for name in header if (one := _NUMBERED.fullmatch(key_of(name)))}
    stem = max((one[1] for one in found.values()), key=len, default="")
    own = {name: one[2].zfill(3) for name, one in found.items() if one[1] == stem}
    if len(own) < 2 and "question" not in map(key_of, taken.values()):
        raise HeaderMismatch("has no obvious columns of options", "Pass --choice_columns")
    return sorted(own, key=own.__getitem__) if len(own) > 1 else []


@dataclasses.dataclass(frozen=True)
class ChoiceFile(ConvertedRows[Question]):
    @classmethod
    def open(
        cls,
        file: InputFile,
        contexts: Sequence[str],
        choices: Sequence[str],
        label: str | None,
        needs_label: bool,
    ) -> Self:
        others = _context_roles(contexts) | _numbered(CHOICE, choices)
        optional = frozenset([] if needs_label else [LABEL])
        return cls(
            file,
            open_rows(
                file, _Columns.by_flags((), label, others, optional=optional, labelled=False)
            ),
        )

    def _read(self, row: Row, line: int, found: Inputs[Question]) -> None:
        contexts = [row[role] for role in row if role == A or role.startswith(CONTEXT)]
        cells = [row[role] for role in row if role.startswith(CHOICE)]
        choices = structure_in(cells[0]) if len(cells) == 1 else cells
        if isinstance(nested := structure_in(contexts[-1]), dict):
            contexts[-1], choices = field(nested, "stem"), choices or field(nested, "choices")
        if not (isinstance(nested, list) and _is_list_of_lists(choices)):
            found.inputs.append(_question(line, contexts, choices, row.get(LABEL), len(cells) > 1))
            return
        labels = structure_in(row.get(LABEL)) or [None] * len(nested)
        if not (isinstance(labels, list) and len(nested) == len(choices) == len(labels)):
            raise BadInput(
                "wrong_field_count", "its questions, options and answers differ in number"
            )
        rows = zip(nested, choices, labels, strict=True)
        found.inputs += [_question(line, [*contexts[:-1], one], *own) for one, *own in rows]


def _is_list_of_lists(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(one, list) for one in value)


def _question(
    line: int, contexts: Sequence[Any], choices: Any, label: Any, in_columns: bool = False
) -> Question:
    keys: Any = ()
    if isinstance(choices, dict):
        listed = field(choices, "text")
        keys, choices = (
            (field(choices, "label"), listed) if listed else (list(choices), list(choices.values()))
        )
    elif isinstance(choices, list) and all(isinstance(one, dict) for one in choices):
        keys, choices = ([field(one, name) for one in choices] for name in ("label", "text"))
    texts = list(map(_text, choices)) if isinstance(choices, list) else []
    label = "" if label is None or (is_empty(label) and label not in texts) else _text(label)
    while texts and is_empty(texts[-1]):
        last = texts[-1].strip().lower(), str(len(texts)), chr(ord("a") + len(texts) - 1)
        if last[0] and (not in_columns or label.strip().lower() in last):
            break  # An option such as NULL is real if a list has it, or if it is the answer.
        texts.pop()
    if not 2 <= len(texts) <= MAX_CHOICES:
        detail = f"it has {counted(len(texts), 'option')}, and needs 2 to {MAX_CHOICES}"
        raise BadInput("wrong_choice_count", f"{detail}; check --choice_columns")
    names = list(map(_text, keys[: len(texts)])) if isinstance(keys, list) and all(keys) else []
    context, *others = map(_text, contexts)
    return Question(line, context, " ".join(others), texts, label, names)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise BadInput("nested_field", "it has a list or an object where a text should be")
    return text_of(value) or ""
