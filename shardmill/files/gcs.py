"""Google Cloud Storage, with the application's default credentials."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import google.api_core.exceptions as errors
import google.auth.exceptions
import requests.exceptions
import urllib3.exceptions
from google.api_core.retry import Retry
from google.cloud import storage
from google.cloud.storage.retry import DEFAULT_RETRY

from shardmill.files import objects
from shardmill.files.base import FileStatus
from shardmill.files.fencing import before_change
from shardmill.files.objects import ListingPage, ObjectName, ObjectStore, RequestFailure
from shardmill.files.streams import Upload

CLIENT_SECONDS = 25.0
_CONNECTION_ERRORS = (
    ConnectionError,
    google.auth.exceptions.TransportError,
    requests.exceptions.RequestException,
    storage.exceptions.DataCorruption,
    urllib3.exceptions.HTTPError,
)
_LOG_IN = "run `gcloud auth application-default login`"


class Gcs(ObjectStore):
    threads = 10  # The size of the client's connection pool.
    part_bytes = 32 << 20  # The client keeps two more copies of a part.
    deletes_at_once = 1

    @functools.cached_property
    def _client(self) -> Any:
        try:
            return storage.Client(project=None)
        except google.auth.exceptions.DefaultCredentialsError:
            if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
                raise
            return storage.Client.create_anonymous_client()

    @functools.cached_property
    def _billed_project(self) -> str:
        if project := os.environ.get("GOOGLE_CLOUD_PROJECT") or google.auth.default()[1]:
            return str(project)
        raise ValueError("--requester_pays needs a project to bill; set GOOGLE_CLOUD_PROJECT")

    def _bucket(self, name: ObjectName) -> Any:
        return self._client.bucket(name.bucket, self._billed_project if name.we_pay else None)

    def _blob(self, name: ObjectName) -> Any:
        return self._bucket(name).blob(name.key)

    def _head(self, name: ObjectName) -> FileStatus:
        (blob := self._blob(name)).reload(**_options())
        return _status_of(blob)

    def _list(self, name: ObjectName, deep: bool, token: str | None) -> ListingPage:
        found = self._bucket(name).list_blobs(
            prefix=name.key, delimiter=None if deep else "/", page_token=token, **_options()
        )
        blobs = next(found.pages)
        entries: list[tuple[str, FileStatus | None]] = [(b.name, _status_of(b)) for b in blobs]
        return ListingPage(
            [*entries, *((name, None) for name in blobs.prefixes)], found.next_page_token
        )

    def _get(self, name: ObjectName, start: int, count: int | None, version: str | None) -> bytes:
        span = {"start": start or None, "end": None if count is None else start + count - 1}
        try:
            # Unless it is raw, an object with a Content-Encoding differs from its listed size.
            found = self._blob(name).download_as_bytes(
                raw_download=True, **span, **_options(version)
            )
        except errors.RequestRangeNotSatisfiable:
            return b""
        return bytes(found)

    def _put(self, name: ObjectName, data: bytes, version: str | None) -> str:
        blob = self._blob(name)
        blob.upload_from_string(data, "application/octet-stream", **_for_change(version))
        return str(blob.generation)

    def _start_upload(self, path: str, version: str | None) -> Upload:
        return _ResumableUpload(self, path, version)

    def _copy(self, name: ObjectName, source: ObjectName, size: int) -> None:
        rewrite = functools.partial(self._blob(name).rewrite, self._blob(source), **_for_change())
        token = rewrite()[0]
        while token:
            token = rewrite(token=token)[0]

    def _delete(self, name: ObjectName, keys: Sequence[str]) -> None:
        self._blob(name).delete(**_for_change())

    def _failure_of(self, error: Exception) -> RequestFailure | None:
        if isinstance(error, errors.RetryError):
            return self._failure_of(error.cause)
        if isinstance(error, storage.exceptions.InvalidResponse):
            error = errors.from_http_response(error.response)
        if isinstance(error, errors.GoogleAPICallError):
            advice = f"; {_LOG_IN}" * (error.code == 401)
            advice += "; pass --requester_pays" * ("requester pays" in str(error).lower())
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            return RequestFailure(error.code, f"Cloud Storage answered {cause}{advice}")
        if isinstance(error, _CONNECTION_ERRORS):
            return RequestFailure(
                None, f"Cloud Storage gave no whole answer ({type(error).__name__})"
            )
        if isinstance(error, google.auth.exceptions.GoogleAuthError):
            return RequestFailure(401, f"There are no usable Google credentials; {_LOG_IN}")
        return RequestFailure(400, str(error)) if isinstance(error, ValueError) else None


class _ResumableUpload:
    """Only the client can repeat a part, so it gets all the time that a request may take."""

    def __init__(self, store: Gcs, path: str, version: str | None) -> None:
        self._explained = functools.partial(store.explaining_failures, path)
        with self._explained():
            options = _for_change(version, objects.RETRY_SECONDS)
            self._writer = store._blob(ObjectName.of(path)).open("wb", store.part_bytes, **options)

    def send(self, part: bytes) -> None:
        with self._explained():
            self._writer.write(part)

    def finish(self) -> None:
        with self._explained():
            self._writer.close()

    def abort(self) -> None:
        """The client's `terminate` would address the bucket, and not the upload's session."""
        try:
            if self._writer._upload_and_transport:
                upload, transport = self._writer._upload_and_transport
                transport.delete(upload.resumable_url, timeout=CLIENT_SECONDS)
        finally:  # Once collected, an open writer would finish the upload.
            self._writer._buffer.close()


class _FencedRetry(Retry):
    """The client's own retries, with the fence before each attempt."""

    def __call__(self, func: Any, on_error: Any = None) -> Any:
        def attempt(*arguments: Any, **named: Any) -> Any:
            before_change()
            return func(*arguments, **named)

        return super().__call__(attempt, on_error)


def _for_change(version: str | None = None, seconds: float = 0) -> dict[str, Any]:
    return _options(version, seconds, _FencedRetry(DEFAULT_RETRY._predicate))


def _options(
    version: str | None = None, seconds: float = 0, retry: Any = DEFAULT_RETRY
) -> dict[str, Any]:
    retry = retry.with_delay(objects.FIRST_PAUSE_SECONDS, objects.LONGEST_PAUSE_SECONDS)
    condition = {} if version is None else {"if_generation_match": int(version)}
    return {"retry": retry.with_timeout(seconds or CLIENT_SECONDS), **condition}


def _status_of(blob: Any) -> FileStatus:
    """A bucket with a customer-managed key lists no checksums."""
    generation = str(blob.generation)
    return FileStatus(blob.size, etag=blob.crc32c or generation, version=generation)
