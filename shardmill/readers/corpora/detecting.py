"""Works out from its start how a file of a corpus is to be read."""

import dataclasses
import itertools
import re

from shardmill import decoding
from shardmill.config.corpus import CorpusConfig
from shardmill.config.settings import items_of
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.corpora import places
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.places import CorpusFile
from shardmill.readers.corpora.reading import language_for, read_documents
from shardmill.readers.corpora.sentences import has_paragraphs

_OBJECT = r'\{\s*"[^"\n]*"\s*:'
_JSON_LINES = re.compile(rf"\s*+(?:[^{{\n].{{0,200}}\n\s*+)?{_OBJECT}")  # A title may come first.
_OTHER_JSON = re.compile(rf"\s*+(\[\s*+|(?=\{{ *\n)){_OBJECT}")
_WIKI_JSON = re.compile(r'\s*+\{.{0,200}"url": ?"[^"]*\?curid=')
_WIKI = re.compile(r'\s*+<doc id="')
_DUMP = re.compile(r"\s*+(<\?xml[^>]*>\s*+)?<mediawiki\b")
_MARKUP_BYTES, _WINDOWS_WITHOUT_BLANK_LINES, _ROWS_WITHOUT_FIELD = 8192, 4, 100


def recognize(file: InputFile, config: CorpusConfig) -> CorpusFile:
    """Tells the formats apart, but for the kinds of plain text. Refuses what cannot be read."""
    head, named = text_files.head_of(file), config.input_format
    if named == places.PARQUET or (named == "auto" and head.startswith(decoding.PARQUET_MAGIC)):
        return CorpusFile(file, places.PARQUET, file.size)
    form = decoding.sniff(head, file.path)
    text = head[form.mark_size : _MARKUP_BYTES].decode(form.codec, "ignore").replace("\r", "\n")
    plain = named in (places.SENTENCES, places.PARAGRAPHS, places.LINES)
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
            f"jq -c '{'.[]' if text.lstrip()[0] == '[' else '.'}'."
        )
    if named == places.JSONL:
        return named
    if _JSON_LINES.match(text):
        return places.WIKI_JSON if named == places.WIKI or _WIKI_JSON.match(text) else places.JSONL
    if _WIKI.match(text):
        return places.WIKI
    if named == places.WIKI and text.strip():
        raise ShardmillError(
            f"{path}, line 1: WikiExtractor's output starts with <doc or {{, and this does not. "
            "Check --input_format."
        )
    return places.SENTENCES


def settle(origin: CorpusFile, config: CorpusConfig, alone: bool) -> CorpusFile:
    """Adds what only its first documents tell. `alone` says that its source has no other file."""
    if origin.format == places.PARQUET:
        from shardmill.readers.corpora.parquet import row_groups  # Slow to import.

        origin = dataclasses.replace(origin, groups=row_groups(origin, items_of(config.text_field)))
    first = _first_documents(origin, config)
    if config.input_format in (places.SENTENCES, places.PARAGRAPHS, places.LINES):
        paragraphs = config.input_format != places.SENTENCES
    else:
        paragraphs = has_paragraphs(first, language_for(origin.file.split, config))
        if paragraphs and origin.format == places.SENTENCES:
            origin = dataclasses.replace(origin, format=_layout(origin, config, alone))
    asked = config.split_sentences
    return dataclasses.replace(origin, split_sentences=paragraphs if asked is None else asked)


def _first_documents(origin: CorpusFile, config: CorpusConfig) -> Documents:
    """Refuses a file whose first rows all lack the text's field."""
    lacking = []
    for extent in itertools.islice(origin.extents(origin.size), 1):
        for documents in read_documents(extent, config):
            if len(documents):
                return documents
            lacking += [drop for drop in documents.dropped if drop.reason == "missing_field"]
            if len(lacking) > _ROWS_WITHOUT_FIELD or documents.next_line > 10_000:
                break
    if lacking:
        raise ShardmillError(
            f"{origin.file.path}, line {lacking[0].line + 1}: {lacking[0].detail}. Name the key "
            "of the text as --text_field."
        )
    return Documents.of([], [], 0)


def _layout(origin: CorpusFile, config: CorpusConfig, alone: bool) -> str:
    """With no blank line, each line is a document, unless the file is small and one of many."""
    if not alone and origin.windows == 1:
        return places.PARAGRAPHS
    extents = origin.sample(_WINDOWS_WITHOUT_BLANK_LINES / origin.windows)
    passages = (documents for extent in extents for documents in read_documents(extent, config))
    return places.PARAGRAPHS if any(len(found) > 1 for found in passages) else places.LINES
