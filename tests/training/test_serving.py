import base64
import concurrent.futures
import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

import shardmill
from shardmill.serving.batching import Batcher
from tests.questions import qa, squad
from tests.support import slow
from tests.tables import CITIES, delimited
from tests.training.models import random_model
from tests.training.support import words_for

PREDICT = "/v1/models/default:predict"
CONTEXT = "The rain fell on Rome.\n\nIt was dry in Oslo, and the sun shone on Bern all day."


@contextlib.contextmanager
def serving(model, **flags):
    words = words_for("serve", {"model_dir": model, "port": 0, **flags})
    process = subprocess.Popen(
        [sys.executable, "-m", "shardmill", *words], stderr=subprocess.PIPE, text=True
    )
    try:
        (port,) = next(filter(None, (re.findall(r"127.0.0.1:(\d+)", x) for x in process.stderr)))
        yield int(port)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    finally:
        process.kill()


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, letters):
    return random_model(tmp_path_factory.mktemp("served"), letters, "classification")


@pytest.fixture(scope="module")
def port(classifier):
    with serving(
        classifier,
        max_pending_requests=20,
        max_request_bytes=20_000,
        max_context_characters=9,
        max_table_cells=3,
    ) as port:
        yield port


def call(port, body=None, path=PREDICT, **options):
    body = json.dumps(body).encode() if isinstance(body, dict | list) else body
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request("GET" if body is None else "POST", path, body, **options)
        reply = client.getresponse()
        return reply.status, json.loads(reply.read())


@slow
def test_2000_requests_from_16_clients_get_the_answers_of_single_ones(grappler, port, classifier):
    texts = [f"the {n} " * (n % 9) + "rain" for n in range(50)]
    alone = [call(port, {"instances": [{"text": text}]})[1]["predictions"][0] for text in texts]
    assert shardmill.load_model(classifier).predict(texts[:1]) == alone[:1]
    assert len({str(one) for one in alone}) > 40
    with concurrent.futures.ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda text: call(port, {"instances": [text]}), texts * 40))
    for (status, reply), expected in zip(replies, alone * 40, strict=True):
        (made,) = reply["predictions"]
        assert (status, made["label"]) == (200, expected["label"])
        assert made["probabilities"] == pytest.approx(expected["probabilities"], abs=2e-6)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b'{"instances":\n[', 400, "line 2, column 2"),
        (b"\xff\xff\xff", 400, "not UTF-8"),
        (b"[" * 19_000, 400, "too deep"),
        ([], 400, 'either "instances" or "inputs"'),
        ({"instances": "rain"}, 400, "must be a list"),
        ({"instances": [], "outputs": 1}, 400, "'outputs'"),
        ({"inputs": {"text": "a"}}, 400, "must be a list"),
        ({"instances": ["a", 7]}, 400, "Instance 1: it must be an object"),
        ({"instances": [{"question": "a"}]}, 400, "takes 'text', and no 'question'"),
        ({"instances": [{}]}, 400, "lacks 'text'"),
        ({"instances": [{"text": ["a"]}]}, 400, "text must be text, not list"),
        ({"instances": [{"text": "\ud800"}]}, 400, "half a character"),
        ({"instances": ["a"] * 257}, 413, "--max_instances=256"),
        ({"instances": ["a" * 20_000]}, 413, "--max_request_bytes=20000"),
        (iter([b" " * 9000] * 3), 413, "--max_request_bytes=20000"),
        ({"instances": [{"context": "rains"}] * 2}, 413, "--max_context_characters=9"),
        ({"instances": [{"table": {"a": [1, 2], "b": [3, 4]}}]}, 413, "--max_table_cells=3"),
        (None, 405, "POST /v1"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | int) else "",
)
def test_a_bad_request_names_its_cause_and_leaves_the_server_well(port, body, status, words):
    got, reply = call(port, body)
    assert got == status and words in reply["error"]
    assert call(port, path="/healthz") == (200, {"status": "ok", "task": "classification"})
    assert call(port, {"instances": ["rain"]})[0] == 200


def test_columns_ids_and_top_k_are_served(port):
    rows = call(
        port, {"instances": [{"id": 7, "text": "a"}, {"id": "b", "text": "rain"}], "top_k": 1}
    )
    columns = call(port, {"inputs": {"text": ["a", "rain"]}})[1]["outputs"]
    assert rows[1]["predictions"] == [
        {"id": id, "label": label, "probabilities": {label: chances[label]}}
        for id, label, chances in zip(
            (7, "b"), columns["label"], columns["probabilities"], strict=True
        )
    ]


@slow
def test_half_a_header_is_not_waited_for_and_embeddings_have_the_usual_shape(letters, tmp_path):
    model = random_model(tmp_path, letters, "pairs")
    with serving(model) as port, socket.create_connection(("127.0.0.1", port), 30) as idle:
        idle.sendall(b"POST /v1/embeddings HTTP/1.1\r\nHo")
        asked = {"model": "m", "input": ["a", "the rain"]}
        reply = call(port, asked, "/v1/embeddings")[1]
        packed = call(port, asked | {"encoding_format": "base64"}, "/v1/embeddings")[1]
        expected = shardmill.load_model(model).predict(asked["input"])
        assert (reply["object"], reply["usage"]) == (
            "list",
            {"prompt_tokens": 7, "total_tokens": 7},
        )
        for number, (one, other) in enumerate(zip(reply["data"], packed["data"], strict=True)):
            vector = pytest.approx(expected[number]["embedding"], abs=1e-6)
            assert one == {"object": "embedding", "index": number, "embedding": vector}
            assert np.frombuffer(base64.b64decode(other["embedding"]), "<f4").tolist() == vector
        assert idle.recv(1) == b""


@slow
def test_a_reply_with_many_labels_is_streamed_while_health_is_answered(letters, tmp_path):
    labels = [f"label {number}" for number in range(50_000)]
    with (
        serving(random_model(tmp_path, letters, "classification", labels=labels)) as port,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client,
    ):
        client.request("POST", PREDICT, json.dumps({"instances": ["a"] * 12}))
        reply = client.getresponse()
        assert reply.chunked and call(port, path="/healthz")[0] == 200
        assert [len(one["probabilities"]) for one in json.load(reply)["predictions"]] == [
            50_000
        ] * 12


def test_overload_gives_503_and_passes(port):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            waiting = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            head = (
                f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9"
            )
            waiting.sendall(f"{head}\r\n\r\n".encode())
            assert b"100" in waiting.recv(100)
        assert call(port, {"instances": ["rain"]})[0] == 503
        assert call(port, path="/healthz")[0] == 200
    assert 200 in (call(port, {"instances": ["rain"]})[0] for _ in range(100))


def test_the_pages_work_in_a_browser_without_a_network(port, visit):
    page = visit(f"http://127.0.0.1:{port}/")
    page.fill("[name=text]", "the rain")
    page.click("button")
    (expected,) = call(port, {"instances": ["the rain"]})[1]["predictions"]
    assert json.loads(page.wait_for_selector("pre:not(:empty)").inner_text()) == expected
    assert page.inner_text("output") == expected["label"] and page.locator("b").count() == 0
    page.click("a")
    assert page.wait_for_selector(f"[data-path='{PREDICT}']")


def test_a_taken_port_is_named_at_once(run, port):
    assert "already in use" in run("serve", model_dir="nowhere", port=port).error


def test_requests_that_wait_are_joined_and_one_cannot_fail_the_others():
    calls, started, go = [], threading.Event(), threading.Event()

    def work(items):
        calls.append(list(items))
        started.set()
        go.wait()
        return [1 / item for item in items]

    with contextlib.closing(Batcher(work, 4)) as batcher:
        futures = [batcher.submit([1])]
        started.wait()
        futures += map(batcher.submit, ([2, 4], [5], [8, 0], [10]))
        go.set()
    assert calls[:3] == [[1], [2, 4, 5], [8, 0, 10]]
    assert [futures[n].result() for n in (1, 4)] == [[0.5, 0.25], [0.1]]
    assert isinstance(futures[3].exception(), ZeroDivisionError)


def test_an_answer_has_its_place_and_is_that_of_predict(run, letters, tmp_path):
    folder = random_model(tmp_path / "model", letters, "squad", length=32)
    (tmp_path / "q.json").write_text(
        json.dumps(squad((CONTEXT, qa("a", "where?"), qa("b", "who"))))
    )
    run("predict", model_dir=folder, input_file=tmp_path / "q.json", output_dir=tmp_path)
    asked = [{"question": text, "context": CONTEXT} for text in ("where?", "who")]
    *made, empty = shardmill.load_model(folder).predict([*asked, {"question": "a", "context": ""}])
    answers = json.loads((tmp_path / "predictions.json").read_text())
    assert [one["answer"] for one in made] == list(answers.values())
    assert all(CONTEXT[one["start"] : one["end"]] == one["answer"] != "" for one in made)
    assert (empty["answer"], empty["start"]) == ("", None)


@slow
def test_natural_questions_are_answered_within_a_paragraph(letters, tmp_path):
    model = shardmill.load_model(random_model(tmp_path, letters, "nq", length=32))
    made, empty = model.predict([{"question": "where", "context": text} for text in (CONTEXT, " ")])
    long = made["long_answer"]
    assert long["answer"] in CONTEXT.split("\n\n") and empty["answer"] == ""
    assert CONTEXT[made["start"] : made["end"]] == made["answer"] in long["answer"]
    (many,) = model.predict([{"question": "a", "context": "b\n\n" * 50}])
    assert (made["paragraphs_left_out"], many["paragraphs_left_out"]) == (0, 3)


def test_a_table_in_either_form_gets_the_answer_of_predict(run, letters, tmp_path):
    folder = random_model(tmp_path / "model", letters, "table_qa")
    (tmp_path / "t.csv").write_text(delimited(CITIES))
    flags = {"table_file": tmp_path / "t.csv", "question": "old?", "output_dir": tmp_path}
    expected, model = (
        json.loads(run("predict", model_dir=folder, **flags).out),
        shardmill.load_model(folder),
    )
    columns = {
        name: [int(x) if x.isdigit() else x for x in own]
        for name, *own in zip(*CITIES, strict=True)
    }
    for made in model.predict([{"question": "old?", "table": one} for one in (CITIES, columns)]):
        assert (
            json.loads(json.dumps(made)) == {key: expected[key] for key in made}
            and "answer" in made
        )
    with pytest.raises(shardmill.ShardmillError, match="has no 'by_cell'"):
        shardmill.load_model(folder, by_cell=True)
    other = shardmill.load_model(folder, reset_position_index_per_cell=False)._loaded.predictor
    assert not other.model.spec.encoder.reset_position_index_per_cell
    for table, words in (
        ([["a", "b"], ["c"]], "is 1 wide"),
        ([["a"] * 99] * 2, "too_long"),
        ([], "no rows"),
    ):
        with pytest.raises(shardmill.ShardmillError, match=f"Instance 0: .*{words}"):
            model.predict([{"question": "a", "table": table}])


def test_a_pretrained_model_fills_in_masks(hub):
    hub(name := "google/bert_uncased_L-2_H-128_A-2", "model.safetensors")
    model = shardmill.load_model(name)
    filled, plain = model.predict(["the united [MASK] of america, in new [MASK] city", "rain"])
    assert [guesses[0]["token"] for guesses in filled["masks"]] == ["states", "york"]
    assert len(plain["embedding"]) == 128 and model.predict([]) == []
    with pytest.raises(shardmill.ShardmillError, match="beyond the 128 tokens"):
        model.predict(["a " * 200 + "[MASK]"])


@slow
def test_the_page_takes_a_table(letters, visit, tmp_path):
    with serving(random_model(tmp_path, letters, "table_entailment")) as port:
        page = visit(f"http://127.0.0.1:{port}/")
        page.click("button")
        assert page.wait_for_selector("output:not(:empty)").inner_text() in ("refuted", "entailed")
