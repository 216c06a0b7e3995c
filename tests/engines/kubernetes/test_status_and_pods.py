import pytest

from fabricmap.errors import BadInput, Permanent
from tests.engines.kubernetes.support import Target
from tests.rigs.kube_access import ensure_namespace

MAPS = "/api/v1/namespaces/status/configmaps"


@pytest.fixture
def maps(kube):
    ensure_namespace(kube, "status")
    yield lambda: {item["metadata"]["name"]: item for item in kube.call("GET", MAPS)["items"]}
    kube.call("DELETE", MAPS)


def test_status_is_posted_renewed_and_removed_with_just_its_needs(maps, grant):
    target = Target("k8s", statusConfigMap="status/fabric")
    grant(target.needs())
    engine = target.engine()
    engine.post_status(None)
    assert not maps()
    for status in ('{"seq": 1}', '{"seq": 2}'):
        engine.post_status(status)
        assert maps()["fabric"]["data"] == {"labels.json": status}
    engine.post_status(None)
    assert not maps()


@pytest.mark.parametrize("data", [None, {"other": "x"}])
def test_a_config_map_of_others_survives(kube, maps, data):
    kube.call("POST", MAPS, {"metadata": {"name": "fabric"}, "data": data})
    engine = Target("k8s", statusConfigMap="status/fabric").engine()
    engine.post_status("{}")
    engine.post_status(None)
    assert maps()["fabric"].get("data") == data


def test_status_goes_nowhere_unless_asked(front):
    Target("k8s").engine().post_status("{}")
    assert front.calls == []
    with pytest.raises(Permanent, match="namespace 'absent' does not exist"):
        Target("k8s", statusConfigMap="absent/fabric").engine().post_status("{}")


def add_pod(kube, name, node, app, status=None):
    pods = "/api/v1/namespaces/default/pods"
    spec = {"nodeName": node, "containers": [{"name": "c", "image": "i"}], "schedulerName": "none"}
    kube.call("POST", pods, {"metadata": {"name": name, "labels": {"app": app}}, "spec": spec})
    if status:
        kube.call("PATCH", f"{pods}/{name}/status", {"status": status})


def test_finds_where_pods_run(kube):
    ended = {"terminated": {"exitCode": 0, "finishedAt": "2001-09-09T01:48:20Z"}}
    done = {
        "phase": "Succeeded",
        "startTime": "2001-09-09T01:46:40Z",
        "containerStatuses": [{"name": "c", "state": ended}],
    }
    add_pod(kube, "p1", "n2", "train", {"phase": "Running", "startTime": "2001-09-09T01:46:50Z"})
    add_pod(kube, "p2", "n1", "train")
    add_pod(kube, "earlier", "n9", "train", done)
    add_pod(kube, "over", "n3", "eval", done)
    add_pod(kube, "waiting", None, "next")
    find = Target("k8s").engine().find_workload
    assert find("app=train")._replace(submitted=None)[:4] == (("n1", "n2"), None, 10**9 + 10, None)
    over = find("default:app in (eval)")
    assert (over.nodes, over.started, over.ended) == (("n3",), 10**9, 10**9 + 100)
    assert over.submitted > 10**9
    for query, words in {
        "other:app=train": "exists",
        "app=next": "on a node yet",
        "default:": "NAMESPACE",
        "app in (": "bad selector",
        "a=b=c": "bad selector",
    }.items():
        with pytest.raises(BadInput, match=words):
            find(query)
