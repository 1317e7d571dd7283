"""Applies a source's cleaning flags to batches of documents.

The steps run in the order of `REASONS`, so a document that fails several counts under the first.
An empty document fails none.
"""

import collections
import dataclasses
import string
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardmill.config.cleaning import DEFAULT_LANGUAGE_SCORE, CleaningConfig
from shardmill.config.quality import thresholds_of
from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import items_of
from shardmill.config.sources import PER_SOURCE
from shardmill.curation import languages, quality, redaction, user_filters
from shardmill.curation.decontamination import RUN_WORDS
from shardmill.errors import ShardmillError
from shardmill.readers.corpora import filters
from shardmill.readers.corpora.cleaning_files import CleaningFiles, cleaning_digests
from shardmill.readers.corpora.documents import EXCERPT_CHARS, Documents
from shardmill.readers.corpora.sentences import declared_language

REASONS = (
    *("blocked_url", "other_language", "low_language_score"),
    *(*filters.REASONS, *quality.REASONS, "contaminated", "filtered"),
)

_IN_ADDRESSES = string.ascii_letters + string.digits + "_.%+'-@:"

Drops = list[tuple[int, str, str]]


class Cleaner:
    """Cleans the documents of one source. Making one checks the source's cleaning flags."""

    def __init__(self, config: ReadingConfig, source: str) -> None:
        self._config = own = config.for_source(source)
        self._identifies = own.identifies_language
        self._language = declared_language(source, own.languages()[source]) * config.keeps_funnel
        self._wanted, self._files = _wanted_languages(own), CleaningFiles.of(own)
        self._thresholds = thresholds_of(items_of(own.quality_thresholds))

    def check_files(self) -> dict[str, list[str]]:
        """Reads the lists and filters, so that a mistake shows early. Returns their digests."""
        _ = self._files.block_list, self._files.evaluation_runs
        return cleaning_digests(self._config, self._files)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in (*self._files.block_lists, *self._files.evaluation_sets)]

    def identity(self) -> dict[str, Any]:
        """Returns everything that the cleaned text depends on, besides the text itself."""
        settings = {name: getattr(self._config, name) for name in PER_SOURCE}
        resolved = {"language": self._language, "identifies": self._identifies}
        return settings | resolved | cleaning_digests(self._config, self._files)

    def clean(self, documents: Documents, path: str) -> Documents:
        """Returns the documents that are kept. `path` names their file in messages."""
        config = self._config
        if self._language and not self._identifies:
            documents = documents.with_column("language", [self._language] * len(documents))
        if not len(documents):
            return documents
        if config.block_urls:
            documents = documents.without(list(self._blocked(documents)))
        if self._identifies:
            documents = self._by_language(documents)
        documents = filters.filtered(documents, config)
        if config.quality:
            documents = self._by_quality(documents)
        if config.decontaminate:
            documents = documents.without(list(self._contaminated(documents)))
        for reference in items_of(config.filter):
            documents = documents.without(list(_refused_by(reference, documents, path)))
        return _redacted(documents, items_of(config.redact)) if config.redact else documents

    def _blocked(self, documents: Documents) -> Iterator[tuple[int, str, str]]:
        block_list = self._files.block_list
        for place, url in enumerate(documents.column("url")):
            if url and (entry := block_list.entry_for(url)):
                yield place, "blocked_url", f"its URL matches {entry}"

    def _by_language(self, documents: Documents) -> Documents:
        least = self._config.min_language_score
        least = DEFAULT_LANGUAGE_SCORE * bool(self._wanted) if least is None else least
        codes, drops = [], Drops()
        for place, text in enumerate(documents.texts().as_bytes()):
            code, score = languages.identify(text)
            codes.append(code)
            is_wanted_unknown = code == languages.UNDETERMINED and code in self._wanted
            if text and self._wanted and code not in self._wanted:
                drops.append((place, "other_language", f"its language is {code}"))
            elif text and score < least and not is_wanted_unknown:
                drops.append((place, "low_language_score", f"only {score:.0%} of it is in {code}"))
        return documents.with_column("language", codes).without(drops)

    def _by_quality(self, documents: Documents) -> Documents:
        texts, presets = documents.texts(), items_of(self._config.quality)
        kept, drops = quality.apply_quality(
            texts, presets, self._thresholds, documents.column("language")
        )
        if kept is texts:
            return documents.without(drops)
        left = np.delete(np.arange(len(kept)), [place for place, _, _ in drops])
        shorter = (documents := documents.without(drops)).with_texts(kept.select(left))
        return shorter.with_edits(c4_lines=len(documents.sentences) - len(shorter.sentences))

    def _contaminated(self, documents: Documents) -> Iterator[tuple[int, str, str]]:
        for place, name in self._files.evaluation_runs.overlaps(documents.texts()):
            yield place, "contaminated", f"it shares {RUN_WORDS} words in a row with {name}"


def _wanted_languages(config: CleaningConfig) -> frozenset[str]:
    tags = [tag for item in items_of(config.keep_languages) for tag in items_of(item)]
    known = {*languages.known_languages(), languages.UNDETERMINED}
    for tag in tags:
        if tag != languages.UNDETERMINED and languages.standard_code(tag) not in known:
            raise ShardmillError(
                f"--keep_languages has {tag!r}, which is not the code of a language that can be "
                f"identified. Choose from {', '.join(sorted(known))}."
            )
    return frozenset(tag if tag in known else languages.standard_code(tag) for tag in tags)


def _refused_by(reference: str, documents: Documents, path: str) -> Iterator[tuple[int, str, str]]:
    columns = (documents.column(name) for name in ("id", "url", "language"))
    for place, row in enumerate(zip(documents.texts().strings(), *columns, strict=True)):
        if row[0] and not user_filters.keeps(reference, user_filters.DocumentText(*row), path):
            yield place, "filtered", f"{reference} returned False"


def _redacted(documents: Documents, kinds: tuple[str, ...]) -> Documents:
    """The excerpts of dropped documents are redacted too, since the dataset stores them."""
    texts, counts = documents.texts().as_bytes(), collections.Counter[str]()
    dropped = [
        issue._replace(text=issue.text.rstrip(_IN_ADDRESSES))  # It may end in half an address.
        if issue.text and len(issue.text) == EXCERPT_CHARS
        else issue
        for issue in documents.dropped
    ]
    for kind in kinds:
        for place, text in enumerate(texts):
            texts[place], count = redaction.redacted(text, kind)
            counts[f"{kind}_addresses"] += count
        for place, issue in enumerate(dropped):
            if issue.text:
                excerpt, _ = redaction.redacted(issue.text.encode(), kind)
                dropped[place] = issue._replace(text=excerpt.decode())
    documents = dataclasses.replace(documents, dropped=dropped)
    return documents.with_texts(texts).with_edits(**counts) if counts.total() else documents
