"""Reads CoNLL's columns and CoNLL-U: a word on each line, and a blank line after each sentence."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Self

from shardmill.errors import ShardmillError, counted, quoted
from shardmill.readers.chunks import Chunk, ChunkedFile, Inputs, LineIssue, cut_text, repair_utf8
from shardmill.readers.tabular.columns import HeaderMismatch, first_place, require_place
from shardmill.readers.tabular.separators import SEPARATORS
from shardmill.readers.text_files import TextFile
from shardmill.tasks.tagging.sentences import Sentence, sentence_of_words
from shardmill.tasks.tagging.tags import OUTSIDE, parse_tag

WORD_NAMES = ("tokens", "token", "words", "word", "form")
TAG_NAMES = (
    "ner_tags",
    "ner_tag",
    "tags",
    "tag",
    "labels",
    "label",
    "ner",
    "ne",
    "upos",
    "pos_tags",
)
_SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence #", "sentence_idx", "sentence")
_CONLL_U = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID, _RAW_TEXT = re.compile(r"[0-9]+([-.][0-9]+)?"), re.compile(r"#\s*text\s*=(.*)")
_BREAK = re.compile(r"-DOCSTART-|```\w*\s*$")
_FIELDS = re.compile(r"[^ \t]+")
_SAMPLE_LINES, _TITLE_LINES, _MOSTLY = 2000, 5, 0.7


@dataclasses.dataclass(frozen=True)
class ConllFile(ChunkedFile[Inputs[Sentence]]):
    """Its lines have `width` fields. Those above `first_line` are a title or a header.

    If it `has_ids`, each line starts with its word's number. `usual_tags` tell a word such as `#`
    from a comment. A sentence also ends where a new value appears at any `sentence_place`.
    """

    text: TextFile
    separator: str
    width: int
    word_place: int = 0
    tag_place: int | None = None
    has_ids: bool = False
    sentence_place: int | None = None
    first_line: int = 1
    usual_tags: frozenset[str] = frozenset()

    @classmethod
    def detect(cls, text: TextFile, word_column: str | None, tag_column: str | None) -> Self | None:
        """Returns None if the lines are not one word each."""
        head = repair_utf8(next(text.blocks(), b""), 1)[0].decode()
        lines = head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
        plain = [
            line
            for line in lines
            if line.strip("\t\r ,;") and not (line.startswith("#") or _BREAK.match(line))
        ]
        for separator in ("\t", " ", ",", ";", None) if plain else ():
            rows = [_fields(line, separator or " ") for line in plain]
            ((width, count),) = collections.Counter(map(len, reversed(rows))).most_common(1)
            has_title = len(rows[0]) != width and lines[:1] == plain[:1] and not lines[1].strip()
            if count >= _MOSTLY * (len(rows) - has_title) and (width > 1) == bool(separator):
                found = cls(text.file, text, separator or " ", width)
                return found._with_columns(
                    lines, [r for r in rows if len(r) == width], word_column, tag_column
                )
        return None

    @property
    def form(self) -> str:
        tags = "no tags" if self.tag_place is None else f"tags from column {self.tag_place}"
        separator = SEPARATORS.get(self.separator, "spaces")
        return f"CoNLL with {separator}; words from column {self.word_place}; {tags}"

    def chunks(self) -> Iterator[Chunk]:
        return cut_text(self.text, self._whole_sentences)

    def parse(self, data: bytes, line: int) -> Inputs[Sentence]:
        data, repaired = repair_utf8(data, line)
        found: Inputs[Sentence] = Inputs([], [], repaired)
        numbered = enumerate(data.decode().split("\n"), line)
        lines = ((n, own.removeprefix("\ufeff")) for n, own in numbered if n >= self.first_line)
        for is_break, group in itertools.groupby(lines, lambda pair: self._is_break(pair[1])):
            own = [] if is_break else list(group)
            starts = self._sentence_starts([text for _, text in own])
            for start, stop in itertools.pairwise([0, *starts, len(own)]):
                self._read(own[start:stop], found)
        return found

    def _sentence_starts(self, lines: Sequence[str]) -> Iterator[int]:
        """Yields the lines at which the sentence's id changes. Some files give it only there."""
        before = ""
        for number, line in enumerate(lines if self.sentence_place is not None else ()):
            id = "".join(_fields(line, self.separator)[self.sentence_place :][:1])
            if id and before and id != before:
                yield number
            before = id or before

    def _read(self, lines: Sequence[tuple[int, str]], found: Inputs[Sentence]) -> None:
        words, tags, text, first = list[str](), list[str](), "", 0
        for number, line in lines:
            fields = _fields(line, self.separator)
            if line.startswith("#") and self._is_comment(fields, is_inside=bool(words)):
                text = raw[1].strip() if (raw := _RAW_TEXT.match(line)) else text
            elif len(fields) != self.width:
                why = f"{quoted(line)} has {counted(len(fields), 'field')}, not {self.width}"
                found.dropped.append(LineIssue("wrong_field_count", number, why))
                return
            elif not self.has_ids or fields[0].isdigit():  # 1-2 and 1.1 are not words.
                first = first or number
                words.append(fields[self.word_place])
                tags.append(fields[self.tag_place or 0])
        if words:
            own = None if self.tag_place is None else tags
            found.inputs.append(sentence_of_words(first, words, own, text))

    def _is_break(self, line: str) -> bool:
        """A spreadsheet saves an empty row as a line of separators."""
        return not line.strip(f"\t\r {self.separator}") or bool(_BREAK.match(line))

    def _is_comment(self, fields: Sequence[str], is_inside: bool) -> bool:
        if self.has_ids or len(fields) != self.width:
            return True
        if is_inside or self.tag_place is None:
            return False
        return not (
            fields[self.tag_place] in self.usual_tags or parse_tag(fields[self.tag_place])[0]
        )

    def _whole_sentences(self, data: bytes, line: int) -> int:
        if self.sentence_place is not None:
            lines = data.split(b"\n")[:-1]
            starts = self._sentence_starts([one.decode(errors="replace") for one in lines])
            return sum(len(one) + 1 for one in lines[: max(starts, default=0)])
        found = re.match(rb"(?s).*\n[\t\r %b]*\n" % self.separator.encode(), data)
        return found.end() if found else 0

    def _with_columns(
        self,
        lines: Sequence[str],
        rows: list[list[str]],
        word_column: str | None,
        tag_column: str | None,
    ) -> Self | None:
        is_named = (
            first_place(WORD_NAMES, rows[0]) is not None
            and first_place(TAG_NAMES, rows[0]) is not None
        )
        is_named |= any(
            name in rows[0] for name in (word_column, tag_column) if name and not name.isdecimal()
        )
        header, rows = (rows[0], rows[1:]) if is_named else ([], rows)
        has_ids = (
            self.width > 2 and all(_ID.fullmatch(row[0]) for row in rows) and word_column != "0"
        )
        is_conll_u = has_ids and self.width == len(_CONLL_U)
        names = header or (_CONLL_U if is_conll_u else list(map(str, range(self.width))))
        try:
            word_place = (
                require_place(word_column, names) if word_column else first_place(WORD_NAMES, names)
            )
            if word_place is None:
                word_place = int(
                    has_ids or (self.width == 2 and _are_tags(rows, 0) > _are_tags(rows, 1))
                )
            tag_place = (
                require_place(tag_column, names)
                if tag_column
                else _tag_place(rows, names, word_place)
            )
        except HeaderMismatch as mismatch:
            if not _are_words(rows, int(has_ids)):
                return None
            raise mismatch.error(self.file.path, names) from None
        if not _are_words(rows, word_place):
            return None
        if word_place == tag_place:
            raise ShardmillError(
                f"The words and the tags of {self.file.path} would be one column. Name another."
            )
        tags = frozenset(row[tag_place or 0] for row in rows)
        own = {
            "word_place": word_place,
            "tag_place": tag_place,
            "has_ids": has_ids,
            "sentence_place": _sentence_place(rows, names, has_ids),
            "usual_tags": tags,
        }
        return dataclasses.replace(self, first_line=self._first_line(lines, header), **own)  # type: ignore[arg-type]

    def _first_line(self, lines: Sequence[str], header: Sequence[str]) -> int:
        """A title is a first line that does not fit, with a blank line after it."""
        rows = [_fields(line, self.separator) for line in lines[:_TITLE_LINES]]
        if header and list(header) in rows:
            return rows.index(list(header)) + 2
        is_title = len(rows) > 1 and len(rows[0]) != self.width and self._is_break(lines[1])
        return 1 + is_title


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return _FIELDS.findall(line.rstrip("\r"))
    if separator == "\t":
        fields = [field.strip(" ") for field in line.rstrip("\t\r ").split("\t")]
        if not all(len(field) > 1 and field[0] == field[-1] == '"' for field in fields):
            return fields
    try:
        return [field.strip(" ") for field in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:
        return []


def _sentence_place(
    rows: Sequence[Sequence[str]], names: Sequence[str], has_ids: bool
) -> int | None:
    """A first column of numbers that mostly repeat counts the sentences, and not their words."""
    repeats = sum(row[0] == below[0] for row, below in itertools.pairwise(rows))
    return 0 if has_ids and 2 * repeats > len(rows) else first_place(_SENTENCE_NAMES, names)


def _are_words(rows: Sequence[Sequence[str]], place: int) -> bool:
    cells = (row[place] for row in rows)
    others = sum(" " in cell or (len(cell) > 4 and cell[0] + cell[-1] == "[]") for cell in cells)
    return others < (1 - _MOSTLY) * len(rows)


def _are_tags(rows: Sequence[Sequence[str]], place: int) -> bool:
    prefixes = collections.Counter(parse_tag(row[place])[0] for row in rows)
    return prefixes[""] <= 0.01 * len(rows) and any(prefixes[one] for one in (OUTSIDE, "B", "S"))


def _tag_place(rows: Sequence[Sequence[str]], names: Sequence[str], word_place: int) -> int | None:
    """Takes a column of tags such as O and B-PER, or one with a usual name, or the last.

    Of several, it takes the fullest that has no phrases, since the others have nested entities.
    """

    def merit(place: int) -> tuple[bool, int, int]:
        types = [parse_tag(row[place])[1] for row in rows]
        return not {"NP", "VP", "NC", "PC"} & set(types), sum(map(bool, types)), place

    places = [place for place in range(len(names)) if place != word_place]
    if tagged := [place for place in places if _are_tags(rows, place)]:
        return max(tagged, key=merit)
    named = first_place(TAG_NAMES, names)
    return (
        named if named is not None else places[-1] if places and places[-1] > word_place else None
    )
