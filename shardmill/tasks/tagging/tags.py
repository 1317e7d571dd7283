"""The schemes of tags: IOB1, IOB2, BIOES, BILOU, BMES, and plain tags without a prefix."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shardmill.features.labels import canonical_form, loose_form

OUTSIDE = "O"
_PREFIXED = re.compile(r"([BIESLUMbiesu])[-_](.+)|([BI])", re.DOTALL)
_AS_BIOES = {"L": "E", "U": "S", "M": "I"}
_UNTYPED = "ENTITY"


class Entity(NamedTuple):
    """It covers the words from `start` up to `stop`."""

    label: str
    start: int
    stop: int


@functools.lru_cache(1 << 12)
def parse_tag(tag: str) -> tuple[str, str]:
    """Returns a tag's prefix, which is O, B, I, E, S or empty, and its type."""
    if (tag := canonical_form(tag.strip())).upper() == OUTSIDE:
        return OUTSIDE, ""
    if not (found := _PREFIXED.fullmatch(tag)):
        return "", tag
    prefix = (found[1] or found[3]).upper()
    return _AS_BIOES.get(prefix, prefix), found[2] or _UNTYPED


@functools.lru_cache(1 << 12)
def merged(tag: str, given: tuple[str, ...]) -> str:
    """Returns a tag whose type is spelt as in one of the `given` tags, or else in capitals."""
    prefix, label = parse_tag(tag)
    if prefix == OUTSIDE or (not prefix and loose_form(label) in ("0", "o")):
        return OUTSIDE
    spellings = {loose_form(own): own for _, own in map(parse_tag, given)}
    label = spellings.get(key := loose_form(label), key.upper().replace(" ", "_"))
    return f"{prefix}-{label}" if prefix else label


def entities_in(tags: Sequence[str], joins_plain: bool = True) -> list[Entity]:
    """Finds entities as seqeval does by default, so a tag that continues nothing opens one.

    If it `joins_plain` tags, a run of equal ones is one entity. Otherwise each word is its own.
    """
    found: list[Entity] = []
    before = OUTSIDE, ""
    for place, (prefix, label) in enumerate(map(parse_tag, tags)):
        continues = prefix in ("I", "E") or (joins_plain and not prefix)
        if continues and before[1] == label and before[0] in ("B", "I", ""):
            found[-1] = Entity(label, found[-1].start, place + 1)
        elif prefix != OUTSIDE:
            found.append(Entity(label, place, place + 1))
        before = prefix, label
    return found


def as_iob2(tags: Sequence[str]) -> tuple[list[str], int]:
    """Also returns the number of entities that opened with I- or E-. Plain tags stay plain."""
    written, unopened = [OUTSIDE] * len(tags), 0
    for label, start, stop in entities_in(tags, joins_plain=False):
        prefix = parse_tag(tags[start])[0]
        written[start:stop] = [
            f"B-{label}" if prefix else label,
            *[f"I-{label}"] * (stop - start - 1),
        ]
        unopened += prefix in ("I", "E")
    return written, unopened


def continuation_of(tag: str) -> str:
    """Returns the tag of the rest of a word that opens with an IOB2 or a plain tag."""
    return f"I-{tag[2:]}" if tag.startswith("B-") else tag


def label_map(tags: Iterable[str]) -> tuple[str, ...]:
    """Returns tags in IOB2, in their order, with both B- and I- for each type."""
    parsed = [parse_tag(tag) for tag in tags]
    spelt = list(itertools.starmap(_in_iob2, parsed))
    typed = [f"{one}-{label}" for prefix, label in parsed if prefix and label for one in "BI"]
    return tuple(dict.fromkeys([*spelt, *typed, *[OUTSIDE] * bool(typed)]))


def _in_iob2(prefix: str, label: str) -> str:
    if prefix in (OUTSIDE, ""):
        return prefix or label
    return f"{'B' if prefix in 'BS' else 'I'}-{label}"


def in_order(tags: Iterable[str]) -> tuple[str, ...]:
    """Returns the label map with O first, and then the tags by their type."""
    return tuple(sorted(label_map(tags), key=lambda tag: parse_tag(tag)[::-1]))
