"""`merge`, `place` and `pause`, through the store."""

import itertools
import json

import pytest

from fabricmap.graph.hostlist import compress
from tests.samples import model


@pytest.fixture
def config(write, tmp_path):
    def test(name, **leaves):
        return {"provider": "test", "params": {"input": write(name, model(**leaves))}}

    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    return {
        "sources": {
            "ib": test("ib", a="n[1-3]", b="n[4-6]"),
            "roce": test("roce", a="e[1-2]"),
            "site": {"provider": "merge", "params": {"sources": ["ib", "roce"]}},
        },
        "targets": {"out": {"source": "site", "engine": "graph", "params": params}},
    }


@pytest.fixture
def run(fabricmap, write, config):
    def run_verb(*args, status=0):
        done = fabricmap(*args, "-c", write("config.yaml", config))
        assert done.status == status, done
        return done.out + ("" if "--json" in args else done.err)

    return run_verb


def place(run, node):
    return json.loads(run("explain", node, "--json"))["places"][node]


def leaves(steps):
    graph, found = steps.client.get("/v1/graph?source=site"), {}
    if graph.status_code != 200:
        return None
    for each in steps.records.graph("site", steps.records.head("site").current).instances:
        found.setdefault(each.path[0], []).append(each.names[0])
    return {leaf: compress(nodes) for leaf, nodes in found.items()}


def test_nothing_until_each_source_has_a_graph_and_then_a_failing_one_keeps_its_last(
    config, stepper, write, tmp_path
):
    write("roce", "{")
    steps = stepper(config)
    steps.tick()
    assert leaves(steps) is None and not (tmp_path / "out.json").exists()
    write("roce", model(a="e[1-2]"))
    steps.tick()
    assert leaves(steps) == {"a": "n[1-3]", "b": "n[4-6]", "roce-a": "e[1-2]"}

    write("roce", "{")
    write("ib", model(a="n[1-2]", b="n[3-6]"))
    for _ in range(4):
        steps.tick(300)
    assert leaves(steps) == {"a": "n[1-2]", "b": "n[3-6]", "roce-a": "e[1-2]"}
    (status,) = steps.dispatcher.statuses()
    assert status.stale and "roce" in " ".join(status.causes.values())


def test_a_source_at_another_site_is_merged_once_its_head_is_stored(config, stepper, write):
    config["sources"]["roce"]["runOn"] = "hall"
    hub, hall = stepper(config), stepper(config, site="hall")
    hub.tick()
    hall.tick()
    assert leaves(hub) is None
    hub.dispatcher.on_stored("v1/sources/roce/head.json")
    hub.advance()
    assert leaves(hub)["roce-a"] == "e[1-2]"
    assert hub.records.publications("out")


def test_the_first_source_wins_and_a_finding_says_so(config, run, write):
    write("roce", model(x="n[1-2]", y="n[3-6]", z="e1"))
    said = "ib and roce put these nodes in different leaves: n3. Jobs are placed as ib says"
    assert said in run("apply")
    assert [place(run, node)["source"] for node in ("n3", "e1")] == ["ib", "roce"]
    assert place(run, "n3")["path"][0] == "a"


def test_what_is_seen_beats_what_is_only_remembered(config, run, write):
    config["sources"]["ib"]["grace"] = "1h"
    run("apply")
    write("ib", model(a="n[1-2]", b="n[4-6]"))
    write("roce", model(x="e[1-2],n3"))
    run("apply")
    assert (place(run, "n3")["source"], place(run, "n3")["path"][0]) == ("roce", "x")


@pytest.mark.parametrize(
    ("inputs", "words"), [(["ib", "site"], "cycle: site -> site"), (["ib", "rocee"], "rocee")]
)
def test_check_refuses_a_cycle_and_an_unknown_name(config, run, inputs, words):
    config["sources"]["site"]["params"]["sources"] = inputs
    assert words in run("check", status=2)


def test_a_place_by_hand_is_told_and_reported_once_the_fabric_agrees(config, run, write):
    config["sources"]["site"]["place"] = {
        "n3": {"like": "n4"},
        "login[1-2]": {"path": ["mgmt"], "reason": "no adapter"},
        "n9": {"like": "nobody"},
    }
    assert "like nobody, for which the source has no place: n9" in run("apply")
    assert (place(run, "n3")["path"][0], place(run, "n3")["override"]) == ("b", "like n4")
    assert "mgmt (no adapter): login2" in run("explain", "login2")
    write("ib", model(a="n[1-2]", b="n[3-6]"))
    assert "the same place as `place` does: n3. Jobs are not affected" in run("apply")


def test_a_pause_leaves_the_output_while_discovery_goes_on(config, run, write, tmp_path):
    run("apply")
    published = (tmp_path / "out.json").read_text()
    run("pause")
    write("ib", model(a="n[1-2]", b="n[3-6]"))
    assert "paused" in run("apply") and "paused" in run("status")
    assert (tmp_path / "out.json").read_text() == published
    assert "n3 moved" in run("diff", "--source", "site")
    run("pause", "--release")
    assert (tmp_path / "out.json").read_text() != published


def test_a_pause_ends_by_itself(config, stepper, write):
    steps = stepper(config | {"allow": {"overrides": True}})
    steps.tick()
    assert (
        steps.client.post("/v1/overrides", json={"verb": "pause", "for": "1h"}).status_code == 202
    )
    write("ib", model(a="n[1-2]", b="n[3-6]"))
    steps.tick(3000)
    assert len(steps.records.publications("out")) == 1
    steps.advance(700)
    steps.tick()
    assert len(steps.records.publications("out")) == 2


def test_a_place_that_is_only_remembered_for_a_listed_node_loses_too(config, run, write):
    config["sources"]["ib"]["grace"] = "1h"
    run("apply")
    blank = model(a="n[1-2]", b="n[4-6]")
    write("ib", blank | {"blocks": [*blank["blocks"], {"nodes": ["n3"]}]})
    write("roce", model(x="e[1-2],n3"))
    run("apply")
    assert (place(run, "n3")["source"], place(run, "n3")["path"][0]) == ("roce", "x")
    assert "roce has n3 at x" in run("doctor", "--node", "n3")
    write("roce", model(x="e[1-2]"))
    run("apply")
    assert "n3 only keeps the place that it last had: a" in run("doctor", "--node", "n3")


def test_a_place_by_hand_does_not_outlive_its_entry_or_its_instance(config, stepper, write):
    def instances():
        steps = stepper(config)
        steps.now += 100 * next(ticks)
        steps.tick()
        return steps.records.current_graph("ib", steps.records.head("ib")).by_id

    ticks = itertools.count()
    config["sources"]["ib"] |= {"grace": "1h", "place": {"n3,login1": {"path": ["mgmt"]}}}
    assert instances()["i-n3"].path == instances()["login1"].path == ("mgmt",)
    write("ib", model(a="n[1-2]", b="n[4-6]"))
    config["sources"]["ib"]["place"] = {"n1": {"like": "n4"}}
    assert instances().keys().isdisjoint({"i-n3", "login1"})


def test_a_node_that_is_placed_by_hand_is_not_missing(config, stepper, write):
    config["sources"]["ib"]["grace"] = "1h"
    stepper(config).tick()
    write("ib", model(a="n1", b="n[4-6]"))
    config["sources"]["ib"]["place"] = {"n3": {"like": "n4"}}
    steps = stepper(config)
    steps.now += 100
    steps.tick()
    assert steps.records.head("ib").missing_since.keys() == {"i-n2"}
