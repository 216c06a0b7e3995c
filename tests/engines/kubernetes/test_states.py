"""`incomplete`, `unused` and a held `unpublish`, on the real kube-apiserver."""

import json
import time

import pytest
from werkzeug import Response

from fabricmap.backends.kubernetes.nodes import gpu_type_of
from fabricmap.requests.steps import MOST_HOPS
from tests.engines.kubernetes.support import HOST, TIER0, Target, add_nodes
from tests.engines.kubernetes.test_schedulers import GRAPH, PLACES, add_user, each_engine
from tests.rigs.kube_access import ensure_namespace
from tests.samples import model, one_target

TYPE = "node.kubernetes.io/instance-type"


def add_machines(kube, instance_type, *names):
    for name in names:
        kube.add_node(name, labels={HOST: name, TYPE: instance_type, "pool": instance_type})


@pytest.fixture
def config(write):
    return one_target(write("model.yaml", model(a="n[1-2]")), "k8s", {}, maxAge="1h")


def after(steps, seconds):
    steps.tick()
    steps.advance(seconds)
    return steps.dispatcher.statuses()[0]


@pytest.mark.fault("D15")
def test_gpu_nodes_that_the_source_should_know(kube, stepper, config, write):
    add_machines(kube, "p5.48xlarge", "n1", "n2", "n3", "n4")
    add_machines(kube, "g5.xlarge", "small")
    add_machines(kube, "m5.large", "system")
    ensure_namespace(kube, "states")
    config["targets"]["out"]["params"]["statusConfigMap"] = "states/status"
    steps = stepper(config)
    assert after(steps, 400).causes == {}, "a cloud may take minutes to list them"
    add_machines(kube, "p5.48xlarge", "n5")
    status = after(steps, 300)
    assert list(status.causes) == ["incomplete"] and status.needs_attention
    assert status.incomplete.endswith('ignore: "n[3-4]"')
    assert [each for each in status.findings if "type g5.xlarge" in each and "small" in each]
    steps.tick()
    posted = kube.call("GET", "/api/v1/namespaces/states/configmaps/status")["data"]["out.json"]
    assert json.loads(posted)["states"] == ["incomplete"]

    write("model.yaml", model(a="n[1-3]"))
    assert after(steps, 600).incomplete.endswith('ignore: "n[4-5]"')
    config["targets"]["out"]["ignore"] = "n[4-5],small"
    edited = stepper(config)
    edited.now = steps.now
    assert edited.dispatcher.statuses()[0].causes == {}
    status = after(edited, 700)
    assert (status.causes, status.findings) == ({}, [])


def test_any_gpu_node_counts_while_none_is_placed(kube, stepper, config):
    add_machines(kube, "m5.large", "n1")
    add_machines(kube, "g5.xlarge", "up", "silent", "off")
    ready = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    kube.call("PATCH", "/api/v1/nodes/silent/status", {"status": ready})
    taint = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
    kube.call("PATCH", "/api/v1/nodes/off", {"spec": {"taints": [taint]}})
    assert after(stepper(config), 700).incomplete.endswith('ignore: "up"')
    config["targets"]["out"]["params"]["nodeSelector"] = {"pool": "m5.large"}
    steps = stepper(config)
    steps.now += 1000
    assert after(steps, 700).causes == {}


def test_two_passing_failures_of_a_real_step_are_failing(kube, stepper, config, write):
    add_machines(kube, "p5.48xlarge", "n1")
    file = write("kubeconfig", kube.kubeconfig.read_text())
    config["targets"]["out"]["params"]["cluster"] = {"kubeconfig": file}
    steps = stepper(config)
    assert after(steps, 0).causes == {}
    steps.dispatcher.config = steps.dispatcher.config.model_copy(update={"deadline": -1})
    steps.dispatcher.queue_publication("out")
    steps.advance(1)
    (status,) = steps.dispatcher.statuses()
    assert status.error and not status.failing
    steps.advance(20)
    assert list(steps.dispatcher.statuses()[0].causes) == ["failing"]


@pytest.mark.parametrize(
    ("labels", "resources", "expected"),
    [
        *(
            ({TYPE: name}, {}, name)
            for name in ("p6e-gb200.36xlarge", "ml.p5.48xlarge", "a3-ultragpu-8g", "BM.GPU.H100.8")
        ),
        *(({TYPE: name}, {}, "") for name in ("a1.xlarge", "g6-standard-2", "n2-standard-8")),
        ({TYPE: "own"}, {"nvidia.com/gpu": "8"}, "own"),
        ({TYPE: "own", "nvidia.com/gpu.present": "false"}, {"nvidia.com/gpu": "0"}, ""),
        ({"nvidia.com/gpu.product": "NVIDIA-H100"}, {}, "NVIDIA-H100"),
        ({}, {"amd.com/gpu": "8"}, "gpu"),
    ],
)
def test_a_node_has_gpus_before_its_driver_says_so(labels, resources, expected):
    node = {"metadata": {"labels": labels}, "status": {"capacity": resources}}
    assert gpu_type_of(node) == expected


def test_a_topology_that_cannot_be_made_yet_is_unused(kube, crds, fabricmap, config, write):
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue"}
    file = write("config.yaml", config)
    for verb in ("plan", "apply"):
        result = fabricmap(verb, "-c", file)
        assert result.status == 0
        assert "unused: queue: Topology fabricmap does not exist yet" in result.err
    result = fabricmap("status", "-c", file, "--check")
    assert result.status == 3 and "queue: unused" in result.out and "out: current" in result.out
    add_machines(kube, "p5.48xlarge", "n1")
    result = fabricmap("apply", "-c", file, "--json")
    assert json.loads(result.out)["targets"]["queue"]["unused"] == ""
    assert "`topologyName: fabricmap`" in result.err
    assert fabricmap("status", "-c", file, "--check").status == 0


@pytest.mark.fault("D12")
@each_engine
def test_labels_stay_with_a_topology_in_use(kube, crds, grant, engine):
    add_nodes(kube, *PLACES)
    labels, topology = Target("k8s"), Target(engine, name="t")
    labels.apply(GRAPH)
    topology.apply(GRAPH)
    user = add_user(kube, engine)
    grant(labels.needs())
    before = kube.labels()
    assert " t (used by " in labels.unpublish().hold
    assert kube.labels() == before and TIER0 in before["a"]
    kube.call("DELETE", user)
    assert not labels.unpublish().hold
    assert TIER0 not in kube.labels()["a"]


@pytest.mark.fault("D12")
def test_unpublish_holds_both_until_the_flavor_goes(kube, crds, fabricmap, config, write):
    add_machines(kube, "p5.48xlarge", "n1", "n2")
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue", "params": {"name": "t"}}
    file = write("config.yaml", config)
    fabricmap("apply", "-c", file)
    user = add_user(kube, "kueue")
    assert fabricmap("unpublish", "-c", file).status == 1
    entries = json.loads(fabricmap("status", "-c", file, "--json").out)["targets"]
    assert [each["states"][0] for each in entries] == ["held", "held"]
    assert TIER0 in kube.labels()["n1"]
    kube.call("DELETE", user)
    assert fabricmap("unpublish", "-c", file).status == 0
    assert TIER0 not in kube.labels()["n1"]
    assert fabricmap("status", "-c", file, "--check").status == 3


@pytest.mark.fault("E2")
@pytest.mark.parametrize(("answer", "cause"), [("429", "HTTP 429"), ("none", "did not answer")])
def test_writes_that_are_never_acknowledged_fail_at_the_deadline(
    kube, front, fabricmap, config, write, answer, cause
):
    def refuse(request):
        if request.method == "PATCH":
            time.sleep(4 if answer == "none" else 0)
            return Response("{}", 429, content_type="application/json")
        return None

    add_machines(kube, "p5.48xlarge", "n1")
    front.intercept, file = refuse, write("config.yaml", config | {"deadline": "3s"})
    applied = fabricmap("apply", "-c", file)
    assert applied.status == 1 and cause in applied.err
    assert cause in fabricmap("status", "-c", file).out
    assert front.calls.count(("GET", "/api/v1/nodes")) == 1, "it began a second step"


@pytest.mark.fault("E2")
def test_an_unfinished_publication_counts_its_hops_and_ends(kube, front, stepper, config):
    """The server acknowledges every write but keeps none, and each uses up a step's time."""

    def forget(request):
        if request.method == "PATCH":
            steps.now += 300
            return Response("{}", content_type="application/json")
        return None

    add_machines(kube, "p5.48xlarge", "n1")
    steps, front.intercept = stepper(config), forget
    steps.tick(300 * (MOST_HOPS + 1))
    hops = [message.hops for message in steps.sent if message.step == "publish"]
    assert hops[: MOST_HOPS + 1] == list(range(MOST_HOPS + 1)) and max(hops) == MOST_HOPS
    assert "deadline" in steps.dispatcher.statuses()[0].error
