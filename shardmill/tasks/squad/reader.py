"""Reads SQuAD's nested JSON, MRQA's lines, and Hugging Face's rows in JSON Lines or Parquet."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

from shardmill import text_encoding
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.chunks import Chunk, Inputs, LineIssue
from shardmill.readers.json_objects import UnreadableInput, field
from shardmill.readers.json_values import boolean_of, list_of, number_of, text_of
from shardmill.readers.object_files import ObjectFile
from shardmill.tasks.squad.examples import Answer, Question

_VERSION_2 = re.compile(rb'\s*\{\s*"version"\s*:\s*"?v?2(\.\d+)?["\s,]', re.IGNORECASE)
_NO_ANSWER = Answer("", -1)  # Some exports mark an unanswerable question this way.
_NOT_ONE_TEXT = (
    "its question or context is a list or an object, not one text; from pandas, export with "
    "orient='records'"
)


@dataclasses.dataclass(frozen=True)
class SquadFile(ObjectFile[Question]):
    """A file of questions. `text` is None for Parquet.

    With `negatives`, any empty list of answers means that the question is unanswerable.
    """

    negatives: bool
    declares_version_2: bool

    _keys = ("context", "qas", "question")
    _needed = (("context",), ("question", "qas"))
    _holds = "questions"
    _advice = "Give SQuAD's JSON, or rows with id, question, context and answers"

    @classmethod
    def open(cls, file: InputFile, negatives: bool = False) -> Self:
        if text_files.head_of(file).startswith(text_encoding.PARQUET_MAGIC):
            return cls(file, None, None, negatives, False)._checked()
        text, nested, head = cls._layout(file)
        return cls(file, text, nested, negatives, bool(_VERSION_2.match(head)))._checked()

    def chunks(self) -> Iterator[Chunk]:
        return super().chunks() if self.text else self._rows_as_lines()

    def _rows_as_lines(self) -> Iterator[Chunk]:
        from shardmill.readers.tabular.parquet_rows import batches_of, reading_parquet

        lines: list[str] = []
        first, size = 1, 0
        with reading_parquet(self.file) as parquet:
            for batch in batches_of(parquet):
                try:
                    rows = batch.to_pylist()
                except UnicodeDecodeError:
                    raise ShardmillError(
                        f"{self.file.path}, from row {first + len(lines)}: some text is not "
                        "UTF-8. Export it again."
                    ) from None
                for row in rows:
                    lines.append(json.dumps(row, default=_plain) + "\n")
                    if (size := size + len(lines[-1])) >= text_files.BLOCK_BYTES:
                        yield Chunk("".join(lines).encode(), first, None)
                        lines, first, size = [], first + len(lines), 0
        if lines:
            yield Chunk("".join(lines).encode(), first, None)

    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[Question]) -> None:
        passage, listed = field(source, "context"), field(source, "qas")
        if source.keys() == {"header"}:  # MRQA's first line names the dataset.
            return
        if listed is None and field(source, "question") is None and field(source, "id") is None:
            raise UnreadableInput("missing_field", "it has neither 'qas' nor 'question'")
        flat = listed is None
        for entry in [source] if flat else list_of(listed):
            if not isinstance(entry, dict):
                found.dropped.append(LineIssue("invalid_json", line, "a question is not an object"))
                continue
            question = field(entry, "question")
            name = text_of(field(entry, "id")) or text_of(entry.get("qid"))
            if isinstance(question, list | dict) or isinstance(passage, list | dict):
                found.dropped.append(LineIssue("nested_field", line, _NOT_ONE_TEXT, name))
                continue
            text, context = text_of(question) or "", text_of(passage) or ""
            if not name:
                both = f"{text}\n{context}".encode(errors="replace")
                name = hashlib.sha256(both).hexdigest()[:24]
                found.repaired.append(LineIssue("missing_id", line, id=name))
            answers = _answers_in(field(entry, "answers"))
            if detected := _detected_answers(entry.get("detected_answers"), context):
                texts = {answer.text for answer in detected}
                answers = [*detected, *(one for one in answers or () if one.text not in texts)]
            impossible = boolean_of(entry.get("is_impossible"))
            if impossible is None and not answers:
                impossible = boolean_of(field(entry, "is_impossible"))
            if impossible:
                answers = answers or []
            elif not answers and not (self.negatives or (flat and impossible is None)):
                answers = None  # Flat rows have no other way to say that there is no answer.
            found.inputs.append(Question(name, line, text, context, answers, impossible))


def _plain(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _answers_in(value: Any) -> list[Answer] | None:
    """Parses `answers`: a list of objects or strings, an object of lists, or a single answer."""
    if value is None or (isinstance(value, dict) and value and field(value, "text") is None):
        return None
    if isinstance(value, dict):
        texts, starts = (list_of(field(value, name)) for name in ("text", "answer_start"))
        pairs = list(zip(texts, [*starts, *[None] * len(texts)], strict=False))
    else:
        pairs = [
            (field(one, "text"), field(one, "answer_start"))
            if isinstance(one, dict)
            else (one, None)
            for one in list_of(value)
        ]
    answers = [Answer(text_of(text) or "", number_of(start)) for text, start in pairs]
    return [answer for answer in answers if answer != _NO_ANSWER]


def _detected_answers(value: Any, context: str) -> list[Answer]:
    """Returns the first place of each of MRQA's answers. Its span includes the last character."""
    found = []
    for one in (one for one in list_of(value) if isinstance(one, dict)):
        span = next(iter(list_of(one.get("char_spans"))), None)
        start, last, *_ = map(number_of, [*list_of(span), None, None])
        if start is not None and last is not None and 0 <= start <= last < len(context):
            found.append(Answer(context[start : last + 1], start))
    return found
