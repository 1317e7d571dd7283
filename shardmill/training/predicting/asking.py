"""The one way from raw inputs to a model's replies, through the code that makes training data."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shardmill.config.tables import SQA
from shardmill.errors import ShardmillError
from shardmill.features.classification import (
    ClassificationExamples,
    TextPairs,
    classification_schema,
)
from shardmill.features.headlines import HeadlineExamples, Shape, Story, tokenize_stories
from shardmill.features.schema import Examples, Schema
from shardmill.features.tables.cells import EMPTY, with_empty
from shardmill.features.tables.converting import Rules, convert
from shardmill.features.tables.inputs import Conversation
from shardmill.features.tables.questions import QuestionExamples, question_schema
from shardmill.features.windows import WindowExamples
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts
from shardmill.training.answers.spans import Entry, Window, by_question
from shardmill.training.answers.table_scores import Reply, replies_to
from shardmill.training.inference import Inference
from shardmill.training.tasks.answering import Answering
from shardmill.training.tasks.base import Labelling
from shardmill.training.tasks.headlines import Headlines
from shardmill.training.tasks.tables import TableTask


@dataclasses.dataclass(frozen=True)
class Asker:
    """`length` is that of an example. Replies come in the order of the inputs."""

    tokenizer: Tokenizer
    inference: Inference
    length: int

    def texts(
        self, task: Labelling, first: Texts, second: Texts | None
    ) -> Iterator[dict[str, Any]]:
        pairs, _ = TextPairs.tokenize(first, second, self.tokenizer, self.length)
        zeros = np.zeros(len(first), np.int64)
        examples = ClassificationExamples(pairs, zeros, zeros, self.length, self.tokenizer)
        schema = classification_schema(self.length, regression=False)
        return self._unnumbered(task, examples, schema)

    def stories(self, task: Headlines, stories: Sequence[Story]) -> Iterator[dict[str, Any]]:
        shape = Shape(task.spec.len_title or 0, self.length, task.spec.articles_read)
        arrays, _ = tokenize_stories(stories, shape, self.tokenizer)
        zeros, rows = np.zeros(len(stories), np.int64), range(len(stories))
        examples = HeadlineExamples(arrays, zeros, rows, shape, self.tokenizer)
        return self._unnumbered(task, examples, shape.schema())

    def _unnumbered(
        self, task: Labelling, examples: Examples, schema: Schema
    ) -> Iterator[dict[str, Any]]:
        for outputs in self.inference.run_examples(examples, schema):
            for made in task.predictions(outputs, self.tokenizer):
                del made["example_id"]
                yield made

    def questions(
        self, task: Answering, inputs: Sequence[Any]
    ) -> Iterator[tuple[Entry, list[Window]]]:
        recipe = task.recipe(self.length)
        cut = recipe.cut(inputs, self.tokenizer, training=False)
        examples = WindowExamples(recipe, cut.windows, self.tokenizer)
        return by_question(self.inference.run_examples(examples, recipe.schema(False)), cut.entries)

    def tables(
        self, task: TableTask, conversations: Sequence[Conversation]
    ) -> Iterator[tuple[Entry, Reply | None]]:
        length, tokenizer = self.length, with_empty(self.tokenizer)
        if tokenizer.vocab_size > task.spec.encoder.vocab_size:
            raise ShardmillError(f"The model's vocabulary has no {EMPTY}. Use TAPAS's own.")
        rules = Rules(task.spec.objective or SQA, length, drop_rows=True, training=False)
        converted = convert(conversations, rules, tokenizer)
        examples = QuestionExamples(converted.arrays, length, tokenizer)
        entries = itertools.accumulate(converted.entries(), lambda before, own: before | own)
        schema = question_schema(length, training=False)
        return replies_to(entries, self.inference.run_examples(examples, schema))
