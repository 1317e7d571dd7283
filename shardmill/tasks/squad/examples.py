"""SQuAD's records: a question, a window of its context, and the tokens that cover the answer."""

import bisect
import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from shardmill.errors import BadInput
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
from shardmill.tasks.squad.answer_offsets import locate_answer
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts

_FIRST_UNIQUE_ID = 1_000_000_000


class Answer(msgspec.Struct, frozen=True):
    text: str
    start: int | None


class Question(msgspec.Struct, frozen=True):
    """A question. `answers` is None if unlabelled, and `impossible` if the file does not say."""

    id: str
    line: int
    text: str
    context: str
    answers: Sequence[Answer] | None
    impossible: bool | None


@dataclasses.dataclass(frozen=True)
class SquadConverter(WindowConverter[Question]):
    """Turns questions into windows. Without `negatives`, it skips unanswerable ones' labels.

    Those questions are then neither trained on nor scored.
    """

    negatives: bool = True

    def cut(
        self, inputs: Sequence[Question], tokenizer: Tokenizer, training: bool
    ) -> ConvertedQuestions:
        # A SQuAD 1.1 model cannot abstain, so these are not scored.
        if not (training or self.negatives):
            inputs = [q if q.answers else replace(q, answers=None, impossible=None) for q in inputs]
        contexts: dict[str, int] = {}
        passage_of = np.array([contexts.setdefault(q.context, len(contexts)) for q in inputs], int)
        passages, offsets = tokenizer.encode_passages(list(contexts))
        questions = tokenizer.encode_batch(Texts.of(question.text for question in inputs))
        starts, ends = (edges.data for edges in np.ascontiguousarray(offsets.T))

        spans, faults, repaired = [], [], []
        counts: collections.Counter[str] = collections.Counter()
        bounds, asked = passages.bounds.tolist(), np.diff(questions.bounds).tolist()
        for place, (question, passage) in enumerate(zip(inputs, passage_of.tolist(), strict=True)):
            own = slice(bounds[passage], bounds[passage + 1])
            try:
                if training:
                    self._require_trainable(question, asked[place], own.stop - own.start)
                span, repair = _span_of(question, starts[own], ends[own])
            except BadInput as fault:
                faults.append(QuestionIssue(place, fault.reason, fault.detail))
                span, repair = NO_SPAN, ""
                if training:
                    spans.append(span)
                    continue
            spans.append(span)
            counts[_kind_of(question)] += 1
            if repair:
                repaired.append(QuestionIssue(place, repair, ""))

        answers = np.array(spans, np.int64).reshape(-1, 2)
        origins = offsets[:0] if training else offsets
        windows = Windows.cut(
            questions, passages, origins, passage_of, answers, self.window_shape, tokenizer.template
        )
        used = np.ones(len(inputs), np.bool_)
        used[[fault.place for fault in faults]] = not training
        counts["answers_in_no_window"] = windows.count_unreachable_answers(answers)
        counts.update(token_counts(questions, passages, passage_of, used, tokenizer.unk_id))
        if training:
            return ConvertedQuestions(
                windows.select(used[windows.questions]), [], faults, repaired, counts
            )
        repaired += [fault.as_kept() for fault in faults]
        return ConvertedQuestions(
            windows, [_entry(question) for question in inputs], [], repaired, counts
        )

    def _require_trainable(self, question: Question, asked: int, passage_size: int) -> None:
        for size, part in ((asked, "question"), (passage_size, "context")):
            if not size:
                raise BadInput(f"empty_{part}", f"its {part} has no text")
        if question.answers is None:
            raise BadInput(
                "missing_answer",
                "it has no 'answers' with a 'text', and is_impossible is not true; in nested JSON, "
                "an empty list means unanswerable only with --version_2_with_negative",
            )
        if not self.negatives and _kind_of(question) != "answered":
            raise BadInput("unanswerable", "--version_2_with_negative is false")

    def _features(self, training: bool) -> Schema:
        length = (self.window_shape.max_seq_length,)
        offsets = (
            Feature("token_starts", "int64", length, "The token's first character in the context."),
            Feature("token_ends", "int64", length, "The one after its last. Both are 0 elsewhere."),
            Feature("is_max_context", "int64", length, "1 where no window gives more context."),
        )
        return (
            Feature("unique_ids", "int64", (), "The window's number, from 1,000,000,000."),
            Feature("is_impossible", "int64", (), "1 if this window does not hold the answer."),
            Feature("cls_index", "int64", (), "Always 0."),
            Feature("p_mask", "int64", length, "0 on `[CLS]` and the context, else 1."),
            *(() if training else offsets),
        )

    def _columns(self, windows: Windows, first_window: int, training: bool) -> Columns:
        length = self.window_shape.max_seq_length
        masked = ~windows.in_passage(length)
        masked[:, 0] = False
        columns: Columns = {
            "unique_ids": _FIRST_UNIQUE_ID + first_window + np.arange(len(windows)),
            "is_impossible": ~windows.hold_answer,
            "cls_index": np.zeros(len(windows), np.bool_),
            "p_mask": masked,
        }
        if not training:
            offsets = windows.spread_origins(length, 0)
            columns |= {"token_starts": offsets[..., 0], "token_ends": offsets[..., 1]}
            columns["is_max_context"] = windows.max_context(self.window_shape)
        return columns


def _kind_of(question: Question) -> str:
    """Returns the question's kind of label.

    An empty list of answers alone is `implied`, because it may also be how a file hides its labels.
    """
    if question.impossible:
        return "impossible"
    if question.answers is None:
        return "unlabelled"
    return "answered" if question.answers else "implied"


def _span_of(
    question: Question, starts: memoryview, ends: memoryview
) -> tuple[tuple[int, int], str]:
    """Returns the fewest tokens that cover the first usable answer, and what was repaired."""
    if question.impossible or not question.answers:
        return NO_SPAN, ""
    faults: list[BadInput] = []
    for answer in question.answers:
        try:
            place = locate_answer(question.context, answer.text, answer.start)
            first = bisect.bisect_right(ends, place.start)
            last = bisect.bisect_left(starts, place.end) - 1
            if first > last:
                raise BadInput("empty_answer", "its answer has no tokens")
            return (first, last), "later_answer" if faults else place.repair
        except BadInput as fault:
            faults.append(fault)
    raise faults[0]


def _entry(question: Question) -> dict[str, Any]:
    answers = None if question.answers is None else [answer.text for answer in question.answers]
    return {
        "id": question.id,
        "question": question.text,
        "context": question.context,
        "answers": answers,
    }
