"""Two configurations on one store stay apart, and one that is edited or moved goes on."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

from fabricmap.backends.queue import Discover
from tests.samples import model

pytestmark = pytest.mark.fault("D11")


def configuration(wiring, output, target="out", **more):
    params = {"topologyConfigPath": str(output)}
    return {
        "sources": {"gpu": {"provider": "test", "params": {"input": str(wiring)}, "grace": "1h"}},
        "targets": {target: {"source": "gpu", "engine": "graph", "params": params} | more},
    }


def leaves(output):
    text = Path(output).read_text()
    return {leaf for each in "ab" for n in "123" if f'"{(leaf := each + n)}"' in text}


class Operator:
    """Has a folder, and a cluster whose leaves and nodes are named after its letter."""

    def __init__(self, fabricmap, folder, target):
        self.fabricmap, self.folder, self.letter = fabricmap, folder, folder.name
        folder.mkdir()
        # With equal target names, the two files are equal to the byte.
        self.config = configuration("model.yaml", "out.json", target)

    def wire(self, number, nodes="[1-4]"):
        wiring = model(**{f"{self.letter}{number}": f"{self.letter}-n{nodes}"})
        (self.folder / "model.yaml").write_text(yaml.safe_dump(wiring))

    def run(self, *args, status=0):
        with chdir(self.folder):
            Path("config.yaml").write_text(yaml.safe_dump(self.config))
            result = self.fabricmap(*args, "-c", "config.yaml")
        assert result.status == status, result
        return result.out + result.err

    def apply(self, number):
        self.wire(number)
        return self.run("apply")

    @property
    def leaves(self):
        return leaves(self.folder / "out.json")


@pytest.fixture(params=["out", "other"], ids=["equal target names", "other target names"])
def both(request, fabricmap, tmp_path):
    return Operator(fabricmap, tmp_path / "a", "out"), Operator(
        fabricmap, tmp_path / "b", request.param
    )


@pytest.fixture
def alone(fabricmap, tmp_path):
    return Operator(fabricmap, tmp_path / "a", "out")


def test_a_rollback_takes_only_what_its_destination_had(both):
    a, b = both
    a.apply(1)
    b.apply(1)
    assert b.leaves == {"b1"}  # and none of a's nodes in their grace period
    assert "no earlier graph" in b.run("rollback", status=2)
    assert "may be of another cluster" in b.run("rollback", "1", status=2)
    a.apply(2)
    b.apply(2)
    assert "a2" in a.run("show") and "b2" in b.run("show")
    a.run("rollback")
    b.run("rollback")
    assert (a.leaves, b.leaves) == ({"a1"}, {"b1"})
    a.run("rollback", "--release")
    b.apply(3)
    assert (a.leaves, b.leaves) == ({"a2"}, {"b1"})
    assert ": current" in a.run("status", "--check") and ": pinned" in b.run("status")


def test_orders_reach_only_their_own_configuration(both):
    a, b = both
    a.apply(1)
    a.apply(2)
    a.run("rollback")
    assert "pinned to" not in b.apply(1) and b.leaves == {"b1"}
    b.run("unpublish")
    a.apply(3)
    assert a.leaves == {"a1"} and not (b.folder / "out.json").exists()
    b.run("unpublish", "--release")
    assert b.leaves == {"b1"}


def test_each_keeps_its_grace_period(both):
    a, b = both
    a.apply(1)
    b.apply(1)
    a.wire(1, nodes="[1-3]")
    assert "no longer listed" in a.run("apply") and "a-n4" in (a.folder / "out.json").read_text()


@pytest.mark.parametrize("site", [None, "lab"])
def test_a_publisher_never_takes_the_graph_that_came_last(stepper, write, tmp_path, site):
    def start(letter):
        wiring = write(letter, model(**{f"{letter}1": f"{letter}-n1"}))
        config = configuration(wiring, tmp_path / f"{letter}.json", letter, runOn=site)
        return stepper(config), stepper(config, site=site)

    (a, a_publisher), (b, b_publisher) = start("a"), start("b")
    a.tick()
    (tmp_path / "b").rename(tmp_path / "away")  # its own discovery fails
    b.tick()
    b_publisher.tick()
    assert not (tmp_path / "b.json").exists()
    assert "a `store` of its own" in b.records.state("b").failure.message
    (tmp_path / "away").rename(tmp_path / "b")
    b.advance(20)
    b.tick()
    b_publisher.tick()
    (tmp_path / "a.json").unlink(missing_ok=True)
    a_publisher.dispatcher.queue_publication("a")
    a_publisher.advance()
    assert (leaves(tmp_path / "a.json"), leaves(tmp_path / "b.json")) == ({"a1"}, {"b1"})


def test_edits_keep_the_pin_and_the_history(alone):
    alone.apply(1)
    alone.apply(2)
    shutil.copy(alone.folder / "model.yaml", alone.folder / "new.yaml")
    alone.config["sources"]["gpu"]["params"]["input"] = "new.yaml"
    alone.run("rollback")  # before any discovery of the edited source
    assert alone.leaves == {"a1"}
    alone.config["targets"]["out"]["params"]["topologyConfigPath"] = "second.json"
    alone.run("apply")
    assert leaves(alone.folder / "second.json") == {"a1"}
    alone.config["sources"]["gpu"]["params"]["input"] = "model.yaml"
    alone.config["env"] = {"NO_COLOR": None}
    alone.wire(3)
    alone.run("apply")
    alone.config["targets"]["out"]["params"]["topologyConfigPath"] = "third.json"
    alone.run("apply")
    assert leaves(alone.folder / "third.json") == {"a1"}
    alone.config["sources"]["gpu"]["params"]["trimTiers"] = 1
    alone.run("rollback", "--release")  # which discovers first
    assert leaves(alone.folder / "third.json") == {"a3"}


def test_an_edit_of_both_ends_says_that_the_pin_stays_behind(alone):
    alone.apply(1)
    alone.apply(2)
    alone.run("rollback")
    alone.config = configuration("model.yaml", "second.json")
    alone.config["sources"]["gpu"]["params"]["trimTiers"] = 1
    for verb in ("plan", "apply", "status"):
        assert "its pin has not come along" in alone.run(verb)
    assert leaves(alone.folder / "second.json") == {"a2"}


def test_a_moved_folder_keeps_its_grace_period_and_its_history(alone, tmp_path):
    alone.apply(1)
    alone.apply(2)
    alone.folder = alone.folder.rename(tmp_path / "moved")
    alone.wire(2, nodes="[1-3]")
    assert "no longer listed" in alone.run("apply")
    alone.run("rollback")
    assert alone.leaves == {"a1"}


@pytest.mark.parametrize("site", [None, "lab"], ids=["function", "site"])
def test_a_publisher_on_the_configuration_before_goes_on(stepper, write, tmp_path, site):
    out = tmp_path / "out.json"
    old, new = (
        configuration(write(leaf, model(**{leaf: "n1"})), out, runOn=site) for leaf in ("a1", "a2")
    )
    publisher = stepper(old, site=site, deployed=not site)
    for config, leaf in ((old, "a1"), (new, "a2"), (old, "a1")):
        functions = stepper(config, deployed=True)
        functions.now = publisher.now
        functions.send = lambda *_: None
        functions.dispatcher.handle(Discover(name="gpu", provider="test", due=functions.now))
        publisher.dispatcher.queue_publication("out")
        publisher.advance()
        assert leaves(out) == {leaf} and publisher.records.state("out").failure is None


def test_a_site_with_a_copy_of_its_own_follows_edits_that_it_never_hears_of(
    stepper, write, tmp_path
):
    out = tmp_path / "out.json"
    first = configuration(write("a1", model(a1="n1")), out, runOn="lab")
    edited = configuration(write("a2", model(a2="n1")), out)
    site = stepper(first, site="lab")
    for config, leaf in ((first, "a1"), (edited, "a2")):
        hub = stepper(config | {"targets": {}})
        hub.now = site.now
        hub.tick()
        site.tick()
        assert leaves(out) == {leaf}


def test_a_site_defines_its_own_source(stepper, write, tmp_path):
    out = tmp_path / "out.json"
    hub, site = configuration("elsewhere", out), configuration(write("m", model(a1="n1")), out)
    for config in (hub, site):
        config["sources"]["gpu"]["runOn"] = "lab"
    stepper(site | {"targets": {}}, site="lab").tick()
    stepper(hub, deployed=True).tick()
    assert leaves(out) == {"a1"}


def test_a_request_is_carried_out_only_from_its_own_configurations_source(both):
    a, b = both
    for number in (1, 2):
        a.wire(number)
        a.run("apply", "--engine=graph", "--set=engine.topologyConfigPath=asked.json")
        b.apply(number)
    for order in (["rollback"], ["rollback", "--release"], ["unpublish"]):
        assert "may be another cluster" in b.run(*order)
        assert leaves(a.folder / "asked.json") == {"a2"}
    a.run("rollback")
    assert leaves(a.folder / "asked.json") == {"a1"}
