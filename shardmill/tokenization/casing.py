"""Decides whether a tokenizer lower-cases text and strips accents, and gives the reasons."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from shardmill.tokenization.normalizing import Normalizer, WordPieceNormalizer

NormalizerType = TypeVar("NormalizerType", bound=Normalizer)

# An uncased vocabulary has a few pieces with capitals. In a cased one, a sixth have them.
_STRAY_CAPITALS = 0.01


def choose_normalizer(
    kind: type[NormalizerType],
    pieces: Sequence[str],
    recorded: Mapping[str, Any],
    do_lower_case: bool | None,
    strip_accents: bool | None,
) -> tuple[NormalizerType, str]:
    """Returns a normalizer, and a description of its settings and where each came from.

    Each setting comes from the caller, else from `recorded`, else is inferred from the pieces.
    """
    default_lower, lower_reason = _default_lower_case(pieces, recorded)
    if strip_accents is None:
        strip_accents, strip_reason = _default_strip_accents(kind, pieces, recorded, default_lower)
    else:
        strip_reason = "as asked"
    if do_lower_case is None:
        do_lower_case = default_lower
    else:
        lower_reason = "as asked"
    description = (
        f"do_lower_case={str(do_lower_case).lower()} ({lower_reason}), "
        f"strip_accents={str(strip_accents).lower()} ({strip_reason})"
    )
    return kind(do_lower_case, strip_accents), description


def _default_lower_case(pieces: Sequence[str], recorded: Mapping[str, Any]) -> tuple[bool, str]:
    if isinstance(recorded.get("do_lower_case"), bool):
        return recorded["do_lower_case"], "recorded"
    cased = [p for p in pieces if p.lower() != p.upper() and not p.startswith(("[", "<"))]
    if sum(piece != piece.lower() for piece in cased) > _STRAY_CAPITALS * len(cased):
        return False, "inferred: its pieces have capitals"
    return True, "inferred: its pieces have no capitals"


def _default_strip_accents(
    kind: type[Normalizer], pieces: Sequence[str], recorded: Mapping[str, Any], lower: bool
) -> tuple[bool, str]:
    if isinstance(recorded.get("strip_accents"), bool):
        return recorded["strip_accents"], "recorded"
    if isinstance(recorded.get("keep_accents"), bool):
        return not recorded["keep_accents"], "recorded"
    if kind is WordPieceNormalizer and "do_lower_case" in recorded:
        return lower, "recorded"  # In BERT, do_lower_case also strips accents.
    if kind.has_marks("".join(pieces).replace("▁", "")):
        return False, "inferred: its pieces have combining marks"
    if kind is WordPieceNormalizer and not lower:
        return False, "inferred: a cased WordPiece vocabulary"
    return True, "inferred: its pieces have no combining marks"
