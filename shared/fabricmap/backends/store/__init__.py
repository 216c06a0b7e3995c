"""Object storage with conditional writes: all of fabricmap's state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from fabricmap.backends.clouds import CLOUDS
from fabricmap.errors import BadInput, unknown


class Stored(NamedTuple):
    data: bytes
    version: str  # opaque; equal content may have an equal version


class Store(Protocol):
    """An object store. Keys are relative paths, and failures raise Transient or Permanent."""

    def get(self, key: str) -> Stored | None: ...

    def list(self, prefix: str) -> list[str]:
        """Return every key below `prefix`, sorted. The prefix must end in `/`."""

    def folders(self, prefix: str) -> Sequence[str]:
        """Return the sorted names between `prefix` and the next `/`, without listing every key."""

    def delete(self, key: str) -> None:
        """Delete a key. It is not an error if the key is absent."""

    def create(self, key: str, data: bytes) -> str | None:
        """Create a key and return its version, or return None if the key exists."""

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        """Replace a key and return its new version, or None if it is absent or not at `version`."""


@runtime_checkable
class KnowsProcesses(Protocol):
    """A store that can tell when a process has died, so that its leases can be taken at once."""

    def this_process(self) -> str: ...

    def has_died(self, process: str) -> bool: ...


@runtime_checkable
class CanFill(Protocol):
    """A store on a disk that can fill up, after which not even a lease can be written."""

    def when_full(self, make_room: Callable[[], None]) -> None:
        """Have a write that finds no space call `make_room`, which may only delete, and retry."""


def open_store(url: str) -> Store:
    """Open the store at a URL or in a folder.

    A URL is `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `oci://BUCKET@NAMESPACE/PREFIX`.
    """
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
