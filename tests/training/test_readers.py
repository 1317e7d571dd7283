"""Training, scoring and predicting for SQuAD and Natural Questions."""

import json
import random

import pytest

import shardmill
from tests.questions import official_nq, official_squad, pages_in, qa, questions_in, squad
from tests.recordings import recorded
from tests.support import manifest_of, oracle, records_of, sidecar_of, slow
from tests.training.conftest import SMALL
from tests.training.support import finish, start, weights_of

TINY = "google/bert_uncased_L-2_H-128_A-2"


def read_json(path):
    return json.loads(path.read_text())


def weather(count, seed):
    """The answer is "Rain", if the context has that."""
    rng, paragraphs = random.Random(seed), []
    for number in range(count):
        before, after = (" ".join(rng.choices("abc", k=rng.randint(1, 25))) for _ in range(2))
        wet = number % 3 > 0
        answers = [("Rain", len(before) + 1)] if wet else []
        asked = qa(f"q{number}", "a", *answers, is_impossible=not wet)
        paragraphs.append((f"{before} {'Rain' if wet else 'the'} {after}", asked))
    return squad(*paragraphs)


@slow
def test_squad_2_is_learnt_scored_and_predicted(ask, train, run, tmp_path):
    dev = weather(30, seed=1)
    folder, model = ask(weather(200, seed=0), dev, max_seq_length=32), tmp_path / "run"
    trained = train(data_dir=folder, num_train_steps=100, learning_rate=0.01, max_eval_examples=9)
    results = json.loads(trained.out)
    assert (results["f1"], results["HasAns_total"], results["questions"]) == (100, 20, 30)
    assert results["examples"] == manifest_of(folder)["eval_data_size"] > 30
    saved = read_json(model / "model" / "config.json")["null_score_diff_threshold"]
    assert saved == results["best_f1_thresh"] < 0

    flags = {"model_dir": model, "data_dir": folder}
    scores = json.loads(finish(start("evaluate", num_replicas=2, xla=True, **flags))[0])
    assert scores == pytest.approx({name: results[name] for name in scores}, abs=2e-4)

    run("predict", split="dev", output_dir=tmp_path / "a", **flags)
    answers, odds = (read_json(tmp_path / "a" / f"{n}.json") for n in ("predictions", "null_odds"))
    assert answers == {q["id"]: "Rain" * len(q["answers"]) for q in questions_in(dev)}
    assert official_squad("2_0").evaluate(dev["data"], answers)["f1"] == 100
    raw = {"input_file": folder.parent / "dev", "null_score_diff_threshold": 1000}
    run("predict", model_dir=model, output_dir=tmp_path / "b", **raw)
    assert read_json(tmp_path / "b" / "null_odds.json") == odds
    assert all(read_json(tmp_path / "b" / "predictions.json").values())

    assert "prepare its files as --dev_file" in run("evaluate", split="train", **flags).error
    (sidecar,) = (folder / "sidecars").iterdir()
    sidecar.write_bytes(sidecar.read_bytes().replace(b"Rain", b"Snow"))
    assert f"{sidecar} is damaged" in run("evaluate", **flags).error


@slow
def test_a_tiny_model_learns_the_real_nq_pages(ask, data, hub, run, tmp_path):
    hub(TINY, "vocab.txt")
    paths = [data / "nq" / name for name in ("original.jsonl", "simplified-train.jsonl")]
    settings = {"max_seq_length": 96, "doc_stride": 64, "max_contexts": 30, "include_unknowns": 0.1}
    folder = ask(train_file=paths, dev_file=paths, nq=True, tokenizer=TINY, **settings)
    flags = {"num_train_steps": 60, "train_batch_size": 16, "learning_rate": 1e-3, "eval_steps": 60}
    model = tmp_path / "run"
    done = run("train", data_dir=folder, init_checkpoint=TINY, output_dir=model, dropout=0, **flags)
    assert json.loads(done.out)["f1"] == 1
    assert len(weights_of(model)["encoder.embeddings.words.embeddings"]) == 30522 + 254

    run("predict", model_dir=model, data_dir=folder, split="dev", output_dir=tmp_path)
    scores = official_nq(pages_in(*paths), tmp_path / "predictions.json", tmp_path, agreeing=1)
    assert scores["long-best-threshold-f1"] == scores["short-best-threshold-f1"] == 1
    test = data / "nq" / "simplified-test.jsonl"
    run("predict", model_dir=model, input_file=test, output_dir=tmp_path, overwrite=True)
    (made,) = read_json(tmp_path / "predictions.json")["predictions"]
    assert made["example_id"] == -1220107454853145579 and made["long_answer"]["start_token"] >= 0


@slow
def test_the_whole_chain_in_hindi_keeps_every_question_and_its_viramas(data, run, tmp_path):
    text, asked = data / "corpus" / "hi.txt", data / "squad" / "xquad" / "xquad.hi.json"
    vocab, wiki, base, shards, tuned, out = (tmp_path / name for name in "abcdef")
    config = tmp_path / "albert.json"
    config.write_text(json.dumps(SMALL | {"embedding_size": 8, "max_position_embeddings": 256}))
    quick = {"num_train_steps": 3, "train_batch_size": 4, "dropout": 0, "max_eval_examples": 20}
    short = {"max_seq_length": 64, "dupe_factor": 1}
    steps = [
        run("train_vocab", input_file=text, vocab_size=2000, output_dir=vocab),
        run("prepare_pretraining", input_file=text, tokenizer=vocab, output_dir=wiki, **short),
        run("train", data_dir=wiki, model_config=config, output_dir=base, **quick),
        run(
            "prepare_squad",
            train_file=asked,
            test_file=asked,
            tokenizer=base,
            output_dir=shards,
            max_seq_length=256,
        ),
        run("train", data_dir=shards, init_checkpoint=base, output_dir=tuned, **quick),
        run("predict", model_dir=tuned, data_dir=shards, output_dir=out),
    ]
    assert [step.status for step in steps] == [0] * 6
    assert [split["inputs_used"] for split in manifest_of(shards)["splits"].values()] == [1190] * 2
    records, pieces = records_of(shards), shardmill.load_tokenizer(tuned).pieces
    entries, viramas = sidecar_of(shards, "test"), 0
    for row in records["start_positions"].nonzero()[0]:
        span = records["input_ids"][
            row, records["start_positions"][row] : records["end_positions"][row] + 1
        ]
        count = entries[records["question_index"][row]]["answers"][0].count("्")
        assert "".join(pieces[token] for token in span).count("्") >= count
        viramas += count
    assert viramas > 1000
    answers = read_json(out / "predictions.json")
    assert all(answers[one["id"]] and answers[one["id"]] in one["context"] for one in entries)


@slow
def test_a_tuned_reader_answers_as_it_does_in_transformers(ask, data, hub, run, tmp_path):
    """On a fortieth of the questions; `benchmarks.questions --only agreement` takes them all."""
    name = "distilbert/distilbert-base-cased-distilled-squad"
    hub(name, "model.safetensors")
    articles = read_json(data / "squad" / "xquad" / "xquad.en.json")["data"]
    whole = {"data": [{"paragraphs": one["paragraphs"][:1]} for one in articles[::8]]}
    asked = questions_in(whole)
    pairs = [(one["question"], one["context"]) for one in asked]
    request = {"model": name, "pairs": pairs}

    def their_f1():
        theirs = oracle("squad_reader", request)
        answers = {one["id"]: text for one, text in zip(asked, theirs, strict=True)}
        return 100 * official_squad("1_1").evaluate(whole["data"], answers)["final_f1"]

    f1 = recorded("squad_reader", [request, whole], their_f1)
    flags = {"data_dir": ask(dev=whole, tokenizer=name), "eval_batch_size": 8}
    ours = json.loads(run("evaluate", model_dir=name, **flags).out)
    assert ours["f1"] == pytest.approx(f1, abs=0.5) and f1 > 70
