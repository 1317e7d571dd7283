"""Loads what cleaning needs besides the corpus: block lists, evaluation sets and users' filters.

Each process reads them once.
"""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Iterator

import numpy as np

from shardmill import files, text_encoding
from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import Names, items_of
from shardmill.curation import user_filters
from shardmill.curation.block_list import BlockList
from shardmill.curation.decontamination import RUN_WORDS, EvaluationSets, runs_in
from shardmill.errors import ShardmillError, quoted
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.tokenization.batches import Texts

MAX_FILE_BYTES = 128 << 20

_COMMENT = re.compile(r"(^|\s)#.*")
_HOSTS_LINE = re.compile(r"(?:\d+(?:\.\d+){3}|[0-9a-f]*:[0-9a-f:]+(?:%\w+)?)((?:\s+[\w.-]+)+)")
# A spreadsheet may add quotes and empty cells.
_ENTRY = re.compile(r'"?((?:\w+://)?[\w*.:@-]+(?:[/?][^\s"]*?)?)"?[\s,;]*')
_JSON = re.compile(r'\s*[\[{][\s\[{]*"')
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')


@dataclasses.dataclass(frozen=True)
class CleaningFiles:
    """The files that a source's --block_urls and --decontaminate name, as they are now."""

    block_lists: tuple[InputFile, ...]
    evaluation_sets: tuple[InputFile, ...]

    @classmethod
    def of(cls, config: ReadingConfig) -> "CleaningFiles":
        def found(patterns: Names | None) -> tuple[InputFile, ...]:
            return tuple(files.describe(files.match(patterns))) if patterns else ()

        return cls(found(config.block_urls), found(config.decontaminate))

    @property
    def block_list(self) -> BlockList:
        return _block_list(self.block_lists)

    @property
    def evaluation_runs(self) -> EvaluationSets:
        return _evaluation_sets(self.evaluation_sets)


def cleaning_digests(config: ReadingConfig, found: CleaningFiles) -> dict[str, list[str]]:
    """Names the contents of one source's lists and filters, by flag."""
    digests = {
        "block_urls": [(file.name, _digest_of(file)) for file in found.block_lists],
        "decontaminate": [(file.name, _digest_of(file)) for file in found.evaluation_sets],
        "filter": [(one, user_filters.source_digest(one)) for one in items_of(config.filter)],
    }
    return {
        flag: [f"{name} (sha256 {digest[:16]})" for name, digest in own]
        for flag, own in digests.items()
        if own
    }


@functools.cache
def _digest_of(file: InputFile) -> str:
    return hashlib.sha256(_contents(file)).hexdigest()


def _contents(file: InputFile) -> bytes:
    with text_files.unpacking(file, whole=True) as stream:
        data: bytes = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ShardmillError(
            f"{file.path} is over the limit of {MAX_FILE_BYTES >> 20} MiB for a block list or an "
            "evaluation set. Split it, or check that it is the right file."
        )
    return data


@functools.lru_cache(4)
def _block_list(lists: tuple[InputFile, ...]) -> BlockList:
    return BlockList(entry for file in lists for entry in _entries_in(file))


def _entries_in(file: InputFile) -> Iterator[str]:
    lines = re.finditer(".*\n?", text_encoding.decode(_contents(file), file.path))
    for number, found in enumerate(lines, 1):
        line = found[0].strip().removeprefix("\ufeff")
        if not (line := _COMMENT.sub("", line) if "#" in line else line).strip(",; \t"):
            continue
        if hosts := _HOSTS_LINE.fullmatch(line.strip()):
            yield from hosts[1].split()
            continue
        if not (entry := _ENTRY.fullmatch(line)):
            raise ShardmillError(
                f"{file.path}, line {number}: {quoted(line)} is neither a domain nor a URL. Put "
                "one on each line, and # before a comment."
            )
        yield entry[1]


@functools.lru_cache(4)
def _evaluation_sets(sets: tuple[InputFile, ...]) -> EvaluationSets:
    runs = {}
    for file in sets:
        runs[file.name] = np.concatenate([runs_in(texts)[0] for texts in _texts_in(file)])
        if not len(runs[file.name]):
            raise ShardmillError(
                f"{file.path} has no text of {RUN_WORDS} words, so --decontaminate could not match "
                "it. Check the file, or leave it out."
            )
    return EvaluationSets(runs)


def _texts_in(file: InputFile) -> Iterator[Texts]:
    """Yields every string of a JSON or Parquet file, or else the whole file as one text."""
    data = _contents(file)
    if data.startswith(text_encoding.PARQUET_MAGIC):
        from shardmill.readers.tabular import parquet_rows  # Slow to import.

        yield Texts.of([])
        with parquet_rows.reading_parquet(file) as parquet:
            for batch in parquet_rows.batches_of(parquet):
                yield _strings_of(json.dumps(batch.to_pylist(), default=lambda _: None))
        return
    text = text_encoding.decode(data, file.path)
    yield _strings_of(text) if _JSON.match(text) else Texts.of([text])


def _strings_of(source: str) -> Texts:
    def value_of(literal: str) -> str:
        try:
            return str(json.loads(literal, strict=False))
        except ValueError:
            return literal

    literals = (found[0] for found in _JSON_STRING.finditer(source))
    return Texts.of(value_of(literal) for literal in literals if len(literal) > RUN_WORDS)
