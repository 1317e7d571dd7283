"""Whole builds: counts, splits, reproducibility, and awkward corpora."""

import shutil

import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.test_pipeline import TestPipeline
from apache_beam.testing.util import assert_that, equal_to

from shardmill import PretrainingConfig, ShardmillError
from shardmill.pipelines import PreparePretraining
from tests.support import (
    MASK,
    SEP,
    contents_of,
    dropped_in,
    manifest_of,
    oracle,
    records_of,
    segments_of,
    unmasked,
)

TestPipeline.__test__ = False


def test_the_main_job_is_read_by_tensorflow_and_model_garden(run, data, albert, tmp_path):
    flags = {"tokenizer": "albert/albert-base-v2", "dupe_factor": 2, "output_dir": tmp_path}
    assert run("prepare_pretraining", input_file=data / "corpus" / "en.txt", **flags).status == 0
    manifest = manifest_of(tmp_path)
    train = manifest["splits"]["train"]
    assert (train["inputs_read"], train["inputs_used"], manifest["warnings"]) == (1034, 1034, [])
    assert (manifest["max_seq_length"], manifest["max_predictions_per_seq"]) == (512, 77)
    shards = (records_of(tmp_path, shards=slice(n, n + 1)) for n in range(len(train["shards"])))
    assert sum(len(shard["input_ids"]) for shard in shards) == manifest["train_data_size"]
    request = {"pattern": tmp_path / "train-*", "length": 512, "predictions": 77}
    assert oracle("garden_reader", request) == manifest["train_data_size"]


def test_two_files_give_one_true_total_and_no_document_joins_them(pretrain, corpus, tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join(corpus.texts[:100]))
    (tmp_path / "b.txt").write_text("\n\n".join(corpus.texts[100:]))
    (tmp_path / "c.txt").write_text("")
    folder = pretrain(tmp_path / "?.txt", tokenizer=corpus.vocab, num_shards=4, dupe_factor=5)
    manifest, records = manifest_of(folder), records_of(folder)
    train = manifest["splits"]["train"]
    assert manifest["train_data_size"] == train["examples"] == len(records["input_ids"])
    assert (train["inputs_read"], train["inputs_used"], len(train["shards"])) == (300, 300, 4)
    assert all(corpus.place(a)[0] == corpus.place(b)[0] for a, b in segments_of(records))
    stats, labels = train["stats"], records["next_sentence_labels"]
    assert stats["tokens"] == records["input_mask"].sum()
    assert stats["padding_rate"] == pytest.approx(1 - records["input_mask"].mean(), abs=1e-6)
    assert stats["label_counts"] == {"0": np.sum(labels == 0), "1": np.sum(labels == 1)}
    assert str(tmp_path) not in (folder / "meta_data.json").read_text()


def test_every_shard_samples_the_whole_corpus_in_no_order(pretrain, corpus):
    folder = pretrain(corpus.path, tokenizer=corpus.vocab, dupe_factor=90, num_shards=6)
    for number in range(6):
        records = records_of(folder, shards=slice(number, number + 1))
        documents = np.array([corpus.place(a)[0] for a, _ in segments_of(records)])
        assert len(set(documents)) > 290
        assert abs(np.corrcoef(documents[:-1], documents[1:])[0, 1]) < 0.05


def test_dev_holds_whole_documents_once_and_shares_none_with_train(pretrain, corpus):
    settings = {"tokenizer": corpus.vocab, "objective": "nsp", "dev_fraction": 0.2}
    folder = pretrain("\n\n".join(corpus.texts * 2), dupe_factor=3, **settings)
    manifest = manifest_of(folder)
    used = {
        split: {corpus.place(s)[0] for pair in segments_of(records_of(folder, split)) for s in pair}
        for split in ("train", "dev")
    }
    assert used["train"] == set(range(300)) - used["dev"]
    assert len(used["dev"]) == pytest.approx(60, abs=20)
    assert manifest["splits"]["dev"]["inputs_read"] == 2 * len(used["dev"])
    once = pretrain("\n\n".join(corpus.texts * 2), dupe_factor=1, **settings)
    assert manifest["eval_data_size"] == len(records_of(once, "dev")["input_ids"])


def test_bytes_follow_from_the_seed_and_not_from_the_location(pretrain, corpus, tmp_path):
    moved = shutil.copy(corpus.path, tmp_path / "corpus.txt")
    settings = {"tokenizer": corpus.vocab, "objective": "nsp", "compression": "gzip"}
    first = contents_of(pretrain(corpus.path, **settings))
    assert contents_of(pretrain(moved, **settings)) == first
    shard = "train-00000-of-00001.tfrecord"
    assert contents_of(pretrain(moved, random_seed=1, **settings))[shard] != first[shard]


def test_a_bom_and_crlf_give_the_clean_files_dataset(pretrain, corpus):
    saved = corpus.path.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    settings = {"tokenizer": corpus.vocab, "objective": "nsp"}
    assert contents_of(pretrain(saved, **settings)) == contents_of(
        pretrain(corpus.path, **settings)
    )


def test_drops_and_repairs_are_counted_with_their_lines_in_any_slice(pretrain):
    filler = "né a b c d e f\ng h\n\n".encode() * 60_000
    folder = pretrain(filler + b"word\n\n" + filler + "\u200b\n\n".encode() + b"a \xff b\n")
    train = manifest_of(folder)["splits"]["train"]
    assert (train["inputs_read"], train["inputs_used"]) == (120_003, 120_001)
    assert train["dropped"] == {"empty_document": 1, "too_short": 1}
    assert train["repaired"] == {"invalid_utf8": 1}
    assert [(d["file"], d["line"], d["reason"]) for d in dropped_in(folder)] == [
        ("corpus.txt", 180_001, "too_short"),
        ("corpus.txt", 360_003, "empty_document"),
    ]
    assert any("corpus.txt, line 360005" in text for text in manifest_of(folder)["warnings"])


@pytest.mark.parametrize(
    ("unit", "tokens", "repairs"),
    [
        ("a b c\n", 3, {"document_cut"}),
        ("a b c ", 3, {"document_cut", "line_cut"}),
        ("中文", 2, {"document_cut", "line_cut"}),
    ],
)
def test_text_with_no_blank_line_or_no_line_end_is_cut_and_all_used(
    pretrain, unit, tokens, repairs
):
    manifest = manifest_of(pretrain(unit * 400_000, objective="mlm", max_seq_length=512))
    train = manifest["splits"]["train"]
    assert train["repaired"] == dict.fromkeys(repairs, 9)
    assert train["inputs_read"] == train["inputs_used"] == 10
    assert train["stats"]["tokens"] - 2 * train["examples"] == tokens * 400_000
    assert any("the pieces" in text or "into pieces" in text for text in manifest["warnings"])


def test_special_tokens_in_the_text_never_become_special_ids(pretrain, either_tokenizer):
    folder = pretrain("a [SEP] b [MASK]\nc [CLS] d\n", tokenizer=either_tokenizer, dupe_factor=20)
    ids = unmasked(records_of(folder))
    assert np.all((ids == SEP).sum(axis=1) == 2) and not np.any(ids == MASK)


def test_case_makes_no_difference_when_uncased(pretrain, either_tokenizer):
    upper, lower = (
        pretrain(f"{x} falls\nmore {x}", tokenizer=either_tokenizer) for x in ("Rain", "rain")
    )
    assert contents_of(upper) == contents_of(lower)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a b\nc d\ne f\ng h\n", {"objective": "nsp"}, "second document.*--objective=sop"),
        ("", {}, "train split has no documents"),
        ("\n \n", {}, "train split has no documents"),
        ("word\n\nword\n", {}, "All 2 documents of train were dropped.*corpus.txt, line 1"),
        ("a b\n", {"dev_fraction": 1e-9}, "dev split has no documents.*raise --dev_fraction"),
    ],
)
def test_a_corpus_that_cannot_serve_says_why(pretrain, text, settings, message):
    with pytest.raises(ShardmillError, match=message):
        pretrain(text, **settings)


def test_an_english_vocabulary_on_hindi_warns_with_the_rates(run, letters, tmp_path):
    (tmp_path / "hi.txt").write_text("फूल खिलते हैं\nकल the rain\n", encoding="utf-8")
    flags = {"input_file": tmp_path / "hi.txt", "tokenizer": letters}
    outcome = run("prepare_pretraining", output_dir=tmp_path / "a", **flags)
    assert "Warning: 66.7% of the tokens are unknown" in outcome.out
    assert "Warning: Stripping accents changed 50.0% of the words" in outcome.out
    kept = run("prepare_pretraining", output_dir=tmp_path / "b", strip_accents=False, **flags)
    assert "Stripping" not in kept.out


def test_double_spaced_text_gives_a_warning(pretrain):
    (warning,) = manifest_of(
        pretrain("a b c d e f g h i\n\n" * 20, max_seq_length=16, short_seq_prob=0)
    )["warnings"]
    assert "100% of the documents are one line" in warning


def test_the_transform_runs_in_a_pipeline_of_ones_own(pretrain, corpus, tmp_path):
    settings = {"tokenizer": corpus.vocab, "max_seq_length": 64, "dupe_factor": 1}
    expected = pretrain(corpus.path, **settings)
    config = PretrainingConfig(input_file=corpus.path, output_dir=tmp_path / "own", **settings)
    for _ in range(2):  # The second finds the build finished.
        with TestPipeline(runner=FnApiRunner()) as pipeline:
            assert_that(pipeline | PreparePretraining(config), equal_to([manifest_of(expected)]))
    assert contents_of(tmp_path / "own") == contents_of(expected)
