import subprocess
import sys

import pytest

from fabricmap.backends.store import open_store
from fabricmap.errors import BadInput, Permanent
from tests.backends.store.contract import StoreContract
from tests.rigs import wait_for

COUNTER = """
import sys
from fabricmap.backends.store import open_store
store, added = open_store(sys.argv[1]), 0
print(store.this_process(), flush=True)
while added < int(sys.argv[2]):
    data, version = store.get("v1/n")
    added += bool(store.replace("v1/n", b"%d" % (int(data) + 1) + b" " * 200_000, version))
"""


def counter(folder, times):
    command = [sys.executable, "-c", COUNTER, str(folder), str(times)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


class TestFolder(StoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return open_store(str(tmp_path))

    def test_processes_lose_no_update(self, store, tmp_path):
        store.create("v1/n", b"0")
        for process in [counter(tmp_path, 25) for _ in range(3)]:
            process.communicate()
        assert int(store.get("v1/n").data) == 75

    def test_a_killed_writer_leaves_a_whole_record_and_no_lock(self, store, tmp_path):
        store.create("v1/n", b"0")
        for _ in range(3):
            start = int(store.get("v1/n").data)
            with counter(tmp_path, 10**6) as process:
                name = process.stdout.readline().strip()
                wait_for(lambda start=start: int(store.get("v1/n").data) > start + 2, "writes")
                assert not store.has_died(name)
                process.kill()
            assert store.has_died(name)
            assert store.get("v1/n").data.endswith(b" " * 200_000)
            assert store.list("v1/") == ["v1/n"]
        assert store.create("v1/other", b"x")


def test_a_folder_that_cannot_be_made_is_named(write):
    with pytest.raises(Permanent, match="store .*file: "):
        open_store(write("file", "")).create("v1/a", b"")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(BadInput, match="did you mean 'gs'"):
        open_store("gcs://bucket")
