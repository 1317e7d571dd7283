"""Opens a file of tagged sentences: CoNLL, rows of tokens and tags, or rows of text and spans."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill import text_encoding
from shardmill.errors import BadInput, ShardmillError, counted, quoted
from shardmill.features.labels import label_of
from shardmill.features.offsets import recounted
from shardmill.files.inputs import InputFile
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.readers.json_objects import field
from shardmill.readers.json_values import list_of, number_of, text_of
from shardmill.readers.tabular.cells import list_in, structure_in
from shardmill.readers.tabular.columns import LABEL, A, HeaderMismatch, first_place
from shardmill.readers.tabular.converted_rows import ConvertedRows, Row, StructuredRequest
from shardmill.readers.tabular.json_rows import is_json
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.text_files import TextFile, head_of
from shardmill.tasks.tagging.conll import TAG_NAMES, WORD_NAMES, ConllFile
from shardmill.tasks.tagging.sentences import Sentence, sentence_of_words

OVERLAPPING, RECOUNTED = "overlapping_span", "span_recounted"
_TEXT_NAMES = ("text", "sentence", "content", "data")
_SPAN_NAMES = ("spans", "entities", "label", "labels", "annotations", "ents")
_SPAN_KEYS = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "labels", "type", "tag", "entity_group", "entity"),
)
Span = tuple[int, int, str]


def open_sentences(
    file: InputFile, token_column: str | None, tag_column: str | None, needs_tags: bool
) -> "ConllFile | SentenceRows":
    if conll := open_conll(file, token_column, tag_column):
        if needs_tags and conll.tag_place is None:
            raise ShardmillError(
                f"{file.path} has words, but no column of tags. Give it as --test_file, or put a "
                "tab and a tag after each word."
            )
        return conll
    optional = frozenset([] if needs_tags else [LABEL])
    wanted = _Columns.by_flags(
        list(filter(None, [token_column])), tag_column, optional=optional, labelled=False
    )
    rows = open_rows(file, wanted)
    return SentenceRows(file, rows, rows.class_names(LABEL) if LABEL in rows.names else ())


def open_conll(
    file: InputFile, token_column: str | None, tag_column: str | None
) -> ConllFile | None:
    if head_of(file).startswith(text_encoding.PARQUET_MAGIC):
        return None
    text = TextFile.open(file)
    return (
        None
        if is_json(next(text.blocks(), b""))
        else ConllFile.detect(text, token_column, tag_column)
    )


class _Columns(StructuredRequest):
    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Prodigy has both tokens and spans, and it is the spans that hold its labels."""
        names = dict(self.names)
        layouts = [
            [first_place(own, header) for own in pair]
            for pair in ((WORD_NAMES, TAG_NAMES), (_TEXT_NAMES, (*_SPAN_NAMES, *TAG_NAMES)))
        ]
        best = min(layouts, key=lambda own: (own[0] is None, own[1] is None))
        tags = next((own[1] for own in (best, *layouts) if own[1] is not None), None)
        for role, place, flag in ((A, best[0], "token"), (LABEL, tags, "tag")):
            if place is not None:
                names.setdefault(role, header[place])
            if role not in (*names, *self.optional):
                raise HeaderMismatch(
                    f"is not in CoNLL's columns, and has no obvious {flag} column",
                    f"Pass --{flag}_column",
                )
        return StructuredRequest(names, optional=self.optional, labelled=False).find(header)


@dataclasses.dataclass(frozen=True)
class SentenceRows(ConvertedRows[Sentence]):
    """`class_names` are the file's own names for tags that are numbers."""

    class_names: tuple[str, ...]

    def _read(self, row: Row, line: int, found: Inputs[Sentence]) -> None:
        words, labels = structure_in(row[A]), row.get(LABEL)
        if isinstance(words, dict):  # Label Studio's full export has the text inside its `data`.
            words = next(
                (one for one in (field(words, "text"), *words.values()) if isinstance(one, str)),
                None,
            )
        listed = list_in(labels)
        if isinstance(labels, str) and listed == [labels]:
            listed = labels.split()
        if isinstance(words, list) or any(not isinstance(one, list | dict) for one in listed):
            found.inputs.append(self._of_words(line, words, listed))
            return
        if (text := text_of(words)) is None:
            raise BadInput("missing_field", f"it has no text in {self.rows.names[A]!r}")
        spans = _without_overlaps(list(_spans_in(listed, text, line, found)), line, found)
        is_labelled = labels is not None or self.file.split != "test"
        tags = [f"B-{label}" for *_, label in spans] if is_labelled else None
        found.inputs.append(Sentence(line, text, [span[:2] for span in spans], tags))

    def _of_words(self, line: int, given: Any, labels: Sequence[Any]) -> Sentence:
        listed = given if isinstance(given, list) else str(given).split()
        words = [text_of(field(one, "text") if isinstance(one, dict) else one) for one in listed]
        tags = [label_of(text_of(one) or "") for one in labels]
        if None in words or "" in tags:
            raise BadInput("nested_field", "one of its tokens or tags is missing, or is not a text")
        if tags and len(tags) != len(words):
            raise BadInput(
                "wrong_tag_count",
                f"it has {counted(len(words), 'token')} and {counted(len(tags), 'tag')}",
            )
        names = dict(zip(map(str, range(len(self.class_names))), self.class_names, strict=True))
        own = [names.get(tag, tag) for tag in tags] if tags or not words else None
        return sentence_of_words(line, [(word or "").strip() for word in words], own)


def _spans_in(
    listed: Sequence[Any], text: str, line: int, found: Inputs[Sentence]
) -> Iterator[Span]:
    """Reads the forms of spaCy, Prodigy, doccano and Label Studio."""
    results = [field(one, "result") for one in listed[:1] if isinstance(one, dict)]
    if results and isinstance(results[0], list):
        listed = [
            one["value"]
            for one in results[0]
            if isinstance(one, dict) and "start" in str(one.get("value"))
        ]
    for entry in listed:
        if isinstance(entry, dict):
            values = ((field(entry, key) for key in keys) for keys in _SPAN_KEYS)
            start, end, label = (next((v for v in own if v is not None), None) for own in values)
        else:
            start, end, label, *_ = [*list_of(entry), None, None, None]
        start = number_of(start)
        end = number_of(end)
        name = text_of(next(iter(list_of(label)), None))
        if start is None or end is None or not (name and name.strip()):
            raise BadInput(
                "bad_span", f"its span {quoted(str(entry))} lacks a start, an end or a label"
            )
        stated = field(entry, "text") if isinstance(entry, dict) else None
        if isinstance(stated, str) and text[start:end].strip() != stated.strip():
            ways = zip(recounted(text, start), recounted(text, end), strict=True)
            fitting = {(a, b) for a, b in ways if text[a:b].strip() == stated.strip()}
            if len(fitting) != 1:
                raise BadInput("bad_span", f"its span {quoted(stated)} is not at {start} to {end}")
            ((start, end),) = fitting
            found.repaired.append(LineIssue(RECOUNTED, line))
        if not (0 <= start < end <= len(text) and (own := text[start:end]).strip()):
            raise BadInput("bad_span", f"it has a span from {start} to {end}, and no text there")
        yield start + len(own) - len(own.lstrip()), start + len(own.rstrip()), name.strip()


def _without_overlaps(spans: Sequence[Span], line: int, found: Inputs[Sentence]) -> list[Span]:
    """Of spans that overlap, it keeps the one that starts first, and then the longest."""
    kept: list[Span] = []
    for span in sorted(set(spans), key=lambda one: (one[0], -one[1], one[2])):
        if kept and span[0] < kept[-1][1]:
            found.repaired.append(LineIssue(OVERLAPPING, line))
        else:
            kept.append(span)
    return kept
