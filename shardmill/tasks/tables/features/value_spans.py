"""Finds every span of English text that could be a number or a date."""

from collections.abc import Sequence

import numpy as np

from shardmill.jit import Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import offsets_from_lengths

DAY, MONTH, YEAR, NUMBER = 1, 2, 4, 8
IN_DIGITS = -1
"""The placeholder amount of a number that has yet to be parsed from its digits."""

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve",
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
)
# Each capital stands for one word: Y year, S decade, M month number, D day, N month name, F full
# month name, W weekday. Of the formats that match at one position, the longest comes first.
_DATES = "D N Y|M-D-Y|Y-M-D|D.M.Y|D N|Y-M|S|Y|N D, Y|W, N D|N Y|N D|F"
_FORMS = np.array(_DATES.split("|"), "S8").view(np.uint8).reshape(-1, 8)
_Y, _S, _M, _D, _N, _F, _W, _COUNT = b"YSMDNFWC"
_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])

_NEWLINE, _SPACE, _PLUS, _MINUS, _COMMA, _POINT, _ZERO, _NINE, _A, _Z = b"\n +-,.09az"
_SMALL_E, _SMALL_S = b"es"
_NON_ASCII = (
    128  # Added to a non-ASCII digit, which may be part of a year but not of a month or day.
)
_LONGEST_WORD = len("wednesday")
_ENDINGS = np.array([int.from_bytes(ending) for ending in (b"st", b"nd", b"rd", b"th")])


def _known_words() -> Ints:
    """Returns rows of keys, kinds and amounts, sorted by key. A key is the word read in base 36."""
    months = list(enumerate(_MONTHS.split(), 1))
    known = {name[:3]: (_N, number) for number, name in months} | {"sept": (_N, 9)}
    known |= {name: (_F, number) for number, name in months}
    known |= dict.fromkeys(_WEEKDAYS.split(), (_W, 0))
    known |= {word: (_COUNT, n) for words in _COUNTING for n, word in enumerate(words.split())}
    return np.array(sorted((int(word, 36), *own) for word, own in known.items())).T.copy()


_KEYS, _KINDS, _AMOUNTS = _known_words()


def plain_lines(texts: Sequence[str]) -> Bytes:
    """Returns the texts as lower-case lines, with one byte per character and single spaces.

    The leading and the trailing newline stop every loop below, so those loops check no bounds.
    """
    lowered = list(map(str.lower, texts))
    joined = " ".join(["", *lowered, ""]).encode("utf-32-le", "surrogatepass")
    points = np.frombuffer(joined, "<u4")
    others = np.flatnonzero((points < _SPACE) | (points >= _NON_ASCII))
    distinct, numbers = np.unique(points[others], return_inverse=True)
    text = points.astype(np.uint8)
    text[others] = np.array([_stand_in(chr(point)) for point in distinct.tolist()])[numbers]
    text[offsets_from_lengths(np.fromiter(map(len, lowered), np.int64) + 1)] = _NEWLINE
    return np.delete(text, np.flatnonzero((text[1:] == _SPACE) & (text[:-1] == _SPACE)))


def _stand_in(char: str) -> int:
    if char.isdecimal():
        return _NON_ASCII + _ZERO + int(char)
    return ord(" " if char.isspace() else "q" if char.isalnum() else "~")  # No known word has a q.


@compiled
def find_spans(text: Bytes) -> Ints:
    """Returns each value's start, end, fields and amount in `plain_lines`. They may overlap."""
    found = [0][:0]  # An empty list whose type Numba can infer.
    decimal_start = decimal_end = 0
    for at in range(1, len(text)):
        if at >= decimal_end and _decimal_end(text, at):
            decimal_start, decimal_end = at, _decimal_end(text, at)
            found.extend((at, decimal_end, NUMBER, IN_DIGITS))
        if _is_alphanumeric(text[at]) and not _is_alphanumeric(text[at - 1]):
            end, kind, amount = _word(text, at)
            if kind == _COUNT:
                found.extend((at, end, NUMBER, amount))
            elif (at, end) != (decimal_start, decimal_end) and _is_numeral(text, at, end):
                found.extend((at, end, NUMBER, IN_DIGITS))
            for form in range(len(_FORMS) if kind else 0):
                if _fits(kind, _FORMS[form, 0]):
                    date_end, fields, date = _date(text, at, form)
                    if fields:
                        found.extend((at, date_end, fields, date))
                        break
    return np.array(found).reshape(-1, 4)


@compiled_without_refcounts
def _is_digit(char: int) -> bool:
    return _ZERO <= char & ~_NON_ASCII <= _NINE


@compiled_without_refcounts
def _is_alphanumeric(char: int) -> bool:
    return _A <= char <= _Z or _is_digit(char)


@compiled_without_refcounts
def _after_digits(text: Bytes, at: int) -> int:
    while _is_digit(text[at]):
        at += 1
    return at


@compiled_without_refcounts
def _decimal_end(text: Bytes, at: int) -> int:
    """Returns where a number such as `-1,234.5` or `.5` ends, or 0 if none starts here."""
    if text[at] in (_PLUS, _MINUS) and text[at - 1] <= _SPACE:
        at += 1
    if text[at] == _POINT and _is_digit(text[at + 1]):
        return _after_digits(text, at + 1)
    if not _is_digit(text[at]):
        return 0
    at = _after_digits(text, at)
    while text[at] == _COMMA and _after_digits(text, at + 1) >= at + len(",000"):
        at += len(",000")
    return _after_digits(text, at + 1) if text[at] == _POINT else at


@compiled_without_refcounts
def _is_numeral(text: Bytes, start: int, end: int) -> bool:
    """Returns whether a word is like `21`, `21st` or `2e5`."""
    at = _after_digits(text, start)
    if at == start:
        return False
    if text[at] == _SMALL_E and _is_digit(text[at + 1]):
        at = _after_digits(text, at + 1)
    return at == end or (at + 2 == end and 256 * text[at] + text[at + 1] in _ENDINGS)


@compiled_without_refcounts
def _word(text: Bytes, start: int) -> tuple[int, int, int]:
    """Returns the end of a run of letters and digits, its kind or 0, and its amount."""
    end, key, amount, digits = start, 0, 0, _after_digits(text, start) - start
    while _is_alphanumeric(text[end]):
        char = text[end]
        if _is_digit(char):
            key, amount = 36 * key + char % 16, 10 * amount + char % 16
        else:
            key = 36 * key + 10 + char - _A
        end += 1
    if digits == 4 and end - start == 4:
        return end, _Y, amount
    if digits == 4 and end - start == 5 and text[end - 1] == _SMALL_S:
        return end, _S, amount
    if 1 <= digits == end - start <= 2 and max(text[start], text[end - 1]) <= _NINE:
        return end, _D, amount
    if not digits and end - start <= _LONGEST_WORD:
        place = np.searchsorted(_KEYS, key)
        if place < len(_KEYS) and _KEYS[place] == key:
            return end, _KINDS[place], _AMOUNTS[place]
    return end, 0, 0


@compiled_without_refcounts
def _fits(kind: int, part: int) -> bool:
    """Returns whether a word's kind fits a format's part. A day fits M, and a full name fits N."""
    return kind == part or (kind, part) in ((_D, _M), (_F, _N))


@compiled_without_refcounts
def _date(text: Bytes, at: int, form: int) -> tuple[int, int, int]:
    """Returns the end, fields and amount of a valid date in this format, or zeros."""
    fields, year, month, day, named = 0, 0, 0, 0, False
    for part in _FORMS[form]:
        if part > _NINE:
            at, kind, amount = _word(text, at)
            if not _fits(kind, part):
                return 0, 0, 0
            if part in (_Y, _S):
                fields, year = fields | YEAR, amount
            elif part == _D:
                fields, day = fields | DAY, amount
            elif part != _W:
                fields, month, named = fields | MONTH, amount, part != _M
        elif part:
            if text[at] != part:
                return 0, 0, 0
            at += 1
    # Four digits alone are more often a quantity than a year, unless they are near the present.
    earliest = 1000 if named or fields & DAY else 1700
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if (
        (fields & YEAR and not earliest <= year < 2100)
        or (fields & MONTH and not 1 <= month <= 12)
        or (fields & DAY and not 1 <= day <= _DAYS[month] - (month == 2 and not leap))
    ):
        return 0, 0, 0
    return at, fields, 10_000 * year + 100 * month + day
