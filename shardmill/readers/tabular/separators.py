"""Chooses the separator of a delimited file: the one that gives the most regular rows.

`benchmarks/csv_sniffers.py` shows the files on which the libraries' sniffers go wrong.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
"""The candidates and their names. Those that are less likely to be punctuation come first."""


@dataclasses.dataclass(frozen=True)
class SeparatedRows:
    """A file's rows, or its first rows, as one separator divides them."""

    separator: str
    rows: Sequence[list[str]]

    @functools.cached_property
    def usual_width(self) -> int:
        return collections.Counter(map(len, self.rows)).most_common(1)[0][0]

    @functools.cached_property
    def regularity(self) -> float:
        """The share of rows that have the usual number of fields, if that is more than one."""
        width = self.usual_width
        return sum(len(row) == width > 1 for row in self.rows) / len(self.rows)


Candidate = TypeVar("Candidate", bound=SeparatedRows)


def rank_separators(candidates: Iterable[Candidate], enough: float) -> list[Candidate]:
    """Returns the candidates that give any rows, the likeliest first.

    All that reach a regularity of `enough` fit equally well, and keep their order.
    """
    filled = (candidate for candidate in candidates if candidate.rows)
    return sorted(filled, key=lambda candidate: -min(candidate.regularity, enough))


def is_rule(row: Sequence[str]) -> bool:
    """Says whether a row is the line of dashes that Markdown and SQL tools draw under a header."""
    return len(row) > 1 and bool(re.fullmatch(r"(\s*+:?-{3,}+:?\s*+)++", " ".join(row)))


def is_sentence(row: Sequence[str], below: Sequence[str]) -> bool:
    """Says whether a row's separators are punctuation, which a space follows, unlike `below`."""
    spaced, spaced_below = ([cell[0] == " " for cell in one[1:] if cell] for one in (row, below))
    return bool(spaced) and all(spaced) and not any(spaced_below)
