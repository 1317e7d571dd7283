"""Natural Questions, in the original format and in the simplified one."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from shardmill.compiling import Flags, Ints
from shardmill.decoding import PARQUET_MAGIC
from shardmill.errors import ShardmillError, counted
from shardmill.features.natural_questions import Annotation, Candidate, Page, Span
from shardmill.files import InputFile
from shardmill.readers.json_objects import Unreadable, field
from shardmill.readers.json_values import number_of, text_of, truth_of
from shardmill.readers.object_files import Inputs, ObjectFile
from shardmill.readers.text_files import head_of

# The simplified format has lost its flags. These are the only tags that the pages keep.
_TAG = re.compile(r"</?(H[1-6]|P|Table|Tr|Td|Th|Ul|Ol|Dl|Li|Dd|Dt)(_[^>]*)?>", re.IGNORECASE)
_SPAN_KEYS = {*Span._fields, "top_level", "candidate_index"}


@dataclasses.dataclass(frozen=True)
class NqFile(ObjectFile[Page]):
    _keys = ("question_text", "long_answer_candidates")
    _needed = (*((key,) for key in _keys), ("document_text", "document_tokens"))
    _holds = "questions"
    _advice = "Give Natural Questions as JSON Lines, in the original or the simplified format"

    @classmethod
    def open(cls, file: InputFile) -> Self:
        if head_of(file).startswith(PARQUET_MAGIC):
            raise ShardmillError(f"{file.path} is Parquet. {cls._advice}, as Google publishes it.")
        return super().open(file)

    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[Page]) -> None:
        name = _id_of(field(source, "example_id"))
        with _naming_faults(name):
            page = _page(source, name, line)
        try:
            with _naming_faults(name):
                annotations = [_annotation(one, page) for one in field(source, "annotations") or ()]
            page = page._replace(annotations=annotations or None)
        except Unreadable as fault:  # The question can still be asked.
            page = page._replace(flaw=(fault.reason, fault.detail))
        found.inputs.append(page)


@contextlib.contextmanager
def _naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as fault:
        raise Unreadable(fault.reason, fault.detail, id=name) from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        detail = "its tokens, candidates or annotations lack a field, or have another type"
        raise Unreadable("missing_field", detail, id=name) from None


def _id_of(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        raise Unreadable("bad_id", f"its example_id {value} was rounded; export it as text")
    if not (name := (text_of(value) or "").strip()):
        raise Unreadable("missing_field", "it has no 'example_id'")
    return name


def _page(source: Mapping[str, Any], name: str, line: int) -> Page:
    words, html, byte_spans = _document(source)
    question, listed = field(source, "question_text"), field(source, "long_answer_candidates")
    if not isinstance(question, str) or listed is None:
        lacking = "long_answer_candidates" if listed is None else "question_text"
        raise Unreadable("missing_field", f"it has no {lacking!r}")
    candidates: list[Candidate] = []
    for entry in listed:
        if not (span := _span(entry, len(words), byte_spans)):
            raise Unreadable("bad_span", f"its candidate {len(candidates)} has no start_token")
        candidates.append(Candidate(span, truth_of(field(entry, "top_level")) is not False))
    return Page(name, line, question, words, html, byte_spans, candidates)


def _annotation(entry: Mapping[str, Any], page: Page) -> Annotation:
    def span_in(source: Mapping[str, Any]) -> Span | None:
        return _span(source, len(page.words), page.byte_spans)

    long = field(entry, "long_answer") or {}
    index, span = number_of(field(long, "candidate_index")), span_in(long)
    if span is None and index is not None and index >= 0:
        if index >= len(page.candidates):
            raise Unreadable("bad_span", f"it has no candidate {index}")
        span = page.candidates[index].span
    shorts = list(filter(None, map(span_in, field(entry, "short_answers") or ())))
    yes_no = (field(entry, "yes_no_answer") or "NONE").upper()
    if yes_no not in ("YES", "NO", "NONE"):
        raise Unreadable("missing_field", "its yes_no_answer is not YES, NO or NONE")
    return Annotation(span, shorts, yes_no, index or 0)


def _document(source: Mapping[str, Any]) -> tuple[list[str], Flags, Ints]:
    no_bytes = np.empty((0, 2), np.int64)
    if (tokens := field(source, "document_tokens")) is not None:
        words = [token["token"] + "" for token in tokens]
        html = np.array([token["html_token"] for token in tokens], np.bool_)
        if not tokens or "start_byte" not in tokens[0]:
            return words, html, no_bytes
        edges = [[token[name] for token in tokens] for name in ("start_byte", "end_byte")]
        return words, html, np.array(edges, np.int64).T
    if (text := field(source, "document_text")) is None:
        raise Unreadable("missing_field", "it has neither 'document_text' nor 'document_tokens'")
    words = text.split(" ")  # Other spaces, such as no-break ones, are parts of words.
    tags = {word for word in set(words) if word[:1] == "<" and _TAG.fullmatch(word)}
    return words, np.fromiter(map(tags.__contains__, words), np.bool_, len(words)), no_bytes


def _span(entry: Mapping[str, Any], words: int, byte_spans: Ints) -> Span | None:
    """Goes by the numbers of words or, where those are missing, by bytes."""
    spelt = entry if entry.keys() <= _SPAN_KEYS else {n: field(entry, n) for n in Span._fields}
    values = map(number_of, map(spelt.get, Span._fields))
    span = Span(*[-1 if value is None else value for value in values])
    if span.start_token < 0 <= span.start_byte and len(byte_spans):
        first = int(np.searchsorted(byte_spans[:, 1], span.start_byte, "right"))
        stop = int(np.searchsorted(byte_spans[:, 0], span.end_byte))
        span = span._replace(start_token=first, end_token=stop)
    if span.start_token < 0:
        return None
    if not span.start_token <= span.end_token <= words:
        raise Unreadable(
            "bad_span",
            f"it has a span from word {span.start_token} to {span.end_token}, and "
            f"{counted(words, 'word')}",
        )
    return span
