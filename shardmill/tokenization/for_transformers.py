"""Exports a tokenizer in the `transformers` format, so that it gives the same ids there.

That library's ALBERT and BERT tokenizer classes would give other ids: they support neither BPE nor
byte fallback, they rewrite quotes, and they treat a word of over 100 characters as unknown.
"""

import base64
import json
import unicodedata
from collections.abc import Iterator
from typing import Any

from shardmill import files
from shardmill.tokenization.base import CLS, COMBINED_FILE, MASK, SEP, SETTINGS_FILE, Tokenizer
from shardmill.tokenization.bert_style import BertStyleTokenizer
from shardmill.tokenization.model_proto import character_map_in, is_bpe
from shardmill.tokenization.sentence_piece import MARKER, SentencePiece
from shardmill.tokenization.wordpiece import MAX_WORD_CHARS

Json = dict[str, Any]

_EXCLUDED_SCORE = -1000.0  # The score of a piece that must never be chosen.
_METASPACE = {"type": "Metaspace", "replacement": MARKER, "prepend_scheme": "always", "split": True}


def files_for_transformers(tokenizer: Tokenizer, **more_settings: Any) -> dict[str, bytes]:
    if not isinstance(tokenizer, BertStyleTokenizer):
        return tokenizer.as_files(**more_settings)
    pad, unk = tokenizer.pieces[tokenizer.pad_id], tokenizer.pieces[tokenizer.unk_id]
    roles = {"pad": pad, "unk": unk, "cls": CLS, "sep": SEP, "mask": MASK}
    roles = {role: token for role, token in roles.items() if token in tokenizer.pieces}
    settings = json.loads(tokenizer.as_files()[SETTINGS_FILE]) | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role}_token": token for role, token in roles.items()},
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
        **more_settings,
    }
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    combined = {
        "version": "1.0",
        "added_tokens": [
            {"id": tokenizer.id_of(token), "content": token, "special": True, **plain}
            for token in sorted(set(roles.values()), key=tokenizer.id_of)
        ],
        "post_processor": {
            "type": "BertProcessing",
            "cls": [CLS, tokenizer.cls_id],
            "sep": [SEP, tokenizer.sep_id],
        },
        **(
            _sentence_piece(tokenizer)
            if isinstance(tokenizer, SentencePiece)
            else _word_piece(tokenizer)
        ),
    }
    return {
        SETTINGS_FILE: files.json_bytes(settings),
        COMBINED_FILE: json.dumps(combined, ensure_ascii=False).encode(),
    }


def _word_piece(tokenizer: Tokenizer) -> Json:
    cleaning = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": tokenizer.strip_accents,
        "lowercase": tokenizer.do_lower_case,
    }
    return {
        "normalizer": {"type": "Sequence", "normalizers": [*_final_sigma(tokenizer), cleaning]},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": _ids(tokenizer),
            "unk_token": tokenizer.pieces[tokenizer.unk_id],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": MAX_WORD_CHARS,
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }


def _sentence_piece(tokenizer: SentencePiece) -> Json:
    stored = tokenizer.as_files()[tokenizer.model_file]
    steps = [_replacing(r"[\s\x{1c}-\x{1f}]", " ")]
    if tokenizer.strip_accents:
        marks = "".join(filter(unicodedata.combining, map(chr, range(0x20000))))
        steps += [{"type": "NFKD"}, _replacing(f"[{marks}]", "")]
    steps += [*_final_sigma(tokenizer), *[{"type": "Lowercase"}] * tokenizer.do_lower_case]
    if character_map := base64.b64encode(character_map_in(stored)).decode():
        steps.append({"type": "Precompiled", "precompiled_charsmap": character_map})

    special = set(range(tokenizer.vocab_size)) - set(tokenizer.ordinary_ids.tolist())
    reserved = special | tokenizer.byte_pieces.keys() | tokenizer.piece_replacements.keys()
    if is_bpe(stored):
        unk = tokenizer.pieces[tokenizer.unk_id]
        model = {"type": "BPE", "vocab": _ids(tokenizer), "unk_token": unk, "fuse_unk": True}
        model["merges"] = list(_merges(tokenizer, reserved))
    else:
        scores = (
            _EXCLUDED_SCORE if n in reserved else score for n, score in enumerate(tokenizer.scores)
        )
        vocab = list(zip(tokenizer.pieces, scores, strict=True))
        model = {"type": "Unigram", "vocab": vocab, "unk_id": tokenizer.unk_id}
    return {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, _METASPACE],
        },
        "model": model | {"byte_fallback": bool(tokenizer.byte_pieces)},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, _METASPACE]},
    }


def _ids(tokenizer: Tokenizer) -> dict[str, int]:
    return {piece: number for number, piece in enumerate(tokenizer.pieces)}


def _merges(tokenizer: Tokenizer, reserved: set[int]) -> Iterator[tuple[str, str]]:
    """Yields the BPE merges in order of priority.

    SentencePiece merges any two pieces that form a third, starting with the lowest resulting id.
    """
    pieces = {piece: None for n, piece in enumerate(tokenizer.pieces) if n not in reserved}
    for piece in pieces:
        halves = ((piece[:at], piece[at:]) for at in range(1, len(piece)))
        yield from ((left, right) for left, right in halves if left in pieces and right in pieces)


def _final_sigma(tokenizer: Tokenizer) -> list[Json]:
    """Returns a step that lower-cases a final Σ to ς, which Python does and transformers omits."""
    return [_replacing(r"(?<=\p{L})Σ(?!\p{L})", "ς")] * tokenizer.do_lower_case


def _replacing(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
