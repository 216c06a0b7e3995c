import json
import threading
from itertools import count
from types import SimpleNamespace

import pytest
from werkzeug import Response

from fabricmap.backends import retry
from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes import client, connect, transport
from fabricmap.backends.kubernetes.api import (
    CONFIG_MAPS,
    EXEC_VERBS,
    NODES,
    POD_EXEC,
    PODS,
    Conflict,
    WatchBroken,
    Write,
)
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    PodSelector,
    has_labels,
    selector_text,
)
from fabricmap.engines.kubernetes.kai import TOPOLOGIES
from fabricmap.errors import BadInput, OutOfTime, Permanent, Transient
from tests.rigs.crds import install_crds
from tests.rigs.kube_access import kubeconfig_granting
from tests.rigs.rbac import rules_by_namespace
from tests.standins.kube_front import fronted, kubeconfig
from tests.standins.kubelet import running_kubelet


def cluster_at(path, seconds=120):
    return connect(ClusterParams.parse({"kubeconfig": str(path)}), Context(Deadline(seconds)))


def names(items):
    return [item["metadata"]["name"] for item in items]


@pytest.fixture
def cluster(kube):
    return cluster_at(kube.kubeconfig)


@pytest.fixture
def front(kube, write):
    with fronted(kube) as proxy:
        proxy.connect = lambda *args: cluster_at(write("front", kubeconfig(proxy.url)), *args)
        yield proxy


@pytest.fixture
def pauses(monkeypatch):
    """The client's waits, which then take no time."""
    waits = []
    monkeypatch.setattr(transport, "sleep", waits.append)
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=waits.append))
    return waits


def test_the_life_of_an_object(cluster):
    assert cluster.get(NODES, "a") is None
    cluster.write_all([Write("patch", NODES, "a", {"metadata": {"labels": {"k": "v"}}})])
    create = Write(
        "create", NODES, "a", {"metadata": {"name": "a", "labels": {"k": "v", "j": "w"}}}
    )
    cluster.write_all([create])
    with pytest.raises(Conflict, match="already exists"):
        cluster.write_all([create])
    cluster.write_all([Write("patch", NODES, "a", {"metadata": {"labels": {"k": None}}})])
    homeless = Write("create", CONFIG_MAPS, "c", {"metadata": {"name": "c"}}, "absent")
    with pytest.raises(Permanent, match="does not exist"):  # in the dry run
        cluster.write_all(
            [Write("patch", NODES, "a", {"metadata": {"labels": None}})],
            [Write("delete", NODES, "a")],
            [homeless],
        )
    cluster.write_all([Write("delete", NODES, "a", uid="another")])
    assert cluster.get(NODES, "a")["metadata"]["labels"] == {"j": "w"}
    cluster.write_all([Write("delete", NODES, "a")], [Write("delete", NODES, "a")])
    assert cluster.list(NODES) == []


def test_pages_and_selectors_agree_with_the_server(kube, cluster, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    nodes = {"a": {"k": "1"}, "b": {"k": "2", "j": ""}, "c": {}, "d": {"k": "3"}, "e": {"j": "1"}}
    for name, labels in nodes.items():
        kube.add_node(name, labels=labels)
    assert list(map(names, cluster.pages(NODES))) == [["a", "b"], ["c", "d"], ["e"]]
    for params, expected in [
        ({}, "abcde"),
        ({"matchLabels": {"j": ""}}, "b"),
        ({"matchExpressions": [{"key": "k", "operator": "In", "values": ["1", "3"]}]}, "ad"),
        ({"matchExpressions": [{"key": "k", "operator": "NotIn", "values": ["1"]}]}, "bcde"),
        (
            {"matchExpressions": [{"key": "j", "operator": "Exists"}], "matchLabels": {"k": "2"}},
            "b",
        ),
        ({"matchExpressions": [{"key": "k", "operator": "DoesNotExist"}]}, "ce"),
    ]:
        selector = PodSelector.parse(params)
        assert names(cluster.list(NODES, selector=selector.text)) == list(expected)
        assert [name for name in nodes if selector.matches(nodes[name])] == list(expected)
    for wanted, expected in [({"k": ["1", "3"]}, "ad"), ({"k": ["1", "2"], "j": ["", "1"]}, "b")]:
        assert names(cluster.list(NODES, selector=selector_text(wanted))) == list(expected)
        assert [name for name in nodes if has_labels(nodes[name], wanted)] == list(expected)


@pytest.mark.fault("B31")
def test_429_and_500_are_retried_after_the_wait_asked_for(front, pauses):
    answers = [Response("", 429, {"Retry-After": seconds}) for seconds in ("7", "9999")]
    answers.append(Response("<html>", 500))
    front.intercept = lambda _: answers.pop(0) if answers else None
    assert front.connect().list(NODES).version
    assert len(pauses) == 3 and 7 <= pauses[0] < 9 and 30 <= pauses[1] < 40


def test_retries_end(front, pauses):
    front.intercept = lambda _: Response("", 429, {"Retry-After": "30"})
    with pytest.raises(OutOfTime, match="HTTP 429"):
        front.connect(25).list(NODES)
    assert not pauses
    front.intercept = lambda _: Response("", 503)
    with pytest.raises(Transient, match="HTTP 503"):
        front.connect().list(NODES)


@pytest.mark.fault("B22")
@pytest.mark.parametrize(
    ("later", "words"),
    [(200, "same page token"), (410, "HTTP 410"), ("<html>", "does not answer like")],
)
def test_a_list_is_whole_or_fails(front, later, words):
    page, calls = json.dumps({"metadata": {"continue": "t"}, "items": []}), count()
    then = Response(page, later) if isinstance(later, int) else Response(later)
    front.intercept = lambda _: then if next(calls) else Response(page)
    with pytest.raises(Transient, match=words):
        front.connect().list(NODES)


def test_writes_run_concurrently(front):
    together = threading.Barrier(8, timeout=60)
    front.intercept = lambda _: together.wait() * 0 or None
    front.connect().write_all([Write("delete", NODES, f"n{number}") for number in range(8)])
    assert not together.broken and len(front.writes) == 8


def test_kube_qps_and_burst(kube, pauses, monkeypatch):
    def call(times):
        cluster = cluster_at(kube.kubeconfig, 10**5)
        for _ in range(times):
            cluster.get(NODES, "a")

    call(12)
    assert not pauses
    monkeypatch.setenv("KUBE_QPS", "0.001")
    monkeypatch.setenv("KUBE_BURST", "3")
    call(5)
    assert pauses == pytest.approx([1000, 2000], abs=100)
    monkeypatch.setenv("KUBE_QPS", "fast")
    with pytest.raises(BadInput, match="KUBE_QPS"):
        call(1)


@pytest.mark.fault("A15")
def test_a_watch_resumes_from_a_version_or_says_that_it_cannot(kube, cluster):
    since = cluster.list(NODES).version
    kube.add_node("a")
    kube.call("DELETE", "/api/v1/nodes/a")
    events = (event for event in cluster.watch(NODES, since=since) if event.type != "BOOKMARK")
    added, deleted = next(events), next(events)
    assert (added.type, deleted.type, names([deleted.object])) == ("ADDED", "DELETED", ["a"])
    rest = cluster.watch(NODES, since=deleted.object["metadata"]["resourceVersion"], seconds=1)
    assert {event.type for event in rest} <= {"BOOKMARK"}
    install_crds(kube)  # a kind that is younger than the server remembers nothing of version 1
    with pytest.raises(WatchBroken, match="too old"):
        list(cluster.watch(TOPOLOGIES, since="1", seconds=30))


def test_a_watch_cut_in_mid_event_is_broken(front):
    front.intercept = lambda _: Response('{"type": "ADDED", "obj')
    with pytest.raises(WatchBroken):
        list(front.connect().watch(NODES, since="5"))


def test_exec(kube, write, tmp_path):
    release = threading.Event()

    def run(pod, container, argv):
        if argv == ["hang"]:
            release.wait(60)
        return len(argv) - 1, f"{pod} {container} {argv}" + "é" * 5000, "warning"

    needs = list(POD_EXEC.needs(*EXEC_VERBS, namespace="default"))
    cluster = cluster_at(write("config", kubeconfig_granting(kube, needs)))
    with running_kubelet(tmp_path, kube, run) as kubelet:
        kubelet.add_pod("p", "n", labels={})
        assert cluster.exec("default", "p", ["true"]).status == 0
        done = cluster.exec("default", "p", ["ls", "a b&c"], container="main")
        assert done == (1, "p main ['ls', 'a b&c']" + "é" * 5000, "warning")
        with pytest.raises(Transient, match="hang in pod default/p did not"):
            cluster.exec("default", "p", ["hang"], seconds=0.5)
        release.set()
    with pytest.raises(Transient, match="not found"):
        cluster.exec("default", "gone", ["true"])
    with pytest.raises(Permanent, match="permission to get pods/exec in namespace 'other'"):
        cluster.exec("other", "p", ["true"])


def test_rules_are_grouped_and_not_repeated_in_a_namespace():
    needs = [
        *PODS.needs("list"),
        *PODS.needs("watch", "list", namespace="a"),
        *PODS.needs("list", namespace="b"),
    ]
    rule = {"apiGroups": [""], "resources": ["pods"]}
    assert rules_by_namespace(needs) == {
        "": [rule | {"verbs": ["list"]}],
        "a": [rule | {"verbs": ["watch"]}],
    }
