"""Turns a record's ids back into what a person can read. Nothing in the record is trusted."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardmill.config.corpus import UNNAMED
from shardmill.dataset.manifest import Manifest
from shardmill.features.layout import suffixes_in
from shardmill.features.natural_questions import ANSWER_TYPES
from shardmill.features.packing import LENGTHS
from shardmill.features.pretraining import SENTENCE_LABELS
from shardmill.features.tables.cells import MOST_IDS
from shardmill.features.tables.inputs import AGGREGATIONS
from shardmill.tokenization.base import Tokenizer

Values = Mapping[str, Sequence[Any]]
"""A record's features, each as a flat list."""

MASKED, ANSWER, UNKNOWN = "masked", "answer", "unknown"
_TITLES = {
    **dict.fromkeys(("squad", "nq"), ("question", "context")),
    "table_qa": ("question",),
    "table_entailment": ("statement",),
    "table_pretraining": ("text",),
}


@dataclasses.dataclass(frozen=True)
class Span:
    """A `MASKED` span has the text that the model sees, and the `target` that stood there."""

    text: str
    mark: str | None = None
    target: str | None = None


Passage = list[Span]


@dataclasses.dataclass(frozen=True)
class Decoded:
    """`table` has the header, and then the rows."""

    tokens: int
    facts: dict[str, Any]
    segments: dict[str, Passage]
    table: list[list[Passage]] | None = None


def decode(values: Values, header: Manifest, tokenizer: Tokenizer) -> Decoded:
    """`header` is a manifest's top level, or has only the `task`."""
    if header["task"] == "headlines":
        return _story(values, tokenizer)
    if all(name in values for name in LENGTHS):
        return _by_lengths(values, header, tokenizer)
    task, ids = header["task"], values["input_ids"]
    places = [n for n, used in enumerate(values["input_mask"][: len(ids)]) if used]
    speller = _Speller(values, task, tokenizer)
    grid = zip(*(values.get(name, ()) for name in ("row_ids", "column_ids")), strict=False)
    cells = {n: cell for n, cell in enumerate(grid) if cell[1] > 0 and n <= max(places, default=0)}
    segments: list[list[int]] = [[], []]
    for place, segment in zip(places, values["segment_ids"], strict=False):
        is_special = ids[place] in (tokenizer.cls_id, tokenizer.sep_id)
        if place not in cells and (place in speller.targets or not is_special):
            segments[segment > 0].append(place)
    titles = _TITLES.get(task) or (("A", "B") if segments[1] else ("text",))
    return Decoded(
        len(places),
        dict(_facts(values, header)),
        {title: speller.passage(own) for title, own in zip(titles, segments, strict=False)},
        _table(cells, speller) if cells else None,
    )


def _by_lengths(values: Values, header: Manifest, tokenizer: Tokenizer) -> Decoded:
    """Decodes a dynamic or packed record. Several examples get numbers."""
    speller, size = _Speller(values, header["task"], tokenizer), len(values["input_ids"])
    lengths = [(a, b) for a, b in zip(*(values[name] for name in LENGTHS), strict=False) if a > 0]
    labels, facts, segments, end = values.get("next_sentence_labels", ()), dict[str, Any](), {}, 0
    drawn_later = "masked_lm_ids" not in values and header.get("objective") != "nsp"
    for number, (a, b) in enumerate(lengths):
        start, middle, end = end, min(end + a, size), min(end + a + max(b, 0), size)
        tag = f" {number + 1}" * (len(lengths) > 1)
        segments[f"{'A' if b else 'text'}{tag}"] = speller.passage(range(start + 1, middle - 1))
        if b:
            segments[f"B{tag}"] = speller.passage(range(middle, end - 1))
        own = {**values, "next_sentence_labels": () if drawn_later else labels[number : number + 1]}
        facts |= {key + tag * (key != "source"): fact for key, fact in _facts(own, header)}
    return Decoded(end, facts, segments)


def _story(values: Values, tokenizer: Tokenizer) -> Decoded:
    tokens, segments = 0, {}
    for number, suffix in enumerate(sorted(suffixes_in(values))):
        pairs = zip(
            values.get(f"input_ids{suffix}", ()), values[f"input_mask{suffix}"], strict=False
        )
        ids = [token for token, used in pairs if used and isinstance(token, int)]
        tokens += len(ids)
        if passage := _Speller({"input_ids": ids}, "", tokenizer).passage(range(1, len(ids) - 1)):
            segments[f"article {number}" if number else "headline"] = passage
    return Decoded(tokens, {}, segments)


class _Speller:
    def __init__(self, values: Values, task: str, tokenizer: Tokenizer) -> None:
        self._ids, self._tokenizer = values["input_ids"], tokenizer
        masks = (values.get(f"masked_lm_{name}", ()) for name in ("positions", "ids", "weights"))
        self.targets = {place: true for place, true, used in zip(*masks, strict=False) if used}
        self._answer: Iterable[int] = ()
        if task.startswith("table_"):
            self._answer = {n for n, chosen in enumerate(values.get("label_ids", ())) if chosen}
        elif start := _first(values, "start_positions"):
            self._answer = range(int(start), int(_first(values, "end_positions") or 0) + 1)

    def passage(self, places: Sequence[int]) -> Passage:
        """A marked span has no space at its ends, so the spaces between spans are plain text."""
        spell, spans = self._tokenizer.spell, list[Span]()
        for mark, group in itertools.groupby(places, self._mark):
            run = list(group)
            text = spell(self._ids[place] for place in run)
            true = spell(self.targets[place] for place in run) if mark == MASKED else text
            if not spans:
                text, true = text.lstrip(), true.lstrip()
            if mark and true.startswith(" "):
                spans.append(Span(" "))
            target = true.strip() if mark == MASKED else None
            spans.append(Span(text.strip() if mark else text, mark, target))
        return spans

    def _mark(self, place: int) -> str | None:
        if place in self.targets:
            return MASKED
        if place in self._answer:
            return ANSWER
        return UNKNOWN if self._ids[place] == self._tokenizer.unk_id else None


def _table(cells: Mapping[int, tuple[int, int]], speller: _Speller) -> list[list[Passage]]:
    held = collections.defaultdict(list)
    for place, cell in cells.items():
        held[cell].append(place)
    rows, columns = (sorted({cell[axis] for cell in held})[: 2 * MOST_IDS] for axis in (0, 1))
    return [[speller.passage(held[row, column]) for column in columns] for row in rows]


def _facts(values: Values, header: Manifest) -> Iterator[tuple[str, Any]]:
    task, labelled = header["task"], header.get("labelled", True)

    def named(title: str, feature: str, names: Sequence[str] | None) -> list[tuple[str, Any]]:
        number = _first(values, feature)
        known = isinstance(number, int) and names and 0 <= number < len(names)
        return [] if number is None else [(title, names[number] if names and known else number)]

    if header.get("sources", [UNNAMED]) != [UNNAMED]:
        yield from named("source", "source_id", header["sources"])
    if task == "pretraining" and header.get("objective") != "mlm":
        names = SENTENCE_LABELS.get(header.get("objective", ""))
        yield from named("sentence label", "next_sentence_labels", names)
    for question in values.get("question_id", ())[:1]:
        yield "id", question.decode(errors="replace") if isinstance(question, bytes) else question
    if not labelled:
        return
    if task == "classification":
        yield from named("label", "label_ids", header.get("labels"))
    elif task == "regression":
        yield from (("score", float(f"{score:.7g}")) for score in values["label_ids"][:1])
    elif task == "table_entailment":
        yield from named("label", "classification_class_index", header.get("labels"))
    elif task == "table_qa":
        if _first(values, "aggregation_function_id"):
            yield from named("aggregation", "aggregation_function_id", AGGREGATIONS)
        if isinstance(number := _first(values, "answer"), float) and math.isfinite(number):
            yield "answer", float(f"{number:.7g}")
    elif _first(values, "start_positions") == 0:
        yield "answer", "not in this window"
    if _first(values, "answer_types"):
        yield from named("answer type", "answer_types", ANSWER_TYPES)


def _first(values: Values, name: str) -> Any:
    return next(iter(values.get(name, ())), None)
