"""Detects the format of a corpus file from its start and a sample of its text."""

import collections
import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from msgspec import structs

from shardmill import files, text_encoding
from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import items_of
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.corpora import archives, corpus_files, windows
from shardmill.readers.corpora.corpus_files import ARROW_FILE_MAGIC, CorpusFile
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.markup import format_by_markup
from shardmill.readers.corpora.reading import language_for, read_documents
from shardmill.readers.corpora.sentences import share_in_paragraphs
from shardmill.readers.corpora.whole_text import text_members
from shardmill.text_encoding import TextFormat

_WIKI_JSON = re.compile(r'\s*+\{.{0,200}"url": ?"[^"]*\?curid=')
_SITE_INFO = re.compile("<siteinfo>.*?</siteinfo>", re.DOTALL)
_WARC = re.compile(rb"[\r\n]*WARC/1\.\d(\r?)\n")
_ARROW_STREAM = re.compile(rb"\xff\xff\xff\xff..[\0-\x0f]\0", re.DOTALL)
_PLAIN = (corpus_files.SENTENCES, corpus_files.PARAGRAPHS, corpus_files.LINES)
_RAW = (corpus_files.WARC, corpus_files.WET, corpus_files.MEDIAWIKI)
_OPENINGS = {
    corpus_files.WARC: "a WARC file starts with WARC/1.0",
    corpus_files.WET: "a WET file starts with WARC/1.0",
    corpus_files.MEDIAWIKI: "a MediaWiki dump starts with <mediawiki",
    corpus_files.WIKI: "WikiExtractor's output starts with <doc or {",
    corpus_files.JSON: "a JSON array of objects starts with [{",
}
_SAMPLED_WINDOWS, _ROWS_WITHOUT_FIELD, _MOSTLY = 3, 100, 0.6
_OR_LEAVE_OUT = "or leave the file out with a narrower pattern."


def detect_format(file: InputFile, config: ReadingConfig) -> CorpusFile:
    """Detects a file's format and encoding, or raises if it cannot be read.

    The kinds of plain text are told apart later, by `refine_format`.
    """
    head, compressed = text_files.start_of(file)
    found = functools.partial(CorpusFile, file, length=file.size, compressed=compressed)
    named = config.for_source(file.split).input_format
    named = corpus_files.CSV if named == "tsv" else named
    if binary := _binary_format(head, named, file.path):
        return found(binary)
    if archive := archives.kind_of(head):
        form, (text, apparent) = TextFormat(), _first_member(file, archive)
    else:
        form = text_encoding.sniff(head, file.path, file.encoding)
        if named in _PLAIN:
            return found(named, form=form)
        text = head[form.mark_size :].decode(form.codec, "ignore")
        apparent = format_by_markup(text, file.path)
    format = _text_format(text, apparent, named, file.path)
    site = _SITE_INFO.search(text) if format == corpus_files.MEDIAWIKI else None
    return found(format, form=form, archive=archive, header=site[0] if site else "")


def _binary_format(head: bytes, named: str, path: str) -> str | None:
    if named in (corpus_files.PARQUET, corpus_files.ARROW):
        return named
    if named == "auto" and head.startswith(text_encoding.PARQUET_MAGIC):
        return corpus_files.PARQUET
    if named == "auto" and (head.startswith(ARROW_FILE_MAGIC) or _ARROW_STREAM.match(head)):
        return corpus_files.ARROW
    if named not in ("auto", corpus_files.WARC, corpus_files.WET) or not (
        warc := _WARC.match(head)
    ):
        return None
    if not warc[1]:
        raise ShardmillError(
            f"{path}, line 1: its CRLF line ends were changed to LF, so its records no longer have "
            "their stated lengths. Copy it again, as a binary file."
        )
    if b"WARC-Type: metadata" in head and b'{"Container":' in head:
        raise ShardmillError(
            f"{path} is a WAT file, which has the pages' metadata but not their text. Use the "
            f"crawl's WET or WARC files, {_OR_LEAVE_OUT}"
        )
    return corpus_files.WET if b"WARC-Type: conversion" in head else corpus_files.WARC


def _first_member(file: InputFile, archive: str) -> tuple[str, str]:
    """Returns the start and the apparent format of an archive's first file."""
    with files.open_input(file) as stored:
        for _, blocks, format in text_members(stored, file, archive):
            return next(blocks, b"")[: text_files.HEAD_BYTES].decode(errors="ignore"), format
    return "", corpus_files.SENTENCES


def _text_format(text: str, apparent: str, named: str, path: str) -> str:
    """Returns the format to read, given the one that the user `named` and the `apparent` one."""
    if named in _PLAIN:
        return named
    if not text.strip():
        return named if named in (corpus_files.JSONL, *_RAW) else corpus_files.SENTENCES
    if named in (corpus_files.CSV, corpus_files.WIKITEXT):
        return named
    if apparent == corpus_files.JSONL and named in ("auto", corpus_files.WIKI, corpus_files.JSON):
        is_wiki = named == corpus_files.WIKI or _WIKI_JSON.match(text)
        return corpus_files.WIKI_JSON if is_wiki else apparent
    if named in ("auto", apparent) or (named, apparent) == (corpus_files.JSONL, corpus_files.JSON):
        return apparent
    if named in _OPENINGS:
        raise ShardmillError(
            f"{path}, line 1: {_OPENINGS[named]}, and this does not. Check --input_format."
        )
    return named


def refine_format(origin: CorpusFile, config: ReadingConfig) -> CorpusFile:
    """Returns `origin` with the details that need a sample of its documents, such as its layout."""
    own = config.for_source(origin.file.split)
    is_settled = own.input_format in _PLAIN and not own.unwrap
    if is_settled and origin.format == corpus_files.SENTENCES:
        return origin
    if is_settled or origin.format in _RAW:
        return structs.replace(origin, in_paragraphs=1.0)
    if origin.format == corpus_files.PARQUET:
        from shardmill.readers.corpora.columnar import row_groups  # Slow to import.

        origin = structs.replace(origin, groups=row_groups(origin, items_of(own.text_field)))
    sampled = [_first_documents(origin, config)]
    if origin.format != corpus_files.PARQUET and origin.windows > 1:
        extents = origin.sample(_SAMPLED_WINDOWS / origin.windows)
        sampled += [found for one in extents for found in read_documents(one, config)]
    share = share_in_paragraphs(sampled, language_for(origin.file.split, config))
    origin = structs.replace(origin, in_paragraphs=share)
    if origin.format != corpus_files.SENTENCES or share <= _MOSTLY:
        return origin
    if own.unwrap:
        return structs.replace(origin, format=corpus_files.PARAGRAPHS)
    if windows.has_blank_lines(origin) or (origin.windows == 1 and len(sampled[0].sentences) == 1):
        return structs.replace(origin, format=corpus_files.PARAGRAPHS)
    return structs.replace(origin, format=corpus_files.LINES, doubtful=origin.windows == 1)


def reconcile_formats(origins: Sequence[CorpusFile], config: ReadingConfig) -> Iterator[CorpusFile]:
    """Makes the choices that must be the same for all of a source's files of one format.

    Small files without a blank line are read as one document each, unless one of them is most of
    the source, or another file clearly has a document on each line.
    """
    sizes, in_paragraphs = collections.Counter[str](), collections.defaultdict[str, float](float)
    for origin in origins:
        sizes[origin.format] += origin.size
        in_paragraphs[origin.format] += origin.size * origin.in_paragraphs
    lines = [origin for origin in origins if origin.format == corpus_files.LINES]
    by_line = any(not one.doubtful or 2 * one.size > sizes.total() for one in lines)
    for origin in origins:
        split = config.for_source(origin.file.split).split_sentences
        if split is None:
            split = in_paragraphs[origin.format] > _MOSTLY * sizes[origin.format]
        doubtful = origin.doubtful and not by_line
        format = corpus_files.PARAGRAPHS if doubtful else origin.format
        if split == origin.split_sentences and not origin.doubtful:
            yield origin
        else:
            yield structs.replace(origin, format=format, doubtful=doubtful, split_sentences=split)


def _first_documents(origin: CorpusFile, config: ReadingConfig) -> Documents:
    """Returns a file's first documents, or raises if its first rows all lack the text field."""
    lacking = []
    for extent in itertools.islice(origin.extents(origin.size), 1):
        # Its size would make the reader fetch far more than the first documents.
        for documents in read_documents(structs.replace(extent, size=0), config):
            if len(documents):
                return documents
            lacking += [drop for drop in documents.dropped if drop.reason == "missing_field"]
            if len(lacking) > _ROWS_WITHOUT_FIELD or documents.next_line > 10_000:
                break
    if lacking:
        raise ShardmillError(
            f"{origin.file.path}, line {lacking[0].line + 1}: {lacking[0].detail}. Name the key "
            f"of the text as --text_field, {_OR_LEAVE_OUT}"
        )
    return Documents.of([], 0)
