"""Which files a corpus has, and how they are read. Every command that reads one shares these."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any, Self

from shardmill.config.cleaning import CleaningConfig
from shardmill.config.settings import Names, items_of, paths_of, setting
from shardmill.config.sources import WEIGHT, flatten_sources, parse_source_settings
from shardmill.errors import ShardmillError, quoted_list

DEFAULT_SOURCE = "default"
"""The source name that a corpus gets when it is given as --input_file."""
BYTES_PER_TOKEN = 4
"""A rough estimate, used before the text is tokenized."""

NAMED_SOURCE = re.compile(r"(\w[\w.-]*)=(.*)", re.DOTALL)
_LANGUAGE = re.compile(r"[a-zA-Z]{2,3}([-_]\w+)*")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingConfig(CleaningConfig):
    input_file: Names | None = setting(
        None,
        help="Comma-separated globs of the corpus files. For several sources, use --source "
        "instead.",
        recorded=False,
    )
    source: Names | None = setting(
        None,
        help="One source of the corpus, such as a language, as NAME=GLOB. Repeat the flag for each "
        "source.",
        recorded=False,
    )
    input_format: str = setting(
        "auto",
        help="Format of the corpus: text with one sentence, one paragraph or one document (lines) "
        "per line; rows of JSON Lines, a JSON array, CSV or TSV, Parquet or Arrow; a crawl's WET "
        "or WARC files; a MediaWiki dump; WikiExtractor's output; or the WikiText datasets. By "
        "default it is detected from the start of each file.",
        choices=(
            *("auto", "sentences", "paragraphs", "lines", "jsonl", "json", "csv", "tsv"),
            *("parquet", "arrow", "wet", "warc", "mediawiki", "wikiextractor", "wikitext"),
        ),
    )
    text_field: Names = setting(
        "text",
        help="JSON key or column that holds the text. If you list several, the first one that a "
        "row has is used.",
    )
    split_sentences: bool | None = setting(
        None,
        help="Split lines into sentences. By default this is done if most lines hold several "
        "sentences.",
    )
    language: Names | None = setting(
        None,
        help="Language whose rules are used to split sentences: a code such as de, or NAME=CODE "
        "for one source. By default, the source's name if that is a language code, or else "
        "English.",
    )
    min_document_chars: int | None = setting(
        None,
        help="Drop documents with fewer characters than this, not counting whitespace.",
        minimum=1,
    )
    max_document_chars: int | None = setting(
        None,
        help="Drop documents with more characters than this, not counting whitespace. Setting it "
        "also drops every document over 256 KiB.",
        minimum=1,
        maximum=1 << 18,
    )
    min_letter_share: float | None = setting(
        None,
        help="Drop documents in which letters and combining marks are less than this fraction of "
        "the characters.",
        minimum=0,
        maximum=1,
    )
    max_repeated_lines: float | None = setting(
        None,
        help="Drop documents in which more than this fraction of the lines repeat an earlier line.",
        minimum=0,
        maximum=1,
    )
    dedup: str = setting(
        "none",
        help="Drop documents that duplicate an earlier one: exact drops identical documents, and "
        "near also drops nearly identical ones.",
        choices=("none", "exact", "near"),
    )
    source_settings: Names | None = setting(
        None,
        help="A setting for one source, as NAME.FLAG=VALUE, such as wiki.quality=none or "
        "web.weight=2. Repeat the flag for each setting.",
        prose=True,
        recorded_if_given=True,
    )

    def __post_init__(self) -> None:
        if isinstance(given := self.__dict__["source"], Mapping):
            globs, own = flatten_sources(given)
            object.__setattr__(self, "source", globs)
            object.__setattr__(
                self, "source_settings", (*own, *paths_of(self.source_settings)) or None
            )
        super().__post_init__()
        if self.input_file or self.source or not self._takes_collections:
            self.require_input()
            self.languages()
            self.for_source(DEFAULT_SOURCE)  # Checks all sources' own settings.
        if (self.min_document_chars or 0) > (self.max_document_chars or float("inf")):
            raise ShardmillError(
                "--min_document_chars is above --max_document_chars, so no document could pass. "
                "Change one."
            )

    def require_input(self) -> None:
        if bool(self.input_file) == bool(self.source):
            raise ShardmillError(
                f"There is {'both --input_file and --source' if self.source else 'no input'}. "
                "Pass --input_file=GLOB, or --source=NAME=GLOB for each of several sources."
            )

    def sources(self) -> dict[str, Names]:
        """Returns each source's globs. A source's id is its index in the result."""
        if self.input_file:
            return {DEFAULT_SOURCE: self.input_file}
        found: dict[str, list[str]] = {}
        name = ""
        for item in filter(None, items_of(self.source)):
            if named := NAMED_SOURCE.fullmatch(item):
                name, item = named.groups()
            if not (name and item):
                raise ShardmillError(
                    f"--source is {item or f'{name}='!r}, but it must be NAME=GLOB, such as "
                    "hi='hindi/*.txt'. A name has letters, digits, dots, dashes and underscores."
                )
            found.setdefault(name, []).append(item)
        return dict(found)

    def languages(self) -> dict[str, str | None]:
        """Returns the language that was given for each source, if any."""
        names = list(self.sources())
        given: dict[str, str] = {}
        for item in items_of(self.language):
            name, _, code = item.rpartition("=")
            if name and name not in names:
                raise ShardmillError(
                    f"--language names the source {name!r}, but there is only "
                    f"{quoted_list(names)}. Use one of those."
                )
            if not _LANGUAGE.fullmatch(code) or given.setdefault(name, code) != code:
                raise ShardmillError(
                    f"--language has {item!r}, but it takes one code, such as de or hi, or "
                    "NAME=CODE for each source."
                )
        return {name: given.get(name, given.get("")) for name in names}

    def for_source(self, name: str) -> Self:
        """Returns the config with that source's own settings in place."""
        return self._by_source.get(name, self)

    def weights(self) -> dict[str, float]:
        """Returns the weights of the sources that were given one."""
        return {name: own[WEIGHT] for name, own in self._own_settings.items() if WEIGHT in own}

    @property
    def keeps_funnel(self) -> bool:
        """Whether the build counts documents by source and language, and quotes dropped ones."""
        return bool(self.source_settings) or self.cleans

    @functools.cached_property
    def _own_settings(self) -> dict[str, dict[str, Any]]:
        return parse_source_settings(
            paths_of(self.source_settings), self.sources(), self.settings()
        )

    @functools.cached_property
    def _by_source(self) -> dict[str, Self]:
        return {
            name: dataclasses.replace(
                self, source_settings=None, **{k: v for k, v in own.items() if k != WEIGHT}
            )
            for name, own in self._own_settings.items()
        }
