"""Builds records for Natural Questions in the format of the BERT-joint baseline.

A page becomes one passage: its top-level candidates without their HTML, each preceded by two marker
tokens, such as `[ContextId=3] [Paragraph=2]`.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardmill.features.schema import Feature, Schema
from shardmill.features.windows import (
    NO_SPAN,
    Columns,
    ConvertedQuestions,
    QuestionIssue,
    WindowConverter,
    Windows,
    token_counts,
)
from shardmill.jit import Bools, Ids, Ints
from shardmill.rng import key_for, uniform
from shardmill.tasks.nq.config import MAX_CONTEXTS
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths

ANSWER_TYPES = ("UNKNOWN", "YES", "NO", "SHORT", "LONG")
_TYPES_BY_TAG = {"<p>": "Paragraph", "<table>": "Table"} | dict.fromkeys(
    ("<ul>", "<ol>", "<dl>"), "List"
)
_LAST_NUMBER = 50
_NOT_SAMPLED = "no window holds an answer, and --include_unknowns drew none"
_OPENING = ("[ContextId=-1]", "[NoLongAnswer]")
MARKERS = (
    "[Q]",
    *_OPENING,
    *(f"[ContextId={index}]" for index in range(_LAST_NUMBER + 1)),
    *(
        f"[{kind}={number}]"
        for kind in ("Paragraph", "Table", "List", "Other")
        for number in range(1, _LAST_NUMBER + 1)
    ),
)


class Span(NamedTuple):
    """A range of a page's words, and of bytes in its HTML (-1 if unknown). Ends are exclusive."""

    start_token: int
    end_token: int
    start_byte: int = -1
    end_byte: int = -1


class Annotation(NamedTuple):
    long_answer: Span | None
    short_answers: Sequence[Span]
    yes_no_answer: str
    candidate_index: int


class Page(NamedTuple):
    """A question with its Wikipedia page.

    `byte_spans` has a row for each of the `words`, or is empty. `candidates` has the fields of a
    `Span` in each row, and `top_level` a flag for each. `annotations` is None if there are none. If
    they could not be read, `annotation_error` has the reason and the detail.
    """

    id: str
    line: int
    text: str
    words: Texts
    html: Bools
    byte_spans: Ints
    candidates: Ints
    top_level: Bools
    annotations: Sequence[Annotation] | None = None
    annotation_error: tuple[str, str] | None = None


def missing_markers(tokenizer: Tokenizer) -> tuple[str, ...]:
    """Returns the marker tokens to add to a vocabulary.

    One that has the markers used on every page gets none, so that it still matches its model.
    """
    pieces = set(tokenizer.pieces)
    return () if pieces >= {"[Q]", *_OPENING} else tuple(m for m in MARKERS if m not in pieces)


def whole_number_of(example_id: str) -> int | None:
    try:
        number = int(example_id[:30])
    except ValueError:
        return None
    return number if str(number) == example_id else None


@dataclasses.dataclass(frozen=True)
class _Passage:
    """A page's tokens. `origins` gives each token's word index, or -1 for a marker."""

    ids: Ids
    origins: Ints
    shown: list[Span]
    counts: Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class NqConverter(WindowConverter[Page]):
    max_contexts: int = MAX_CONTEXTS
    include_unknowns: float = 1.0
    seed: int = 0

    def cut(
        self, inputs: Sequence[Page], tokenizer: Tokenizer, training: bool
    ) -> ConvertedQuestions:
        made = [self._passage(page, tokenizer) for page in inputs]
        counts: collections.Counter[str] = collections.Counter()
        spans, kinds, faults, repaired = [], [], [], []
        for place, (page, passage) in enumerate(zip(inputs, made, strict=True)):
            counts.update(passage.counts)
            counts["unlabelled" if page.annotations is None else "labelled"] += 1
            kind, words, candidate = _label_of(page)
            span = _tokens_of(words, passage)
            if page.annotation_error:
                faults.append(QuestionIssue(place, *page.annotation_error))
            elif training and page.annotations is None:
                faults.append(QuestionIssue(place, "missing_answer", "it has no annotations"))
            elif words and span == NO_SPAN:
                detail = f"its answer, at word {words[0]}, is in no candidate within --max_contexts"
                faults.append(QuestionIssue(place, "answer_in_skipped_candidate", detail))
            elif candidate and candidate not in {shown[:2] for shown in passage.shown}:
                repaired.append(QuestionIssue(place, "nested_candidate", ""))
            spans.append(span)
            kinds.append(ANSWER_TYPES.index(kind))

        questions, passages = _questions(inputs, tokenizer), _joined(made)
        origins = np.concatenate([np.empty(0, np.int64), *(one.origins for one in made)])[:, None]
        pages, answers = np.arange(len(inputs)), np.array(spans, np.int64).reshape(-1, 2)
        windows = Windows.cut(
            questions,
            passages,
            origins[:0] if training else origins,
            pages,
            answers,
            self.window_shape,
            tokenizer.template,
        )
        windows = dataclasses.replace(
            windows,
            kinds=windows.kinds * np.array(kinds, np.int64)[windows.questions],
            keys=np.array([_key_of(page) for page in inputs], np.int64)[windows.questions],
        )
        counts["answers_in_no_window"] = windows.count_unreachable_answers(answers)
        if training:
            faulty = [fault.place for fault in faults]
            windows = windows.select(self._sampled(windows) & ~np.isin(windows.questions, faulty))
            bare = np.setdiff1d(pages, [*faulty, *windows.questions]).astype(int).tolist()
            faults += [QuestionIssue(place, "not_sampled", _NOT_SAMPLED) for place in bare]
        used = np.isin(pages, windows.questions)
        counts.update(token_counts(questions, passages, pages, used, tokenizer.unk_id))
        counts.update(f"type {ANSWER_TYPES[kind]}" for kind in windows.kinds.tolist())
        if training:
            return ConvertedQuestions(windows, [], sorted(faults), repaired, counts)
        repaired += [fault.as_kept() for fault in faults]
        return ConvertedQuestions(windows, list(map(_entry, inputs, made)), [], repaired, counts)

    def _passage(self, page: Page, tokenizer: Tokenizer) -> _Passage:
        shown = list(itertools.islice(_with_markers(page), self.max_contexts - 1))
        firsts, stops = np.array([span[:2] for span, _ in shown], np.int64).reshape(-1, 2).T
        reached = offsets_from_lengths(stops - firsts)
        spanned = np.arange(reached[-1]) + np.repeat(firsts - reached[:-1], stops - firsts)
        is_word = ~page.html[spanned]
        words = spanned[is_word]
        tokens = tokenizer.encode_batch(
            tokenizer.in_running_text(page.words.select(words), np.ones(len(words), np.bool_))
        )
        edges = tokens.bounds[offsets_from_lengths(is_word)[reached[:-1]]]
        at = np.repeat([0, *edges], 2)
        markers = [*_OPENING, *(marker for _, pair in shown for marker in pair)]
        return _Passage(
            np.insert(tokens.ids, at, [tokenizer.id_of(marker) for marker in markers]),
            np.insert(np.repeat(words, np.diff(tokens.bounds)), at, -1),
            [span for span, _ in shown],
            {"words": tokens.words, "stripped_words": tokens.stripped_words},
        )

    def _sampled(self, windows: Windows) -> Bools:
        """Returns a mask of all windows with an answer, and `include_unknowns` of the rest."""
        keys = {page: key_for(self.seed, f"nq {page}") for page in set(windows.keys.tolist())}
        numbered = zip(windows.keys.tolist(), windows.numbers.tolist(), strict=True)
        draws = np.array([uniform(keys[page], number) for page, number in numbered])
        return windows.hold_answer | (draws < self.include_unknowns)

    def _features(self, training: bool) -> Schema:
        length = (self.window_shape.max_seq_length,)
        token_map = Feature("token_map", "int64", length, "The token's word in the page, or -1.")
        return (
            Feature("unique_ids", "int64", (), "`example_id` plus the window's number."),
            Feature("example_id", "int64", (), "The page's id or, if that is no int64, a digest."),
            Feature("answer_types", "int64", (), "0 unknown, 1 yes, 2 no, 3 short, 4 long."),
            *(() if training else (token_map,)),
        )

    def _columns(self, windows: Windows, first_window: int, training: bool) -> Columns:
        columns: Columns = {
            "unique_ids": windows.keys + windows.numbers,
            "example_id": windows.keys,
            "answer_types": windows.kinds,
        }
        if not training:
            columns["token_map"] = windows.spread_origins(self.window_shape.max_seq_length, -1)
        return columns


def _with_markers(page: Page) -> Iterator[tuple[Span, tuple[str, str]]]:
    """Yields the top-level candidates that have text, and do not overlap an earlier one."""
    seen: collections.Counter[str] = collections.Counter()
    taken, tags = bytearray(len(page.words)), np.flatnonzero(page.html)
    firsts, stops = page.candidates[:, 0], page.candidates[:, 1]
    tags_inside = np.searchsorted(tags, stops) - np.searchsorted(tags, firsts)
    indexes = np.flatnonzero(page.top_level & (tags_inside < stops - firsts))
    spans = map(Span._make, page.candidates[indexes].tolist())
    for index, span in zip(indexes.tolist(), spans, strict=True):
        first, stop = span[:2]
        if taken.find(1, first, stop) < 0:
            taken[first:stop] = b"\1" * (stop - first)
            kind = _TYPES_BY_TAG.get(page.words[first].lower(), "Other")
            seen[kind] += 1
            yield span, (f"[ContextId={index}]", f"[{kind}={min(seen[kind], _LAST_NUMBER)}]")


def _label_of(page: Page) -> tuple[str, tuple[int, int] | None, tuple[int, int] | None]:
    """Returns the training answer's type, its word range, and its long answer's word range."""
    given = [note for note in page.annotations or () if note.long_answer or note.short_answers]
    if not given:
        return "UNKNOWN", None, None
    note = min(given, key=lambda note: (not note.short_answers, note.candidate_index))
    long = note.long_answer[:2] if note.long_answer else None
    if not note.short_answers:
        return note.yes_no_answer if note.yes_no_answer != "NONE" else "LONG", long, long
    starts, ends, _, _ = zip(*note.short_answers, strict=True)
    return "SHORT", (min(starts), max(ends)), long


def _tokens_of(words: tuple[int, int] | None, passage: _Passage) -> tuple[int, int]:
    """Returns the first and last token of a word range, or `NO_SPAN` if no candidate holds it."""
    if not words or not any(s[0] <= words[0] and words[1] <= s[1] for s in passage.shown):
        return NO_SPAN
    places = np.flatnonzero((words[0] <= passage.origins) & (passage.origins < words[1]))
    return (int(places[0]), int(places[-1])) if len(places) else NO_SPAN


def _questions(pages: Sequence[Page], tokenizer: Tokenizer) -> Tokens:
    tokens = tokenizer.encode_batch(Texts.of(page.text for page in pages))
    ids = np.insert(tokens.ids, tokens.bounds[:-1], tokenizer.id_of("[Q]"))
    return dataclasses.replace(tokens, ids=ids, bounds=tokens.bounds + np.arange(len(pages) + 1))


def _joined(passages: Sequence[_Passage]) -> Tokens:
    ids = np.concatenate([np.empty(0, np.int32), *(passage.ids for passage in passages)])
    return Tokens(ids, offsets_from_lengths([len(passage.ids) for passage in passages]))


def _key_of(page: Page) -> int:
    number = whole_number_of(page.id)
    return number if number is not None and -(2**63) <= number < 2**63 else key_for(0, page.id)


def _entry(page: Page, passage: _Passage) -> dict[str, Any]:
    annotations = None
    if page.annotations is not None:
        annotations = [
            {
                "long_answer": note.long_answer and note.long_answer[:2],
                "short_answers": [span[:2] for span in note.short_answers],
                "yes_no_answer": note.yes_no_answer,
            }
            for note in page.annotations
        ]
    return {
        "id": page.id,
        "question": page.text,
        "annotations": annotations,
        "candidates": [
            {
                "span": span,
                "words": page.words.select(slice(*span[:2])).strings(),
                "bytes": page.byte_spans[slice(*span[:2])].tolist(),
            }
            for span in passage.shown
        ],
    }
