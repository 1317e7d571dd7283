"""Reads the tokenizers of BERT and ALBERT from their vocabulary files."""

import json
import logging
import os
import re
from collections.abc import Mapping
from typing import Any

import sentencepiece

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.tokenization.base import SETTINGS_FILE
from shardmill.tokenization.bert_style import BertStyleTokenizer
from shardmill.tokenization.casing import choose_normalizer
from shardmill.tokenization.normalizing import SentencePieceNormalizer, WordPieceNormalizer
from shardmill.tokenization.sentence_piece import SentencePiece, pieces_of
from shardmill.tokenization.wordpiece import WordPiece

MAX_FILE_BYTES = 64 * 2**20
_LISTING_LINE = re.compile(r"[^\t]+\t(-?0|-[\d.]+(e[-+]?\d+)?)\s*")
# These Hugging Face settings change the ids, and we implement only these values.
_FIXED_SETTINGS = {
    "do_basic_tokenize": True,
    "tokenize_chinese_chars": True,
    "word_tokenizer_type": "basic",
}

_log = logging.getLogger(__name__)


def read_bert_style(
    path: str,
    source: str,
    own_settings: dict[str, Any],
    do_lower_case: bool | None,
    strip_accents: bool | None,
) -> tuple[BertStyleTokenizer, str]:
    """Returns the tokenizer, and a description of how its settings were chosen."""
    model, recorded = _read_vocabulary(path)
    _require_implemented(own_settings, files.join(os.path.dirname(path), SETTINGS_FILE))
    settings = (recorded | own_settings, do_lower_case, strip_accents)
    if isinstance(model, list):
        for_words, choices = choose_normalizer(WordPieceNormalizer, model, *settings)
        return WordPiece(model, for_words, source), choices
    for_model, choices = choose_normalizer(SentencePieceNormalizer, pieces_of(model), *settings)
    return SentencePiece(model, for_model, source), choices


def read_limited(path: str) -> bytes:
    if len(data := files.read_bytes(path, MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ShardmillError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for a vocabulary. Check that "
            "--tokenizer names a tokenizer.json, a vocab.txt or a SentencePiece model."
        )
    return data


def _read_vocabulary(path: str) -> tuple[Any, dict[str, Any]]:
    """Returns WordPiece's pieces or a SentencePiece model, and any settings in the same file."""
    data = read_limited(path)
    # A SentencePiece model starts with its first piece: protobuf field 1, a length, field 1.
    if path.endswith(".model") or (data[0:3:2] == b"\n\n" and b"\x15" in data[:64]):
        return _parse_model(data, path), {}
    text = text_encoding.decode(data, path)
    if path.endswith(".json"):
        return _parse_combined(text, path)
    lines = text.rstrip().split("\n")
    if sum(_LISTING_LINE.fullmatch(line) is not None for line in lines) > 0.9 * len(lines):
        return _read_vocabulary(_model_beside(path))
    return [next(iter(line.split()), "") for line in lines], {}


def _parse_model(data: bytes, path: str) -> sentencepiece.SentencePieceProcessor:
    model = sentencepiece.SentencePieceProcessor()
    try:
        model.load_from_serialized_proto(data)
    except (RuntimeError, ValueError) as error:
        raise ShardmillError(
            f"{path} is not a whole SentencePiece model. Download or copy it again."
        ) from error
    return model


def _model_beside(listing: str) -> str:
    model = os.path.splitext(listing)[0] + ".model"
    if not files.exists(model):
        raise ShardmillError(
            f"{listing} is SentencePiece's listing of pieces and scores, which cannot "
            f"tokenize. Pass the model made with it, usually {os.path.basename(model)}, as "
            "--tokenizer."
        )
    _log.info("%s only lists the pieces; using %s.", listing, model)
    return model


def _parse_combined(text: str, path: str) -> tuple[list[str], dict[str, Any]]:
    """Reads a WordPiece vocabulary out of Hugging Face's tokenizer.json."""
    try:
        combined = json.loads(text)
        ids, normalizer = combined["model"]["vocab"], combined["normalizer"]
        usable = (
            combined["model"]["continuing_subword_prefix"] == "##"
            and normalizer["type"] == "BertNormalizer"
            and normalizer["handle_chinese_chars"]
            and sorted(ids.values()) == list(range(len(ids)))
        )
        recorded = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        usable = False
    if not usable:
        raise ShardmillError(
            f"{path} does not describe BERT's WordPiece tokenizer. "
            "Pass a vocab.txt or a SentencePiece model as --tokenizer."
        )
    return sorted(ids, key=ids.get), recorded


def _require_implemented(settings: Mapping[str, Any], path: str) -> None:
    for name, supported in _FIXED_SETTINGS.items():
        if settings.get(name, supported) != supported:
            raise ShardmillError(
                f"{path} sets {name} to {settings[name]!r}, which shardmill does not implement: "
                "its ids would differ from the model's. Use another tokenizer."
            )
