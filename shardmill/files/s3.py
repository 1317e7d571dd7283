"""Amazon S3 and compatible stores. Credentials and endpoint come from the usual AWS settings."""

import contextlib
import functools
from typing import Any, BinaryIO

import boto3
import botocore.config
import botocore.exceptions as errors
import urllib3.exceptions

from shardmill.files.base import FileStatus
from shardmill.files.objects import ListingPage, ObjectStore, RequestFailure

PART_BYTES = 32 << 20
_MAX_PARTS = 10_000
_CONNECTION_ERRORS = (
    errors.ConnectionError,
    errors.HTTPClientError,
    errors.IncompleteReadError,
    errors.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)


class S3(ObjectStore):
    @functools.cached_property
    def _client(self) -> Any:
        settings = botocore.config.Config(
            retries={"total_max_attempts": 1},
            max_pool_connections=self.threads,
            connect_timeout=10,
            # Many stores that are not Amazon's refuse the newer checksums.
            request_checksum_calculation="when_required",
        )
        try:
            return boto3.Session().client("s3", config=settings)
        except ValueError as error:
            raise OSError(f"S3 cannot be reached: {error}") from error

    def _head(self, bucket: str, key: str) -> FileStatus:
        found = self._client.head_object(Bucket=bucket, Key=key)
        return FileStatus(found["ContentLength"], etag=found["ETag"].strip('"'))

    def _list(self, bucket: str, prefix: str, deep: bool, token: str | None) -> ListingPage:
        more = {} if deep else {"Delimiter": "/"}
        more |= {"ContinuationToken": token} if token else {}
        found = self._client.list_objects_v2(Bucket=bucket, Prefix=prefix, **more)
        entries: list[tuple[str, FileStatus | None]] = [
            (one["Key"], FileStatus(one["Size"], etag=one["ETag"].strip('"')))
            for one in found.get("Contents", ())
        ]
        entries += [(one["Prefix"], None) for one in found.get("CommonPrefixes", ())]
        return ListingPage(entries, found.get("NextContinuationToken"))

    def _get(self, bucket: str, key: str, start: int, count: int | None) -> bytes:
        span = f"bytes={start}-{'' if count is None else start + count - 1}"
        try:
            return bytes(self._client.get_object(Bucket=bucket, Key=key, Range=span)["Body"].read())
        except errors.ClientError as error:
            if _http_status(error) == 416:  # The range starts past the end.
                return b""
            raise

    def _put(self, bucket: str, key: str, data: BinaryIO, size: int) -> None:
        client, target = self._client, {"Bucket": bucket, "Key": key}
        if size <= PART_BYTES:
            client.put_object(Body=data.read(), **target)
            return
        path, parts = f"s3://{bucket}/{key}", []
        target["UploadId"] = client.create_multipart_upload(**target)["UploadId"]

        def send(_bucket: str, _key: str, number: int, body: bytes) -> Any:
            return client.upload_part(PartNumber=number, Body=body, **target)["ETag"]

        try:
            step = max(PART_BYTES, -(-size // _MAX_PARTS))
            for number, body in enumerate(iter(lambda: data.read(step), b""), 1):
                parts.append(
                    {"PartNumber": number, "ETag": self._request(send, path, number, body)}
                )
            client.complete_multipart_upload(MultipartUpload={"Parts": parts}, **target)
        except BaseException:
            with contextlib.suppress(Exception):
                client.abort_multipart_upload(**target)
            raise

    def _delete(self, bucket: str, key: str) -> None:
        self._client.delete_object(Bucket=bucket, Key=key)

    def _failure_of(self, error: Exception) -> RequestFailure | None:
        if isinstance(error, errors.ClientError):
            status, details = _http_status(error), error.response.get("Error", {})
            advice = "; check the AWS credentials and their rights" * (status == 403)
            cause = f"S3 answered {status}, {details.get('Message', '').rstrip('.')}{advice}"
            return RequestFailure(408 if details.get("Code") == "RequestTimeout" else status, cause)
        if isinstance(error, _CONNECTION_ERRORS):
            return RequestFailure(None, str(error))
        if isinstance(error, errors.NoCredentialsError):
            return RequestFailure(
                401, "There are no AWS credentials; set AWS_PROFILE or the AWS_* keys"
            )
        return RequestFailure(400, str(error)) if isinstance(error, errors.BotoCoreError) else None


def _http_status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
