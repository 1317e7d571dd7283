"""Finds which of a file's columns hold the text and the label."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from shardmill.errors import ShardmillError, quoted_list

A, B, LABEL, INDEX, LANGUAGE = "a", "b", "label", "index", "language"
"""The roles that a column can have."""
KEPT = "kept "
"""The prefix of the role of a column that is passed on as it is."""

_PAIRS = (
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("premise", "hypo"),
    ("question", "sentence"),
    ("question", "passage"),
    ("#1string", "#2string"),
)
_TEXTS = ("text", "sentence", "review", "content", "comment", "tweet", "message", "utterance")
_LABELS = (
    *("label", "labels", "goldlabel", "target", "class", "category", "sentiment", "intent"),
    *("score", "rating", "isduplicate", "quality"),
)
_MAX_CACHED_CHARS = 64
_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff]")


class HeaderMismatch(Exception):
    """A row lacks the wanted column names. The arguments are the problem and the remedy."""

    def error(self, path: str, names: Sequence[str]) -> ShardmillError:
        return ShardmillError(
            f"{path} {self.args[0]}. Its columns are {quoted_list(names)}. {self.args[1]}."
        )


def key_of(name: str) -> str:
    """Returns a column name in a form that ignores case, spaces, dashes and underscores."""
    return _cached_key(name) if len(name) <= _MAX_CACHED_CHARS else _key(name)


def _key(name: str) -> str:
    return _IGNORED_IN_NAMES.sub("", name.casefold())


_cached_key = functools.lru_cache(1 << 10)(_key)  # Every object of a file has the same names.


def is_usual_text_name(name: str) -> bool:
    return key_of(name) in _TEXTS or any(key_of(name) in pair for pair in _PAIRS)


def is_usual_label_name(name: str) -> bool:
    return key_of(name) in _LABELS


@dataclasses.dataclass(frozen=True)
class ColumnRequest:
    """The columns to read, and what is known of the file that has them.

    `names` gives each role's column by name or number. If it has no `A` or no `LABEL`, a column
    with a usual name is taken. `places` has the column indexes to use if no header has those names.
    A file may lack the `optional` roles. A first row with one of the `likely_names` is a header.
    In JSON and Parquet, the `structured` roles may hold lists and objects.
    """

    names: Mapping[str, str]
    places: Mapping[str, int] = dataclasses.field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    labels: tuple[str, ...] = ()
    regression: bool = False
    has_header: bool | None = None
    quoted_tsv: bool | None = None
    labelled: bool = True
    likely_names: tuple[str, ...] = ()
    structured: frozenset[str] = frozenset()

    @classmethod
    def by_flags(
        cls,
        texts: Sequence[str],
        label: str | None,
        others: Mapping[str, str] | None = None,
        **known: Any,
    ) -> Self:
        """`others` names the columns of any further roles."""
        names = dict(zip((A, B), texts, strict=False)) | ({LABEL: label.strip()} if label else {})
        names |= others or {}
        numbered = A in names and all(map(str.isdecimal, names.values()))
        places = {role: int(name) for role, name in names.items()} if numbered else {}
        if len(set(names.values())) < len(names):
            raise ShardmillError(
                f"The columns {quoted_list(names.values())} must differ. Change one."
            )
        return cls(names, places, **known)

    @property
    def seeks_label(self) -> bool:
        return self.labelled and LABEL not in self.names

    def structured_among(self, roles: Iterable[str]) -> frozenset[str]:
        return self.structured.intersection(roles)

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Returns each role's column index in a header, or raises `HeaderMismatch`."""
        keys = {key_of(name) for name in header}
        names = dict(self.names)
        if A not in names:
            names = dict(zip((A, B), _obvious_texts(keys, self.labelled), strict=False)) | names
        if self.seeks_label:
            taken = {key_of(name) for name in names.values()}
            names[LABEL] = self._obvious_label(keys - taken)
        found = {
            role: require_place(name, header)
            for role, name in names.items()
            if role not in self.optional or place_of(name, header) is not None
        }
        if len(set(found.values())) < len(found):
            raise HeaderMismatch("would have one column read twice", "Name different columns")
        return found

    def _obvious_label(self, keys: set[str]) -> str:
        found = [name for name in _LABELS if name in keys]
        if "label" in found and not (self.regression and "score" in found):
            return "label"
        if len(found) == 1 or (LABEL in self.optional and not found):
            return found[0] if found else "label"
        raise HeaderMismatch(
            "has no obvious label column, or several",
            "Pass --label_column, with a name or a number from 0",
        )


def _obvious_texts(keys: set[str], labelled: bool) -> tuple[str, ...]:
    pairs = [pair for pair in _PAIRS if keys.issuperset(pair)]
    paired = {name for pair in pairs for name in pair}
    found = [*pairs, *((name,) for name in _TEXTS if name in keys - paired)]
    if len(found) != 1:
        flags = "--text_columns" + " and --label_column" * labelled
        raise HeaderMismatch(
            "has no obvious text column, or several",
            f"Pass {flags}: names, or without a header, numbers from 0",
        )
    return found[0]


def find_kept(names: Sequence[str], header: Sequence[str], path: str) -> dict[str, int]:
    """Returns the role and the index of each column that is to be passed on."""
    try:
        return {KEPT + name: require_place(name, header) for name in names}
    except HeaderMismatch as mismatch:
        raise mismatch.error(path, header) from None


def require_place(name: str, header: Sequence[str]) -> int:
    if (place := place_of(name, header)) is None:
        raise HeaderMismatch(f"has no column {name!r}", "Check the file, and the names given")
    return place


def first_place(names: Iterable[str], header: Sequence[str]) -> int | None:
    """Returns the index of the first of some usual names that a header has."""
    return next((place for name in names if (place := place_of(name, header)) is not None), None)


def place_of(name: str, header: Sequence[str]) -> int | None:
    places = [place for place, other in enumerate(header) if other.strip() == name] or [
        place for place, other in enumerate(header) if key_of(other) == key_of(name)
    ]
    if len(places) > 1:
        raise HeaderMismatch(f"has {len(places)} columns named {name!r}", "Rename all but one")
    if not places and name.isdecimal() and int(name) < len(header):
        return int(name)
    return places[0] if places else None
