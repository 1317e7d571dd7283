"""NHNet's examples. The headline's features have the suffix `a`, and the articles' `b` onwards."""

import dataclasses
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.features.layout import base_schema, lay_out
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.text_pairs import TextPairs
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Ints
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, as_array, offsets_from_lengths

HEADLINE = "a"
SNIPPET_BYTES = 4096
_DASHES = "|-\u2013\u2014"


@dataclasses.dataclass(frozen=True)
class Story:
    """A headline with the texts of its `articles`, or else with their `urls`."""

    line: int
    headline: str
    articles: Sequence[str]
    urls: Sequence[str] = ()

    def without_leaks(self) -> Self:
        """Removes the headline wherever it starts a line, and drops articles that become empty."""
        if not (target := _normalized(self.headline)):
            return self
        texts = (
            "\n".join(
                kept
                for line in text.split("\n")
                if (kept := _strip_headline(target, line)) is not None
            )
            for text in self.articles
        )
        return dataclasses.replace(self, articles=[text for text in texts if text.strip()])


def _strip_headline(target: str, line: str) -> str | None:
    """Returns a line without a leading headline, or None if it holds nothing else.

    A line whose first sentence continues past the headline is returned unchanged.
    """
    count = target.count(" ") + 1
    words = line.split(None, count)
    if _normalized(" ".join(words[:count])) != target:
        return line
    if len(words) <= count:
        return None
    apart = words[count - 1].endswith((*".:!?*",)) or words[count][0] in _DASHES
    return words[count].lstrip(f"{_DASHES} ") if apart else line


def _normalized(line: str) -> str:
    return " ".join(line.casefold().split()).strip(" .:!?*\"'")


def article_letters(count: int) -> str:
    return string.ascii_lowercase[1 : 1 + count]


@dataclasses.dataclass(frozen=True)
class StoryShape:
    len_title: int
    len_passage: int
    max_num_articles: int

    @property
    def lengths(self) -> dict[str, int]:
        """The sequence length for each feature suffix."""
        letters = article_letters(self.max_num_articles)
        return {HEADLINE: self.len_title} | dict.fromkeys(letters, self.len_passage)

    def schema(self) -> Schema:
        snippet = Feature("text_snippet", "string", (1,), f"Its first {SNIPPET_BYTES:,} bytes.")
        lettered = (
            dataclasses.replace(feature, name=f"{feature.name}_{letter}")
            for letter, length in self.lengths.items()
            for feature in (*base_schema(length), snippet)
        )
        counted = "The story's number in its split, from 0, counting dropped ones."
        return (*lettered, Feature("example_id", "int64", (), counted))


def tokenize_stories(
    stories: Sequence[Story], shape: StoryShape, tokenizer: Tokenizer
) -> tuple[dict[str, NDArray[Any]], dict[str, int]]:
    """Returns the arrays of `HeadlineExamples`, and token counts. Missing articles are empty."""
    arrays: dict[str, NDArray[Any]] = {}
    counts = dict.fromkeys(("words", "stripped_words", "input_tokens", "unknown_tokens"), 0)
    spare = (
        tokenizer.template.single_size
        - tokenizer.enclosing_template("prepare_headlines").single_size
    )
    for place, (letter, length) in enumerate(shape.lengths.items()):
        texts = Texts.of(own := [_text_at(story, place) for story in stories])
        pairs, words = TextPairs.tokenize(texts, None, tokenizer, length + spare)
        words |= {
            "input_tokens": int(pairs.totals.sum()),
            "unknown_tokens": int(pairs.unknown.sum()),
        }
        counts = {name: count + words[name] for name, count in counts.items()}
        snippets = list(map(_snippet, own))
        arrays |= {
            f"{letter}.ids": pairs.ids,
            f"{letter}.bounds": offsets_from_lengths(pairs.sizes[:, 0]),
            f"{letter}.totals": pairs.totals,
            f"{letter}.text": as_array(b"".join(snippets)),
            f"{letter}.text_bounds": offsets_from_lengths(list(map(len, snippets))),
        }
    return arrays, counts


def _text_at(story: Story, place: int) -> str:
    if not place:
        return story.headline
    return story.articles[place - 1] if place <= len(story.articles) else ""


def _snippet(text: str) -> bytes:
    data = text[:SNIPPET_BYTES].encode(errors="replace")
    if len(data) <= SNIPPET_BYTES:
        return data
    return data[:SNIPPET_BYTES].decode(errors="ignore").encode()


@dataclasses.dataclass(frozen=True)
class HeadlineExamples:
    """The examples for some `rows` of the arrays that `tokenize_stories` made."""

    arrays: Mapping[str, NDArray[Any]]
    example_ids: Ints
    rows: range
    shape: StoryShape
    tokenizer: Tokenizer

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, start: int, stop: int) -> Batch:
        rows = np.asarray(self.rows[start:stop])
        columns: dict[str, NDArray[Any]] = {"example_id": self.example_ids[rows]}
        template = self.tokenizer.enclosing_template("prepare_headlines")
        lengths, lost = np.zeros((2, len(rows)), np.int64)
        for letter, length in self.shape.lengths.items():
            ids, bounds, totals = (
                self.arrays[f"{letter}.{n}"] for n in ("ids", "bounds", "totals")
            )
            sizes = bounds[rows + 1] - bounds[rows]
            segments = np.stack([bounds[rows], sizes, 0 * sizes, 0 * sizes], axis=1)
            own, tokens = lay_out(ids, segments, length, template)
            own["text_snippet"] = np.array(list(self._snippets(letter, rows)), np.bytes_)
            columns |= {f"{name}_{letter}": column for name, column in own.items()}
            lengths, lost = lengths + tokens, lost + totals[rows] - sizes
        return Batch(columns, lengths, truncation_counts(lost))

    def _snippets(self, letter: str, rows: Ints) -> Iterator[bytes]:
        text, bounds = self.arrays[f"{letter}.text"], self.arrays[f"{letter}.text_bounds"]
        data, spans = text.data, zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True)
        return (data[start:end].tobytes() for start, end in spans)
