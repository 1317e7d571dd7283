"""Reads a tokenizer from its files, and chooses which of our two implementations runs it.

BERT's and ALBERT's vocabularies keep the ids of their original scripts, unless tokens were added to
them or their template is another. Everything else follows its `tokenizer.json`.
"""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.garbage_collection import collecting_rarely
from shardmill.tokenization import tokenizer_json
from shardmill.tokenization.base import COMBINED_FILE, SETTINGS_FILE, Tokenizer
from shardmill.tokenization.bert_style import BertStyleTokenizer
from shardmill.tokenization.fast_tokenizer import FastTokenizer
from shardmill.tokenization.for_transformers import files_for_transformers
from shardmill.tokenization.locating import (
    ADDED_FILE,
    MERGES_FILE,
    ROLES_FILE,
    VOCAB_FILES,
    locate_vocabulary,
)
from shardmill.tokenization.special_tokens import OWN_KEY, SpecialTokens
from shardmill.tokenization.tokenizer_json import Json
from shardmill.tokenization.vocab_files import read_bert_style, read_limited
from shardmill.tokenization.wordpiece import WordPiece

_log = logging.getLogger(__name__)


def load_tokenizer(
    source: str | os.PathLike[str],
    *,
    do_lower_case: bool | None = None,
    strip_accents: bool | None = None,
) -> Tokenizer:
    """Loads a tokenizer from a file, a folder, or a Hugging Face `name` or `name@revision`.

    A setting left as None is read from the tokenizer's files, or else inferred from its pieces.
    """
    source = os.fspath(source)
    tokenizer, choices = read_tokenizer(source, do_lower_case, strip_accents)
    _log.info("Tokenizer: %s, %s pieces, %s", tokenizer.kind, f"{tokenizer.vocab_size:,}", choices)
    return tokenizer


def read_tokenizer(
    source: str, do_lower_case: bool | None = None, strip_accents: bool | None = None
) -> tuple[Tokenizer, str]:
    """Returns the tokenizer, and a description of how its settings were chosen."""
    path = locate_vocabulary(source)
    found = _TokenizerFiles(path, source, (do_lower_case, strip_accents))
    with collecting_rarely():
        tokenizer, choices = found.read()
    if not files.exists(files.locate(source)):
        revision = os.path.basename(found.folder)
        tokenizer.hub_source = {"name": source.partition("@")[0], "revision": revision}
    return tokenizer, choices


@dataclasses.dataclass(frozen=True)
class _TokenizerFiles:
    """`path` is the vocabulary that `source` stands for. `casing` has what the caller asked for."""

    path: str
    source: str
    casing: tuple[bool | None, bool | None]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def read(self) -> tuple[Tokenizer, str]:
        settings, description = (
            self._beside(ROLES_FILE) | self._beside(SETTINGS_FILE),
            self._description(),
        )
        if description and (OWN_KEY in settings or _has_robertas_template(description)):
            return self._fast(description, settings)
        try:
            own, choices = read_bert_style(self.path, self.source, settings, *self.casing)
        except ShardmillError:
            if not description:
                raise
            return self._fast(description, settings)
        with self._refusing_damage():
            if added := {} if description else self._added_tokens(settings):
                converted = json.loads(files_for_transformers(own)[COMBINED_FILE])
                description = tokenizer_json.with_added(
                    converted, [added[n] for n in sorted(added)]
                )
            is_same = not description or _describes(description, settings, own)
            splitter = (description.get("pre_tokenizer") or {}).get("type", "BertPreTokenizer")
            normalizer = (description.get("normalizer") or {}).get("type")
        if not is_same:
            return self._fast(description, settings)
        if isinstance(own, WordPiece) and splitter != "BertPreTokenizer":
            _log.warning(
                f"{self.source} is read by BERT's rules, so its pre_tokenizer ({splitter}) is not "
                f'used. To use it, put "{OWN_KEY}": [] into a {SETTINGS_FILE} beside it.'
            )
        own.excludes_marks = normalizer == "BertNormalizer"
        return own, choices

    def _fast(self, description: Json, settings: Json) -> tuple[Tokenizer, str]:
        with self._refusing_damage():
            tokenizer = FastTokenizer(description, settings)
            own = tokenizer.do_lower_case, tokenizer.strip_accents
            changes = [
                None if asked == now else asked for asked, now in zip(self.casing, own, strict=True)
            ]
            if changes != [None, None]:
                tokenizer = FastTokenizer(
                    tokenizer_json.with_casing(description, *changes), settings
                )
        lower, strips = (
            str(one).lower() for one in (tokenizer.do_lower_case, tokenizer.strip_accents)
        )
        return tokenizer, f"do_lower_case={lower}, strip_accents={strips}; {tokenizer.method}"

    def _description(self) -> Json:
        """Returns the contents of the `tokenizer.json`, or nothing if there is none."""
        if os.path.basename(self.path) == MERGES_FILE:
            lines = text_encoding.decode(read_limited(self.path), self.path).splitlines()
            merges = [line for line in lines if line and not line.startswith("#version")]
            return tokenizer_json.of_byte_bpe(
                _read_object(files.join(self.folder, "vocab.json")), merges
            )
        if self.path.endswith(".json"):
            return _read_object(self.path)
        return self._beside(COMBINED_FILE) if files.locate(self.source) != self.path else {}

    def _added_tokens(self, settings: Json) -> dict[int, Json]:
        """Older versions of `transformers` kept these beside a vocabulary, by their ids."""
        if files.locate(self.source) == self.path:
            return {}
        listed = {n: {"content": text} for text, n in self._beside(ADDED_FILE).items()}
        listed |= {int(n): one for n, one in (settings.get("added_tokens_decoder") or {}).items()}
        return {
            n: {"special": False, "normalized": True, **one, "id": n} for n, one in listed.items()
        }

    def _beside(self, name: str) -> Json:
        """If the user named a file of an unusual name, those next to it may be another's."""
        is_usual = (
            os.path.basename(self.path) in VOCAB_FILES or files.locate(self.source) != self.path
        )
        path = files.join(self.folder, name)
        return _read_object(path) if is_usual and files.exists(path) else {}

    @contextlib.contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ShardmillError(
                f"{self.source} does not describe a whole tokenizer: {cause}. Pass a "
                f"{COMBINED_FILE} as `tokenizers` saves it, a vocab.txt or a SentencePiece model."
            ) from error


def _has_robertas_template(description: Json) -> bool:
    """This spares reading the SentencePiece model beside it, which takes a while for XLM-R."""
    return b'"<s>"' in msgspec.json.encode(description.get("post_processor"))


def _describes(description: Json, settings: Json, own: BertStyleTokenizer) -> bool:
    """Says whether a `tokenizer.json` has neither tokens nor a template that `own` lacks."""
    special, pieces = SpecialTokens.of(description, settings), set(own.pieces)
    template = dataclasses.replace(tokenizer_json.template_of(description), pad_id=own.pad_id)
    # SentencePiece finds its user-defined symbols itself, and `transformers` lists them as added.
    has_added = special.added if isinstance(own, WordPiece) else set(special.added) - pieces
    has_template = template.special_ids and template != own.template
    return not (has_added or has_template or special.hidden - pieces)


def _read_object(path: str) -> dict[str, Any]:
    text = text_encoding.decode(read_limited(path), path)
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := msgspec.json.decode(text), dict):
            return found
    raise ShardmillError(f"{path} is not a JSON object. Mend it, or download it again.")
