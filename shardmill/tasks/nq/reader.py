"""Reads Natural Questions, in the original format and in the simplified one."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from shardmill.errors import ShardmillError, counted
from shardmill.files import InputFile
from shardmill.jit import Bools, Ints
from shardmill.readers.chunks import Inputs
from shardmill.readers.json_objects import UnreadableInput, field, fields, parse_json
from shardmill.readers.json_values import boolean_of, number_of, numbers_of, text_of
from shardmill.readers.object_files import ObjectFile
from shardmill.readers.text_files import head_of
from shardmill.tasks.nq.examples import Annotation, Page, Span
from shardmill.text_encoding import PARQUET_MAGIC
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.string_table import distinct

# The simplified format does not flag HTML tokens. These are the only tags that its pages keep.
_TAG = re.compile(r"</?(H[1-6]|P|Table|Tr|Td|Th|Ul|Ol|Dl|Li|Dd|Dt)(_[^>]*)?>", re.IGNORECASE)


class _Token(msgspec.Struct, gc=False):
    """A token in the original format. A page has thousands, and dicts would be far slower."""

    token: Any
    html_token: Any
    start_byte: Any = msgspec.UNSET
    end_byte: Any = msgspec.UNSET


_TYPES = {"document_tokens": list[_Token], "document_html": msgspec.Raw}  # The HTML is not used.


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

    def _decode_line(self, source: bytes) -> Any:
        try:
            members = msgspec.json.decode(source, type=dict[str, msgspec.Raw])
            return {
                key: msgspec.json.decode(raw, type=_TYPES.get(key, Any))
                for key, raw in members.items()
            }
        except (ValueError, RecursionError):
            return parse_json(source)

    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[Page]) -> None:
        name = _id_of(field(source, "example_id"))
        with _errors_with_id(name):
            page = _page(source, name, line)
        try:
            with _errors_with_id(name):
                annotations = [_annotation(one, page) for one in field(source, "annotations") or ()]
            page = page._replace(annotations=annotations or None)
        except UnreadableInput as fault:  # The question can still get a prediction.
            page = page._replace(annotation_error=(fault.reason, fault.detail))
        found.inputs.append(page)


@contextlib.contextmanager
def _errors_with_id(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableInput as fault:
        raise UnreadableInput(fault.reason, fault.detail, id=name) from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        detail = "its tokens, candidates or annotations lack a field, or have another type"
        raise UnreadableInput("missing_field", detail, id=name) from None


def _id_of(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        raise UnreadableInput("bad_id", f"its example_id {value} was rounded; export it as text")
    if not (name := (text_of(value) or "").strip()):
        raise UnreadableInput("missing_field", "it has no 'example_id'")
    return name


def _page(source: Mapping[str, Any], name: str, line: int) -> Page:
    words, html, byte_spans = _document(source)
    question, listed = field(source, "question_text"), field(source, "long_answer_candidates")
    if not isinstance(question, str) or listed is None:
        key = "long_answer_candidates" if listed is None else "question_text"
        raise UnreadableInput("missing_field", f"it has no {key!r}")
    candidates = _spans(listed, len(words), byte_spans)
    if len(lacking := np.flatnonzero(candidates[:, 0] < 0)):
        raise UnreadableInput("bad_span", f"its candidate {lacking[0]} has no start_token")
    top_level = [
        flag is True or boolean_of(flag) is not False for flag in fields(listed, "top_level")
    ]
    return Page(
        name, line, question, words, html, byte_spans, candidates, np.array(top_level, bool)
    )


def _annotation(entry: Mapping[str, Any], page: Page) -> Annotation:
    long = field(entry, "long_answer") or {}
    given = _spans([long, *(field(entry, "short_answers") or ())], len(page.words), page.byte_spans)
    span, *shorts = (Span(*row) if row[0] >= 0 else None for row in given.tolist())
    index = number_of(field(long, "candidate_index"))
    if span is None and index is not None and index >= 0:
        if index >= len(page.candidates):
            raise UnreadableInput("bad_span", f"it has no candidate {index}")
        span = Span(*page.candidates[index].tolist())
    yes_no = (field(entry, "yes_no_answer") or "NONE").upper()
    if yes_no not in ("YES", "NO", "NONE"):
        raise UnreadableInput("missing_field", "its yes_no_answer is not YES, NO or NONE")
    return Annotation(span, list(filter(None, shorts)), yes_no, index or 0)


def _document(source: Mapping[str, Any]) -> tuple[Texts, Bools, Ints]:
    no_bytes = np.empty((0, 2), np.int64)
    if (listed := field(source, "document_tokens")) is not None:
        tokens = msgspec.convert(listed, list[_Token])
        words = Texts.of([token.token for token in tokens])
        html = np.array([token.html_token for token in tokens], np.bool_).reshape(len(words))
        if not tokens or tokens[0].start_byte is msgspec.UNSET:
            return words, html, no_bytes
        edges = [token.start_byte for token in tokens], [token.end_byte for token in tokens]
        return words, html, np.array(edges, np.int64).reshape(2, len(words)).T
    if (text := field(source, "document_text")) is None:
        raise UnreadableInput(
            "missing_field", "it has neither 'document_text' nor 'document_tokens'"
        )
    # Other spaces, such as no-break ones, are parts of words.
    (data := bytearray(text, "utf-8", "ignore")).append(ord(" "))
    # A page may have millions of words, so their offsets are narrow until `select` takes some.
    ends: Any = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" ")).astype(np.int32)
    words = Texts(np.frombuffer(data, np.uint8), np.insert(ends[:-1] + 1, 0, 0), ends)
    angled = np.flatnonzero(words.data[words.starts] == ord("<"))
    spellings, numbers = distinct(words.select(angled))
    html = np.zeros(len(words), np.bool_)
    html[angled] = np.array([bool(_TAG.fullmatch(word)) for word in spellings], bool)[numbers]
    return words, html, no_bytes


def _spans(entries: Sequence[Mapping[str, Any]], words: int, byte_spans: Ints) -> Ints:
    """Returns a row of `Span` fields for each entry. A negative start means that it has no span.

    It uses an entry's word indexes or, where those are missing, its byte offsets.
    """
    spans = np.array([numbers_of(fields(entries, name), -1) for name in Span._fields], np.int64)
    firsts, stops, start_bytes, end_bytes = spans
    if len(byte_spans) and (unnumbered := (firsts < 0) & (start_bytes >= 0)).any():
        firsts[unnumbered] = np.searchsorted(byte_spans[:, 1], start_bytes[unnumbered], "right")
        stops[unnumbered] = np.searchsorted(byte_spans[:, 0], end_bytes[unnumbered])
    if len(wrong := np.flatnonzero((firsts >= 0) & ((firsts > stops) | (stops > words)))):
        raise UnreadableInput(
            "bad_span",
            f"it has a span from word {firsts[wrong[0]]} to {stops[wrong[0]]}, and "
            f"{counted(words, 'word')}",
        )
    return spans.T
