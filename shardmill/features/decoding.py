"""Turns a record's ids back into text. The record may be damaged, so nothing in it is trusted."""

import dataclasses
import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from shardmill.features.layout import BASE_FEATURES
from shardmill.tokenization.base import Tokenizer

RecordValues = Mapping[str, Sequence[Any]]
"""A record's features, each as a flat list."""

MASKED, ANSWER, UNKNOWN = "masked", "answer", "unknown"


@dataclasses.dataclass(frozen=True)
class TextSpan:
    """A span of decoded text. If `MASKED`, `text` is what the model sees, `target` the original."""

    text: str
    mark: str | None = None
    target: str | None = None


TextSpans = list[TextSpan]


@dataclasses.dataclass(frozen=True)
class DecodedRecord:
    """A record as text. `table` has the header row first, followed by the data rows."""

    tokens: int
    facts: dict[str, Any]
    segments: dict[str, TextSpans]
    table: list[list[TextSpans]] | None = None


class TokenDecoder:
    """Decodes parts of one record, and marks its masked, unknown and `answer` tokens."""

    def __init__(
        self, values: RecordValues, tokenizer: Tokenizer, answer: Container[int] = ()
    ) -> None:
        self._values, self._ids = values, values["input_ids"]
        self._tokenizer, self._answer = tokenizer, answer
        masks = (values.get(f"masked_lm_{name}", ()) for name in ("positions", "ids", "weights"))
        self._targets = {
            position: original for position, original, used in zip(*masks, strict=False) if used
        }

    def used_positions(self) -> list[int]:
        return [n for n, used in enumerate(self._values["input_mask"][: len(self._ids)]) if used]

    def segments(
        self, titles: Sequence[str] = (), skipped: Container[int] = ()
    ) -> dict[str, TextSpans]:
        """Returns the first and the second segment by their titles, without special tokens."""
        template, used = self._tokenizer.template, self.used_positions()
        specials, types = template.special_ids, self._values["segment_ids"]
        if not template.second_segment and template.middle and not any(types):
            closing = (n for n in used[1:] if self._ids[n] == template.middle[0])
            end = next(closing, len(used))
            types = [n > end for n in used]
        segments: list[list[int]] = [[], []]
        for position, segment in zip(used, types, strict=False):
            if position not in skipped and (
                position in self._targets or self._ids[position] not in specials
            ):
                segments[segment > 0].append(position)
        titles = titles or (("A", "B") if segments[1] else ("text",))
        return {
            title: self.passage(positions)
            for title, positions in zip(titles, segments, strict=False)
        }

    def passage(self, positions: Sequence[int]) -> TextSpans:
        """Decodes the tokens at `positions` into spans. Spaces around a mark stay unmarked."""
        decode, spans = self._tokenizer.decode, list[TextSpan]()
        for mark, group in itertools.groupby(positions, self._mark):
            run = list(group)
            text = decode(self._ids[position] for position in run)
            original = (
                decode(self._targets[position] for position in run) if mark == MASKED else text
            )
            if not spans:
                text, original = text.lstrip(), original.lstrip()
            if mark and original.startswith(" "):
                spans.append(TextSpan(" "))
            target = original.strip() if mark == MASKED else None
            spans.append(TextSpan(text.strip() if mark else text, mark, target))
        return spans

    def _mark(self, position: int) -> str | None:
        if position in self._targets:
            return MASKED
        if position in self._answer:
            return ANSWER
        return UNKNOWN if self._ids[position] == self._tokenizer.unk_id else None


def texts_in(batch: Mapping[str, Any], row: Any, tokenizer: Tokenizer) -> dict[str, str]:
    """Returns the `text` of one row of a batch, and its `text_pair` if it has one."""
    decoder = TokenDecoder({name: batch[name][row].tolist() for name in BASE_FEATURES}, tokenizer)
    segments = decoder.segments(("text", "text_pair")).items()
    return {
        k: "".join(span.text for span in spans) for k, spans in segments if spans or k == "text"
    }


def first_value(values: RecordValues, name: str) -> Any:
    return next(iter(values.get(name, ())), None)


def named_fact(
    title: str, values: RecordValues, feature: str, names: Sequence[str] | None
) -> Iterator[tuple[str, Any]]:
    """Yields `title` with the name of the id in `feature`, or with the id if it has no name."""
    if (number := first_value(values, feature)) is not None:
        known = isinstance(number, int) and names and 0 <= number < len(names)
        yield title, names[number] if names and known else number
