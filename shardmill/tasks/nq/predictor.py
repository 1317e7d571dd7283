"""Answers questions about a page. A plain context's paragraphs are the long answer candidates."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from shardmill.config.inference import RawPredictionConfig
from shardmill.files.inputs import InputFile
from shardmill.prediction.instances import require_question
from shardmill.prediction.predictor import Prediction
from shardmill.prediction.span_predictor import SpanPredictor
from shardmill.readers.chunks import Inputs
from shardmill.tasks.nq import answers
from shardmill.tasks.nq.config import MAX_CONTEXTS
from shardmill.tasks.nq.examples import NqConverter, Page, Span
from shardmill.tasks.nq.model import NqModel
from shardmill.tasks.nq.reader import NqFile
from shardmill.tokenization.batches import Texts
from shardmill.training.span_model import QuestionWindows
from shardmill.training.spans import Entry, Window

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")


@dataclasses.dataclass(frozen=True)
class _Params:
    max_contexts: int = MAX_CONTEXTS


class NqPredictor(SpanPredictor[NqModel, tuple[str, str]]):
    answer_files = answers.FILES

    def converter(self) -> NqConverter:
        return NqConverter(self.window_shape, self.model.spec.params(_Params).max_contexts)

    def open_file(self, file: InputFile, config: RawPredictionConfig) -> NqFile:
        return NqFile.open(file)

    def parse_instance(self, instance: dict[str, Any]) -> tuple[str, str]:
        return require_question(instance), instance["context"]

    def predict(self, instances: Sequence[tuple[str, str]]) -> Iterator[Prediction]:
        """The model's spans count words. These predictions count the context's characters."""
        pages, places = zip(*itertools.starmap(_as_page, instances), strict=True)
        most = self.converter().max_contexts - 1
        rows = zip(instances, pages, places, self.run_questions(pages), strict=True)
        for (_, context), page, edges, (entry, windows) in rows:
            best = answers.best_answer(entry, windows, self.model.search)
            long = _located(best["long_answer"], edges, context)
            short = [_located(span, edges, context) for span in best["short_answers"]]
            yield (short[0] if short else long) | {
                "long_answer": long,
                "yes_no_answer": best["yes_no_answer"],
                "score": best["long_answer_score"],
                "paragraphs_left_out": max(0, len(page.candidates) - most),
            }

    def predict_chunk(self, parsed: Inputs[Page]) -> Iterator[tuple[int, Prediction]]:
        for page, found in zip(parsed.inputs, self.run_questions(parsed.inputs), strict=True):
            yield page.line, answers.best_answer(*found, self.model.search)

    def split_row(
        self, entry: Entry, windows: Sequence[Window], negatives: bool | None
    ) -> Prediction:
        made = answers.best_answer(entry, windows, self.model.search)
        return {"question": entry["question"], **made, "annotations": entry["annotations"]}

    def write_answers(
        self, questions: QuestionWindows, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:

        found = (answers.best_answer(*question, self.model.search) for question in questions)
        return answers.write(found, *streams)


def _as_page(question: str, context: str) -> tuple[Page, list[tuple[int, int]]]:
    """Also returns each word's characters in the context. A tag has none."""
    words, edges, candidates = list[str](), list[tuple[int, int]](), []
    breaks = [0, *(found.end() for found in _PARAGRAPH_BREAK.finditer(context)), len(context)]
    for start, stop in itertools.pairwise(breaks):
        if own := [found.span() for found in re.compile(r"\S+").finditer(context, start, stop)]:
            candidates.append(Span(len(words), len(words) + len(own) + 1))
            words += ["<P>", *(context[a:b] for a, b in own)]
            edges += [(own[0][0], own[0][0]), *own]
    html = np.array([a == b for a, b in edges], np.bool_)
    spans, no_bytes = np.array(candidates, np.int64).reshape(-1, 4), np.empty((0, 2), np.int64)
    top_level = np.ones(len(spans), np.bool_)
    return Page("", 0, question, Texts.of(words), html, no_bytes, spans, top_level), edges


def _located(span: dict[str, int], edges: Sequence[tuple[int, int]], text: str) -> dict[str, Any]:
    if span["start_token"] < 0:
        return {"answer": "", "start": None, "end": None}
    start, end = edges[span["start_token"]][0], edges[span["end_token"] - 1][1]
    return {"answer": text[start:end], "start": start, "end": end}
