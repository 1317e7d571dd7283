"""`export_dataset`, read back by PyArrow and by Megatron's own reader."""

import numpy as np
import pytest
from pyarrow import parquet

import shardmill
from tests.support import examples_in, manifest_of, oracle, records_of, slow, unmasked, write_vocab
from tests.tokenizers_of_today import saved


@pytest.fixture(scope="module")
def built(every_task):
    return every_task[0]


def exported(source, format, folder, **settings):
    config = shardmill.ExportDatasetConfig(
        data_dir=source, format=format, output_dir=folder, **settings
    )
    return shardmill.export_dataset(config)


def test_parquet_has_every_feature_of_every_task(built, tmp_path):
    for name in ("sop", "dynamic_packed", "regression", "squad", "headlines", "tables_wtq"):
        exported(source := built / name, "parquet", tmp_path / name)
        for split in manifest_of(source)["splits"]:
            table = parquet.read_table(
                sorted((tmp_path / name).glob(f"{split}-*.parquet"))
            ).to_pydict()
            records = records_of(source, split)
            assert table.keys() == records.keys()
            for feature, rows in records.items():
                if rows.dtype == object:
                    assert table[feature] == [text.decode() for text in rows.flat]
                elif name == "dynamic_packed" and rows.ndim == 2:
                    assert table[feature] == [row[row >= 0].tolist() for row in rows]
                else:
                    np.testing.assert_array_equal(table[feature], rows)
    assert shardmill.load_tokenizer(tmp_path / "sop" / "tokenizer").vocab_size == 18


def test_a_folder_with_files_is_not_written_into(built, run, tmp_path):
    source = built / "sop"
    assert run("export_dataset", source, split="dev", output_dir=tmp_path).out == f"{tmp_path}\n"
    assert "--overwrite" in run("export_dataset", source, output_dir=tmp_path).error
    assert (
        "is a file or a dataset"
        in run("export_dataset", source, output_dir=source, overwrite=True).error
    )


def test_an_earlier_exports_tokenizer_is_replaced(built, pretrain, tmp_path):
    newer = pretrain("a b\nc d\n", tokenizer=saved("roberta", tmp_path))
    for source in (built / "sop", newer):
        exported(source, "parquet", tmp_path / "both", overwrite=True)
    assert shardmill.load_tokenizer(tmp_path / "both" / "tokenizer").kind == "byte_bpe"


@slow
def test_megatron_reads_examples_and_whole_documents(built, pretrain, tmp_path):
    texts = [f"Story {number} {'goes on ' * number}".strip() for number in range(40)]
    wide = write_vocab(tmp_path / "vocab.txt", [*(f"w{n}" for n in range(70_000)), "a"])
    sources = {
        **{name: built / name for name in ("sop", "dynamic_packed", "headlines")},
        "causal": pretrain(
            "\n\n".join(texts), tokenizer=saved("gpt2", tmp_path), objective="causal"
        ),
        "wide": pretrain("a a\n", tokenizer=wide, objective="mlm"),
    }
    prefixes = [
        f"{exported(one, 'megatron', tmp_path / name)}/train" for name, one in sources.items()
    ]
    sop, packed, headlines, causal, wide = oracle("megatron_reader", prefixes)
    records = records_of(sources["sop"])
    rows = zip(unmasked(records), records["input_mask"], strict=True)
    assert sop["sequences"] == [ids[mask > 0].tolist() for ids, mask in rows]
    assert (sop["dtype"], sop["documents"]) == ("uint16", list(range(len(sop["sequences"]) + 1)))
    examples = examples_in(records_of(sources["dynamic_packed"]))
    assert packed["sequences"] == [[2, *a, 3, *b, 3] for a, b, _ in examples]
    assert headlines["documents"] == list(
        range(0, len(headlines["sequences"]) + 1, len(headlines["sequences"]) // 9)
    )
    decode = shardmill.open_dataset(sources["causal"]).tokenizer.decode
    assert sorted(decode(ids[:-1]) for ids in causal["sequences"]) == sorted(texts)
    assert (wide["dtype"], wide["sequences"]) == ("int32", [[2, 70_005, 70_005, 3]])
