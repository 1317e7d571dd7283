"""Object stores on loopback: MinIO, an emulator of Cloud Storage, and a proxy that misbehaves."""

import collections
import contextlib
import http.client
import http.server
import math
import os
import random
import socket
import subprocess
import sys
import threading
import time

# No cloud client may look for real credentials, or ask a metadata server for them.
DUMMY_CREDENTIALS = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, path, **variables):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), env=os.environ | variables, **quiet)
    try:
        deadline = time.monotonic() + 120
        while not _answers(port, path):
            assert process.poll() is None and time.monotonic() < deadline, command
            time.sleep(0.1)
        yield port
    finally:
        process.kill()
        process.wait()


def _answers(port, path):
    link = http.client.HTTPConnection("127.0.0.1", port)
    with contextlib.suppress(OSError), contextlib.closing(link):
        link.request("GET", path)
        return link.getresponse().status == 200


def minio(program, folder):
    port = free_port()
    return serving(
        [
            program,
            "server",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            folder / "certs",
            folder / "data",
        ],
        port,
        "/minio/health/cluster",
        MINIO_ROOT_USER=os.environ["AWS_ACCESS_KEY_ID"],
        MINIO_ROOT_PASSWORD=os.environ["AWS_SECRET_ACCESS_KEY"],
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
    )


def gcs_emulator(folder):
    port = free_port()
    flags = ["--host=127.0.0.1", f"--port={port}", "--default-bucket=bucket", "--in-memory"]
    command = [
        sys.executable,
        "-m",
        "gcp_storage_emulator",
        f"--data-dir={folder}",
        "start",
        *flags,
    ]
    return serving(command, port, "/")


class FlakyProxy(http.server.ThreadingHTTPServer):
    """Fails a `rate` of the requests, each in one of the ways that real stores and networks do.

    It throttles beyond `per_second`, and answers nothing until the time `dark_until`. Each of the
    `watchers` gets every request's handler and body first, and has it refused by returning True.
    """

    WAYS = ("refused", "cut before", "cut after", "cut half-way")
    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.rate, self.rng = target, 0.0, random.Random(0)
        self.failures, self.requests, self.uploads = collections.Counter(), [], []
        self.per_second, self.dark_until, self._by_second = math.inf, 0, collections.Counter()
        self.watchers = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def way_to_fail(self):
        if (now := time.monotonic()) < self.dark_until:
            return "dark"
        self._by_second[int(now)] += 1
        if self._by_second[int(now)] > self.per_second:
            return "throttled"
        return self.rng.choice(self.WAYS) if self.rng.random() < self.rate else None

    def handle_error(self, request, client_address):
        """Killed clients are expected."""


_CODES = {"refused": "ServiceUnavailable", "throttled": "SlowDown"}


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, size = self.server, int(self.headers.get("Content-Length", 0))
        way, body = proxy.way_to_fail(), self.rfile.read(size)
        if any(watcher(self, body) for watcher in list(proxy.watchers)):
            way = "refused"
        proxy.failures.update([way] if way else [])
        self.close_connection = bool(way)
        if way in ("refused", "throttled"):
            self.error_message_format = f"<Error><Code>{_CODES[way]}</Code></Error>"
            self.send_error(503)
        if way in ("refused", "throttled", "dark", "cut before") or len(body) < size:
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.target)) as link:
            self.send_on(link, body)
            answer = link.getresponse()
            data = answer.read()
        proxy.requests.append((self.command, self.path, len(data)))
        proxy.uploads += [(self.path, size)] * (self.command == "PUT")
        if way == "cut after":
            return
        self.send_response(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection", "date"):
                self.send_header(name, value)
        length = answer.getheader("Content-Length", 0) if self.command == "HEAD" else len(data)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if way else data)

    def send_on(self, link, body):
        """Honours `Expect`, since a server that refuses an upload does not read its body."""
        waits = "Expect" in self.headers
        link.request(self.command, self.path, None if waits else body, dict(self.headers))
        if waits and link.sock.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL).endswith(b"100"):
            link.send(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass
