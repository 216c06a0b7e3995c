"""Object storage with conditional writes: all of fabricmap's state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from fabricmap.backends.clouds import CLOUDS
from fabricmap.errors import BadInput, unknown


class Stored(NamedTuple):
    data: bytes
    version: str  # opaque; equal content may have an equal version


class Store(Protocol):
    """Keys are relative, with `/` between parts. Failures are Transient or Permanent."""

    def get(self, key: str) -> Stored | None: ...

    def list(self, prefix: str) -> list[str]:
        """Every key below `prefix`, which ends in `/`, sorted."""

    def folders(self, prefix: str) -> Sequence[str]:
        """The names between `prefix` and the next `/`, sorted. Its cost is not the keys' number."""

    def delete(self, key: str) -> None:
        """Succeeds if the key is absent."""

    def create(self, key: str, data: bytes) -> str | None:
        """The new version, or None if the key exists."""

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        """The new version, or None if the key is absent or at another version."""


@runtime_checkable
class KnowsProcesses(Protocol):
    """A store that sees its users die, so that a restart need not wait for their leases."""

    def this_process(self) -> str: ...

    def has_died(self, process: str) -> bool: ...


@runtime_checkable
class CanFill(Protocol):
    """A store on a disk, where nothing can be written, not even a lease, until something goes."""

    def when_full(self, make_room: Callable[[], None]) -> None:
        """A write that finds no space calls `make_room`, which only deletes, and tries again."""


def open_store(url: str) -> Store:
    """`s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX`, `oci://BUCKET@NAMESPACE/PREFIX`, or a folder."""
    scheme, is_url, rest = url.partition("://")
    if not is_url or scheme == "file":
        from fabricmap.backends.store.folder import FolderStore

        return FolderStore(rest if is_url else url)
    clouds = {cloud.store_scheme: cloud for cloud in CLOUDS}
    if (cloud := clouds.get(scheme)) is None:
        raise BadInput(unknown("store scheme", scheme, clouds))
    bucket, _, prefix = rest.partition("/")
    prefix = f"{prefix.strip('/')}/" if prefix.strip("/") else ""
    store: Store = cloud.load(f"store.{cloud.store_module}").open_bucket(bucket, prefix)
    return store
