"""Reads an extent of a corpus as documents, whatever its format."""

from collections.abc import Iterator

from shardmill.config.corpus import CorpusConfig
from shardmill.config.settings import items_of
from shardmill.readers.corpora import corpus_files, windows
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.filters import filtered
from shardmill.readers.corpora.rows import parse_json_lines
from shardmill.readers.corpora.sentences import language_of, split_sentences
from shardmill.readers.corpora.texts import parse_text, parse_wiki

_WINDOW = f"{corpus_files.WINDOW_BYTES >> 10} KiB"
REPAIRS = {
    "invalid_utf8": "Bytes that are not valid text were removed. Lines repaired",
    "windows_1252": "Text that is not UTF-8 was read as Windows-1252; convert any other encoding "
    "first. Lines",
    "document_cut": f"Documents over {_WINDOW} were cut into pieces, which count as documents. "
    "In a text file, a blank line marks where a document ends, unless --input_format=lines. Cuts",
    "line_cut": f"Lines over {_WINDOW} were cut. Cuts",
}


def read_documents(extent: Extent, config: CorpusConfig) -> Iterator[Documents]:
    """Yields an extent's documents. Their lines are not yet split into sentences."""
    format, fields, line = extent.origin.format, items_of(config.text_field), 0
    if format == corpus_files.PARQUET:
        from shardmill.readers.corpora.parquet import read_rows  # Slow to import.

        yield from read_rows(extent, fields)
    elif format in (corpus_files.JSONL, corpus_files.WIKI_JSON):
        for passage in windows.read_whole_lines(extent):
            yield from parse_json_lines(
                passage, line, fields, wiki=format == corpus_files.WIKI_JSON
            )
            line += passage.data.count(b"\n")
    else:
        for passage in windows.read_passages(extent):
            if format == corpus_files.WIKI:
                yield from parse_wiki(passage, line)
                line += passage.data.count(b"\n")
            else:
                yield (
                    found := parse_text(
                        passage, line, one_on_each_line=format == corpus_files.LINES
                    )
                )
                line = found.next_line


def read_filtered(extent: Extent, config: CorpusConfig) -> Iterator[Documents]:
    return (filtered(documents, config) for documents in read_documents(extent, config))


def language_for(source: str, config: CorpusConfig) -> str:
    return language_of(source, config.languages()[source])


def in_sentences(documents: Documents, origin: CorpusFile, language: str) -> Documents:
    return split_sentences(documents, language) if origin.split_sentences else documents
