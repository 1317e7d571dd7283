"""Names on the Hugging Face Hub, against a small imitation of it on loopback."""

import hashlib
import http.server
import json
import os
import re
import subprocess
import sys
import threading

import pytest

from tests.support import ROOT, manifest_of
from tests.tokenizers_of_today import library_of

COMMITS = {"main": "a" * 40, "v1": "b" * 40}
REFUSALS = {"gated": (401, "GatedRepo"), "missing": (404, "RepoNotFound")}
PROGRAM = """
import json, sys
from shardmill.cli.main import main
for words in json.loads(sys.argv[1]):
    main(words)
"""


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        contents = {
            "tokenizer.json": library_of("roberta").to_str(),
            "config.json": "{}",
            "pytorch_model.bin": "",
        }
        name, revision = re.search(
            r"/org/(\w+)(?:/(?:revision|resolve|tree)/(\w+))?", self.path
        ).groups()
        commit, is_api = COMMITS.get(revision or "main", revision), self.path.startswith("/api/")
        status, code = REFUSALS.get(
            name, (200, "") if commit in COMMITS.values() else (404, "RevisionNotFound")
        )
        if name == "gated" and is_api:  # Anyone may list a gated repository.
            status, code = 200, ""
        file, listing = self.path.rpartition("/")[2], {"id": f"org/{name}", "sha": commit}
        listing["siblings"] = [{"rfilename": one} for one in contents]
        if "/tree/" in self.path:
            listing = [
                {"type": "file", "path": n, "size": len(text.encode()), "oid": n}
                for n, text in contents.items()
            ]
        body = (json.dumps(listing) if is_api else contents.get(file, "")).encode()
        self.send_response(status)
        headers = {
            "X-Error-Code": code,
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha1(body).hexdigest(),
            "Content-Length": len(body),
        }
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_revision_is_recorded_and_each_refusal_has_its_own_cause(endpoint, tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\nrain,a\nsun,b\n")
    prepare = [
        "prepare_classification",
        f"--train_file={tmp_path}/rows.csv",
        f"--output_dir={tmp_path}/out",
    ]
    names = ("org/gated", "org/missing", "org/plain@v9", "org/plain@v1")
    commands = [[*prepare, f"--tokenizer={name}"] for name in names]
    commands.append(
        ["export", "--model_dir=org/plain", "--format=huggingface", f"--output_dir={tmp_path}/no"]
    )
    variables = os.environ | {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "cache")}
    program = [sys.executable, "-c", PROGRAM, json.dumps(commands)]
    said = subprocess.run(program, env=variables, cwd=ROOT, capture_output=True, text=True).stderr
    gated, missing, revision, pickled = re.findall("^Error: .*", said, re.MULTILINE)
    assert "is gated" in gated and "no such repository" in missing
    assert "names a revision" in revision and "PyTorch pickle" in pickled
    assert manifest_of(tmp_path / "out")["tokenizer_source"] == {
        "name": "org/plain",
        "revision": COMMITS["v1"],
    }
