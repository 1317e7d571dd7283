"""Reads documents from plain text, and from WikiExtractor's `<doc>` format."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from shardmill import text_encoding
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.cutting import lines_in, lines_to_cut_after
from shardmill.readers.corpora.documents import DocumentBuilder, Documents, non_blank
from shardmill.readers.corpora.windows import BEFORE_WIKI_DOCUMENT, BEFORE_WIKITEXT_TITLE, Passage
from shardmill.tokenization.batches import as_array

_JOINED_PASSAGES = 4
_ENTITIES = {b"&amp;": b"&", b"&lt;": b"<", b"&gt;": b">", b"&quot;": b'"'}
_ENTITY = re.compile(b"|".join(_ENTITIES))
_WIKI_TAG = re.compile(rb'(?:\xef\xbb\xbf)?<doc id="(?:.*? title="(.*)">|.*)\r?\n')
_WIKI_NAMES = re.compile(rb'<doc id="([^"]*)"(?: url="([^"]*)")?')
_WIKI_END = re.compile(rb"\n</doc>[ \t\r]*(?=\n)")


def parse_text(passage: Passage, line: int, format: str) -> Documents:
    """Returns the documents in a passage of plain text.

    Blank lines are found before repair, so a line of only invalid bytes does not end its document.
    """
    lines = lines_in(as_array(passage.data + b"\n"))
    filled, (data, repaired) = non_blank(lines), repaired_text(passage, line)
    lines = lines_in(as_array(data)) if repaired else lines
    numbers, sentences = np.flatnonzero(filled), lines.select(filled)
    opening = (np.diff(numbers, prepend=-2) > 1) | (format == corpus_files.LINES)
    if format == corpus_files.WIKITEXT:  # Only an article's title opens one, and no other heading.
        titles = [found.end() for found in BEFORE_WIKITEXT_TITLE.finditer(data)]
        opening = np.isin(sentences.starts, [*sentences.starts[:1], *titles])
    bounds = np.append(np.flatnonzero(opening), len(numbers))
    long = (
        sentences.ends[bounds[1:] - 1] - sentences.starts[bounds[:-1]] > corpus_files.WINDOW_BYTES
    )
    long[:1] |= passage.cuts_document
    long[-1:] |= passage.ends_inside_document
    in_long = np.repeat(long, np.diff(bounds))
    inside = np.flatnonzero(in_long & ~opening)
    cuts = inside[lines_to_cut_after(sentences.select(inside - 1))]
    repaired += [LineIssue("document_cut", line + number) for number in numbers[cuts].tolist()]
    opening[cuts] = True
    openers = np.flatnonzero(opening)
    return Documents(
        sentences,
        np.append(openers, len(numbers)),
        line + numbers[openers],
        in_long[openers],
        line + len(filled) - 1,
        repaired=repaired,
    )


def joined(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Joins passages that need no cut or repair, since every batch has a fixed cost.

    `parse_text` finds the same documents in the result.
    """

    def is_plain(passage: Passage) -> bool:
        return passage == Passage(passage.data) and text_encoding.is_utf_8(passage.data)

    for plain, run in itertools.groupby(passages, is_plain):
        while some := list(itertools.islice(run, _JOINED_PASSAGES if plain else 1)):
            yield Passage(b"".join(one.data for one in some)) if plain else some[0]


def parse_wiki(passage: Passage, line: int) -> Iterator[Documents]:
    """Yields the `<doc>` documents. Each runs up to the next, so `</doc>` may be missing."""
    found = DocumentBuilder()
    data, found.repaired = repaired_text(passage, line)
    parts = BEFORE_WIKI_DOCUMENT.split(data[:-1])
    for number, part in enumerate(parts, 1):
        tag = _WIKI_TAG.match(text := part + b"\n")
        text = unescaped(_WIKI_END.sub(b"", b"\n" + text[tag.end() if tag else 0 :]))
        if tag or not text.isspace():
            long = not tag or (number == len(parts) and passage.ends_inside_document)
            text = without_title(text, unescaped(tag[1] or b"") if tag else b"")
            names = _WIKI_NAMES.search(tag[0]) if tag else None
            id, url = (one.decode() for one in names.groups(b"")) if names else ("", "")
            found.add(text, line, long, id, url)
        line += part.count(b"\n") + 1
    return found.documents(line - 1)


def unescaped(text: bytes) -> bytes:
    """Undoes WikiExtractor's HTML escaping."""
    return _ENTITY.sub(lambda found: _ENTITIES[found[0]], text) if b"&" in text else text


def without_title(text: bytes, title: bytes) -> bytes:
    """Removes the title from the first line, where some of WikiExtractor's formats repeat it."""
    first, _, rest = text.lstrip().partition(b"\n")
    return rest if first.strip() == title.strip() else text


def repaired_text(passage: Passage, line: int) -> tuple[bytes, list[LineIssue]]:
    """Returns valid UTF-8 with a newline added, and the repairs."""
    cuts = {"document_cut": passage.cuts_document, "line_cut": passage.cuts_line}
    data, repairs = text_encoding.repair_utf_8(passage.data + b"\n")
    repairs[:0] = [(reason, 0) for reason, made in cuts.items() if made]
    return data, [LineIssue(reason, line + number) for reason, number in repairs]
