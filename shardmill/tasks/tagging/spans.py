"""Reads the spans of entities, in the forms of spaCy, Prodigy, doccano and Label Studio."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shardmill.errors import BadInput, quoted
from shardmill.features.offsets import is_whole_words, recounted
from shardmill.readers.json_objects import field
from shardmill.readers.json_values import list_of, number_of, text_of

OVERLAPPING, RECOUNTED = "overlapping_span", "span_recounted"
_SPAN_KEYS = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "labels", "type", "tag", "entity_group", "entity"),
)


class Span(NamedTuple):
    start: int
    end: int
    label: str
    stated: str | None = None


def spans_in(listed: Sequence[Any], text: str) -> tuple[list[Span], list[str]]:
    """Returns the spans in their order, and the name of each repair."""
    results = [field(one, "result") for one in listed[:1] if isinstance(one, dict)]
    if results and isinstance(results[0], list):
        listed = [
            one["value"]
            for one in results[0]
            if isinstance(one, dict) and "start" in str(one.get("value"))
        ]
    given = list(map(_span_of, listed))
    moved = _on_whole_words([_on_stated_text(span, text) for span in given], text)
    repairs = [RECOUNTED for old, new in zip(given, moved, strict=True) if old != new]
    kept: list[Span] = []
    # Of spans that overlap, it keeps the one that starts first, and then the longest.
    for span in sorted(
        {_trimmed(one, text) for one in moved}, key=lambda s: (s.start, -s.end, s.label)
    ):
        if kept and span.start < kept[-1].end:
            repairs.append(OVERLAPPING)
        else:
            kept.append(span)
    return kept, repairs


def _span_of(entry: Any) -> Span:
    if isinstance(entry, dict):
        values = ((field(entry, key) for key in keys) for keys in _SPAN_KEYS)
        start, end, label = (next((v for v in own if v is not None), None) for own in values)
    else:
        start, end, label, *_ = [*list_of(entry), None, None, None]
    start, end, name = number_of(start), number_of(end), text_of(next(iter(list_of(label)), None))
    if start is None or end is None or not (name and name.strip()):
        raise BadInput(
            "bad_span", f"its span {quoted(str(entry))} lacks a start, an end or a label"
        )
    stated = field(entry, "text") if isinstance(entry, dict) else None
    return Span(start, end, name.strip(), stated.strip() if isinstance(stated, str) else None)


def _on_stated_text(span: Span, text: str) -> Span:
    """Tries other ways of counting, and an end that includes the last character."""
    start, end, _, stated = span
    if stated is None or text[start:end].strip() == stated:
        return span
    ways = [*zip(recounted(text, start), recounted(text, end), strict=True), (start, end + 1)]
    fitting = {
        _trimmed(span._replace(start=a, end=b), text)
        for a, b in ways
        if text[a:b].strip() == stated != ""
    }
    if len(fitting) != 1:
        raise BadInput("bad_span", f"its span {quoted(stated)} is not at {start} to {end}")
    return fitting.pop()._replace(stated=stated)


def _on_whole_words(spans: list[Span], text: str) -> list[Span]:
    """Recounts spans that state no text and cut words, if only one way makes all of them whole."""

    def fit(own: Sequence[Span]) -> bool:
        cut = ((a, b, text[a:b]) for a, b, *_ in own)
        return all(
            0 <= a < b <= len(text) and words == words.strip() and is_whole_words(text, a, b)
            for a, b, words in cut
        )

    if text.isascii() or any(span.stated is not None for span in spans) or fit(spans):
        return spans
    by_span = (
        [
            Span(a, b, label)
            for a, b in zip(recounted(text, start), recounted(text, end), strict=True)
        ]
        for start, end, label, _ in spans
    )
    fitting = set(filter(fit, zip(*by_span, strict=True)))
    return list(fitting.pop()) if len(fitting) == 1 else spans


def _trimmed(span: Span, text: str) -> Span:
    start, end, label, _ = span
    if not (0 <= start < end <= len(text) and (own := text[start:end]).strip()):
        raise BadInput("bad_span", f"it has a span from {start} to {end}, and no text there")
    return Span(start + len(own) - len(own.lstrip()), start + len(own.rstrip()), label)
