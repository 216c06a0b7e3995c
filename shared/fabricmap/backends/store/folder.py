"""A store in a folder, safe across processes and `kill -9`."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fabricmap.backends.store import Stored
from fabricmap.errors import Permanent


class FolderStore:
    """Writers take one lock, which the kernel frees when they die; readers need none."""

    def __init__(self, folder: str | Path) -> None:
        self._root = Path(folder).expanduser().absolute()

    def get(self, key: str) -> Stored | None:
        with self._reporting():
            try:
                data = (self._root / key).read_bytes()
            except FileNotFoundError:
                return None
        return Stored(data, _version(data))

    def list(self, prefix: str) -> list[str]:
        return sorted(
            f"{Path(folder).relative_to(self._root)}/{name}"
            for folder, _, names in os.walk(self._root / prefix)
            for name in names
        )

    def delete(self, key: str) -> None:
        with self._locked():
            (self._root / key).unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that is not empty
                os.removedirs((self._root / key).parent)

    def create(self, key: str, data: bytes) -> str | None:
        with self._locked():
            return None if (self._root / key).exists() else self._write(key, data)

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        with self._locked():
            current = self.get(key)
            return self._write(key, data) if current and current.version == version else None

    def _write(self, key: str, data: bytes) -> str:
        path, draft = self._root / key, self._root / ".draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return _version(data)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._reporting():
            self._root.mkdir(parents=True, exist_ok=True)
            with (self._root / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Permanent(f"store {self._root}: {error.strerror}") from error


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
