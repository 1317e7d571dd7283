"""Detects the format of a corpus file from its start and a sample of its text."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Sequence

from shardmill import text_encoding
from shardmill.config.corpus import CorpusConfig
from shardmill.config.settings import items_of
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files, windows
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import language_for, read_documents
from shardmill.readers.corpora.sentences import share_in_paragraphs

_OBJECT = r'\{\s*"[^"\n]*"\s*:'
# The first object may follow a title line, or the end of a truncated row.
_JSON_LINES = re.compile(rf"\s*+(?:[^\n]*+\n\s*+)?{_OBJECT}")
_OTHER_JSON = re.compile(rf"\s*+(\[\s*+|(?=\{{ *\n)){_OBJECT}")
_WIKI_JSON = re.compile(r'\s*+\{.{0,200}"url": ?"[^"]*\?curid=')
_WIKI = re.compile(r'\s*+<doc id="')
_DUMP = re.compile(r"\s*+(<\?xml[^>]*>\s*+)?<mediawiki\b")
_PLAIN = (corpus_files.SENTENCES, corpus_files.PARAGRAPHS, corpus_files.LINES)
_TABLE = re.compile(r"\.[ct]sv(\.\w+)?$", re.IGNORECASE)
_SAMPLED_WINDOWS, _ROWS_WITHOUT_FIELD, _MOSTLY = 3, 100, 0.6
_OR_LEAVE_OUT = "or leave the file out with a narrower pattern."


def detect_format(file: InputFile, config: CorpusConfig) -> CorpusFile:
    """Detects a file's format and encoding, or raises if it cannot be read.

    The kinds of plain text are told apart later, by `refine_format`.
    """
    head, named = text_files.head_of(file), config.input_format
    if named == corpus_files.PARQUET or (
        named == "auto" and head.startswith(text_encoding.PARQUET_MAGIC)
    ):
        return CorpusFile(file, corpus_files.PARQUET, file.size)
    form = text_encoding.sniff(head, file.path, file.encoding)
    text = head[form.mark_size :].decode(form.codec, "ignore").replace("\r", "\n")
    plain = named in _PLAIN
    return CorpusFile(file, named if plain else _by_markup(text, named, file.path), file.size, form)


def _by_markup(text: str, named: str, path: str) -> str:
    if _DUMP.match(text):
        raise ShardmillError(
            f"{path}, line 1: this is a MediaWiki dump, whose markup would be read as text. Run "
            "WikiExtractor on it, and pass that program's output."
        )
    if _OTHER_JSON.match(text):
        raise ShardmillError(
            f"{path}, line 1: this is JSON, but not with an object on each line. Convert it: "
            f"jq -c '{'.[]' if text.lstrip()[0] == '[' else '.'}', {_OR_LEAVE_OUT}"
        )
    if named == corpus_files.JSONL:
        return named
    if _JSON_LINES.match(text):
        return (
            corpus_files.WIKI_JSON
            if named == corpus_files.WIKI or _WIKI_JSON.match(text)
            else corpus_files.JSONL
        )
    if _WIKI.match(text):
        return corpus_files.WIKI
    if named == corpus_files.WIKI and text.strip():
        raise ShardmillError(
            f"{path}, line 1: WikiExtractor's output starts with <doc or {{, and this does not. "
            "Check --input_format."
        )
    if _TABLE.search(path):
        raise ShardmillError(
            f"{path} is named like a table, whose other columns would be read as text. Export it "
            "as JSON Lines or Parquet or, if it is plain text, name its --input_format."
        )
    return corpus_files.SENTENCES


def refine_format(origin: CorpusFile, config: CorpusConfig) -> CorpusFile:
    """Returns `origin` with the details that need a sample of its documents, such as its layout."""
    if origin.format == corpus_files.PARQUET:
        from shardmill.readers.corpora.parquet import row_groups  # Slow to import.

        origin = dataclasses.replace(origin, groups=row_groups(origin, items_of(config.text_field)))
    sampled = [_first_documents(origin, config)]
    if config.input_format in _PLAIN:
        return dataclasses.replace(
            origin, in_paragraphs=float(origin.format != corpus_files.SENTENCES)
        )
    if origin.format != corpus_files.PARQUET and origin.windows > 1:
        extents = origin.sample(_SAMPLED_WINDOWS / origin.windows)
        sampled += [found for one in extents for found in read_documents(one, config)]
    share = share_in_paragraphs(sampled, language_for(origin.file.split, config))
    origin = dataclasses.replace(origin, in_paragraphs=share)
    if origin.format != corpus_files.SENTENCES or share <= _MOSTLY:
        return origin
    if windows.has_blank_lines(origin) or (origin.windows == 1 and len(sampled[0].sentences) == 1):
        return dataclasses.replace(origin, format=corpus_files.PARAGRAPHS)
    return dataclasses.replace(origin, format=corpus_files.LINES, doubtful=origin.windows == 1)


def reconcile_formats(origins: Sequence[CorpusFile], config: CorpusConfig) -> list[CorpusFile]:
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
    agreed = []
    for origin in origins:
        split = config.split_sentences
        if split is None:
            split = in_paragraphs[origin.format] > _MOSTLY * sizes[origin.format]
        doubtful = origin.doubtful and not by_line
        format = corpus_files.PARAGRAPHS if doubtful else origin.format
        agreed.append(
            dataclasses.replace(origin, format=format, doubtful=doubtful, split_sentences=split)
        )
    return agreed


def _first_documents(origin: CorpusFile, config: CorpusConfig) -> Documents:
    """Returns a file's first documents, or raises if its first rows all lack the text field."""
    lacking = []
    for extent in itertools.islice(origin.extents(origin.size), 1):
        # Its size would make the reader fetch far more than the first documents.
        for documents in read_documents(dataclasses.replace(extent, size=0), config):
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
