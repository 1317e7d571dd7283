"""Decodes generated headlines, and scores them with the standard libraries."""

import re
import statistics
import unicodedata
from collections.abc import Sequence

from shardmill.tokenization.base import Tokenizer

_ROUGES = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}
_NEEDLESS_SPACE = re.compile(
    r" (?=[,.:;!?%)])|(?<=[($]) |(?<=\d [.,]) (?=\d)| (?=- \w)|(?<=-) "
    r"| (?=' [st]\b)|(?<=') (?=[st]\b)|(?<=[\u3040-\u9fff]) (?=[\u3040-\u9fff])"
)


def decode_headline(ids: Sequence[int], tokenizer: Tokenizer) -> str:
    """Decodes a headline, removing the clearly wrong spaces that WordPiece adds at punctuation."""
    end = ids.index(tokenizer.sep_id) if tokenizer.sep_id in ids else len(ids)
    text = unicodedata.normalize("NFC", tokenizer.decode(ids[:end]).strip())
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


def headline_scores(written: Sequence[str], true: Sequence[str]) -> dict[str, float]:
    """Returns each ROUGE's mean F1 and the corpus BLEU, from 0 to 100 and ignoring case."""
    import sacrebleu
    from rouge_score.rouge_scorer import RougeScorer

    written, true = list(map(_comparable, written)), list(map(_comparable, true))
    scorer = RougeScorer(list(_ROUGES.values()), tokenizer=_UnicodeTokenizer())
    each = [scorer.score(target, guess) for guess, target in zip(written, true, strict=True)]
    scores = {
        name: 100 * statistics.fmean(one[kind].fmeasure for one in each)
        for name, kind in _ROUGES.items()
    }
    bleu = sacrebleu.corpus_bleu(written, [true], lowercase=True, tokenize="intl", force=True)
    return scores | {"bleu": bleu.score}
