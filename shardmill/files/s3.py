"""Amazon S3 and compatible stores. Credentials and endpoint come from the usual AWS settings."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import boto3
import boto3.s3.transfer
import botocore.config
import botocore.exceptions as errors
import urllib3.exceptions

from shardmill.files.base import FileStatus
from shardmill.files.fencing import before_change
from shardmill.files.objects import ABSENT, ListingPage, ObjectName, ObjectStore, RequestFailure
from shardmill.files.streams import Upload

CLIENT_ATTEMPTS = 10
_LARGEST_SINGLE_COPY = 5 << 30
_CHANGES = ("PutObject", "CopyObject", "CompleteMultipartUpload", "DeleteObject", "DeleteObjects")
_CONNECTION_ERRORS = (
    errors.ConnectionError,
    errors.HTTPClientError,
    errors.IncompleteReadError,
    errors.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)
_NO_CREDENTIALS = "there are no AWS credentials, so set AWS_PROFILE or the AWS_* keys"


class S3(ObjectStore):
    _is_anonymous = False

    @functools.cached_property
    def _client(self) -> Any:
        session = boto3.Session()
        self._is_anonymous = session.get_credentials() is None
        settings = botocore.config.Config(
            retries={"mode": "standard", "total_max_attempts": CLIENT_ATTEMPTS},
            max_pool_connections=self.threads,
            connect_timeout=10,
            # Many stores that are not Amazon's refuse the newer checksums.
            request_checksum_calculation="when_required",
            **({"signature_version": botocore.UNSIGNED} if self._is_anonymous else {}),
        )
        try:
            client = session.client("s3", config=settings)
        except ValueError as error:
            raise OSError(f"S3 cannot be reached: {error}") from error
        client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
        for operation in _CHANGES:  # The client emits this event again for each of its retries.
            client.meta.events.register(f"before-sign.s3.{operation}", lambda **_: before_change())
        return client

    def _head(self, name: ObjectName) -> FileStatus:
        found = self._client.head_object(**_object(name))
        return _status_of(found["ContentLength"], found)

    def _list(self, name: ObjectName, deep: bool, token: str | None) -> ListingPage:
        more = {} if deep else {"Delimiter": "/"}
        more |= {"ContinuationToken": token} if token else {}
        found = self._client.list_objects_v2(**_bucket(name), Prefix=name.key, **more)
        entries: list[tuple[str, FileStatus | None]] = [
            (one["Key"], _status_of(one["Size"], one)) for one in found.get("Contents", ())
        ]
        entries += [(one["Prefix"], None) for one in found.get("CommonPrefixes", ())]
        return ListingPage(entries, found.get("NextContinuationToken"))

    def _get(self, name: ObjectName, start: int, count: int | None, version: str | None) -> bytes:
        span = f"bytes={start}-{'' if count is None else start + count - 1}"
        try:
            found = self._client.get_object(**_object(name), Range=span, **_condition(version))
            return bytes(found["Body"].read())
        except errors.ClientError as error:
            if _http_status(error) == 416:  # The range starts past the end.
                return b""
            raise

    def _put(self, name: ObjectName, data: bytes, version: str | None) -> str:
        found = self._client.put_object(Body=data, **_object(name), **_condition(version))
        return _status_of(len(data), found).version

    def _start_upload(self, path: str, version: str | None) -> Upload:
        return _MultipartUpload(self, path, version)

    def _copy(self, name: ObjectName, source: ObjectName, size: int) -> None:
        origin = {"Bucket": source.bucket, "Key": source.key}
        if size <= _LARGEST_SINGLE_COPY:
            self._client.copy_object(CopySource=origin, **_object(name))
        else:
            in_this_thread = boto3.s3.transfer.TransferConfig(use_threads=False)
            self._client.copy(origin, name.bucket, name.key, Config=in_this_thread)

    def _delete(self, name: ObjectName, keys: Sequence[str]) -> None:
        listed = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        found = self._client.delete_objects(**_bucket(name), Delete=listed) if keys[1:] else {}
        # Deleting a failed one alone gets it the usual retries, or the usual error.
        for key in [one["Key"] for one in found.get("Errors", ())] if keys[1:] else keys:
            self._client.delete_object(**_bucket(name), Key=key)

    def _failure_of(self, error: Exception) -> RequestFailure | None:
        if isinstance(error, errors.ClientError):
            status, details = _http_status(error), error.response.get("Error", {})
            cause = f"S3 answered {status}, {details.get('Message', '').rstrip('.')}"
            if status == 403 and self._is_anonymous:
                cause += f"; {_NO_CREDENTIALS}"
            elif status == 403:
                cause += "; check the AWS credentials and their rights, or pass --requester_pays"
            same = {"RequestTimeout": 408, "ConditionalRequestConflict": 412}
            return RequestFailure(same.get(details.get("Code"), status), cause)
        if isinstance(error, _CONNECTION_ERRORS):
            return RequestFailure(None, str(error))
        return RequestFailure(400, str(error)) if isinstance(error, errors.BotoCoreError) else None


class _MultipartUpload:
    def __init__(self, store: S3, path: str, version: str | None) -> None:
        self._store, self._path, self._version, self._size = store, path, version, 0
        self._parts: list[dict[str, Any]] = []
        self._id = self._call("create_multipart_upload")["UploadId"]

    def send(self, part: bytes) -> None:
        number, self._size = len(self._parts) + 1, self._size + len(part)
        sent = self._call("upload_part", UploadId=self._id, PartNumber=number, Body=part)
        self._parts.append({"PartNumber": number, "ETag": sent["ETag"]})

    def finish(self) -> None:
        whole = {"UploadId": self._id, "MultipartUpload": {"Parts": self._parts}}
        try:
            self._call("complete_multipart_upload", **whole, **_condition(self._version))
        except FileNotFoundError:  # An earlier try may have succeeded, and its answer been lost.
            if not (status := self._store.status(self._path)) or status.size != self._size:
                raise

    def abort(self) -> None:
        """This is not worth waiting out an outage for."""
        name = ObjectName.of(self._path)
        self._store._client.abort_multipart_upload(**_object(name), UploadId=self._id)

    def _call(self, operation: str, **more: Any) -> Any:
        def request(name: ObjectName) -> Any:
            return getattr(self._store._client, operation)(**_object(name), **more)

        return self._store.request(request, self._path)


def _bucket(name: ObjectName) -> dict[str, str]:
    return {"Bucket": name.bucket, **({"RequestPayer": "requester"} if name.we_pay else {})}


def _object(name: ObjectName) -> dict[str, str]:
    return {**_bucket(name), "Key": name.key}


def _condition(version: str | None) -> dict[str, str]:
    if version is None:
        return {}
    return {"IfNoneMatch": "*"} if version == ABSENT else {"IfMatch": f'"{version}"'}


def _status_of(size: int, found: Any) -> FileStatus:
    return FileStatus(size, etag=(etag := found["ETag"].strip('"')), version=etag)


def _add_md5(request: Any, **_: Any) -> None:
    """Stores that are not Amazon's still demand this header on a batch of deletions."""
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    del request.headers["Content-MD5"]
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _http_status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
