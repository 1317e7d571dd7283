"""`torch_dataset` under PyTorch's `DataLoader`, `torchrun` and the `Trainer` of `transformers`."""

import subprocess
import sys

import numpy as np
import pytest

import shardmill
from tests.support import ROOT, oracle, slow
from tests.training.conftest import prepare_rows

OPTIONS = {"batch_size": 100, "epochs": 2, "rank": 1, "world_size": 2}
CLASSES = {
    "sop": "AlbertForPreTraining",
    "nsp": "BertForPreTraining",
    "dynamic_packed": "BertForMaskedLM",
    "classification": "BertForSequenceClassification",
    "regression": "BertForSequenceClassification",
    "squad": "BertForQuestionAnswering",
    "tables_sqa": "TapasForQuestionAnswering",
    "tables_tabfact": "TapasForSequenceClassification",
    "tables_pretraining": "TapasForMaskedLM",
}


@pytest.fixture(scope="module")
def gzipped(home, letters):
    return prepare_rows(home, letters, "packed", num_shards=3, compression="gzip")


@pytest.fixture(scope="module")
def in_torch(every_task, prose, packed, weather, gzipped):
    """The answers of one process, since PyTorch and `transformers` are slow to import."""
    calls = {
        "batches": ("batches", {"folder": prose, "options": OPTIONS | {"start_step": 3}}),
        "gzipped": ("batches", {"folder": gzipped, "options": OPTIONS}),
        "leak": ("leak", {"folder": packed}),
        "seen": ("seen_by_trainer", {"folder": weather}),
    }
    calls |= {n: ("loss", {"folder": every_task[0] / n, "kind": one}) for n, one in CLASSES.items()}
    return dict(zip(calls, oracle("torch_loading", {"calls": [*calls.values()]}), strict=True))


@slow
def test_the_workers_of_a_data_loader_give_the_loaders_batches(in_torch, prose):
    expected = list(shardmill.open_dataset(prose).loader(**OPTIONS))[3:]
    for theirs, own in zip(in_torch["batches"], expected, strict=True):
        labels = np.full(own["input_ids"].shape, -100)
        for row, slot in np.argwhere(own["masked_lm_weights"]):
            labels[row, own["masked_lm_positions"][row, slot]] = own["masked_lm_ids"][row, slot]
        real = own["example_weight"] > 0
        assert np.array_equal(theirs["labels"], labels)
        assert np.array_equal(theirs["input_ids"], own["input_ids"])
        assert np.array_equal(theirs["token_type_ids"], own["segment_ids"])
        assert np.array_equal(np.array(theirs["attention_mask"])[real], own["input_mask"][real])
    assert not real.all() and set(np.array(theirs["next_sentence_label"])[~real]) == {-100}


@slow
def test_and_so_they_do_where_one_of_them_reads_everything(in_torch, gzipped):
    expected = [
        batch["input_ids"].tolist() for batch in shardmill.open_dataset(gzipped).loader(**OPTIONS)
    ]
    assert [batch["input_ids"] for batch in in_torch["gzipped"]] == expected


@slow
def test_transformers_takes_every_tasks_batches_and_its_trainer_sees_each_example(
    in_torch, weather
):
    assert all(0 < in_torch[name] < 50 for name in CLASSES)
    assert in_torch["leak"] < 1e-5
    first, second = in_torch["seen"]
    (stored,) = shardmill.open_dataset(weather).loader(batch_size=303)
    assert (
        sorted(first) == sorted(second) == sorted(stored["input_ids"].tolist()) and first != second
    )


@slow
def test_the_example_pretrains_under_torchrun_and_resumes_exactly(packed, tmp_path):
    example = ROOT / "examples" / "pretrain_with_torch.py"

    def updates(folder, count):
        torchrun = ["-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1"]
        command = [*torchrun, "--nproc_per_node=2", example, packed, tmp_path / folder, str(count)]
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout.splitlines()

    # The first checkpoint, that of update 5, is written through this link.
    for folder in ("whole", "resumed"):
        (tmp_path / folder).mkdir()
    (first := tmp_path / "resumed" / "checkpoint.pt").touch()
    (tmp_path / "whole" / "partial.pt").hardlink_to(first)
    whole = updates("whole", 12)
    assert updates("resumed", 12) == whole[5:] and len(whole) == 12
    assert float(whole[-1].split()[-1]) < float(whole[0].split()[-1]) - 0.5
    saved = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "resumed")]
    assert saved[0] == saved[1] and len(example.read_text().splitlines()) < 60


def test_options_of_batches_need_a_batch_size(prose):
    with pytest.raises(shardmill.ShardmillError, match="Pass a batch_size too"):
        shardmill.open_dataset(prose).torch_dataset(rank=1, world_size=2)
