import pickle
import random

import numpy as np
import pytest

import shardmill
from tests.support import ROOT, manifest_of, records_of


def assert_equal(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, column in theirs.items():
        assert ours[name].dtype == column.dtype
        np.testing.assert_array_equal(ours[name], column)


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_records_are_tensorflows_in_order_and_by_number(compression, pretrain, corpus):
    folder = pretrain(corpus.path, tokenizer=corpus.vocab, num_shards=3, compression=compression)
    dataset, theirs = shardmill.open_dataset(folder), records_of(folder)
    records = pickle.loads(pickle.dumps(dataset.records()))
    assert dataset.manifest == manifest_of(folder) and len(records) == len(theirs["input_ids"])
    assert_equal(joined(records.batches(100)), theirs)
    assert {len(batch["input_ids"]) for batch in records.batches(100)} == {100, len(records) % 100}
    numbers = random.Random(0).choices(range(-len(records), len(records)), k=200)
    assert_equal(records.take(numbers), {name: rows[numbers] for name, rows in theirs.items()})
    assert [row["input_ids"][1] for row in records] == theirs["input_ids"][:, 1].tolist()
    with pytest.raises(IndexError):
        records[len(records)]

    shard = folder / "train-00001-of-00003.tfrecord"
    shard.write_bytes(shard.read_bytes()[:200] + bytes(shard.stat().st_size - 200))
    with pytest.raises(shardmill.ShardmillError, match=shard.name):
        list(records)


def test_tf_data_gives_each_record_once_an_epoch(classify):
    folder = classify("text,label\n" + "".join(f"a {n},{n % 2}\n" for n in range(50)), num_shards=2)
    dataset = shardmill.open_dataset(folder)
    assert_equal(joined(dataset.tf_dataset(batch_size=16).as_numpy_iterator()), records_of(folder))
    shuffled = dataset.tf_dataset(seed=1, epochs=2)
    ids = [int(example["example_id"]) for example in shuffled]
    assert sorted(ids[:50]) == sorted(ids[50:]) == list(range(50)) != ids[:50] != ids[50:]
    assert len(shuffled) == 100
    assert len(list(dataset.tf_dataset(batch_size=50, epochs=None).take(3))) == 3


def test_pytorch_batches_tables_with_their_strings():
    from torch.utils.data import DataLoader

    folder = ROOT / "tests" / "fixtures" / "v1" / "tables"
    (batch,) = DataLoader(shardmill.open_dataset(folder).records("dev"), batch_size=2)
    theirs = records_of(folder, "dev")
    assert batch["row_ids"].tolist() == theirs["row_ids"].tolist()
    assert list(batch["question_id"][0]) == theirs["question_id"][:, 0].tolist()
