"""From seven languages to a model that learns each."""

import json

import numpy as np
import pytest

from tests.corpora import LANGUAGES, write_sources
from tests.support import ROOT, manifest_of, records_of, slow


def test_each_source_has_the_loss_that_it_would_have_alone(run, train, pretrain, tmp_path):
    lines = {name: [f"{name} b c {n}\nd {name}" for n in range(20)] for name in ("a", "z")}
    source = write_sources(tmp_path, **{name: "\n\n".join(own) for name, own in lines.items()})
    both = pretrain(None, source=source, max_seq_length=32, dev_fraction=0.5)
    trained = json.loads(train(data_dir=both, learning_rate=0.01).out)
    for name, path in source.items():
        alone = pretrain(path, max_seq_length=32, dev_fraction=0.5)
        scores = json.loads(run("evaluate", model_dir=tmp_path / "run", data_dir=alone).out)
        assert not any("/" in key for key in scores)
        assert trained[f"loss/{name}"] == pytest.approx(scores["loss"], abs=1e-5)
    assert trained["loss/a"] != pytest.approx(trained["loss/z"], abs=1e-3)


def test_a_dataset_without_source_ids_is_still_scored(run, train, tmp_path):
    old = ROOT / "tests" / "fixtures" / "v1" / "pretraining"
    assert train(data_dir=old, num_train_steps=1).status == 0
    scores = json.loads(
        run("evaluate", model_dir=tmp_path / "run", data_dir=old, split="train").out
    )
    assert scores["examples"] == manifest_of(old)["train_data_size"]


@slow
def test_seven_languages_reach_their_shares_and_a_model_learns_each(run, data, tmp_path):
    sources = [f"--source={name}={data}/corpus/{name}.txt" for name in LANGUAGES]
    mix = [*sources, "--sampling=temperature"]
    vocab = {"vocab_size": 12000, "sample_mb": 8, "output_dir": tmp_path / "vocab"}
    assert run("train_vocab", *mix, **vocab).status == 0
    flags = {"tokenizer": tmp_path / "vocab", "dev_fraction": 0.05, "max_seq_length": 64}
    flags |= {"token_budget": "6e6", "num_workers": 1}
    unimax = [*sources, "--sampling=unimax", "--max_epochs=2"]
    for name, arguments in (("unimax", unimax), ("temperature", [*mix, "--dedup=near"])):
        assert (
            run("prepare_pretraining", *arguments, output_dir=tmp_path / name, **flags).status == 0
        )
        stats = manifest_of(tmp_path / name)["splits"]["train"]["stats"]["sources"].values()
        records = records_of(tmp_path / name)
        written = np.bincount(records["source_id"], records["input_mask"].sum(axis=1))
        targets = [source["target_share"] for source in stats]
        assert written / written.sum() == pytest.approx(targets, abs=0.01)
        assert max(source["unknown_rate"] for source in stats) < 0.005

    flags = {"data_dir": tmp_path / "temperature", "model_config": "albert-tiny"}
    flags |= {"num_train_steps": 60, "eval_steps": 10, "learning_rate": 0.003}
    assert run("train", output_dir=tmp_path / "run", max_eval_examples=500, **flags).status == 0
    lines = map(json.loads, (tmp_path / "run" / "metrics.jsonl").read_text().splitlines())
    first, *_, last = [line["eval"] for line in lines if "eval" in line]
    assert all(last[f"loss/{name}"] < first[f"loss/{name}"] - 0.2 for name in LANGUAGES)
