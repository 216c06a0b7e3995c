"""OCI Object Storage, with ETag preconditions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from oci.object_storage import ObjectStorageClient

from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.oci.service import Service
from fabricmap.backends.paging import pages
from fabricmap.backends.store import Stored
from fabricmap.errors import BadInput, Refused

CALL_SECONDS = 30.0


def open_bucket(bucket: str, prefix: str) -> "ObjectStore":
    name, _, namespace = bucket.partition("@")
    if not name or not namespace:
        raise BadInput("an OCI store is oci://BUCKET@NAMESPACE/PREFIX; see `oci os ns get`")
    return ObjectStore(namespace, name, prefix)


class ObjectStore:
    def __init__(self, namespace: str, bucket: str, prefix: str) -> None:
        self._service = Service(
            ObjectStorageClient, default_identity(), seconds=lambda: CALL_SECONDS
        )
        self._namespace = namespace
        self._bucket = bucket
        self._prefix = prefix

    def get(self, key: str) -> Stored | None:
        response = self._on_object("get_object", "read", key)
        return Stored(response.data, response.headers["etag"]) if response else None

    def list(self, prefix: str) -> list[str]:
        found = pages("OCI list_objects", partial(self._page, self._prefix + prefix))
        return sorted(
            each["name"][len(self._prefix) :] for page in found for each in page["objects"]
        )

    def folders(self, prefix: str) -> Sequence[str]:
        start = self._prefix + prefix
        found = pages("OCI list_objects", partial(self._page, start, delimiter="/"))
        return sorted({e[len(start) : -1] for page in found for e in page.get("prefixes") or ()})

    def delete(self, key: str) -> None:
        self._on_object("delete_object", "manage", key)

    def create(self, key: str, data: bytes) -> str | None:
        return self._put(key, data, if_none_match="*")

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        return self._put(key, data, if_match=version)

    def _put(self, key: str, data: bytes, **precondition: str) -> str | None:
        response = self._on_object("put_object", "manage", key, data, **precondition)
        return str(response.headers["etag"]) if response else None

    def _page(self, prefix: str, start: str, **options: str) -> tuple[Any, str]:
        page = self._call(
            "list_objects", "inspect", prefix, prefix=prefix, start=start or None, **options
        ).data
        return page, page.get("nextStartWith") or ""

    def _on_object(self, operation: str, verb: str, key: str, *args: Any, **options: Any) -> Any:
        """Call an operation on an object.

        Return None if it is absent or a precondition fails. A denial is not mistaken for an absent
        object, because OCI reports it as BucketNotFound.
        """
        name = self._prefix + key
        try:
            return self._call(operation, verb, name, name, *args, **options)
        except Refused as error:
            if error.status == 412 or error.code == "ObjectNotFound":
                return None
            raise

    def _call(self, operation: str, verb: str, about: str, /, *args: Any, **options: Any) -> Any:
        policy = f"{verb} objects in the bucket {self._bucket} ({about})"
        return self._service.call(
            operation, self._namespace, self._bucket, *args, policy=policy, **options
        )
