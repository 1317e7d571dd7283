"""A small Cloud Storage, written from Google's documents, for what the emulator leaves out.

It enforces `ifGenerationMatch`, lists no checksums, as with a customer-managed key, and bills the
bucket `paid` to the requester.
"""

import base64
import http.server
import itertools
import json
import re
import threading
import urllib.parse

import google_crc32c


class GcsMock(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.uploads = {}, {}
        self.numbers, self.turn = itertools.count(1000), threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(http.server.BaseHTTPRequestHandler):
    def respond(self):
        url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = re.search(r"/b/(\w+)/o(?:/([^/]+))?(?:/rewriteTo/b/\w+/o/(.+))?", url.path)
        names = [urllib.parse.unquote(one or "") for one in found.groups()] if found else [""] * 3
        with self.server.turn:
            status, answer, *headers = self.answer(*names, body)
        answer = {"error": {"message": answer}} if isinstance(answer, str) else answer
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for header in [("Content-Length", len(data)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def answer(self, bucket, name, copy, body):
        objects, query = self.server.objects, self.query
        if not bucket:
            return 404, "The mock has only objects."
        if bucket == "paid" and "userProject" not in query:
            return 400, "Bucket is a requester pays bucket but no user project provided."
        if "uploadType" in query:
            return self.upload(bucket, body)
        if not name:
            return 200, self.listing(bucket)
        if (bucket, name) not in objects:
            return 404, "No such object."
        if not self.matches(bucket, name):
            return 412, "Precondition failed."
        data = objects[bucket, name][1]
        if copy:
            done = {"done": True, "totalBytesRewritten": len(data), "objectSize": len(data)}
            return 200, done | {"resource": self.store(bucket, copy, data)[1]}
        if self.command == "DELETE":
            del objects[bucket, name]
            return 204, b""
        if query.get("alt") != "media":
            return 200, self.resource(bucket, name)
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        if "Range" in self.headers and int(first) >= len(data):
            return 416, "The range cannot be satisfied."
        return 206, data[int(first) : int(last or len(data)) + 1]

    def upload(self, bucket, body):
        uploads = self.server.uploads
        if self.query["uploadType"] == "multipart":
            parts = body.split(b"\r\n" + body.partition(b"\r\n")[0])[:2]
            description, data = (part.partition(b"\r\n\r\n")[2] for part in parts)
            return self.store(bucket, json.loads(description)["name"], data)
        if self.command == "POST":
            uploads[number := str(next(self.server.numbers))] = (
                json.loads(body)["name"],
                bytearray(),
            )
            return 200, b"", ("Location", f"http://{self.headers['Host']}{self.path}&id={number}")
        if self.command == "DELETE":
            del uploads[self.query["id"]]
            return 499, b""
        (name, data), span = uploads[self.query["id"]], self.headers["Content-Range"]
        if start := re.search(r"(\d+)-", span):
            data[int(start[1]) :] = body
        if span.endswith("*"):
            return 308, b"", ("Range", f"bytes=0-{len(data) - 1}")
        return self.store(bucket, name, bytes(data))

    def matches(self, bucket, name):
        generation = str(self.server.objects.get((bucket, name), [0])[0])
        return self.query.get("ifGenerationMatch", generation) == generation

    def store(self, bucket, name, data):
        if not self.matches(bucket, name):
            return 412, "Precondition failed."
        self.server.objects[bucket, name] = next(self.server.numbers), data
        return 200, self.resource(bucket, name)

    def resource(self, bucket, name):
        generation, data = self.server.objects[bucket, name]
        checksum = base64.b64encode(google_crc32c.Checksum(data).digest()).decode()
        return {"name": name, "size": len(data), "generation": generation, "crc32c": checksum}

    def listing(self, bucket):
        prefix, shallow = self.query.get("prefix", ""), "delimiter" in self.query
        names = sorted(
            n for own, n in self.server.objects if own == bucket and n.startswith(prefix)
        )
        deeper = {name for name in names if shallow and "/" in name[len(prefix) :]}
        items = (self.resource(bucket, name) for name in names if name not in deeper)
        return {
            "items": [{k: v for k, v in one.items() if k != "crc32c"} for one in items],
            "prefixes": sorted({name[: name.index("/", len(prefix)) + 1] for name in deeper}),
        }

    def log_message(self, *arguments):
        pass
