"""How a corpus is read, cleaned and mixed. `prepare_pretraining` and `train_vocab` share these."""

import dataclasses
import re
from collections.abc import Mapping

from shardmill.config.inputs import InputConfig
from shardmill.config.settings import Names, items_of, setting
from shardmill.errors import ShardmillError, quoted_list

DEFAULT_SOURCE = "default"
"""The source name that a corpus gets when it is given as --input_file."""
BYTES_PER_TOKEN = 4
"""A rough estimate, used before the text is tokenized."""

NAMED_SOURCE = re.compile(r"(\w[\w.-]*)=(.*)", re.DOTALL)
_LANGUAGE = re.compile(r"[a-zA-Z]{2,3}([-_]\w+)*")
_DEFAULT_ALPHA = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusConfig(InputConfig):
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
        "per line; JSON Lines; Parquet; or WikiExtractor's output. By default it is detected "
        "from the start of each file.",
        choices=("auto", "sentences", "paragraphs", "lines", "jsonl", "parquet", "wikiextractor"),
    )
    text_field: Names = setting(
        "text",
        help="JSON key or Parquet column that holds the text. If you list several, the first one "
        "that a row has is used.",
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
    sampling: str = setting(
        "natural",
        help="How the sources are weighted: natural by size, temperature by size to the power of "
        "--sampling_alpha, and unimax as equally as --max_epochs allows.",
        choices=("natural", "temperature", "unimax"),
    )
    sampling_alpha: float = setting(
        _DEFAULT_ALPHA,
        help="Exponent for --sampling=temperature: 1 weights the sources by size, and 0 weights "
        "them equally.",
        minimum=0,
        maximum=1,
    )
    token_budget: int | None = setting(
        None,
        help="Number of training tokens to write, such as 2e9. It replaces --dupe_factor.",
        minimum=1,
    )
    max_epochs: float | None = setting(
        None,
        help="Maximum number of passes over any one source. The other sources make up the "
        "shortfall.",
        minimum=0.001,
    )

    def __post_init__(self) -> None:
        if isinstance(given := self.__dict__["source"], Mapping):
            object.__setattr__(
                self,
                "source",
                [
                    f"{name}={glob}"
                    for name, own in given.items()
                    for glob in (own if isinstance(own, list | tuple) else [own])
                ],
            )
        super().__post_init__()
        if self.input_file or self.source or not self._takes_collections:
            self.require_input()
            self.languages()
        if self.sampling == "unimax" and not self.max_epochs:
            raise ShardmillError(
                "--sampling=unimax limits how often a source repeats. Give that as --max_epochs."
            )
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

    @property
    def alpha(self) -> float:
        """The exponent of a source's size that gives its sampling weight, up to `max_epochs`."""
        return {"natural": 1.0, "temperature": self.sampling_alpha, "unimax": 0.0}[self.sampling]

    def warnings(self) -> list[str]:
        if self.sampling_alpha == _DEFAULT_ALPHA or self.sampling == "temperature":
            return super().warnings()
        return [
            *super().warnings(),
            "--sampling_alpha has no effect without --sampling=temperature.",
        ]
