"""Masks follow the recipe."""

import itertools

import numpy as np
import pytest

from shardmill import load_tokenizer
from tests.support import CLS, MASK, SEP, SPECIALS, manifest_of, records_of, unmasked

TAILS = [5, 6]  # The pieces of the corpus that continue a word.


def chosen_in(records):
    chosen = np.zeros(records["input_ids"].shape, bool)
    rows, slots = np.nonzero(records["masked_lm_weights"])
    chosen[rows, records["masked_lm_positions"][rows, slots]] = True
    return chosen


@pytest.fixture
def masked(pretrain, corpus):
    def masked(**settings):
        settings = {"tokenizer": corpus.vocab, "max_seq_length": 128, "dupe_factor": 20, **settings}
        return records_of(pretrain(corpus.path, **settings))

    return masked


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_the_budget_is_met_and_slots_are_ordered_and_padded(masked, whole, rate):
    records = masked(do_whole_word_mask=whole, masked_lm_prob=rate)
    weights, positions = records["masked_lm_weights"], records["masked_lm_positions"]
    used, lengths = weights.sum(axis=1), records["input_mask"].sum(axis=1)
    budget = np.maximum(1, np.round(lengths * rate))
    assert weights.shape[1] == np.ceil(128 * rate)
    assert np.all(used <= budget)
    assert np.mean(used == budget) > 0.97
    assert used.sum() / lengths.sum() == pytest.approx(rate, abs=0.003)
    assert np.array_equal(weights, np.arange(weights.shape[1]) < used[:, None])
    assert np.all(np.diff(positions)[weights[:, 1:] == 1] > 0)
    assert not positions[weights == 0].any() and not records["masked_lm_ids"][weights == 0].any()
    assert unmasked(records)[chosen_in(records)].min() >= len(SPECIALS)


def test_each_piece_has_its_own_draw_of_80_10_10(masked):
    records = masked()
    chosen, shown, true = chosen_in(records), records["input_ids"], unmasked(records)
    fates = np.where(shown == MASK, 0, np.where(shown == true, 1, 2))
    assert np.bincount(fates[chosen]) / chosen.sum() == pytest.approx([0.8, 0.1, 0.1], abs=0.005)
    assert not np.any(shown[~chosen] == MASK)
    replacements = shown[chosen & (fates == 2)]
    assert replacements.min() >= len(SPECIALS)
    assert replacements.mean() == pytest.approx(true.max() / 2, rel=0.03)
    within_word = chosen[:, 1:] & np.isin(true[:, 1:], TAILS)
    alike = np.mean((fates[:, 1:] == fates[:, :-1])[within_word])
    assert alike == pytest.approx(0.8**2 + 2 * 0.1**2, abs=0.015)


@pytest.mark.parametrize("whole", [True, False])
def test_a_word_is_masked_whole_or_not_at_all_only_if_asked(masked, whole):
    records = masked(do_whole_word_mask=whole)
    chosen, true = chosen_in(records), unmasked(records)
    continues = np.isin(true, TAILS)
    assert np.any(chosen[:, 1:] & (true[:, 1:] == TAILS[1]))
    assert np.all((chosen[:, 1:] == chosen[:, :-1])[continues[:, 1:]]) == whole
    assert np.array_equal(records["token_boundary"], ~continues & (records["input_mask"] == 1))
    assert np.all(records["token_boundary"][np.isin(true, [CLS, SEP])])


def test_sentencepiece_words_are_whole_in_russian_and_in_numbers(pretrain, trained):
    words = ["приветчитательфонарь", "31415926535"]
    line = " ".join(f"the {word} of the" for word in words * 2)
    settings = {"tokenizer": trained, "max_seq_length": 128, "short_seq_prob": 0, "ngram": 1}
    records = records_of(pretrain(f"{line}\n{line}", dupe_factor=100, **settings))
    for word in words:
        ids = load_tokenizer(trained).encode(word).ids
        windows = np.lib.stride_tricks.sliding_window_view
        found = (windows(unmasked(records), len(ids), 1) == ids).all(axis=2)
        assert len(ids) >= 3
        assert set(windows(chosen_in(records), len(ids), 1)[found].sum(axis=1)) == {0, len(ids)}


@pytest.mark.parametrize("ngram", [1, 3, 5])
def test_runs_of_n_words_come_in_proportion_to_one_over_n(pretrain, ngram):
    # So sparse that runs seldom touch, and with a budget so large that few are shrunk.
    settings = {"max_seq_length": 16000, "masked_lm_prob": 0.006, "short_seq_prob": 0}
    folder = pretrain(
        "raining a\n" * 5000, objective="mlm", dupe_factor=150, ngram=ngram, **settings
    )
    records = records_of(folder)
    starts = records["token_boundary"] == 1
    runs = [
        len(list(run))
        for chosen, first in zip(chosen_in(records), starts, strict=True)
        for taken, run in itertools.groupby(chosen[first])
        if taken
    ]
    expected = 1 / np.arange(1, ngram + 1)
    shares = np.bincount(runs, minlength=ngram + 1)[1 : ngram + 1] / len(runs)
    assert shares == pytest.approx(expected / expected.sum(), abs=0.03)


def test_every_pass_has_fresh_masks_and_every_place_its_chance(pretrain):
    settings = {"objective": "mlm", "dupe_factor": 3000, "short_seq_prob": 0, "ngram": 1}
    chosen = chosen_in(records_of(pretrain("a " * 58, **settings)))[:, 1:59]
    assert len(np.unique(chosen, axis=0)) == 3000
    assert chosen.mean(axis=0) == pytest.approx(np.full(58, 9 / 58), abs=0.03)


def test_too_few_predictions_are_obeyed_with_a_warning(pretrain):
    settings = {"max_seq_length": 512, "max_predictions_per_seq": 20, "short_seq_prob": 0}
    folder = pretrain("a b c\n" * 9000, **settings)
    manifest, records = manifest_of(folder), records_of(folder)
    achieved = records["masked_lm_weights"].sum() / records["input_mask"].sum()
    assert manifest["splits"]["train"]["stats"]["mask_rate"] == pytest.approx(achieved, abs=1e-6)
    assert achieved == pytest.approx(0.04, abs=0.002)
    (warning,) = manifest["warnings"]
    assert "about 4%" in warning and "77" in warning


@pytest.mark.parametrize("masking", ["static", "dynamic"])
def test_words_that_overflow_the_budget_give_a_warning(pretrain, masking):
    manifest = manifest_of(pretrain("abcdefghijklmnopqrstuvwxyz\n" * 2, masking=masking))
    assert "--do_whole_word_mask=false" in manifest["warnings"][0]
