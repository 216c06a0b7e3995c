"""The quarantine's taint, condition and Events, on a real API server."""

import pytest

from fabricmap.config import Target
from fabricmap.engines.kubernetes.quarantine import TaintQuarantine
from fabricmap.graph.hostlist import expand
from tests.quarantine.support import NODES, Site
from tests.rigs.kube_access import kubeconfig_granting

KEY = "fabricmap/quarantine"


@pytest.fixture
def site(kube, write, fabricmap):
    for name in expand(NODES):
        kube.add_node(name, labels={"pool": "gpu"}, taints=["example.com/theirs"])
    return Site(write, fabricmap, "k8s", {"nodeSelector": {"pool": "gpu"}})


@pytest.fixture
def grant(kube, write, monkeypatch):
    def limit_to(target):
        granted = kubeconfig_granting(kube, list(Target.parse(target).needs()))
        monkeypatch.setenv("KUBECONFIG", write("granted.yaml", granted))

    return limit_to


def our_taints(kube):
    return {
        node["metadata"]["name"]: taint["key"]
        for node in kube.call("GET", "/api/v1/nodes")["items"]
        for taint in node["spec"].get("taints", ())
        if taint.get("value") == "fabricmap"
    }


def conditions(kube, name):
    listed = kube.call("GET", f"/api/v1/nodes/{name}")["status"]["conditions"]
    return {condition["type"]: condition for condition in listed}


def events(kube, name):
    uid = kube.call("GET", f"/api/v1/nodes/{name}")["metadata"]["uid"]
    found = kube.call("GET", f"/api/v1/events?fieldSelector=involvedObject.uid={uid}")["items"]
    return sorted(event["reason"] for event in found)


def test_a_node_gets_a_taint_a_condition_and_one_event_and_keeps_those_of_others(site, kube, grant):
    grant(site.target)
    before = kube.taints("n7")
    site.slow("n7")
    site.run("apply")
    version = kube.call("GET", "/api/v1/nodes/n7")["metadata"]["resourceVersion"]
    site.run("apply")
    assert kube.call("GET", "/api/v1/nodes/n7")["metadata"]["resourceVersion"] == version
    assert our_taints(kube) == {"n7": KEY} and kube.taints("n7") == [*before, KEY]
    shown = conditions(kube, "n7")
    assert shown["Ready"]["status"] == shown["FabricFault"]["status"] == "True"
    assert shown["FabricFault"]["reason"] == "SlowLink"
    assert "n7 mlx5_3 - su2-leaf3/3 runs at 1xSDR" in shown["FabricFault"]["message"]
    assert events(kube, "n7") == ["Quarantined"]

    site.repair("n7")
    site.run("apply")
    assert kube.taints("n7") == before and list(conditions(kube, "n7")) == ["Ready"]
    assert events(kube, "n7") == ["QuarantineEnded", "Quarantined"]


def test_an_administrators_taint_with_our_key_is_never_removed(site, kube):
    theirs = [{"key": KEY, "value": "by-hand", "effect": "NoSchedule"}]
    for name in ("n1", "n7"):
        kube.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": theirs}})
    site.slow("n2", "n7")
    site.run("apply")
    assert our_taints(kube) == {"n2": KEY}
    site.run("unpublish")
    assert our_taints(kube) == {} and list(conditions(kube, "n2")) == ["Ready"]
    assert kube.taints("n1") == kube.taints("n7") == [KEY]


def test_no_taint_stays_after_a_new_key_or_on_a_node_that_left_the_selector(site, kube):
    site.slow("n2", "n7")
    site.run("apply")
    site.params["quarantine"]["key"] = "example.com/cable"
    kube.call("PATCH", "/api/v1/nodes/n2", {"metadata": {"labels": {"pool": "cpu"}}})
    site.run("apply")
    assert our_taints(kube) == {"n7": "example.com/cable"} and KEY not in kube.taints("n7")


def test_nodes_return_when_the_parameter_and_its_rights_are_removed_together(site, kube, grant):
    site.slow("n7")
    site.run("apply")
    del site.params["quarantine"]
    grant(site.target)
    assert "may still show the condition FabricFault" in site.run("apply")
    assert our_taints(kube) == {} and site.quarantined() == {}


def test_without_the_right_to_conditions_the_node_is_taken_and_the_target_fails(site, kube, grant):
    grant({**site.target, "params": {}})
    site.slow("n7")
    assert "missing RBAC permission to patch nodes/status" in site.run("apply", status=1)
    assert our_taints(kube) == {"n7": KEY} and list(site.quarantined()) == ["n7"]
    grant(site.target)
    site.run("apply")
    assert "FabricFault" in conditions(kube, "n7")


def test_a_taint_that_somebody_sets_between_our_read_and_our_write_stays(site, kube, monkeypatch):
    write = TaintQuarantine.write

    def write_after_an_administrator(self, causes):
        taints = [{"key": "example.com/meanwhile", "effect": "NoSchedule"}]
        kube.call("PATCH", "/api/v1/nodes/n7", {"spec": {"taints": taints}})
        write(self, causes)

    monkeypatch.setattr(TaintQuarantine, "write", write_after_an_administrator)
    site.slow("n7")
    site.run("apply")
    assert kube.taints("n7") == ["example.com/meanwhile", KEY]
