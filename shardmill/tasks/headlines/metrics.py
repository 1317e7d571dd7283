"""Decodes generated headlines, and scores them with the standard libraries."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from shardmill.evaluation.metrics import Values
from shardmill.evaluation.scores import Scores, baselines, means_with_intervals
from shardmill.tokenization.base import Tokenizer

_ROUGES = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}
_NEEDLESS_SPACE = re.compile(
    r" (?=[,.:;!?%)])|(?<=[($]) |(?<=\d [.,]) (?=\d)| (?=- \w)|(?<=-) "
    r"| (?=' [st]\b)|(?<=') (?=[st]\b)|(?<=[\u3040-\u9fff]) (?=[\u3040-\u9fff])"
)


def decode_headline(ids: Sequence[int], tokenizer: Tokenizer) -> str:
    """Leaves out markers such as [CLS], and WordPiece's clearly wrong spaces at punctuation."""
    end = ids.index(tokenizer.sep_id) if tokenizer.sep_id in ids else len(ids)
    markers = (tokenizer.cls_id, tokenizer.pad_id, tokenizer.mask_id)
    pieces = (one for one in ids[:end] if one not in markers)
    text = unicodedata.normalize("NFC", tokenizer.decode(pieces).strip())
    return _NEEDLESS_SPACE.sub("", text) if tokenizer.kind == "wordpiece" else text


class _UnicodeTokenizer:
    """Matches ROUGE's own tokenizer on ASCII, but keeps the other letters, which ROUGE drops."""

    def tokenize(self, text: str) -> list[str]:
        kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in text.lower())
        return "".join(kept).split()


def _comparable(text: str) -> str:
    """Puts spaces around each wide character, since East Asian text may have none between words."""
    composed = unicodedata.normalize("NFC", text)
    return "".join(f" {c} " if unicodedata.east_asian_width(c) == "W" else c for c in composed)


def headline_scores(written: Sequence[str], true: Sequence[str]) -> Scores:
    """Returns each ROUGE's mean F1 and the corpus BLEU, from 0 to 100 and ignoring case.

    The baseline gives each story the true headline of another.
    """
    import sacrebleu

    written, true = list(map(_comparable, written)), list(map(_comparable, true))
    bleu = sacrebleu.corpus_bleu(written, [true], lowercase=True, tokenize="intl", force=True)
    scores = means_with_intervals(_rouges(written, true)) | {"bleu": bleu.score}
    if half := len(true) // 2:
        others = _rouges([*true[half:], *true[:half]], true)
        scores |= baselines(**{name: own.mean() for name, own in others.items()})
    return scores


def _rouges(written: Sequence[str], true: Sequence[str]) -> dict[str, Values]:
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(list(_ROUGES.values()), tokenizer=_UnicodeTokenizer())
    each = [scorer.score(target, guess) for guess, target in zip(written, true, strict=True)]
    return {n: 100 * np.array([one[kind].fmeasure for one in each]) for n, kind in _ROUGES.items()}
