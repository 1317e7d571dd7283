import json

import mlcroissant
import pytest

import shardmill
from tests.old_records import message, write_records
from tests.support import manifest_of, records_of, unmasked, write_vocab
from tests.test_fixtures import FIXTURES

HOSTILE = "<script>alert(1)</script>\x1b[2J\u202e[bold]$x$"
SHOWN = {
    "pretraining": ["sentence label: ", "[MASK] → w0"],
    "classification": ["label: wet", "text  rain"],
    "regression": ["score: 3.8", "A  rain", "B  sun"],
    "squad": ["question  where ?", "rain falls in ⟦rome⟧ ."],
    "nq": ["answer type: SHORT", "[Paragraph=1] ⟦rain⟧ falls"],
    "table_qa": ["which is old ?", "│ ⟦oslo⟧ │ 7"],
    "table_entailment": ["label: entailed", "│ bern"],
    "table_pretraining": ["[MASK]", "│"],
}


@pytest.mark.parametrize("task", SHOWN)
def test_each_task_is_shown_in_the_terminal_the_page_and_the_cards(
    task, run, built_task, visit, tmp_path
):
    folder = built_task(task)
    out = run("inspect", folder).out
    assert [words for words in SHOWN[task] if words not in out] == []
    assert run("report", folder, output_file=tmp_path / "page.html").status == 0
    page, splits = visit(tmp_path / "page.html"), manifest_of(folder)["splits"]
    assert page.locator("figure svg").count() == 2 * len(splits)
    assert page.locator("article").count() == sum(min(4, s["examples"]) for s in splits.values())
    described = mlcroissant.Dataset(folder / "croissant.json").metadata
    fields = [field.name for field in described.record_sets[0].fields]
    assert fields == list(splits["train"]["features"])
    assert f"| examples | {splits['train']['examples']:,} |" in (folder / "README.md").read_text()


def test_json_has_the_records_values_from_any_place(run, pretrain, corpus):
    folder = pretrain(corpus.path, tokenizer=corpus.vocab, num_shards=3, compression="gzip")
    start = manifest_of(folder)["splits"]["train"]["shards"][0]["examples"] - 2
    found = json.loads(run("inspect", folder, "--json", start=start, limit=4).out)
    records, tokenizer = records_of(folder), shardmill.load_tokenizer(folder)
    assert found["manifest"] == manifest_of(folder)
    for number, example in zip(range(start, start + 4), found["examples"], strict=True):
        assert example["features"] == {n: c[number].ravel().tolist() for n, c in records.items()}
        spans = [span for segment in example["segments"].values() for span in segment]
        pieces = [tokenizer.pieces[n] for n in unmasked(records)[number] if n > 4]
        shown = "".join(span["target"] or span["text"] for span in spans)
        assert shown.replace(" ", "") == "".join(pieces).replace("##", "")
    assert "the last example is" in run("inspect", folder, start=10**6).error


def test_others_files_have_their_features_inferred(run, data):
    folder = data / "tfrecord"
    found = json.loads(run("inspect", folder / "gzip", "--json").out)
    assert [(one["records"], one["compression"]) for one in found["files"]] == [
        (424, "gzip"),
        (425, "gzip"),
    ]
    assert found["features"]["company"] == {"dtype": "string", "shape": [1], "fewest": 0, "most": 1}
    for name, task, words in (
        ("bert/pretraining.tfrecord", "pretraining", "[MASK] → plain"),
        ("bert/mrpc_dev.tf_record", "classification", "he said the foodservice pie"),
        ("nq", "nq", "high commissioner in london"),
        ("tapas", "table_qa", "│ ⟦crossroads⟧"),
    ):
        out = run("inspect", folder / name, tokenizer=folder / "bert" / "vocab.txt").out
        assert f"for {task}" in out and words in out


def test_files_that_are_not_records_or_are_damaged_get_one_message(run, letters, tmp_path):
    assert "is not a TFRecord file" in run("inspect", letters).error
    assert "needs a path" in run("inspect").error
    path = write_records(tmp_path / "a.tfrecord", [message(a=[1]), b"\xff"])
    assert "Record 1 of" in run("inspect", path).error
    path.write_bytes(path.read_bytes()[:-1])
    assert "record 1: it is damaged or cut short" in run("inspect", path).error


def test_users_text_stays_text(run, classify, pretrain, visit, tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [message(**{HOSTILE: [HOSTILE.encode()]})])
    rows = [{"text": "a", "label": label} for label in (HOSTILE, "b")]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    folder = classify(lines, lines + json.dumps({"text": "a", "label": "<img src=x>"}))
    for out in (run("inspect", path).out, run("inspect", folder).out):
        assert r"</script>\x1b[2J\u202e[bold]" in out and "\x1b" not in out
    assert "<script>" not in (folder / "README.md").read_text()
    run("report", folder, output_file=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert all(text in page.inner_text("body") for text in ("<script>alert(1)", "<img src=x>"))
    assert page.locator("script, img").count() == 0


def test_a_document_with_a_script_shows_as_text(run, pretrain, visit, tmp_path):
    (tmp_path / "corpus.txt").write_text("<script>alert(1)</script> falls\nand <b>stops</b>\n" * 9)
    vocab = {"input_file": tmp_path / "corpus.txt", "output_dir": tmp_path / "vocab"}
    assert run("train_vocab", vocab_size=28, **vocab).status == 0
    folder = pretrain(tmp_path / "corpus.txt", tokenizer=tmp_path / "vocab", max_seq_length=256)
    run("report", folder, output_file=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert "<script>alert(1)</script>" in page.inner_text("article")
    assert page.locator("script").count() == 0


def test_right_to_left_text_starts_at_the_right(run, classify, visit, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", ["مطر", "يسقط", "a"])
    folder = classify("text,label\nx مطر يسقط,wet\na,dry\n", tokenizer=vocab)
    run("report", folder, output_file=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert [one.get_attribute("dir") for one in page.locator("dd").all()] == ["rtl", "ltr"]
    assert page.locator("dd mark").bounding_box()["x"] > page.viewport_size["width"] / 2


def test_a_run_gets_its_curves_and_other_files_are_not_replaced(run, visit, tmp_path):
    trained, path = FIXTURES / "v1" / "run", tmp_path / "page.html"
    assert run("report", trained, FIXTURES / "v1" / "classification", output_file=path).status == 0
    page = visit(path)
    assert {"loss", "accuracy", "learning_rate"} < {*page.locator("figcaption").all_inner_texts()}
    assert "20 of 20 updates" in page.inner_text("body") and "other records" not in page.content()
    run("report", trained, FIXTURES / "v1" / "regression", output_file=path)
    assert "other records" in path.read_text()
    assert run("report", trained, output_file=path).status == 0
    path.write_text("mine")
    assert "is no report" in run("report", trained, output_file=path).error


def test_the_cards_hold_no_time_and_spare_the_users_readme(classify, tmp_path):
    rows, mine = "text,label\na,x\nb,y\n", tmp_path / "mine"
    mine.mkdir()
    (mine / "README.md").write_text("mine")
    for length in (32, 64):
        classify(rows, output_dir=mine, overwrite=True, max_seq_length=length)
    assert (mine / "README.md").read_text() == "mine"
    assert (mine / "croissant.json").read_bytes() == (
        classify(rows) / "croissant.json"
    ).read_bytes()
