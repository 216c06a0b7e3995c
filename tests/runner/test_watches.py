"""What starts a refresh, on a real kube-apiserver."""

import itertools
import threading
from collections import Counter

import pytest

from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.dispatch import FOLLOW_UPS, Dispatcher
from fabricmap.errors import BadInput
from fabricmap.runner.interests import sight, streams, watch_needs
from fabricmap.runner.watches import start_watches
from tests.rigs import wait_for
from tests.rigs.kube_access import kubeconfig_granting
from tests.serving import running_serve
from tests.standins.kube_front import kubeconfig
from tests.standins.relay import relaying

CLIQUE = "topograph.run/cluster-id"
TIER = "fabric.topograph.run/tier-0"
MODEL = {"provider": "test", "params": {"modelFileName": "small-tree"}}
SLURMD = {"matchLabels": {"app": "slurmd"}}
SLINKY = {
    "namespace": "default",
    "podSelector": SLURMD,
    "topologyConfigmapName": "slurm",
    "topologyConfigPath": "topology.conf",
}
REFRESH, PUBLISH = {"discover fabric": 1}, {"publish out": 1}
EVENT = {"discover fabric": 1 + len(FOLLOW_UPS)}


def racks(**params):
    return {"provider": "kubernetes", "params": {"topologyLabels": ["rack"], **params}}


def configuration(source, engine=None, params=None, **settings):
    targets = {"out": {"source": "fabric", "engine": engine, "params": params}} if engine else {}
    return {"sources": {"fabric": source}, "targets": targets, **settings}


class Watched:
    """The queue of a dispatcher in which no two messages share a slot."""

    def __init__(self, kube):
        self._kube, self.sent, self._marks = kube, [], itertools.count()

    def send(self, message, delay):
        self.sent.append(f"{message.step} {message.name}")

    def wait(self, message):
        wait_for(lambda: message in self.sent, message)

    def taken(self):
        """All that was sent for the changes so far: a last change marks their end."""
        self.set("marker", labels={"mark": str(next(self._marks))})
        self.wait("publish marker")
        sent, self.sent = self.sent, []
        return Counter(message for message in sent if "marker" not in message)

    def set(self, node, **metadata):
        self._kube.call("PATCH", f"/api/v1/nodes/{node}", {"metadata": metadata})

    def report(self, node, ready="True", heartbeat="2026-01-01T00:00:00Z"):
        conditions = [{"type": "Ready", "status": ready, "lastHeartbeatTime": heartbeat}]
        self._kube.call(
            "PATCH", f"/api/v1/nodes/{node}/status", {"status": {"conditions": conditions}}
        )


@pytest.fixture
def watch(kube, tmp_path):
    stop = threading.Event()

    def start(config, site=None):
        params = {"nodeSelector": {"marker": "yes"}, "acceleratorDomainSourceLabel": "mark"}
        marker = {"source": "marker", "engine": "nfd", "params": params, "runOn": site}
        config["sources"]["marker"] = MODEL | {"runOn": site}
        config["targets"]["marker"] = marker
        kube.add_node("marker", labels={"marker": "yes"})
        watched, clock = Watched(kube), itertools.count(0, 1000).__next__
        store = open_store(str(tmp_path))
        start_watches(Dispatcher(Config.parse(config), store, clock, site, queue=watched), stop)
        watched.wait("publish marker")
        watched.sent.remove("publish marker")
        watched.first = watched.taken()
        return watched

    yield start
    stop.set()


def test_a_label_provider_follows_its_own_labels_and_nothing_else(kube, watch):
    watched = watch(configuration(racks(nodeSelector={"gpu": "yes"})))
    assert watched.first == REFRESH
    kube.add_node("n1", labels={"gpu": "yes", "rack": "a"})
    assert watched.taken() == EVENT
    watched.set("n1", labels={"rack": "b"})
    assert watched.taken() == REFRESH

    kube.add_node("cpu", labels={"rack": "a"})
    watched.report("n1", heartbeat="2026-01-02T00:00:00Z")
    watched.report("n1", ready="False")
    watched.set("n1", labels={TIER: "leaf", "team": "x"}, annotations={"note": "y"})
    kube.call("DELETE", "/api/v1/nodes/cpu")
    assert not watched.taken()

    watched.set("n1", labels={"gpu": None})
    assert watched.taken() == EVENT


def test_readiness_counts_where_it_is_asked_for(kube, watch):
    kube.add_node("n1", labels={"rack": "a"})
    watched = watch(configuration(racks(requireReady=True)))
    for ready, expected in (("True", {}), ("False", EVENT), ("Unknown", {}), ("True", EVENT)):
        watched.report("n1", ready)
        assert watched.taken() == expected


def test_an_engine_follows_who_its_nodes_are_and_not_its_own_writes(kube, watch):
    watched = watch(configuration(MODEL, "k8s", {"acceleratorDomainSourceLabel": "clique"}))
    kube.add_node("n1")
    assert watched.taken() == EVENT | PUBLISH
    kube.call("PATCH", "/api/v1/nodes/n1", {"spec": {"providerID": "aws:///zone/i-1"}})
    assert watched.taken() == REFRESH
    watched.set("n1", labels={TIER: "leaf1", "accelerator.topograph.run/domain": "a"})
    watched.report("n1", ready="False")
    assert not watched.taken()
    watched.set("n1", labels={"clique": "a"})
    assert watched.taken() == PUBLISH


def test_a_topology_object_follows_the_labels_without_a_discovery(kube, watch):
    kube.add_node("n1")
    watched = watch(configuration(MODEL, "kueue"))
    watched.set("n1", labels={TIER: "leaf1"})
    assert watched.taken() == PUBLISH


def test_a_site_only_publishes_what_is_discovered_elsewhere(kube, watch):
    config = configuration(racks(), "k8s")
    config["targets"]["out"]["runOn"] = "lab"
    watched = watch(config, site="lab")
    kube.add_node("n1")
    assert watched.taken() == PUBLISH
    watched.set("n1", labels={"rack": "a"})
    assert not watched.taken()


def test_selectors_refresh_a_source_that_reads_no_cluster(kube, watch):
    selectors = {"nodeSelector": {"gpu": "yes"}, "podSelector": SLURMD}
    watched = watch(configuration(MODEL, watch=selectors))
    pod = add_slurmd(kube)
    (asked,) = REFRESH
    wait_for(lambda: watched.first[asked] + watched.sent.count(asked) == 2, "both first lists")
    watched.taken()
    kube.call("PATCH", f"{pod}/status", READY)
    wait_for(lambda: watched.sent.count(asked) == EVENT[asked], "the pod to count")
    watched.taken()
    kube.add_node("n1", labels={"gpu": "yes"})
    assert watched.taken() == EVENT


@pytest.mark.parametrize("setting", [{"nodeLabels": ["rack"]}, {"nodeReadiness": True}], ids=str)
def test_further_labels_or_readiness_can_be_watched(kube, watch, setting):
    kube.add_node("n1", labels={"rack": "a"})
    watched = watch(configuration(MODEL, watch=setting))
    watched.set("n1", labels={"rack": "b", "team": "x"})
    assert watched.taken() == (REFRESH if "nodeLabels" in setting else {})
    watched.report("n1", ready="False")
    assert watched.taken() == (REFRESH if "nodeReadiness" in setting else {})


READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def add_slurmd(kube):
    spec = {"nodeName": "n1", "containers": [{"name": "main", "image": "none"}]}
    pod = {"metadata": {"name": "slurmd-0", "labels": SLURMD["matchLabels"]}, "spec": spec}
    kube.call("POST", "/api/v1/namespaces/default/pods", pod)
    return "/api/v1/namespaces/default/pods/slurmd-0"


def test_slinky_follows_its_pods_and_not_their_jobs(kube):
    found = streams(Config.parse(configuration(MODEL, "slinky", SLINKY)), None)
    (stream,) = (each for each in found if each.resource.plural == "pods")
    (interest,) = found[stream]
    assert (stream.namespace, stream.selector) == ("default", "app=slurmd")
    assert (list(interest.sources), interest.targets) == ([], ["out"])
    pod = add_slurmd(kube)

    def after(**status):
        return sight(interest, kube.call("PATCH", f"{pod}/status", {"status": status}))

    pending, ready = after(), after(**READY["status"])
    assert None is not pending != ready
    busy = {"type": "SlurmNodeStateAllocated", "status": "True"}
    assert after(conditions=[*READY["status"]["conditions"], busy]) == ready
    assert after(phase="Failed") is None


def test_a_clusters_nodes_are_watched_once_and_as_narrowly_as_possible():
    source = racks(nodeSelector={"gpu": "yes", "hall": "a"})
    config = configuration(source, "k8s", {"nodeSelector": {"gpu": "yes"}})
    assert [stream.selector for stream in streams(Config.parse(config), None)] == ["gpu=yes"]
    pools = {"nodeSelector": {"pool": ["a", "b"]}}
    config = configuration(racks(**pools), "k8s", pools)
    assert [stream.selector for stream in streams(Config.parse(config), None)] == ["pool in (a,b)"]
    assert not streams(Config.parse(config | {"watch": False}), None)
    assert not streams(Config.parse(configuration(racks(input="nodes.json"), "slurm")), None)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("nodes", "should be true, false, or a mapping"),
        ({"podSelector": {}}, "podSelector is empty"),
        ({"nodeSelector": {"pool": []}}, "nodeSelector.pool: the list of values is empty"),
        ({"nodeSelector": {"pool": ["a", "b),c"]}}, "1.: should be a label value[^\n]*$"),
        ({"nodeSelector": {"pool": 1}}, "nodeSelector.pool: should be text; put it in quotes$"),
        ({"namespace": "slurm"}, "namespace needs podSelector"),
        ({"nodeselector": {}}, "nodeSelector"),
    ],
)
def test_a_faulty_setting_is_named(setting, cause):
    with pytest.raises(BadInput, match=f"watch.*{cause}"):
        Config.parse({"watch": setting})


def serving(write, config, access):
    """The schedule and the later looks are too far off to help."""
    config |= {"schedule": "1h", "requestAggregationDelay": "200ms", "http": {"port": 0}}
    return running_serve("-c", write("c.yaml", config), env={"KUBECONFIG": write("kc", access)})


def needs_of(config):
    parsed = Config.parse(config)
    return [*itertools.chain(*parsed.functions().values())], [*watch_needs(parsed, None)]


@pytest.mark.fault("A15")
def test_a_deletion_during_a_broken_watch_is_noticed(kube, write, tmp_path):
    for name in ("n1", "n2"):
        kube.add_node(name, labels={"rack": name})
    out = tmp_path / "graph.json"
    config = configuration(racks() | {"grace": "0s"}, "graph", {"topologyConfigPath": str(out)})
    with relaying(int(kube.server.rpartition(":")[2])) as relay:
        trust = {"certificate-authority": str(kube.ca_file)}
        access = kubeconfig(f"https://127.0.0.1:{relay.port}", {"token": kube.token}, **trust)
        with serving(write, config, access) as server:
            wait_for(lambda: server.logged("watching") and out.exists(), "the first graph")
            server.result(server.generate())  # so that no discovery is still due
            assert '"n2"' in out.read_text()
            relay.cut = True
            kube.call("DELETE", "/api/v1/nodes/n2")
            broke = "cannot watch nodes: the connection broke; changes may wait for the schedule"
            wait_for(lambda: server.logged(broke), "the watch to break")
            relay.cut = False
            wait_for(lambda: '"n2"' not in out.read_text(), "the node to leave the graph")
            assert [entry["objects"] for entry in server.logged("watching")] == [2, 1]


@pytest.mark.fault("B33")
def test_a_run_before_the_agents_annotations_is_repeated_as_they_come(kube, write):
    for name in ("n1", "n2"):
        kube.add_node(name, labels={"rack": "a"})
    config = configuration(racks(accelerator={"source": "nvidia-smi"}), "k8s")
    own, watching = needs_of(config)
    with serving(write, config, kubeconfig_granting(kube, own + watching)) as server:
        early = (
            "none of the 2 Kubernetes nodes that match the source's hosts has the annotation "
            f"{CLIQUE} yet; does the node agent run?"
        )
        wait_for(lambda: server.logged(early), "a run that comes too early")
        assert TIER not in kube.labels()["n1"]
        for name in ("n1", "n2"):  # the second comes after a run that succeeded
            kube.call(
                "PATCH", f"/api/v1/nodes/{name}", {"metadata": {"annotations": {CLIQUE: "c.1"}}}
            )
            wait_for(lambda name=name: "c.1" in kube.labels()[name].values(), f"{name}'s domain")


def test_a_denied_watch_names_the_permission_and_stops_nothing(kube, write):
    kube.add_node("n1", labels={"rack": "a"})
    config = configuration(racks(), "k8s")
    with serving(write, config, kubeconfig_granting(kube, needs_of(config)[0])) as server:
        wait_for(lambda: TIER in kube.labels()["n1"], "the label")
        wait_for(lambda: "permission to watch nodes" in server._log.read_text(), "the warning")
