"""Cuts sentences into windows that overlap. Each token belongs to exactly one of them."""

from typing import NamedTuple, Self

import numpy as np

from shardmill.features.layout import base_schema, lay_out, too_short
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Ints
from shardmill.tasks.tagging.tokens import TaggedTokens
from shardmill.tokenization.batches import offsets_from_lengths
from shardmill.tokenization.template import Template


def tagging_schema(length: int) -> Schema:
    return (
        *base_schema(length),
        Feature(
            "label_ids",
            "int64",
            (length,),
            "The tag's place in the manifest's `labels`, or 0 without `label_mask`.",
        ),
        Feature(
            "label_mask",
            "int64",
            (length,),
            "1 where a tag is learnt: on the first token of a word, in one window.",
        ),
        Feature(
            "word_mask",
            "int64",
            (length,),
            "1 on those of them that open a word of the file, and are scored.",
        ),
        Feature("example_id", "int64", (), "The sentence's number in its split, from 0."),
        Feature("window", "int64", (), "The window's number in its sentence, from 0."),
    )


class Windows(NamedTuple):
    """A window has `sizes` tokens from `starts` on, and answers for `firsts` up to `stops`."""

    sentences: Ints
    numbers: Ints
    starts: Ints
    sizes: Ints
    firsts: Ints
    stops: Ints

    @classmethod
    def cut(cls, bounds: Ints, length: int, stride: int | None, template: Template) -> Self:
        """Two windows divide the tokens that they share in the middle."""
        if (room := length - template.single_size) < 2:
            raise too_short(length, template.single_size + 2)
        shared = room // 4 if stride is None else min(stride, room - 1)
        counts = np.maximum(1, -(-(np.diff(bounds) - shared) // (room - shared)))
        sentences = np.repeat(np.arange(len(counts)), counts)
        numbers = np.arange(len(sentences)) - offsets_from_lengths(counts)[sentences]
        starts, ends = bounds[sentences] + numbers * (room - shared), bounds[sentences + 1]
        firsts = starts + (numbers > 0) * (shared // 2)
        stops = np.append(firsts, bounds[-1])[1:]
        return cls(sentences, numbers, starts, np.minimum(room, ends - starts), firsts, stops)

    def tokens_of(self, rows: slice, length: int, template: Template) -> Ints:
        """Returns the token that each position of these windows answers for, or else -1."""
        tokens = self.starts[rows, None] + np.arange(length) - len(template.prefix)
        return np.where(
            (self.firsts[rows, None] <= tokens) & (tokens < self.stops[rows, None]), tokens, -1
        )


class TaggingExamples:
    """The examples of some `rows` of the windows. `label_ids` has the id of each of the `tags`."""

    def __init__(
        self,
        tokens: TaggedTokens,
        windows: Windows,
        rows: range,
        length: int,
        template: Template,
        label_ids: Ints,
        first_id: int = 0,
    ) -> None:
        self._ids, self._windows, self._rows = tokens.ids, windows, rows
        self._length, self._template, self._first_id = length, template, first_id
        by_token = {
            "label_ids": label_ids[tokens.tags] * tokens.starts,
            "label_mask": tokens.starts,
            "word_mask": tokens.words,
        }
        self._by_token = {name: np.pad(column, (0, 1)) for name, column in by_token.items()}

    def __len__(self) -> int:
        return len(self._rows)

    def batch(self, start: int, stop: int) -> Batch:
        windows, rows = self._windows, slice(self._rows.start + start, self._rows.start + stop)
        zeros = np.zeros(stop - start, np.int64)
        segments = np.stack([windows.starts[rows], windows.sizes[rows], zeros, zeros], axis=1)
        columns, lengths = lay_out(self._ids, segments, self._length, self._template)
        tokens = windows.tokens_of(rows, self._length, self._template)
        columns |= {name: column[tokens] for name, column in self._by_token.items()}
        columns |= {
            "example_id": self._first_id + windows.sentences[rows],
            "window": windows.numbers[rows],
        }
        return Batch(columns, lengths, truncation_counts(zeros))
