"""Every task takes its special tokens, padding and segment ids from the tokenizer."""

import json

import numpy as np
import pytest

import shardmill
from shardmill.tasks.squad.metrics import score_question
from tests import release
from tests.support import manifest_of, records_of, sidecar_of, slow, unmasked, verified
from tests.tokenizers_of_today import BOS, EOS, MASK, PAD, library_of, saved

PAIRS = [
    ("The rain falls.", "It's wet"),
    ("A long text " * 20, "and its twin " * 30),
    ("東京", "x"),
]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    home = tmp_path_factory.mktemp("tokenizers")
    return {kind: saved(kind, home) for kind in ("roberta", "xlm-r", "gpt2")}


@pytest.mark.parametrize("kind", ["roberta", "xlm-r", "gpt2"])
def test_pairs_are_those_of_the_library(kind, tokenizers, classify):
    rows = "".join(json.dumps({"a": a, "b": b, "label": len(a) % 2}) + "\n" for a, b in PAIRS)
    folder = classify(
        dev=rows, tokenizer=tokenizers[kind], text_columns="a,b", labels="0,1", max_seq_length=32
    )
    library = type(library_of(kind)).from_str(library_of(kind).to_str())
    library.enable_truncation(32)
    library.enable_padding(length=32, pad_id=0 if kind == "gpt2" else PAD)
    expected, records = library.encode_batch(PAIRS), records_of(folder, "dev")
    for name, theirs in (
        ("input_ids", "ids"),
        ("input_mask", "attention_mask"),
        ("segment_ids", "type_ids"),
    ):
        assert records[name].tolist() == [getattr(one, theirs) for one in expected]
    assert manifest_of(folder)["format_version"] == 2


@pytest.mark.parametrize("kind", ["roberta", "gpt2"])
def test_every_task_is_built_and_only_those_that_mask_need_a_mask_token(
    kind, tokenizers, run, tmp_path
):
    release.write_inputs(tmp_path)
    for name, prepare, config, settings in release.jobs(tmp_path):
        job = config(
            tokenizer=tokenizers[kind],
            output_dir=tmp_path / name,
            **settings | {"max_seq_length": 64} if "max_seq_length" in settings else settings,
        )
        if kind == "gpt2" and (
            config is shardmill.PretrainingConfig or name == "tables_pretraining"
        ):
            with pytest.raises(shardmill.ShardmillError, match="has no mask token"):
                prepare(job)
            continue
        prepare(job, shardmill.RunOptions(progress=False))
        batch = next(iter(shardmill.open_dataset(verified(tmp_path / name)).loader()))
        suffix, real = "_b" * (name == "headlines"), batch["example_weight"] > 0
        ids, mask = (batch[feature + suffix][real] for feature in ("input_ids", "input_mask"))
        assert set(ids[mask == 0].tolist()) <= {0 if kind == "gpt2" else PAD}, name
        assert kind == "gpt2" or (
            (ids[:, 0] == BOS).all()
            and ("tables" in name or not batch["segment_ids" + suffix].any())
        )
        assert " rain" in run("inspect", tmp_path / name, limit=9).out, name


@pytest.mark.parametrize("masking", ["static", "dynamic"])
def test_masks_take_whole_words_and_spare_robertas_separators(masking, tokenizers, pretrain):
    sentences = [f"Unquestionably {n} raindrops fell.\n" for n in range(400)]
    text = "\n".join("".join(sentences[at : at + 4]) for at in range(0, 400, 4))
    settings = {"masking": masking, "max_seq_length": 128, "masked_lm_prob": 0.4}
    data = shardmill.open_dataset(pretrain(text, tokenizer=tokenizers["roberta"], **settings))
    batch, tokenizer = next(iter(data.loader(batch_size=100))), data.tokenizer
    assert (
        set(batch["next_sentence_labels"].ravel()) == {0, 1} and (batch["input_ids"] == MASK).any()
    )
    names = ("input_mask", "token_boundary", "masked_lm_positions", "next_sentence_labels")
    for ids, mask, starts, positions, swapped in zip(
        unmasked(batch), *map(batch.get, names), strict=True
    ):
        a, b = tokenizer.decode(ids[1 : mask.sum() - 1].tolist()).split(" </s> </s>")
        assert (b + a if swapped else a + b).strip() in text.replace("\n", " ")
        positions, words = positions[positions > 0], np.cumsum(starts)[: mask.sum()]
        assert not {BOS, EOS, PAD} & set(ids[positions].tolist())
        assert np.flatnonzero(np.isin(words, words[positions])).tolist() == positions.tolist()


def test_causal_sequences_are_the_documents_joined_by_the_end_token(
    tokenizers, pretrain, run, tmp_path
):
    texts = [f"Story {n}:\n\n  it {'rains ' * n}<|endoftext|>" for n in range(60)]
    (path := tmp_path / "stories.jsonl").write_text(
        "".join(json.dumps({"text": t}) + "\n" for t in texts)
    )
    folder = pretrain(
        path, tokenizer=tokenizers["gpt2"], objective="causal", dupe_factor=10, num_shards=3
    )
    records, data = records_of(folder), shardmill.open_dataset(folder)
    assert records["input_mask"][:-1].all() and not records["segment_ids"].any()
    ids = records["input_ids"][records["input_mask"] > 0]
    *documents, rest = np.split(ids, np.flatnonzero(ids == data.tokenizer.eos_id) + 1)
    assert not len(rest) and data.manifest["splits"]["train"]["inputs_used"] == 60
    assert sorted(one[:-1].tolist() for one in documents) == sorted(
        data.tokenizer.encode(t).ids for t in texts
    )
    assert sum(batch["input_mask"].sum() for batch in data.loader(batch_size=7)) == len(ids)
    assert "Story" in run("inspect", folder).out
    flags = {"model_config": "bert-tiny", "num_train_steps": 1, "output_dir": tmp_path / "run"}
    assert "trains only encoders" in run("train", data_dir=folder, **flags).error


def test_causal_text_is_the_same_with_crlf(tokenizers, pretrain):
    text, settings = (
        "One line.\nAnother.\n\nA second\nstory.\n",
        {"tokenizer": tokenizers["gpt2"], "objective": "causal"},
    )
    plain, windows = (
        records_of(pretrain(one, **settings)) for one in (text, text.replace("\n", "\r\n"))
    )
    assert np.array_equal(plain["input_ids"], windows["input_ids"])


@slow
@pytest.mark.parametrize(("objective", "length"), [("sop", 512), ("mlm", 512), ("mlm", 8192)])
def test_packing_real_text_wastes_under_a_hundredth(objective, length, data, hub, pretrain):
    settings = {
        "objective": objective,
        "max_seq_length": length,
        "masking": "dynamic",
        "pack": True,
    }
    folder = pretrain(
        data / "corpus/en.txt",
        tokenizer=hub("answerdotai/ModernBERT-base", "tokenizer.json"),
        **settings,
    )
    assert manifest_of(folder)["splits"]["train"]["stats"]["padding_rate"] < 0.01


@slow
def test_squad_spans_come_back_under_byte_level_bpe_as_under_wordpiece(data, hub, bert, ask):
    def share_of_exact_spans(tokenizer):
        folder = ask(dev=data / "squad/train-part-v1.1.json", tokenizer=tokenizer)
        records, entries, exact = records_of(folder, "dev"), sidecar_of(folder), []
        for row in np.flatnonzero(records["start_positions"]):
            entry = entries[records["question_index"][row]]
            start = records["token_starts"][row, records["start_positions"][row]]
            found = entry["context"][
                start : records["token_ends"][row, records["end_positions"][row]]
            ]
            assert entry["answers"][0].strip() in found
            exact.append(score_question(found, 0.0, entry["answers"][:1], False).answering[0])
        return np.mean(exact)

    least = share_of_exact_spans(bert) - 0.002
    for name in ("FacebookAI/roberta-base", "answerdotai/ModernBERT-base"):
        assert share_of_exact_spans(hub(name, "tokenizer.json")) >= least > 0.99
