"""The part of Hugging Face's HTTP API that reading a dataset's files needs."""

import hashlib
import http.server
import json
import re
import threading
import urllib.parse

_API = re.compile(r"/api/datasets/(\w+/\w+)(?:/(revision|tree)/([^/]+)/?(.*))?")
_FILE = re.compile(r"/datasets/(\w+/\w+)/resolve/([^/]+)/(.*)")


class HubMock(http.server.ThreadingHTTPServer):
    """Has the dataset `owner/name`. `refs` gives each branch's commit, which has files."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.refs, self.ranges = {}, {}, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def push(self, files, branch="main"):
        self.refs[branch] = commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit] = files


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if found := _FILE.fullmatch(url.path):
            (name, revision, path), kind = found.groups(), "file"
        else:
            name, kind, revision, path = _API.fullmatch(url.path).groups("")
        revision, path = urllib.parse.unquote(revision or "main"), urllib.parse.unquote(path)
        commit = self.server.refs.get(revision, revision)
        if name != "owner/name":
            return self._answer(b"{}", 404, "RepoNotFound")
        if (files := self.server.commits.get(commit)) is None:
            return self._answer(b"{}", 404, "RevisionNotFound")
        if kind == "file":
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.server.ranges.append((path, first, last))
            return self._answer(files[path][first : last + 1], 206)
        if kind != "tree":
            return self._answer(json.dumps({"id": name, "sha": commit}).encode())
        entries = _tree(files, path, "recursive=true" in url.query.lower())
        if not entries:
            return self._answer(b"{}", 404, "EntryNotFound")
        return self._answer(json.dumps(entries).encode())

    def _answer(self, body, status=200, error=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _tree(files, folder, recursive):
    prefix, entries = f"{folder}/" * bool(folder), {}
    for path, data in files.items():
        if path.startswith(prefix):
            *parents, _ = path[len(prefix) :].split("/")
            for depth in range(len(parents) if recursive else min(1, len(parents))):
                own = prefix + "/".join(parents[: depth + 1])
                entries[own] = {"type": "directory", "path": own, "oid": "0"}
            if recursive or not parents:
                oid = hashlib.sha1(data).hexdigest()
                entries[path] = {"type": "file", "path": path, "size": len(data), "oid": oid}
    return list(entries.values())
