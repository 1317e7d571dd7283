"""Applies the quality presets to a batch of documents."""

from collections.abc import Sequence

import numpy as np

from shardmill.config.quality import Thresholds
from shardmill.curation.quality import c4, fineweb, gopher, repetition
from shardmill.curation.quality.english import language_of
from shardmill.curation.quality.lines import split_lines
from shardmill.curation.quality.rules import Drop, Measures, Rule, first_failures
from shardmill.jit import Ints
from shardmill.tokenization.batches import Texts

RULES = (*repetition.RULES, *gopher.RULES, *c4.RULES, *fineweb.LINE_RULES, *fineweb.WORD_RULES)
REASONS: tuple[str, ...] = tuple(rule.reason for rule in RULES)
"""Every reason for a drop, in the order in which the rules apply."""


def apply_quality(
    texts: Texts, presets: Sequence[str], thresholds: Thresholds, languages: Sequence[str]
) -> tuple[Texts, list[Drop]]:
    """Returns the texts after C4 has removed lines, and the drops in the order of their indices.

    The presets apply in the order of `PRESETS`, and the first rule that a document fails drops it.
    Dropped and empty documents keep their text. If no text changes, `texts` itself is returned.
    `languages` has a code for each text, or "" where the language is unknown.
    """
    if len(languages) != len(texts):
        raise ValueError(f"There are {len(texts)} texts but {len(languages)} languages.")
    alive = texts.ends > texts.starts
    if not (presets and alive.any()):
        return texts, []
    drops: list[Drop] = []

    def survivors(rules: Sequence[Rule], documents: Ints, measures: Measures) -> Ints:
        failures = first_failures(rules, thresholds, documents, measures)
        drops.extend(failures)
        alive[[document for document, _, _ in failures]] = False
        return np.flatnonzero(alive)

    cleaned, lines, kept = texts, split_lines(texts), np.flatnonzero(alive)
    if "gopher" in presets:
        known = {code: language_of(code) for code in set(languages)}
        classes = np.array([known[code] for code in languages], np.int64)
        kept = survivors(repetition.RULES, kept, repetition.measure(lines, kept))
        kept = survivors(gopher.RULES, kept, gopher.measure(lines, kept, thresholds, classes))
    if "c4" in presets:
        passed, measures = c4.clean(lines, kept, thresholds)
        starts, ends = np.zeros_like(texts.starts), np.zeros_like(texts.ends)
        starts[kept], ends[kept] = passed.starts, passed.ends
        cleaned = Texts(passed.data, starts, ends)
        kept = survivors(c4.RULES, kept, measures)
    if "fineweb" in presets:
        lines = lines if cleaned is texts else split_lines(cleaned)
        kept = survivors(fineweb.LINE_RULES, kept, fineweb.measure_lines(lines, kept, thresholds))
        kept = survivors(fineweb.WORD_RULES, kept, fineweb.measure_words(lines, kept, thresholds))
    return _replaced(texts, cleaned, kept), sorted(drops)


def _replaced(texts: Texts, cleaned: Texts, kept: Ints) -> Texts:
    """Takes the kept documents from `cleaned`. C4 only deletes, so a changed text is shorter."""
    changed = kept[(cleaned.ends - cleaned.starts)[kept] < (texts.ends - texts.starts)[kept]]
    return texts.replaced(changed, cleaned.select(changed)) if len(changed) else texts
