import json
import random

import numpy as np
import pytest

import shardmill
from shardmill import ShardmillError
from shardmill.readers import text_files
from tests.questions import flat, qa, questions_in, squad
from tests.recordings import checksums, recorded_oracle
from tests.support import (
    contents_of,
    dropped_in,
    manifest_of,
    records_of,
    sidecar_of,
    slow,
)

ROME = squad(("Vive a Roma.", qa("q", "Dove?", ("Roma", 7))))


def labelled_texts(folder, split="dev"):
    """Yields each question's number, and the characters that a window's gold positions cover."""
    records, entries = records_of(folder, split), sidecar_of(folder, split)
    for row in np.flatnonzero(records["start_positions"]):
        number = records["question_index"][row]
        start = records["token_starts"][row, records["start_positions"][row]]
        end = records["token_ends"][row, records["end_positions"][row]]
        yield number, entries[number]["context"][start:end]


def labelled_pieces(folder):
    records, tokenizer = records_of(folder), shardmill.load_tokenizer(folder)
    rows = zip(
        *(records[n] for n in ("input_ids", "start_positions", "end_positions")), strict=True
    )
    spans = (ids[first : last + 1] for ids, first, last in rows if first)
    return ["".join(tokenizer.pieces[n].strip("#▁") for n in span) for span in spans]


def test_one_question_aligns_with_either_tokenizer(ask, either_tokenizer):
    folder = ask(ROME, ROME, tokenizer=either_tokenizer)
    assert labelled_pieces(folder) == ["roma"]
    assert list(labelled_texts(folder)) == [(0, "Roma")]
    manifest, records = manifest_of(folder), records_of(folder)
    assert (manifest["task_type"], manifest["max_seq_length"]) == ("albert_squad", 384)
    assert manifest["version_2_with_negative"] is False
    shown = records["segment_ids"][0].copy()
    shown[0], shown[records["input_mask"].sum() - 1] = 1, 0
    assert records["p_mask"][0].tolist() == (1 - shown).tolist()


def test_training_questions_are_repaired_or_counted_with_their_ids(ask):
    asked = [
        qa("case", "Dove?", ("roma", 7)),
        qa("two", "Chi?", ("Vive", 0), ("Roma", 7)),
        qa("lost", "Dove?", ("Milano", 7)),
        qa("mute", " ", ("Roma", 7)),
        qa("bare", "Dove?"),
    ]
    whole = squad(("Vive a Roma.", *asked), ("", qa("void", "Dove?", ("Roma", 0))))
    folder = ask(whole, whole)
    train, dev = manifest_of(folder)["splits"].values()
    assert labelled_pieces(folder) == ["roma", "vive"]
    assert train["repaired"] == {"answer_case_or_spaces": 1}
    assert {note["id"]: note["reason"] for note in dropped_in(folder)} == {
        "lost": "answer_not_found",
        "mute": "empty_question",
        "bare": "missing_answer",
        "void": "empty_context",
    }
    assert (dev["inputs_used"], dev["examples"], dev["repaired"]["answer_not_placed"]) == (6, 6, 2)


def test_many_unusable_answers_fail_the_job_and_name_a_question(ask):
    asked = [qa(f"q{n}", "Dove?", ("Milano" if n else "Roma", 7)) for n in range(13)]
    with pytest.raises(ShardmillError, match=r"12 of the 13 .* line 1, id 'q1' \(answer_not_found"):
        ask(squad(("Vive a Roma.", *asked)))


def test_version_2_is_recognised_from_either_form(ask):
    whole = squad(
        ("Vive a Roma.", qa("a", "Dove?", ("Roma", 7)), qa("b", "Chi?", is_impossible=True))
    )
    nested, rows = ask(whole), ask(flat(whole))
    assert manifest_of(nested)["version_2_with_negative"] is True
    assert records_of(nested)["is_impossible"].tolist() == [0, 1]
    assert contents_of(nested) == contents_of(rows)
    assert not manifest_of(ask({"version": "2024-05", **ROME}))["version_2_with_negative"]
    folder = ask(whole, whole, version_2_with_negative=False)
    assert [entry["answers"] for entry in sidecar_of(folder)] == [["Roma"], None]
    assert next((folder / "sidecars").iterdir()).read_text().count("Vive") == 1
    told = manifest_of(folder)
    assert told["splits"]["train"]["dropped"] == {"unanswerable": 1}
    assert told["version_2_with_negative"] is False


def test_questions_without_answers_are_a_test_split_and_no_training_data(ask, data):
    folder = ask(test=data / "squad" / "unlabelled-v2.0.json")
    test = manifest_of(folder)["splits"]["test"]
    assert (test["inputs_used"], test["labelled"]) == (5915, False)
    with pytest.raises(ShardmillError, match="No training question has an answer"):
        ask(flat(squad(("Vive a Roma.", qa("a", "Dove?")))))


def test_a_question_that_leaves_no_room_is_refused(ask):
    with pytest.raises(ShardmillError, match="Make it 28 or less"):
        ask(ROME, max_seq_length=32, max_query_length=29)


def test_windows_cover_each_context_in_any_chunks_and_parts(ask, monkeypatch):
    rng = random.Random(0)
    paragraphs = []
    for number in range(40):
        context = " ".join(rng.choices("abc", k=rng.randint(1, 90))) + " \ud83d"
        starts = [2 * rng.randrange(len(context) // 2) for _ in range(3)]
        asked = [qa(f"{number}/{at}", "a " * rng.randint(1, 9), (context[at], at)) for at in starts]
        paragraphs.append((context, *asked))
    whole, settings = json.dumps(squad(*paragraphs)), {"max_seq_length": 20, "doc_stride": 7}
    plain = ask(whole, whole, **settings)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 2000)
    monkeypatch.setattr("shardmill.pipelines.plan.parts._MIN_PART_SLOTS", 2000)
    folder = ask(whole, whole, **settings)

    assert len(manifest_of(folder)["splits"]["dev"]["sidecars"]) > 2
    assert sidecar_of(folder) == sidecar_of(plain)
    for split in ("train", "dev"):
        np.testing.assert_equal(records_of(folder, split), records_of(plain, split))
    records, asked = records_of(folder, "dev"), questions_in(json.loads(whole))
    assert dict(labelled_texts(folder)) == {n: q["answers"][0]["text"] for n, q in enumerate(asked)}
    for number, entry in enumerate(sidecar_of(folder)):
        own = records["question_index"] == number
        best = records["token_starts"][own][records["is_max_context"][own] > 0]
        assert best.tolist() == list(range(0, len(entry["context"]) - 1, 2))
        assert own.sum() == entry["windows"]


@pytest.mark.parametrize(
    ("language", "model"),
    [
        *(
            (code, "google-bert/bert-base-multilingual-cased")
            for code in ["en", "de", "zh", "hi", "ar", "th"]
        ),
        ("en", "google-bert/bert-base-uncased"),
        ("en", "albert/albert-base-v2"),
    ],
)
def test_every_xquad_question_is_used_and_its_label_covers_the_answer(
    ask, data, hub, language, model
):
    hub(model, "spiece.model" if "albert" in model else "vocab.txt")
    assert_all_covered(ask, data / "squad" / "xquad" / f"xquad.{language}.json", model)


@slow
@pytest.mark.parametrize("name", ["train-part-v1.1.json", "dev-part-v2.0.json"])
@pytest.mark.parametrize("kind", ["bert", "albert"])
def test_and_so_is_every_question_of_squad(ask, data, request, name, kind):
    assert_all_covered(ask, data / "squad" / name, request.getfixturevalue(kind))


def assert_all_covered(ask, path, tokenizer):
    folder, asked = ask(path, path, tokenizer=tokenizer), questions_in(path)
    for split in manifest_of(folder)["splits"].values():
        assert (split["inputs_used"], split["repaired"]) == (len(asked), {})
    texts = list(labelled_texts(folder))
    assert {number for number, _ in texts} == {n for n, q in enumerate(asked) if q["answers"]}
    assert [text for n, text in texts if asked[n]["answers"][0]["text"].strip() not in text] == []
    train, dev = records_of(folder), records_of(folder, "dev")
    np.testing.assert_equal(train, {name: dev[name] for name in train})


@slow
def test_windows_and_positions_are_berts_or_closer_to_the_answer(ask, data, bert):
    path = data / "squad" / "train-part-v1.1.json"
    request = {"path": path, "vocab": bert, "length": 384, "stride": 128, "query_length": 64}
    theirs, asked = recorded_oracle("squad_features", request), questions_in(path)
    ours, differing = records_of(ask(dev=path, tokenizer=bert), "dev"), set()
    assert len(theirs) == len(ours["input_ids"])
    for row, (checksum, number, first, last) in enumerate(theirs):
        own = {name: column[row] for name, column in ours.items()}
        ids, best = own["input_ids"][own["input_mask"] > 0], np.flatnonzero(own["is_max_context"])
        window = [
            ids.tolist(),
            int(own["segment_ids"].sum()),
            best.tolist(),
            int(own["unique_ids"]),
        ]
        assert checksums([window]) == [checksum], row
        start, end = own["start_positions"], own["end_positions"]
        if (start, end) != (first, last):
            # BERT takes whole words, or the first run of equal pieces in them.
            (answer,) = asked[number]["answers"]
            text, at = answer["text"], answer["answer_start"]
            low, high = at + len(text) - len(text.lstrip()), at + len(text.rstrip())
            assert own["token_starts"][start] <= low and high <= own["token_ends"][end]
            misses = not (own["token_starts"][first] <= low and high <= own["token_ends"][last])
            assert misses or end - start < last - first
            differing.add(number)
    assert len(differing) < 0.01 * len(asked)
