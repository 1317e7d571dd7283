"""Opens a file of tagged sentences: CoNLL, rows of tokens and tags, or rows of text and spans."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from shardmill import text_encoding
from shardmill.errors import BadInput, ShardmillError, counted
from shardmill.features.labels import label_of
from shardmill.files.inputs import InputFile
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.readers.json_objects import field
from shardmill.readers.json_values import text_of
from shardmill.readers.tabular.cells import list_in, structure_in
from shardmill.readers.tabular.columns import LABEL, A, HeaderMismatch, first_place
from shardmill.readers.tabular.converted_rows import ConvertedRows, Row, StructuredRequest
from shardmill.readers.tabular.json_rows import is_json
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.text_files import TextFile, head_of
from shardmill.tasks.tagging.conll import TAG_NAMES, WORD_NAMES, ConllFile
from shardmill.tasks.tagging.sentences import Sentence, sentence_of_words
from shardmill.tasks.tagging.spans import spans_in

REJECTED, _VERDICT = "rejected", "verdict"
_TEXT_NAMES = ("text", "sentence", "content", "data")
_SPAN_NAMES = ("spans", "entities", "label", "labels", "annotations", "ents")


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
        if LABEL not in self.optional and {"spans", "answer"} <= set(header):
            names[_VERDICT] = "answer"
        return StructuredRequest(names, optional=self.optional, labelled=False).find(header)


@dataclasses.dataclass(frozen=True)
class SentenceRows(ConvertedRows[Sentence]):
    """`class_names` are the file's own names for tags that are numbers."""

    class_names: tuple[str, ...]

    def _read(self, row: Row, line: int, found: Inputs[Sentence]) -> None:
        words, labels = structure_in(row[A]), row.get(LABEL)
        if row.get(_VERDICT) in ("reject", "ignore"):  # As Prodigy marks it.
            raise BadInput(REJECTED, f"its answer is {row[_VERDICT]!r}")
        if isinstance(words, dict):  # Label Studio's full export has the text inside its `data`.
            labels = self._finished(labels)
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
        spans, repairs = spans_in(listed, text)
        found.repaired += [LineIssue(reason, line) for reason in repairs]
        is_labelled = labels is not None or self.file.split != "test"
        tags = [f"B-{span.label}" for span in spans] if is_labelled else None
        found.inputs.append(Sentence(line, text, [span[:2] for span in spans], tags))

    def _finished(self, annotations: Any) -> list[Any] | None:
        """Leaves out the annotations that were cancelled. Only a test row may then have none."""
        listed = list_in(annotations)
        kept = [one for one in listed if not (isinstance(one, dict) and one.get("was_cancelled"))]
        if not kept and self.file.split in ("train", "dev") and LABEL in self.rows.names:
            raise BadInput(REJECTED, "it has no annotation that was finished")
        return kept or None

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
