"""Dynamic and packed datasets hold the examples of static ones, and every command opens them."""

import json

import numpy as np
import pytest

import shardmill
from shardmill.dataset.records import encode_records, schema_of
from shardmill.features.packing import pack
from tests.support import (
    contents_of,
    examples_in,
    manifest_of,
    problems_in,
    records_of,
    segments_of,
    slow,
)

LAYOUTS = {
    "dynamic": {"masking": "dynamic"},
    "packed": {"pack": True},
    "dynamic_packed": {"masking": "dynamic", "pack": True},
}


@pytest.fixture
def build(pretrain, corpus):
    return lambda **settings: pretrain(corpus.path, tokenizer=corpus.vocab, **settings)


@pytest.mark.parametrize("objective", ["sop", "nsp", "mlm"])
def test_every_layout_has_the_examples_of_one_static_pass(build, objective):
    def tokens_in(examples):
        return sorted(token for text, _, _ in examples for token in text)

    static = records_of(build(objective=objective))
    labels = static["next_sentence_labels"][:, 0].tolist()
    drawn = [(*pair, label) for pair, label in zip(segments_of(static), labels, strict=True)]
    in_order = [(b, a, 0) if label else (a, b, 0) for a, b, label in drawn]
    for layout, settings in LAYOUTS.items():
        folder = build(objective=objective, **settings)
        manifest, records = manifest_of(folder), records_of(folder)
        stats = manifest["splits"]["train"]["stats"]
        swapped_later = objective == "sop" and "dynamic" in layout
        found = list(examples_in(records))
        if objective == "mlm" and "packed" in layout:  # Examples are cut to fill the sequences.
            assert tokens_in(found) == tokens_in(drawn)
        else:
            assert sorted(found) == sorted(in_order if swapped_later else drawn)
        assert manifest["record_layout"] == layout
        assert manifest["train_data_size"] == len(records["input_ids"])
        assert stats.get("packed_examples", manifest["train_data_size"]) == len(found)
        tokens = static["input_mask"].sum() + 2 * (len(found) - len(drawn))
        assert stats["tokens"] == np.sum(records["input_ids"] > 0) == tokens
        assert (
            ("dynamic" in layout) == (0 not in records["input_ids"]) == ("mask_rate" not in stats)
        )


def test_truncation_does_not_give_the_true_order_away(pretrain):
    sentence = " ".join("abcdefghij" * 4)
    text = "\n\n".join(f"{n} {sentence}\n{sentence}" for n in range(400))
    records = records_of(pretrain(text, masking="dynamic", short_seq_prob=0))
    first_is_longer = records["a_lengths"] - 2 > records["b_lengths"] - 1
    assert first_is_longer.mean() == pytest.approx(0.5, abs=0.08)


def test_dynamic_masking_writes_the_text_once_and_repeats_only_upsampled_sources(
    pretrain, corpus, tmp_path
):
    (small := tmp_path / "small.txt").write_text("\n\n".join(corpus.texts[:30]))
    settings = {"tokenizer": corpus.vocab, "masking": "dynamic"}
    once, ignored = (pretrain(corpus.path, dupe_factor=n, **settings) for n in (1, 7))
    assert manifest_of(once)["splits"] == manifest_of(ignored)["splits"]
    assert manifest_of(ignored)["config"]["dupe_factor"] == 1
    assert "no effect beside --masking=dynamic" in manifest_of(ignored)["warnings"][0]

    sources = {"large": corpus.path, "small": small}
    mixed = pretrain(None, source=sources, sampling="temperature", sampling_alpha=0, **settings)
    train = manifest_of(mixed)["splits"]["train"]
    assert train["dropped"] == {} and train["stats"]["sources"]["large"]["passes"] == 1
    assert train["stats"]["sources"]["small"]["achieved_share"] == pytest.approx(0.5, abs=0.02)


def test_packing_loses_nothing_and_overfills_nothing():
    rng = np.random.default_rng(0)
    for _ in range(200):
        length, most = rng.integers(5, 200), rng.integers(1, 20)
        lengths = rng.integers(3, rng.integers(4, length + 2), rng.integers(1, 300))
        order, sizes = pack(lengths, length, most)
        filled = np.add.reduceat(lengths[order], np.cumsum(sizes) - sizes)
        assert sorted(order) == list(range(len(lengths))) and sizes.sum() == len(lengths)
        assert filled.max() <= length and 1 <= sizes.min() <= sizes.max() <= most
        assert np.sum((filled <= length // 2) & (sizes < most)) <= 1


@pytest.mark.parametrize("slots", [None, 5])
def test_packed_examples_share_the_slots_of_their_sequence(build, slots):
    folder = build(pack=True, max_seq_length=128, max_predictions_per_seq=slots, dupe_factor=3)
    stats, records = manifest_of(folder)["splits"]["train"]["stats"], records_of(folder)
    assert stats["mask_rate"] == pytest.approx(slots / 128 if slots else 0.15, abs=0.003)
    assert np.all(
        np.diff(records["masked_lm_positions"])[records["masked_lm_weights"][:, 1:] > 0] > 0
    )


def test_short_japanese_documents_fill_their_sequences(pretrain, data, hub):
    vocab = hub("google-bert/bert-base-multilingual-cased", "vocab.txt")
    settings = {"tokenizer": vocab, "max_seq_length": 512, "pack": True}
    assert records_of(pretrain(data / "corpus" / "ja.txt", **settings))["input_mask"].mean() > 0.97


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_command_opens_it(build, pretrain, corpus, merged, run, tmp_path, layout):
    folder = build(objective="nsp", **LAYOUTS[layout])
    theirs, ours = records_of(folder), shardmill.open_dataset(folder).records()[:]
    for name, rows in theirs.items():
        assert np.array_equal(ours[name], np.maximum(rows, 0))
    assert np.array_equal(ours["input_mask"], theirs["input_ids"] > 0)
    assert np.array_equal(ours["segment_ids"].sum(axis=1), theirs["b_lengths"].sum(axis=1))

    last = len(theirs["input_ids"]) - 1
    shown = json.loads(run("inspect", folder, "--json", start=0, limit=last + 1).out)["examples"]
    assert sum(len(one["segments"]) for one in shown) == 2 * np.count_nonzero(theirs["a_lengths"])
    assert ("train, sequence 0" in run("inspect", folder).out) == ("packed" in layout)
    assert run("report", folder, output_file=tmp_path / "report.html").status == 0

    settings = {"tokenizer": corpus.vocab, "objective": "nsp", "random_seed": 1}
    other = pretrain("\n\n".join(corpus.texts[:50]), **settings, **LAYOUTS[layout])
    both = merged(f"a={folder}", f"b={other}")
    assert list(examples_in(records_of(both))) == [
        *examples_in(theirs),
        *examples_in(records_of(other)),
    ]
    assert set(records_of(both)["source_id"]) == {0, 1}
    assert (
        "has --masking=static without --pack"
        in run("merge", folder, build(), output_dir=tmp_path / "no").error
    )
    loose = tmp_path / "loose.tfrecord"
    loose.write_bytes(next(folder.glob("*.tfrecord")).read_bytes())
    refusal = run("merge", loose, tokenizer=corpus.vocab, output_dir=tmp_path / "no")
    assert "dynamic or packed" in refusal.error


@pytest.mark.parametrize(
    ("layout", "change", "problem"),
    [
        ("dynamic", (1, 0), "its input_ids has"),
        ("packed", (1, -1), "do not describe its tokens"),
        ("dynamic_packed", (1, -1), "does not start with [CLS]"),
    ],
)
def test_verify_holds_the_lengths_against_the_tokens(build, layout, change, problem):
    folder = build(**LAYOUTS[layout])
    entry, columns = (
        manifest_of(folder)["splits"]["train"],
        shardmill.open_dataset(folder).records()[:],
    )
    row = int(np.argmin(columns["a_lengths"][:, 0] + columns["b_lengths"][:, 0]))
    columns["a_lengths"][row, : len(change)] += change[: columns["a_lengths"].shape[1]]
    frames, _ = encode_records(schema_of(entry["features"]), columns)
    (folder / entry["shards"][0]["file"]).write_bytes(frames.tobytes())
    first = problems_in(folder)[0]
    assert first["record"] == row and problem in first["problem"]


def test_two_seeds_of_one_corpus_leak_dev_into_train(build, pretrain, corpus, merged):
    settings = {"masking": "dynamic", "dev_fraction": 0.2}
    one, again = (build(random_seed=seed, **settings) for seed in (1, 2))
    other = pretrain("\n\n".join(corpus.texts[:50]), tokenizer=corpus.vocab, **settings)
    assert "dev leaks into train" in str(manifest_of(merged(one, again))["warnings"])
    assert "dev leaks into train" not in str(manifest_of(merged(one, other))["warnings"])


def test_warnings_name_what_a_layout_costs(pretrain):
    def warnings(text, **settings):
        return str(manifest_of(pretrain(text, max_seq_length=32, **settings))["warnings"])

    long, short = ("the " * 20 + "\n") * 100, "the rain\nthe rain\n\n" * 100
    assert "no epoch will see" in warnings(long, masking="dynamic")
    assert "no epoch will see" not in warnings(long) + warnings(short, masking="dynamic")
    rationed = warnings(short, pack=True, max_predictions_per_seq=1)
    assert "masks only" in rationed and "whole words" not in rationed


@slow
def test_workers_change_no_byte(pretrain, corpus):
    settings = {"tokenizer": corpus.vocab, "masking": "dynamic", "pack": True, "num_shards": 3}
    one, two = (pretrain(corpus.path, workers=n, compression="gzip", **settings) for n in (1, 2))
    assert contents_of(one) == contents_of(two)
