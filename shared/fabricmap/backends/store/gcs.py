"""A store in Google Cloud Storage. An object's version is its generation.

An object takes about one write a second and answers 429 to more. A refused write has changed
nothing, so `call` waits and repeats it under the same precondition.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption

from fabricmap.backends.gcp import call, default_credentials, endpoint_override
from fabricmap.backends.store import Stored
from fabricmap.errors import BadInput, Transient

_ABSENT = 0  # the generation of an object that does not exist


class GcsStore:
    def __init__(self, bucket: storage.Bucket, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = prefix

    def get(self, key: str) -> Stored | None:
        def attempt(timeout: float) -> Stored | None:
            blob = self._blob(key)
            try:
                data = blob.download_as_bytes(timeout=timeout, retry=None)
            except NotFound as error:
                if "bucket does not exist" in error.message:
                    raise
                return None
            except DataCorruption:
                raise Transient(f"{self._url(key)} was damaged on its way here") from None
            return Stored(data, str(blob.generation))

        return call(f"read {self._url(key)}", "storage.objects.get", attempt)

    def list(self, prefix: str) -> list[str]:
        listing = partial(
            self._bucket.list_blobs,
            prefix=self._prefix + prefix,
            fields="items(name),nextPageToken",
            retry=None,
        )
        return call(
            f"list {self._url(prefix)}",
            "storage.objects.list",
            lambda timeout: sorted(
                blob.name.removeprefix(self._prefix) for blob in listing(timeout=timeout)
            ),
        )

    def folders(self, prefix: str) -> Sequence[str]:
        start = self._prefix + prefix

        def listing(timeout: float) -> Sequence[str]:
            blobs = self._bucket.list_blobs(
                prefix=start,
                delimiter="/",
                fields="prefixes,nextPageToken",
                retry=None,
                timeout=timeout,
            )
            return sorted(each[len(start) : -1] for page in blobs.pages for each in page.prefixes)

        return call(f"list {self._url(prefix)}", "storage.objects.list", listing)

    def delete(self, key: str) -> None:
        def attempt(timeout: float) -> None:
            with suppress(NotFound):
                self._blob(key).delete(timeout=timeout, retry=None)

        call(f"delete {self._url(key)}", "storage.objects.delete", attempt)

    def create(self, key: str, data: bytes) -> str | None:
        return self._write(key, data, _ABSENT, "storage.objects.create")

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        return self._write(key, data, int(version), "storage.objects.create and .delete")

    def _write(self, key: str, data: bytes, generation: int, permission: str) -> str | None:
        def attempt(timeout: float) -> str | None:
            blob = self._blob(key)
            try:
                blob.upload_from_string(
                    data,
                    "application/octet-stream",
                    if_generation_match=generation,
                    timeout=timeout,
                    retry=None,
                )
            except PreconditionFailed:
                return None
            except DataCorruption:
                raise Transient(f"{self._url(key)} was damaged on its way there") from None
            return str(blob.generation)

        return call(f"write {self._url(key)}", permission, attempt)

    def _blob(self, key: str) -> storage.Blob:
        return self._bucket.blob(self._prefix + key)

    def _url(self, key: str) -> str:
        return f"gs://{self._bucket.name}/{self._prefix}{key}"


def open_bucket(bucket: str, prefix: str) -> GcsStore:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{1,220}[a-z0-9]", bucket):
        raise BadInput(f"{bucket[:100]!r} is not the name of a bucket; write gs://BUCKET/PREFIX")
    # Otherwise the SDK reads the bucket's metadata for its traces, which fabricmap's roles do not
    # allow.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    client = storage.Client(
        project=None,
        credentials=default_credentials()[0],
        client_options={"api_endpoint": endpoint_override("storage")},
    )
    return GcsStore(client.bucket(bucket), prefix)
