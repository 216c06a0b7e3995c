import json
from importlib.metadata import EntryPoint
from typing import ClassVar

import pytest

from fabricmap import registry
from fabricmap.engines.graph import GraphEngine
from fabricmap.operations.overriding import force_latest_graph
from fabricmap.records import overrides
from fabricmap.records.lease import Busy, leased
from fabricmap.records.schema import Head
from fabricmap.records.store import graph_key, head_key, target_key
from tests.rigs import wait_for
from tests.samples import model, one_target


@pytest.fixture
def config(write, tmp_path):
    path = write("model.yaml", model(a="n[1-4]", b="n[5-8]"))
    return one_target(path, "graph", {"topologyConfigPath": str(tmp_path / "out.json")})


@pytest.fixture
def published(tmp_path):
    def leaves(name="out.json"):
        instances = json.loads((tmp_path / name).read_text())["instances"]
        return {each["id"][2:]: each["network_layers"][0] for each in instances}

    return leaves


def count(steps, kind):
    return sum(message.step == kind for message in steps.sent)


def test_a_burst_of_events_costs_twelve_discoveries(stepper, config):
    steps = stepper(config)
    steps.advance(10)  # so that the burst lies across two slots
    for _ in range(1000):
        steps.dispatcher.on_event()
        steps.advance(0.01)
    steps.advance(700)
    assert count(steps, "discover") == count(steps, "publish") == 12


def test_a_trickle_of_requests_starves_nothing(stepper, config):
    steps = stepper(config)
    for _ in range(61):
        steps.generate()
        steps.advance(1)
    assert steps.dispatcher.statuses()[0].age <= 15


def test_one_discovery_feeds_all_and_a_failing_target_holds_up_none(stepper, config, published):
    broken = {"source": "fabric", "engine": "graph", "params": {"topologyConfigPath": "/absent/f"}}
    config["targets"] = {"broken": broken, **config["targets"]}
    steps = stepper(config)
    answer = steps.run()
    assert (answer.status_code, count(steps, "discover")) == (500, 1)
    assert answer.text.startswith("broken: cannot write /absent/f")
    assert len(published()) == 8


@pytest.mark.fault("B3", "C3")
def test_a_failed_discovery_removes_nothing_and_drift_is_still_repaired(
    stepper, config, write, published, tmp_path
):
    steps = stepper(config)
    steps.tick()
    write("model.yaml", "blocks: [")
    (tmp_path / "out.json").unlink()
    steps.advance(1000)
    steps.tick()
    (status,) = steps.dispatcher.statuses()
    assert len(published()) == 8
    assert "bad YAML" in status.error and status.stale


def test_a_vanished_instance_stays_for_the_grace_period(stepper, config, write, published):
    config["sources"]["fabric"]["grace"] = "2m"
    steps = stepper(config)
    steps.tick()
    write("model.yaml", model(a="n[1-4]"))
    steps.tick(100)
    assert published()["n8"] == "b"
    assert "kept in place for up to 2m: n[5-8]" in steps.dispatcher.statuses()[0].findings[0]
    assert len(steps.records.head("fabric").history) == 1
    steps.advance(30)
    steps.tick()
    assert len(published()) == 4


@pytest.mark.fault("C13")
def test_an_instance_that_goes_blank_keeps_its_place_for_a_while(stepper, config, write):
    config["sources"]["fabric"]["grace"] = "1h"
    steps = stepper(config)
    steps.tick()
    blank = model(a="n[1-4]", b="n[5-7]")
    write("model.yaml", blank | {"blocks": [*blank["blocks"], {"nodes": ["n8"]}]})
    for expected, versions in ((("b", "spine"), 1), ((), 2)):
        steps.tick(130)
        head = steps.records.head("fabric")
        assert steps.records.current_graph("fabric", head).by_id["i-n8"].path == expected
        assert len(head.history) == versions
        findings = steps.dispatcher.statuses()[0].findings
        assert any("keep their last places for 2m: n8" in f for f in findings) == bool(expected)


def test_observe_only_reports_and_writes_nothing(stepper, config, tmp_path):
    config["targets"]["out"]["observeOnly"] = True
    steps = stepper(config)
    steps.tick()
    assert steps.dispatcher.statuses()[0].drift == 1
    assert not (tmp_path / "out.json").exists()


def test_a_site_discovers_and_the_buckets_event_wakes_the_publisher(stepper, config, published):
    config["sources"]["fabric"]["runOn"] = "lab"
    cloud, site = stepper(config, deployed=True), stepper(config, site="lab")
    accepted = cloud.generate()
    site.dispatcher.resume_requests()
    site.advance()
    assert (count(cloud, "discover"), count(site, "publish")) == (0, 0)
    cloud.now = site.now
    cloud.dispatcher.on_stored(target_key("out", "state"))
    assert not cloud.sent
    cloud.dispatcher.on_stored(head_key("fabric"))
    cloud.advance()
    assert cloud.result(accepted).text == "OK\n" and len(published()) == 8


@pytest.mark.fault("E36")
def test_a_dead_holder_is_replaced_within_45_seconds(stepper, config):
    steps = stepper(config)
    with leased(steps.dispatcher, head_key("fabric"), Head) as paused:
        steps.tick(29)
        assert steps.records.head("fabric").current is None
        steps.advance(16)
        assert steps.records.head("fabric").current.seq == 1
        for use in (paused.check, lambda: paused.update(handled_until=1)):
            with pytest.raises(Busy):
                use()


class SlowReadBack(GraphEngine):
    """Reads its file, and is then paused while the next of `pauses` runs."""

    pauses: ClassVar[list] = []

    def observe(self, owned):
        state = super().observe(owned)
        if state.content and self.pauses:
            self.pauses.pop()()
        return state


def test_a_publisher_that_lost_its_lease_adds_nothing_to_the_history(
    stepper, config, write, monkeypatch
):
    entry = EntryPoint("graph", f"{__name__}:SlowReadBack", "engine")
    monkeypatch.setitem(registry.installed("engine"), "graph", entry)
    paused, other = stepper(config), stepper(config)

    def take_over():
        write("model.yaml", model(c="n[1-8]"))
        other.now = paused.now + 60
        other.tick()
        paused.now = other.now

    monkeypatch.setattr(SlowReadBack, "pauses", [take_over])
    paused.tick()
    assert [(entry.number, entry.seq) for entry in other.records.publications("out")] == [(1, 2)]


def test_a_holder_renews_its_lease_but_not_past_its_deadline(stepper, config, monkeypatch):
    monkeypatch.setattr("fabricmap.records.lease.RENEWAL_SECONDS", 0.01)
    steps = stepper(config)
    began = steps.now
    with leased(steps.dispatcher, head_key("fabric"), Head):
        for passed, until in ((25, 55), (200, 230), (290, 300)):
            steps.now = began + passed
            wait_for(
                lambda end=began + until: steps.records.head("fabric").lease.until == end, "it"
            )
            with pytest.raises(Busy), leased(steps.dispatcher, head_key("fabric"), Head):
                pass
    assert steps.records.head("fabric").lease is None


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format":1,"history":7}', b"\xff\x00"])
def test_a_corrupt_head_is_reported_and_never_published(stepper, config, tmp_path, damage):
    steps = stepper(config)
    steps.tick()
    head = tmp_path / "state/fabricmap" / head_key("fabric")
    head.write_bytes(damage)
    (tmp_path / "out.json").unlink()
    steps.dispatcher.queue_publication("out")
    steps.tick()
    assert "head.json is corrupt" in steps.dispatcher.statuses()[0].error
    assert not (tmp_path / "out.json").exists()
    head.unlink()
    steps.tick()
    assert steps.dispatcher.statuses()[0].seq == 2


def test_a_corrupt_graph_is_never_published_and_the_next_discovery_mends_it(
    stepper, config, write, published, tmp_path
):
    steps, store = stepper(config), tmp_path / "state/fabricmap"
    steps.tick()
    write("model.yaml", model(c="n[1-8]"))
    steps.tick()
    old, new = (store / graph_key("fabric", each) for each in steps.records.head("fabric").history)
    new.write_bytes(old.read_bytes())
    steps.dispatcher.queue_publication("out")
    steps.advance(1)
    assert "does not match its digest" in steps.dispatcher.statuses()[0].error
    assert published()["n1"] == "c"
    steps.tick(40)  # the tick's publisher asks for a discovery that checks the stored graph
    (status,) = steps.dispatcher.statuses()
    assert (status.seq, status.error) == (3, "")


@pytest.mark.parametrize("key", [head_key("fabric"), target_key("out", "state")])
def test_a_newer_format_is_refused_and_left_untouched(stepper, config, key):
    steps = stepper(config)
    steps.dispatcher.store.create(key, b'{"format":2}')
    steps.tick()
    assert "upgrade fabricmap" in steps.dispatcher.statuses()[0].error
    assert steps.dispatcher.store.get(key).data == b'{"format":2}'


def test_pruning_keeps_the_retention_and_what_publications_name(stepper, config, write):
    config["retention"] = {"history": "1h", "most": 3}
    steps = stepper(config)

    def change(number):
        write("model.yaml", model(a=f"n[1-{number}]"))
        steps.tick()
        return [each.seq for each in steps.records.head("fabric").history]

    assert [change(number) for number in range(1, 8)][-1] == [4, 5, 6, 7]
    assert [each.seq for each in steps.records.publications()] == [5, 6, 7]
    steps.advance(4000)
    assert [change(number) for number in (8, 9)][-1] == [7, 8, 9]
    assert len(steps.dispatcher.store.list("v1/sources/fabric/graphs/")) == 3


def test_old_requests_go_with_their_sources_and_output(stepper):
    steps = stepper({"engine": "graph"})
    old = steps.generate({"provider": {"name": "test"}})
    steps.advance(8 * 86400)
    steps.run({"provider": {"name": "test", "params": {"modelFileName": "medium"}}})
    assert steps.result(old).status_code == 404
    assert [len(steps.records.names(each)) for each in ("requests", "sources", "targets")] == [
        1
    ] * 3


def test_publications_stay_in_order_after_the_state_is_deleted(stepper, config, write):
    steps = stepper(config)
    for leaf in "abc":
        if leaf == "c":
            steps.dispatcher.store.delete(target_key("out", "state"))
        write("model.yaml", model(**{leaf: "n1"}))
        steps.tick()
    assert [(each.number, each.seq) for each in steps.records.publications()] == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]


@pytest.mark.parametrize(
    "outlasts", [True, False], ids=["a request awaits its discovery", "a rollback awaits none"]
)
def test_a_force_is_used_up_by_the_publication_that_it_was_given_for(stepper, config, outlasts):
    steps = stepper(config)
    steps.tick()

    def is_forced():
        return bool(steps.dispatcher.statuses()[0].force)

    if outlasts:
        overrides.force(steps.records, "out", overrides.Force.for_next_discovery(steps.now))
    else:
        overrides.unpin(steps.records, "out", force_latest_graph(steps.dispatcher, "fabric"))
    assert is_forced()
    steps.dispatcher.on_stored(target_key("out", "order"))
    steps.advance(1)
    assert is_forced() == outlasts
    steps.tick()
    assert not is_forced()
