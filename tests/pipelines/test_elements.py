"""The transforms take users' own collections."""

import functools
import json
import random

import apache_beam as beam
import pytest

import shardmill
from shardmill import files
from shardmill.dataset.folder import WORK
from shardmill.pipelines import PrepareClassification, PreparePretraining, read
from tests.support import contents_of, dropped_in, manifest_of, objects_in, rows_of, verified


def build(transform, elements):
    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        if isinstance(elements, dict):
            {
                name: pipeline | name >> beam.Create(own) for name, own in elements.items()
            } | transform
        else:
            pipeline | beam.Create(elements) | transform


def test_documents_give_the_same_bytes_in_any_order(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("shardmill.pipelines.read.elements.FILE_BYTES", 9000)
    texts = [*corpus.texts[:30], corpus.texts[0], "", b"\xff" + corpus.texts[31].encode()]
    rows = random.Random(0).sample([{"text": text, "score": 7} for text in texts], len(texts))
    for name, elements in (("texts", [*texts, {"other": 2}]), ("rows", [{"other": 1}, *rows])):
        config = shardmill.PretrainingConfig(tokenizer=corpus.vocab, output_dir=tmp_path / name)
        build(PreparePretraining(config), elements)
    assert contents_of(verified(tmp_path / "texts")) == contents_of(tmp_path / "rows")
    train = manifest_of(tmp_path / "rows")["splits"]["train"]
    assert (train["inputs_read"], train["inputs_used"]) == (34, 32)
    assert train["dropped"] == {"empty_document": 1, "missing_field": 1}
    with pytest.raises(shardmill.ShardmillError, match=r"PCollection.*--overwrite"):
        build(PreparePretraining(config), texts)


def test_a_document_keeps_its_id_and_url(corpus, tmp_path, caplog):
    (blocked := tmp_path / "blocked.txt").write_text("b.example\n")
    config = shardmill.PretrainingConfig(
        tokenizer=corpus.vocab, output_dir=tmp_path / "out", block_urls=blocked
    )
    pages = zip("abc", corpus.texts, strict=False)
    rows = [{"Text": text, "id": name, "url": f"http://{name}.example/"} for name, text in pages]
    build(PreparePretraining(config), [*rows, {"body": "It rained."}])
    dropped = {one["reason"]: one for one in dropped_in(tmp_path / "out")}
    assert dropped["blocked_url"]["id"] == "b" and "'body'" in dropped["missing_field"]["detail"]
    assert "type hint" not in caplog.text


def test_a_dict_of_collections_gives_sources_or_splits(corpus, letters, tmp_path):
    config = shardmill.PretrainingConfig(tokenizer=corpus.vocab, output_dir=tmp_path / "mix")
    build(PreparePretraining(config), {"hi": corpus.texts[:2], "en": corpus.texts[2:5]})
    assert manifest_of(tmp_path / "mix")["sources"] == ["en", "hi"]

    rows = [{"a": "b", "b": "c", "y": "x"}, {"a": "a", "b": "d", "y": "z"}]
    config = shardmill.ClassificationConfig(
        tokenizer=letters, output_dir=tmp_path / "pairs", text_columns="a,b", label_column="y"
    )
    build(PrepareClassification(config), {"test": [beam.Row(a="d", b="a")], "train": rows})
    assert sorted(rows_of(verified(tmp_path / "pairs"))) == [("a|d", "z"), ("b|c", "x")]
    assert json.loads((tmp_path / "pairs" / "meta_data.json").read_text())["test_data_size"] == 1


@pytest.mark.parametrize("bucket", ["gs"], indirect=True)
def test_rows_give_the_same_bytes_in_any_order_and_after_a_late_retry(
    bucket, letters, tmp_path, monkeypatch
):
    def write_twice(ledger, name, group):
        pattern, versions = ledger.folder.path(f"{WORK}/elements"), []
        for _ in range(2):
            written = write(ledger, name, group)
            versions.append(files.match(pattern))
        assert versions[0] == versions[1]
        return written

    rows = [
        {"text": f"{'abcd'[n % 4]} {'rain ' * (n % 5)}", "label": "xy"[n % 2]} for n in range(50)
    ]
    config = functools.partial(shardmill.ClassificationConfig, tokenizer=letters)
    build(PrepareClassification(config(output_dir=tmp_path / "out")), rows)
    write = read.elements._write
    monkeypatch.setattr(read.elements, "_write", write_twice)
    build(PrepareClassification(config(output_dir=bucket[0])), random.Random(0).sample(rows, 50))
    assert objects_in(bucket[0]) == contents_of(tmp_path / "out")
    assert manifest_of(tmp_path / "out")["train_data_size"] == 50


def test_what_cannot_be_an_input_is_refused(letters, tmp_path):
    config = shardmill.ClassificationConfig(tokenizer=letters, output_dir=tmp_path, overwrite=True)
    with pytest.raises(shardmill.ShardmillError, match="There is no input"):
        shardmill.prepare_classification(config)
    for elements, message in (
        ({"all": []}, "train, dev or test"),
        ([], "empty"),
        ([3], "type int"),
    ):
        with pytest.raises(Exception, match=message):
            build(PrepareClassification(config), elements)
