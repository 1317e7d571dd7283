"""Turns instances into each task's inputs, and its replies into predictions."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.features.blanks import BlankExamples, blanks_schema
from shardmill.features.headlines import Story
from shardmill.features.natural_questions import Page, Span
from shardmill.features.squad import Question
from shardmill.features.tables import inputs as tables
from shardmill.tokenization.base import MASK
from shardmill.tokenization.batches import Texts
from shardmill.training.answers.table_scores import described
from shardmill.training.predicting.asking import Asker
from shardmill.training.serving.instances import Instance
from shardmill.training.tasks.base import Labelling, Task
from shardmill.training.tasks.headlines import Headlines
from shardmill.training.tasks.natural_questions import NaturalQuestions
from shardmill.training.tasks.pretraining import Pretraining
from shardmill.training.tasks.squad import Squad
from shardmill.training.tasks.tables import TableTask

Predictions = Iterator[dict[str, Any]]
"""One for each instance. One that cannot be answered has only an `error`."""

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")


def predictions_for(asker: Asker, task: Task, instances: Sequence[Instance]) -> Predictions:
    if isinstance(task, TableTask):
        return _about_tables(asker, task, instances)
    if isinstance(task, Squad):
        return _from_contexts(asker, task, instances)
    if isinstance(task, NaturalQuestions):
        return _from_pages(asker, task, instances)
    if isinstance(task, Headlines):
        return asker.stories(task, [Story(0, "", one.articles) for one in instances])
    if isinstance(task, Pretraining):
        return _filled_in(asker, instances)
    assert isinstance(task, Labelling)
    first, second = Texts.of(one.text for one in instances), Texts.of(i.second for i in instances)
    return asker.texts(task, first, second)


def _about_tables(asker: Asker, task: TableTask, instances: Sequence[Instance]) -> Predictions:
    conversations = [
        tables.Conversation("", one.table, [tables.Question("", one.text, 0)])
        for one in instances
        if one.table
    ]
    return (dict(described(*pair)) for pair in asker.tables(task, conversations))


def _from_contexts(asker: Asker, task: Squad, instances: Sequence[Instance]) -> Predictions:
    questions = [Question("", 0, one.text, one.second, None, None) for one in instances]
    for entry, windows in asker.questions(task, questions):
        best = task.answer(entry, windows)
        start = best["answer_start"] if best["text"] else None
        end = None if start is None else start + len(best["text"])
        probability = round(best["probability"], 6)
        yield {"answer": best["text"], "start": start, "end": end, "probability": probability}


def _from_pages(asker: Asker, task: NaturalQuestions, instances: Sequence[Instance]) -> Predictions:
    """A context's paragraphs are its candidates. Spans count words, and answers characters."""
    pages, places = zip(*map(_as_page, instances), strict=True)
    asked = asker.questions(task, pages)
    most = task.recipe(asker.length).max_contexts - 1
    for instance, page, edges, (entry, windows) in zip(
        instances, pages, places, asked, strict=True
    ):
        made = task.answer(entry, windows)
        long = _located(made["long_answer"], edges, instance.second)
        short = [_located(span, edges, instance.second) for span in made["short_answers"]]
        yield (short[0] if short else long) | {
            "long_answer": long,
            "yes_no_answer": made["yes_no_answer"],
            "score": made["long_answer_score"],
            "paragraphs_left_out": max(0, len(page.candidates) - most),
        }


def _as_page(instance: Instance) -> tuple[Page, list[tuple[int, int]]]:
    """Also returns each word's characters in the context. A tag has none."""
    words, edges, candidates, context = list[str](), list[tuple[int, int]](), [], instance.second
    breaks = [0, *(found.end() for found in _PARAGRAPH_BREAK.finditer(context)), len(context)]
    for start, stop in itertools.pairwise(breaks):
        if own := [found.span() for found in re.compile(r"\S+").finditer(context, start, stop)]:
            candidates.append(Span(len(words), len(words) + len(own) + 1))
            words += ["<P>", *(context[a:b] for a, b in own)]
            edges += [(own[0][0], own[0][0]), *own]
    html = np.array([a == b for a, b in edges], np.bool_)
    spans, no_bytes = np.array(candidates, np.int64).reshape(-1, 4), np.empty((0, 2), np.int64)
    top_level = np.ones(len(spans), np.bool_)
    return Page("", 0, instance.text, Texts.of(words), html, no_bytes, spans, top_level), edges


def _located(span: dict[str, int], edges: Sequence[tuple[int, int]], text: str) -> dict[str, Any]:
    if span["start_token"] < 0:
        return {"answer": "", "start": None, "end": None}
    start, end = edges[span["start_token"]][0], edges[span["end_token"] - 1][1]
    return {"answer": text[start:end], "start": start, "end": end}


def _filled_in(asker: Asker, instances: Sequence[Instance]) -> Predictions:
    tokenizer, left = asker.tokenizer, iter(instances)
    texts = [one.text for one in instances], [one.second for one in instances]
    examples = BlankExamples(*texts, asker.length, tokenizer)
    for outputs in asker.inference.run_examples(examples, blanks_schema(asker.length)):
        for row, instance in zip(range(len(outputs["embedding"])), left, strict=False):
            written = instance.text.count(MASK) + instance.second.count(MASK)
            if not written:
                yield {"embedding": [float(str(value)) for value in outputs["embedding"][row]]}
            elif np.count_nonzero(outputs["masked_lm_positions"][row]) < written:
                yield {"error": f"a {MASK} lies beyond the {asker.length} tokens that are read"}
            else:
                ranked = (outputs[name][row, :written].tolist() for name in ("guesses", "chances"))
                masks = [
                    [
                        {"token": tokenizer.spell([token]).strip(), "probability": round(chance, 6)}
                        for token, chance in zip(*pair, strict=True)
                    ]
                    for pair in zip(*ranked, strict=True)
                ]
                yield {"masks": masks}
