"""The startup taint, on the real kube-apiserver."""

import re
import time

import pytest

from fabricmap.backends.queue import Discover
from fabricmap.plugin import Need
from tests.engines.kubernetes.support import TIER0, Target, graph_of, set_labels
from tests.samples import model, one_target

KEY = "example.com/no-place-yet"
TYPE = "node.kubernetes.io/instance-type"


def events(kube, node):
    uid = kube.call("GET", f"/api/v1/nodes/{node}")["metadata"]["uid"]
    listed = kube.call("GET", f"/api/v1/events?fieldSelector=involvedObject.uid={uid}")
    return [each["message"] for each in listed["items"]]


def test_it_goes_with_the_labels_once_karpenter_has_registered_the_node(kube, grant):
    labels = {"karpenter.sh/nodepool": "gpu"}
    kube.add_node("n1", provider_id="aws:///z/i-n1", taints=[KEY, "theirs"])
    kube.add_node("n2", provider_id="aws:///z/i-n2", taints=[KEY], labels=labels)
    target, graph = Target("k8s", startupTaint={"key": KEY}), graph_of(n1="a", n2="a")
    grant(target.needs())
    (first, _), *_ = target.plan(graph).stages
    assert first.body["metadata"]["labels"] == {TIER0: "a"} and "taints" in first.body["spec"]
    target.apply(graph)
    assert (kube.taints("n1"), kube.taints("n2")) == (["theirs"], [KEY])
    set_labels(kube, "n2", {"karpenter.sh/registered": "true"})
    target.apply(graph)
    assert kube.taints("n2") == []


def test_a_taint_that_comes_between_reading_and_writing_stays(kube):
    kube.add_node("n1", provider_id="aws:///z/i-n1", taints=[KEY])
    target = Target("k8s", startupTaint={"key": KEY})
    plan = target.plan(graph_of(n1="a"))
    taints = [{"key": key, "effect": "NoSchedule"} for key in (KEY, "late")]
    kube.call("PATCH", "/api/v1/nodes/n1", {"spec": {"taints": taints}})
    target.engine().apply(plan)
    assert (kube.taints("n1"), kube.labels()["n1"]) == (["late"], {TIER0: "a"})


@pytest.mark.parametrize("trouble", ["no graph", "failing", "pause", "unpublish", "rollback"])
def test_it_goes_on_time_whatever_our_trouble(kube, fabricmap, write, trouble):
    params = {"startupTaint": {"key": KEY, "giveUpAfter": "3s"}}
    config = write("config.yaml", one_target(write("model.yaml", "{"), "k8s", params))
    kube.add_node("n1")
    for leaf in () if trouble == "no graph" else "ab":
        write("model.yaml", model(**{leaf: "n1"}))
        assert fabricmap("apply", "-c", config).status == 0
    if trouble in ("no graph", "failing"):
        write("model.yaml", "{")
    else:
        assert fabricmap(trouble, "-c", config).status == 0
        write("model.yaml", model(b="n1,gpu"))

    kube.add_node("gpu", taints=[KEY], labels={TYPE: "p5.48xlarge"})
    kube.add_node("cpu", taints=[KEY], labels={TYPE: "m5.large"})
    fabricmap("apply", "-c", config)
    assert (kube.taints("gpu"), kube.taints("cpu")) == ([KEY], [])
    time.sleep(3)
    for _ in range(2):
        fabricmap("apply", "-c", config)
    assert kube.taints("gpu") == [] and TIER0 not in kube.labels()["gpu"]
    (why,), (none,) = events(kube, "gpu"), events(kube, "cpu")
    assert why.startswith("Released without topology labels") and "m5.large have no" in none


@pytest.mark.fault("E33")
def test_the_taint_alone_releases_a_node_unless_another_target_will(kube, fabricmap, write):
    def params(pool, give_up_after):
        taint = {"key": KEY, "giveUpAfter": give_up_after}
        return {"nodeSelector": {"pool": pool}, "startupTaint": taint}

    config = one_target(write("model.yaml", model(a="n1")), "k8s", params("a", "0s"))
    config["targets"]["two"] = config["targets"]["out"] | {"params": params("b", "1h")}
    kube.add_node("n1", taints=[KEY])
    kube.add_node("theirs", taints=[KEY], labels={"pool": "b"})
    fabricmap("apply", "-c", write("config.yaml", config))
    assert (kube.taints("n1"), kube.labels()["n1"], kube.taints("theirs")) == ([], {}, [KEY])
    (why,) = events(kube, "n1")
    assert "does not match the nodeSelector of target out (pool=a)" in why


@pytest.fixture
def after_an_outage(kube, stepper, write):
    """A node has been tainted for an hour, and the stored graph is older than the node."""
    config = one_target(write("model.yaml", model(a="n1")), "k8s", {"startupTaint": {"key": KEY}})
    steps = stepper(config)
    steps.now = time.time() - 60
    steps.tick()
    kube.add_node("n2", taints=[KEY])
    write("model.yaml", model(a="n[1-2]"))
    steps.now += 3600
    return steps


def gauge(steps, name):
    steps.advance(4)  # scrapes within three seconds share a reading
    text = steps.client.get("/metrics").text
    return float(re.search(rf'^fabricmap_target_{name}{{target="out"}} (.+)', text, re.M)[1])


@pytest.mark.fault("E34")
def test_after_an_outage_one_discovery_comes_before_the_release(kube, after_an_outage):
    after_an_outage.tick(0)
    assert kube.taints("n2") == [KEY]
    after_an_outage.advance()
    assert (kube.taints("n2"), kube.labels()["n2"][TIER0], events(kube, "n2")) == ([], "a", [])
    assert gauge(after_an_outage, "tainted_nodes") == 0


def test_a_discovery_that_never_ends_delays_the_release_by_one_deadline(kube, after_an_outage):
    steps, send = after_an_outage, after_an_outage.send
    steps.send = lambda message, delay: isinstance(message, Discover) or send(message, delay)
    steps.tick(240)
    assert kube.taints("n2") == [KEY]
    steps.advance(35)
    assert kube.taints("n2") == []


def test_the_metrics_count_a_node_that_cannot_be_released(kube, grant, after_an_outage):
    grant([(Need.RBAC, "/nodes:list")])
    after_an_outage.tick()
    assert gauge(after_an_outage, "tainted_nodes") == 1
    assert 2900 < gauge(after_an_outage, "taint_overdue_seconds") < 3100


def test_two_targets_share_a_cluster_and_a_node_of_both_is_held(kube, fabricmap, write):
    config = one_target(write("model.yaml", model(a="n[1-3]")), "k8s", {"nodeSelector": {"x": "1"}})
    config["targets"]["two"] = config["targets"]["out"] | {"params": {"nodeSelector": {"y": "1"}}}
    for name, keys in {"n1": "x", "n2": "y", "n3": "xy"}.items():
        kube.add_node(name, labels=dict.fromkeys(keys, "1"))
    done = fabricmap("apply", "-c", write("config.yaml", config))
    assert (
        done.status and "selects these nodes too, so their labels stay as they are: n3" in done.err
    )
    assert [labels.get(TIER0) for labels in kube.labels().values()] == ["a", "a", None]
