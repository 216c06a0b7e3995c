"""A store in an S3 bucket."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlsplit

from fabricmap.backends.aws import calling, client
from fabricmap.backends.retry import TryAgain, retrying
from fabricmap.backends.store import Stored
from fabricmap.errors import Permanent, Refused

_STALE_VERSION = f'"{"0" * 32}"'
_ADVICE = {"NoSuchBucket": "there is no such bucket"}


class S3Store:
    def __init__(self, bucket: str, prefix: str) -> None:
        self.bucket = bucket
        self._prefix = prefix
        self._s3 = client("s3", max_pool_connections=32)
        host = urlsplit(self._s3.meta.endpoint_url).hostname or ""
        self._keeps_conditions = host.endswith((".amazonaws.com", ".amazonaws.com.cn"))

    def get(self, key: str) -> Stored | None:
        # Without s3:ListBucket, S3 denies the read of a missing key.
        denied = "denied; grant the permissions s3:GetObject and s3:ListBucket"
        try:
            with calling("s3:GetObject", self._url(key), AccessDenied=denied, **_ADVICE):
                answer = self._s3.get_object(**self._place(key))
                return Stored(answer["Body"].read(), answer["ETag"])
        except Refused as error:
            if error.code != "NoSuchKey":
                raise
        return None

    def list(self, prefix: str) -> list[str]:
        paginator = self._s3.get_paginator("list_objects_v2")
        with calling("s3:ListBucket", self._url(prefix), **_ADVICE):
            return sorted(
                entry["Key"].removeprefix(self._prefix)
                for page in paginator.paginate(Bucket=self.bucket, Prefix=self._prefix + prefix)
                for entry in page.get("Contents", ())
            )

    def folders(self, prefix: str) -> Sequence[str]:
        paginator, start = self._s3.get_paginator("list_objects_v2"), self._prefix + prefix
        with calling("s3:ListBucket", self._url(prefix), **_ADVICE):
            return sorted(
                entry["Prefix"][len(start) : -1]
                for page in paginator.paginate(Bucket=self.bucket, Prefix=start, Delimiter="/")
                for entry in page.get("CommonPrefixes", ())
            )

    def delete(self, key: str) -> None:
        with calling("s3:DeleteObject", self._url(key), **_ADVICE):
            self._s3.delete_object(**self._place(key))

    def create(self, key: str, data: bytes) -> str | None:
        return self._write(key, data, IfNoneMatch="*")

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        return self._write(key, data, IfMatch=version)

    def signed_url(self, verb: Literal["get", "put"], key: str, seconds: float) -> str:
        """Return a URL with which anybody can get or put this one key, for this many seconds."""
        with calling(f"s3:{verb.title()}Object", self._url(key)):
            url: str = self._signer.generate_presigned_url(
                f"{verb}_object", self._place(key), ExpiresIn=math.ceil(seconds)
            )
        return url

    @cached_property
    def _signer(self) -> Any:
        """Return a client that signs for BUCKET.s3.REGION.amazonaws.com.

        That is the only host that the SSM document uses.
        """
        style = {"addressing_style": "virtual", "us_east_1_regional_endpoint": "regional"}
        return client("s3", signature_version="s3v4", s3=style)

    def _write(self, key: str, data: bytes, **condition: str) -> str | None:
        version = self._put(key, data, **condition)
        if version and not self._keeps_conditions:
            self._prove_conditions(key, data)
            self._keeps_conditions = True
        return version

    def _prove_conditions(self, key: str, data: bytes) -> None:
        """Raise unless a server other than AWS refuses a second create and a stale replace.

        The check repeats the write just made, so it needs no other permission and changes nothing.
        """
        # Try twice: the first create rightly succeeds if another process has just deleted the key.
        if all(self._put(key, data, IfNoneMatch="*") for _ in range(2)):
            ignored = "If-None-Match, and creates an object that exists"
        elif self._put(key, data, IfMatch=_STALE_VERSION):
            ignored = "If-Match, and replaces an object that has changed"
        else:
            return
        raise Permanent(
            f"store s3://{self.bucket} at {self._s3.meta.endpoint_url} ignores {ignored}. Two "
            "workers could then publish at once, so nothing is published. Upgrade that server, "
            "or use another store"
        )

    def _put(self, key: str, data: bytes, **condition: str) -> str | None:
        def attempt() -> str | None:
            try:
                with calling("s3:PutObject", self._url(key), **_ADVICE):
                    answer = self._s3.put_object(Body=data, **self._place(key), **condition)
            except Refused as error:
                if error.code in ("PreconditionFailed", "NoSuchKey"):
                    return None
                if error.code != "ConditionalRequestConflict":
                    raise
                # Another write was under way. Only a new try tells who won.
                raise TryAgain(
                    f"s3:PutObject on {self._url(key)}: other writes keep getting in the way"
                ) from None
            return str(answer["ETag"])

        return retrying(attempt, (0.05, 0.2, 0.8))

    def _place(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + key}

    def _url(self, key: str) -> str:
        return f"s3://{self.bucket}/{self._prefix}{key}"


def open_bucket(bucket: str, prefix: str) -> S3Store:
    return S3Store(bucket, prefix)
