"""Splits a long passage into overlapping windows, each of which follows the question.

A task's `WindowConverter` decides what else the records hold.
"""

import abc
import collections
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from shardmill.features.layout import B_SIZE, B_START, base_schema, lay_out, too_short
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Bools, Ids, Ints, compiled
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Tokens, offsets_from_lengths
from shardmill.tokenization.template import Template

Input = TypeVar("Input", contravariant=True)
Columns = dict[str, NDArray[Any]]

NO_SPAN = (-1, -1)
NOT_PLACED = "answer_not_placed"


@dataclasses.dataclass(frozen=True)
class WindowShape:
    max_seq_length: int
    doc_stride: int
    max_query_length: int


@dataclasses.dataclass(frozen=True)
class Windows:
    """The sliding windows of a batch of questions.

    `ids` holds the passages' tokens and then the questions'. `origins` has a row for each passage
    token, which locates it in the original text.

    The other arrays have a row for each window. `questions` is its question's index, and `numbers`
    its index among that question's windows. `passage_sizes` is the whole passage's length, and
    `lost` counts the tokens truncated from the question. `positions` holds the answer's first and
    last token, or 0. `firsts` is the position of the first passage token, and `rooms` the most that
    would fit. The task's converter may use `kinds` and `keys` as it likes.
    """

    ids: Ids
    origins: Ints
    segments: Ints
    questions: Ints
    numbers: Ints
    passage_sizes: Ints
    lost: Ints
    positions: Ints
    kinds: Ints
    keys: Ints
    firsts: Ints
    rooms: Ints

    def __len__(self) -> int:
        return len(self.questions)

    @classmethod
    def cut(
        cls,
        questions: Tokens,
        passages: Tokens,
        origins: Ints,
        passage_of: Ints,
        answers: Ints,
        window_shape: WindowShape,
        template: Template,
    ) -> Self:
        """Cuts each question's passage into windows.

        `answers` has each answer's first and last token in its passage, or `NO_SPAN`. Even an empty
        passage gets a window, so that its question gets a prediction.
        """
        question_size = np.diff(questions.bounds)
        if (shared := window_shape.max_seq_length - template.pair_size) < 2:
            raise too_short(window_shape.max_seq_length, template.pair_size + 2)
        kept = np.minimum(question_size, min(window_shape.max_query_length, shared - 1))
        sizes = np.diff(passages.bounds)
        room = shared - kept
        step = np.minimum(room, window_shape.doc_stride)
        counts = 1 + np.maximum(0, -((room - sizes[passage_of]) // step))

        question_of = np.repeat(np.arange(len(counts)), counts)
        numbers = np.arange(len(question_of)) - offsets_from_lengths(counts)[question_of]
        first, passage = numbers * step[question_of], passage_of[question_of]
        size = np.minimum(room[question_of], sizes[passage] - first)
        a_starts = len(passages.ids) + questions.bounds[question_of]
        segments = np.stack(
            [a_starts, kept[question_of], passages.bounds[passage] + first, size], axis=1
        )
        within = answers[question_of] - first[:, None]
        holds = (within[:, 0] >= 0) & (within[:, 1] < size)
        firsts = kept[question_of] + template.before_b
        return cls(
            np.concatenate([passages.ids, questions.ids]),
            origins,
            segments,
            question_of,
            numbers,
            sizes[passage],
            (question_size - kept)[question_of],
            (within + firsts[:, None]) * holds[:, None],
            holds.astype(np.int64),
            np.zeros(len(question_of), np.int64),
            firsts,
            room[question_of],
        )

    def select(self, which: slice | Bools) -> Self:
        ids, origins, *by_window = vars(self).values()
        return type(self)(ids, origins, *(column[which] for column in by_window))

    @property
    def hold_answer(self) -> Bools:
        return self.positions[:, 0] > 0

    def in_passage(self, length: int) -> Bools:
        """Returns a mask of the positions in each window that hold passage tokens."""
        first, shown = np.array([self.firsts, self.segments[:, B_SIZE]], np.int32)[..., None]
        places = np.arange(length, dtype=np.int32)
        return np.asarray((places >= first) & (places < first + shown))

    def max_context(self, window_shape: WindowShape) -> Bools:
        """Marks the passage tokens that have more context here than in any other window."""
        length, stride = window_shape.max_seq_length, window_shape.doc_stride
        by_window = self.numbers, self.passage_sizes, self.firsts, self.rooms
        return _max_context(self.segments, *by_window, length, stride)

    def count_unreachable_answers(self, answers: Ints) -> int:
        """Counts the `answers`, as passed to `cut`, that no single window contains in full."""
        return int(np.sum(answers[:, 0] >= 0)) - len(np.unique(self.questions[self.hold_answer]))

    def spread_origins(self, length: int, fill: int) -> Ints:
        """Returns the `origins` at each position of each window, and `fill` outside the passage."""
        spread = np.full((len(self), length, self.origins.shape[1]), fill, np.int64)
        sizes = self.segments[:, B_SIZE]
        shifts = np.repeat(self.segments[:, B_START] - offsets_from_lengths(sizes)[:-1], sizes)
        spread[self.in_passage(length)] = self.origins[shifts + np.arange(len(shifts))]
        return spread


class QuestionIssue(NamedTuple):
    """Why the input at index `place` was dropped or repaired."""

    place: int
    reason: str
    detail: str

    def as_kept(self) -> "QuestionIssue":
        """Returns this issue as a note on a kept question, which training would have dropped."""
        return QuestionIssue(self.place, NOT_PLACED, self.detail)


@dataclasses.dataclass
class ConvertedQuestions:
    """A converter's output for some inputs. `entries` describe the used ones, for scoring."""

    windows: Windows
    entries: list[dict[str, Any]]
    dropped: list[QuestionIssue]
    repaired: list[QuestionIssue]
    counts: collections.Counter[str]

    def __post_init__(self) -> None:
        """Renumbers the questions that have windows from 0, and adds window counts to `entries`."""
        _, questions, counts = np.unique(
            self.windows.questions, return_inverse=True, return_counts=True
        )
        self.windows = dataclasses.replace(self.windows, questions=questions)
        self.counts["inputs_used"] = len(counts)
        for entry, count in zip(self.entries, counts.tolist(), strict=False):
            entry["windows"] = count

    def lines(self) -> Iterator[bytes]:
        """Yields the entries as JSON lines. A context equal to the previous one is omitted."""
        context = None
        for entry in self.entries:
            fields = {
                key: value for key, value in entry.items() if (key, value) != ("context", context)
            }
            context = entry.get("context")
            # A lone surrogate, which UTF-8 cannot encode, is written as its JSON escape.
            yield f"{json.dumps(fields, ensure_ascii=False)}\n".encode(errors="backslashreplace")


@dataclasses.dataclass(frozen=True)
class WindowConverter(abc.ABC, Generic[Input]):
    """Converts one kind of question to records. Training records have fewer features."""

    window_shape: WindowShape

    @abc.abstractmethod
    def cut(
        self, inputs: Sequence[Input], tokenizer: Tokenizer, training: bool
    ) -> ConvertedQuestions:
        """Tokenizes the inputs and cuts them into windows. It drops inputs only if `training`."""

    @abc.abstractmethod
    def _features(self, training: bool) -> Schema: ...

    @abc.abstractmethod
    def _columns(self, windows: Windows, first_window: int, training: bool) -> Columns: ...

    def schema(self, training: bool) -> Schema:
        length = self.window_shape.max_seq_length
        return (
            *base_schema(length),
            Feature("start_positions", "int64", (), "The answer's first token, or 0."),
            Feature("end_positions", "int64", (), "Its last. Both are 0 unless all of it is here."),
            Feature("question_index", "int64", (), "The question's number among those used."),
            *self._features(training),
        )

    def batch(
        self, windows: Windows, before: tuple[int, int], tokenizer: Tokenizer, training: bool
    ) -> Batch:
        """Builds the examples of `windows`.

        `before` holds the number of the split's questions that precede this call of `cut`, and the
        number of its windows that precede `windows`.
        """
        length = self.window_shape.max_seq_length
        columns, lengths = lay_out(windows.ids, windows.segments, length, tokenizer.template)
        columns |= {
            "start_positions": windows.positions[:, 0],
            "end_positions": windows.positions[:, 1],
            "question_index": before[0] + windows.questions,
            **self._columns(windows, before[1], training),
        }
        counts = {"examples_with_answer": int(windows.hold_answer.sum())}
        return Batch(columns, lengths, counts | truncation_counts(windows.lost))


@dataclasses.dataclass(frozen=True)
class WindowExamples:
    """The examples from one call of `cut`, numbered from 0 and with the evaluation features."""

    converter: WindowConverter[Any]
    windows: Windows
    tokenizer: Tokenizer

    def __len__(self) -> int:
        return len(self.windows)

    def batch(self, start: int, stop: int) -> Batch:
        chosen = self.windows.select(slice(start, stop))
        return self.converter.batch(chosen, (0, start), self.tokenizer, training=False)


def token_counts(
    questions: Tokens, passages: Tokens, passage_of: Ints, used: Bools, unk_id: int
) -> Mapping[str, int]:
    """Counts the tokens of the `used` questions, counting a passage once for each question."""
    counts: collections.Counter[str] = collections.Counter()
    for tokens, which in ((questions, used), (passages, passage_of[used])):
        unknown = np.searchsorted(np.flatnonzero(tokens.ids == unk_id), tokens.bounds)
        counts.update(
            input_tokens=int(np.diff(tokens.bounds)[which].sum()),
            unknown_tokens=int(np.diff(unknown)[which].sum()),
            words=tokens.words,
            stripped_words=tokens.stripped_words,
        )
    return counts


@compiled
def _max_context(
    segments: Ints, numbers: Ints, sizes: Ints, firsts: Ints, rooms: Ints, length: int, stride: int
) -> Bools:
    """Flags each token in the window where it has the most context, as BERT does.

    That is the window where the token's shorter side is longest. Ties go to the first.
    """
    marks = np.zeros((len(numbers), length), np.bool_)
    for window in range(len(numbers)):
        number, size, room = numbers[window], sizes[window], rooms[window]
        step = min(room, stride)
        last = max(0, -((room - size) // step))
        for place in range(segments[window, B_SIZE]):
            token, best, best_score = number * step + place, -1, -1.0
            for other in range(max(0, (token - room) // step + 1), min(last, token // step) + 1):
                left, width = token - other * step, min(room, size - other * step)
                score = min(left, width - 1 - left) + 0.01 * width
                if score > best_score:
                    best, best_score = other, score
            marks[window, firsts[window] + place] = best == number
    return marks
