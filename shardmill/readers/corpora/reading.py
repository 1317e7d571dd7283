"""Reads an extent of a corpus as documents, whatever its format."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import items_of
from shardmill.curation.unwrapping import unwrapped
from shardmill.readers.cache import Cache
from shardmill.readers.corpora import corpus_files, mediawiki, warc, windows
from shardmill.readers.corpora.cleaning import Cleaner
from shardmill.readers.corpora.converting import WHOLE
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.rows import parse_json_lines
from shardmill.readers.corpora.sentences import language_of, split_sentences
from shardmill.readers.corpora.serializing import restored, serialized
from shardmill.readers.corpora.texts import joined, parse_text, parse_wiki
from shardmill.readers.corpora.windows import Passage

_WINDOW = f"{corpus_files.WINDOW_BYTES >> 10} KiB"
_PLAIN_TEXT = (corpus_files.SENTENCES, corpus_files.PARAGRAPHS, corpus_files.LINES)
REPAIRS = {
    "invalid_utf8": "Bytes that are not valid text were removed; try --encoding. Lines repaired",
    "windows_1252": "Text that is not UTF-8 was read as Windows-1252; name any other as "
    "--encoding. Lines",
    "document_cut": f"Documents over {_WINDOW} were cut into pieces, which count as documents. "
    "In a text file, a blank line marks where a document ends, unless --input_format=lines. Cuts",
    "line_cut": f"Lines over {_WINDOW} were cut. Cuts",
    "stray_quote": "A quote that was not closed or not doubled was read as text. Rows",
}
EXPECTED_DROPS = (*mediawiki.EXPECTED_DROPS, *warc.EXPECTED_DROPS, "repeated_header")
"""The reasons for which a reader drops an input that is not damaged."""


class _Batch(NamedTuple):
    """Some of a file, not yet parsed. `parse` counts its lines from 0, and needs only `content`."""

    content: Callable[[], Iterable[bytes]]
    parse: Callable[[], Iterable[Documents]]


def read_documents(extent: Extent, config: ReadingConfig) -> Iterator[Documents]:
    """Yields an extent's documents, uncleaned. Their lines are not yet split into sentences."""
    return _numbered(batch.parse() for batch in _batches(extent, config))


def read_filtered(
    extent: Extent, config: ReadingConfig, may_join: bool = False
) -> Iterator[Documents]:
    """Yields what cleaning keeps of an extent's documents, from the cache if it has them.

    With `may_join`, a batch can hold several windows.
    """
    origin, cleaner = extent.origin, Cleaner(config, extent.origin.file.split)
    cache = Cache.of(config, "cleaned", lambda: [origin.format, origin.header, cleaner.identity()])

    def cleaned(batch: _Batch) -> Iterable[Documents]:
        return (cleaner.clean(documents, origin.file.path) for documents in batch.parse())

    def cached(cache: Cache, batch: _Batch) -> Iterable[Documents]:
        stored = cache.get(lambda: b"".join(map(serialized, cleaned(batch))), *batch.content())
        return map(restored, stored.split(b"\n")[:-1])

    read = functools.partial(cached, cache) if cache else cleaned
    # The cache's keys, and the order in which drops are listed, follow the windows.
    may_join &= origin.format in _PLAIN_TEXT and not (cache or config.keeps_funnel)
    return _numbered(map(read, _batches(extent, config, may_join)))


def _numbered(batches: Iterable[Iterable[Documents]]) -> Iterator[Documents]:
    """Makes the lines count from the start of the extent."""
    line = 0
    for batch in batches:
        before = line
        for documents in batch:
            line = before + documents.next_line
            yield documents.shifted(before)


def _batches(extent: Extent, config: ReadingConfig, may_join: bool = False) -> Iterator[_Batch]:
    origin = extent.origin
    config = config.for_source(origin.file.split)
    finish: Callable[[Any], Documents] = _unwrapped if config.unwrap else lambda found: found

    def of_rows(documents: Documents) -> _Batch:
        return _Batch(lambda: [serialized(documents)], lambda: [finish(documents)])

    def of_passage(passage: Passage) -> _Batch:
        edges = bytes(dataclasses.astuple(dataclasses.replace(passage, data=b""))[1:])
        return _Batch(
            lambda: [passage.data, edges], lambda: map(finish, _parsed(passage, origin, config))
        )

    if origin.format == corpus_files.PARQUET:
        from shardmill.readers.corpora.columnar import read_parquet  # Slow to import.

        return map(of_rows, read_parquet(extent, items_of(config.text_field)))
    passages = windows.passages_of(extent)
    return map(of_passage, joined(passages) if may_join else passages)


def _parsed(passage: Passage, origin: CorpusFile, config: ReadingConfig) -> Iterable[Documents]:
    format = origin.format
    if format in corpus_files.CONVERTED:
        # The copy of a sample may end inside a line.
        lines = passage.data.split(b"\n")
        return (restored(line[:-1]) for line in lines if line.endswith(WHOLE))
    if format in (corpus_files.JSONL, corpus_files.WIKI_JSON):
        is_wiki = format == corpus_files.WIKI_JSON
        return parse_json_lines(passage, items_of(config.text_field), is_wiki)
    if format in (corpus_files.WARC, corpus_files.WET):
        return warc.parse_records(passage)
    if format == corpus_files.MEDIAWIKI:
        return mediawiki.parse_pages(passage, 0, mediawiki.site_of(origin.header.encode()))
    if format == corpus_files.WIKI:
        return parse_wiki(passage, 0)
    return [parse_text(passage, 0, format)]


def _unwrapped(documents: Documents) -> Documents:
    return documents.with_texts([unwrapped(text).encode() for text in documents.texts().strings()])


def language_for(source: str, config: ReadingConfig) -> str:
    """Returns the language whose rules split a source's text, unless a document has its own."""
    given = config.for_source(source).languages()
    return language_of(source, given.get(source))


def sentence_languages(documents: Documents, source: str, config: ReadingConfig) -> list[str]:
    """Returns the language whose rules split each document: that of --language, or else its own."""
    own = config.for_source(source)
    if own.identifies_language and not own.languages()[source]:
        return [language_of(code, None) for code in documents.column("language")]
    return [language_for(source, config)] * len(documents)


def in_sentences(documents: Documents, origin: CorpusFile, config: ReadingConfig) -> Documents:
    if not origin.split_sentences:
        return documents
    return split_sentences(documents, sentence_languages(documents, origin.file.split, config))
