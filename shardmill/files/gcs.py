"""Google Cloud Storage, with the application's default credentials."""

import functools
from typing import Any, BinaryIO

import google.api_core.exceptions as errors
import google.auth.exceptions
import requests.exceptions
import urllib3.exceptions
from google.cloud import storage

from shardmill.files.base import FileStatus
from shardmill.files.objects import ListingPage, ObjectStore, RequestFailure

_CHUNK_BYTES = 32 << 20
_CONNECTION_ERRORS = (
    ConnectionError,
    errors.RetryError,
    google.auth.exceptions.TransportError,
    requests.exceptions.RequestException,
    storage.exceptions.DataCorruption,
    urllib3.exceptions.HTTPError,
)


class Gcs(ObjectStore):
    threads = 10  # The size of the client's connection pool.

    @functools.cached_property
    def _client(self) -> Any:
        return storage.Client(project=None)

    def _blob(self, bucket: str, key: str) -> Any:
        return self._client.bucket(bucket).blob(key)

    def _head(self, bucket: str, key: str) -> FileStatus:
        blob = self._blob(bucket, key)
        blob.reload(retry=None)
        return _status_of(blob)

    def _list(self, bucket: str, prefix: str, deep: bool, token: str | None) -> ListingPage:
        found = self._client.list_blobs(
            bucket, prefix=prefix, delimiter=None if deep else "/", page_token=token, retry=None
        )
        blobs = next(found.pages)
        entries: list[tuple[str, FileStatus | None]] = [(b.name, _status_of(b)) for b in blobs]
        return ListingPage(
            [*entries, *((name, None) for name in blobs.prefixes)], found.next_page_token
        )

    def _get(self, bucket: str, key: str, start: int, count: int | None) -> bytes:
        last = None if count is None else start + count - 1
        try:
            # Without `raw_download`, an object with a Content-Encoding would differ from its listed
            # size.
            return bytes(
                self._blob(bucket, key).download_as_bytes(
                    start=start or None, end=last, raw_download=True, retry=None
                )
            )
        except errors.RequestRangeNotSatisfiable:
            return b""

    def _put(self, bucket: str, key: str, data: BinaryIO, size: int) -> None:
        blob = self._blob(bucket, key)
        if size <= _CHUNK_BYTES:
            blob.upload_from_file(data, size=size, retry=None)
        else:  # Here the client's own retries are better, since they repeat only one chunk.
            blob.chunk_size = _CHUNK_BYTES
            blob.upload_from_file(data, size=size)

    def _delete(self, bucket: str, key: str) -> None:
        self._blob(bucket, key).delete(retry=None)

    def _failure_of(self, error: Exception) -> RequestFailure | None:
        if isinstance(error, errors.GoogleAPICallError):
            return RequestFailure(error.code, f"Cloud Storage answered {error}")
        if isinstance(error, _CONNECTION_ERRORS):
            return RequestFailure(
                None, f"Cloud Storage gave no whole answer ({type(error).__name__})"
            )
        if isinstance(error, google.auth.exceptions.GoogleAuthError):
            advice = "run `gcloud auth application-default login`"
            return RequestFailure(401, f"There are no usable Google credentials; {advice}")
        return RequestFailure(400, str(error)) if isinstance(error, ValueError) else None


def _status_of(blob: Any) -> FileStatus:
    return FileStatus(blob.size, etag=blob.crc32c)
