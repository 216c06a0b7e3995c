"""A store that is full, or that holds a bad record."""

import errno
import gzip
import json
import os
from pathlib import Path

import pytest

from tests.samples import model, one_target


class Site:
    """One source and target, whose every `apply` can bring one more node."""

    def __init__(self, fabricmap, write, tmp_path):
        self._fabricmap, self._write = fabricmap, write
        self.store, self.out = tmp_path / "state/fabricmap", tmp_path / "out.json"
        params = {"topologyConfigPath": str(self.out)}
        self.config = one_target(write("m", model(a="n1")), "graph", params)

    def run(self, *args):
        return self._fabricmap(*args, "-c", self._write("config.yaml", self.config))

    def grow_to(self, count):
        self._write("m", model(a=f"n[1-{count}]"))

    def apply(self, *counts):
        for count in counts:
            self.grow_to(count)
            done = self.run("apply")
            assert done.status == 0, done.err

    def records(self, folder):
        return sorted(self.store.glob(f"v1/*/*/{folder}/*"))

    def history(self):
        return json.loads(self.run("history", "--json").out)["graphs"]


class Disk:
    """Stands in for the kernel: a write fails when the folder would hold too many files."""

    def __init__(self, folder, monkeypatch):
        self._folder, self._fsync, self.room = folder, os.fsync, None
        monkeypatch.setattr(os, "fsync", self._sync)

    def used(self):
        return sum(path.is_file() and path.stat().st_size > 0 for path in self._folder.rglob("*"))

    def _sync(self, descriptor):
        if self.room is not None and self.used() > self.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._fsync(descriptor)


@pytest.fixture
def site(fabricmap, write, tmp_path):
    return Site(fabricmap, write, tmp_path)


@pytest.fixture
def disk(site, monkeypatch):
    return Disk(site.store, monkeypatch)


@pytest.mark.fault("D25")
@pytest.mark.parametrize("most", [3, 5])
def test_a_full_store_prunes_before_it_writes(site, disk, most):
    site.apply(1, 2, 3, 4, 5)
    disk.room = disk.used()
    site.config["retention"] = {"most": most}
    site.apply(5)
    assert not any("error" in each for each in site.history())
    disk.room += 1  # a record is replaced by way of a draft
    site.apply(6, 7, 7)  # the head forgets a pruned graph at the next discovery
    assert "n7" in site.out.read_text()
    assert [each["seq"] for each in site.history()][:3] == [7, 6, 5]
    assert not any("error" in each for each in site.history())


@pytest.mark.fault("D25")
def test_a_full_store_keeps_what_retention_promises_and_says_what_to_do(site, disk):
    site.apply(1, 2, 3)
    before, disk.room = sorted(site.store.glob("v1/**/*")), disk.used()
    status, _, err = site.run("apply")
    assert status == 1 and "No space left" in err and "retention.most" in err
    assert sorted(site.store.glob("v1/**/*")) == before
    assert not (site.store / ".draft").exists()


@pytest.mark.fault("D25")
@pytest.mark.parametrize("held", ["sources/*/head.json", "targets/*/state.json"])
def test_a_lease_that_could_not_be_given_back_locks_nobody_out(site, stepper, monkeypatch, held):
    running, rename, full = stepper(site.config), Path.replace, []

    def replace(draft, path):
        if full == [True]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(draft, path)
        if not full and Path(path).match(held):  # the lease has just been taken
            full.append(True)

    monkeypatch.setattr(Path, "replace", replace)
    running.tick(20)
    assert '"lease"' in next(site.store.glob(f"v1/{held}")).read_text()
    full.append(False)
    running.advance(20)  # no new tick: the step comes back by itself
    assert '"lease"' not in next(site.store.glob(f"v1/{held}")).read_text()
    (status,) = running.dispatcher.statuses()
    assert not (status.stale or status.error) and "n1" in site.out.read_text()


READERS = [["history"], ["diff"], ["show"], ["show", "n1"], ["explain", "n[1-2]"], ["status"]]
DAMAGE = {
    "garbled": lambda path: path.write_bytes(b"\0" * 9),
    "gone": Path.unlink,
    "other": lambda path: path.write_bytes(gzip.compress(b'{"format":1,"graph":{}}')),
}


def failing_readers(site):
    return {" ".join(verb): done.err for verb in READERS if (done := site.run(*verb)).status}


@pytest.mark.fault("D26")
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("then", [3, 4], ids=["same-fabric", "changed-fabric"])
def test_a_replaced_graph_costs_only_itself(site, damage, then):
    site.apply(1, 2, 3)
    DAMAGE[damage](site.records("graphs")[-1])
    site.apply(then)
    assert failing_readers(site) == {}
    assert [each["seq"] for each in site.history() if "error" in each] == [3] * (then == 4)
    if then == 4:
        assert "from graph 2" in site.run("diff").out and "n[3-4]" in site.run("diff").out
        assert "graphs/0000000003" in site.run("show", "--at", "3").err


@pytest.mark.fault("D26")
@pytest.mark.parametrize("folder", ["graphs", "published"])
@pytest.mark.parametrize("index", [0, 1, 2])
def test_an_old_bad_record_costs_only_itself(site, folder, index):
    site.apply(1, 2, 3, 4)
    DAMAGE["garbled"](site.records(folder)[index])
    assert failing_readers(site) == {}
    assert len(site.history()) == 4


@pytest.mark.fault("D26")
def test_deleting_the_head_keeps_the_graphs_that_publications_name(site):
    site.apply(1, 2, 3)
    published = site.records("graphs")
    next(site.store.glob("v1/sources/*/head.json")).unlink()
    site.apply(3)
    assert failing_readers(site) == {}
    site.apply(4)
    assert site.records("graphs")[:3] == published
    site.config["retention"] = {"most": 2}
    site.apply(5, 6, 7)
    assert not set(published) & set(site.records("graphs"))  # they go with their publications


@pytest.mark.fault("D26")
def test_a_rollback_reaches_a_graph_that_was_replaced(site):
    site.apply(1, 2, 3)
    DAMAGE["garbled"](site.records("graphs")[-1])
    site.apply(3, 4)
    done = site.run("rollback", "--force")
    assert done.status == 0, done.err
    instances = json.loads(site.out.read_text())["instances"]
    assert [each["id"] for each in instances if each["network_layers"]] == ["i-n1", "i-n2", "i-n3"]
