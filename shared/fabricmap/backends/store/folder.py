"""A store in a folder, safe across processes and `kill -9`."""

import errno
import fcntl
import hashlib
import os
import secrets
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fabricmap.backends.store import Stored
from fabricmap.errors import Permanent, Transient

T = TypeVar("T")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Full(Transient):
    """The disk is full. Space often comes back by itself, so the step is tried again."""


class FolderStore:
    """A store of files.

    Writers share one lock, which the kernel frees if its holder dies. Readers need no lock.
    """

    def __init__(self, folder: str | Path) -> None:
        self._root = Path(folder).expanduser().absolute()
        self._process = ""
        self._make_room: Callable[[], None] = lambda: None

    def when_full(self, make_room: Callable[[], None]) -> None:
        self._make_room = make_room

    def get(self, key: str) -> Stored | None:
        with self._reporting():
            try:
                data = (self._root / key).read_bytes()
            except FileNotFoundError:
                return None
        return Stored(data, _version(data))

    def list(self, prefix: str) -> list[str]:
        with self._reporting():
            return sorted(
                f"{Path(folder).relative_to(self._root)}/{name}"
                for folder, _, names in os.walk(self._root / prefix, onerror=_raise_unless_absent)
                for name in names
            )

    def folders(self, prefix: str) -> Sequence[str]:
        with self._reporting():
            walk = os.walk(self._root / prefix, onerror=_raise_unless_absent)
            return sorted(next((folders for _, folders, _ in walk), ()))

    def delete(self, key: str) -> None:
        with self._locked():
            (self._root / key).unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that is not empty
                os.removedirs((self._root / key).parent)

    def create(self, key: str, data: bytes) -> str | None:
        path = self._root / key
        return self._with_room(lambda: None if path.exists() else self._write(key, data))

    def replace(self, key: str, data: bytes, version: str) -> str | None:
        def write() -> str | None:
            current = self.get(key)
            return self._write(key, data) if current and current.version == version else None

        return self._with_room(write)

    def this_process(self) -> str:
        """Return this process's id, which names a file that stays locked while this store lives."""

        def register() -> None:
            if not self._process:
                folder = self._root / ".processes"
                folder.mkdir(exist_ok=True)
                for other in folder.iterdir():
                    if self.has_died(other.name):
                        other.unlink()
                name = secrets.token_hex(8)
                descriptor = os.open(folder / name, os.O_CREAT | os.O_RDWR, 0o666)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                weakref.finalize(self, os.close, descriptor)
                self._process = name

        self._with_room(register)
        return self._process

    def has_died(self, process: str) -> bool:
        if not process.isalnum():
            return False
        try:
            with (self._root / ".processes" / process).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            pass
        except OSError:
            return False
        return True

    def _with_room(self, write: Callable[[], T]) -> T:
        with suppress(_Full), self._locked():
            return write()
        self._make_room()  # outside the lock, because deleting takes it too
        with self._locked():
            return write()

    def _write(self, key: str, data: bytes) -> str:
        path, draft = self._root / key, self._root / ".draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)  # a partial draft would use up the last free blocks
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
            problem = f"store {self._root}: {error.strerror}"
            if error.errno in _NO_SPACE:
                remedy = "free some space, or lower retention.most or retention.history"
                raise _Full(f"{problem}; {remedy}") from error
            raise Permanent(problem) from error


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
