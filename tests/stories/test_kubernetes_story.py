"""On a real kube-apiserver and kube-scheduler: publish, notice, explain, undo."""

import json
import time

from tests.rigs import wait_for

LEAF, SPINE = "fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1"
PODS = "/api/v1/namespaces/default/pods"


def saved_answer(**leaves):
    """As `aws ec2 describe-instance-topology` prints it."""
    records = [
        {"InstanceId": f"i-0{number}", "NetworkNodes": ["spine", leaf]}
        for leaf, numbers in leaves.items()
        for number in numbers
    ]
    return json.dumps({"Instances": records})


def add_node(kube, name, number):
    labels = {"kubernetes.io/hostname": name}
    kube.add_node(name, provider_id=f"aws:///us-east-1a/i-0{number}", labels=labels)


def start_job(kube, job, size, first_node):
    """One pod to a node, all under the leaf of the first."""

    def term(key):
        rule = {"labelSelector": {"matchLabels": {"job": job}}, "topologyKey": key}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}

    nodes = set()
    for index in range(size):
        affinity = {"podAffinity": term(LEAF), "podAntiAffinity": term("kubernetes.io/hostname")}
        spec = {"containers": [{"name": "c", "image": "none"}], "affinity": affinity}
        spec["nodeSelector"] = {} if index else {"kubernetes.io/hostname": first_node}
        name = f"{job}-{index}"
        kube.call("POST", PODS, {"metadata": {"name": name, "labels": {"job": job}}, "spec": spec})
        nodes.add(
            wait_for(lambda n=name: kube.call("GET", f"{PODS}/{n}")["spec"].get("nodeName"), name)
        )
    return nodes


def configuration(write, **settings):
    source = {
        "provider": "aws",
        "params": {"input": write("aws.json", saved_answer(a="123", b="456"))},
    }
    return {
        "sources": {"cloud": source},
        "targets": {"labels": {"source": "cloud", "engine": "k8s"}},
        **settings,
    }


def test_the_whole_story(kube, fabricmap, write):
    for number in range(1, 7):
        add_node(kube, f"w{number}", number)
    lenient = write("a.yaml", configuration(write))
    strict = write("b.yaml", configuration(write, maxAge="1s"))

    def run(verb, *args, status=0):
        result = fabricmap(verb, *args, "-c", lenient)
        assert result.status == status, result
        return result.out

    def leaves_of(job, *args):
        evidence = json.loads(run("explain", f"--pods=job={job}", "--json", *args))
        return evidence["graph"]["seq"], evidence["spans"][0]["units"]

    def leaves():
        return "".join(labels.get(LEAF, "-") for _, labels in sorted(kube.labels().items()))

    run("apply")
    assert start_job(kube, "old", 3, "w1") == {"w1", "w2", "w3"}
    assert leaves_of("old") == (1, {"a": 3})
    then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    time.sleep(1.2)
    kube.call("DELETE", "/api/v1/nodes/w3")
    add_node(kube, "w3", 7)
    write("aws.json", saved_answer(a="12", b="4567"))
    assert fabricmap("status", "--check", "-c", strict).status == 3
    assert "w3" in run("plan", "--check", status=3)
    run("apply")
    run("status", "--check")
    assert "w3 replaced (i-03 by i-07) and moved from a to b" in run("diff")
    assert start_job(kube, "new", 4, "w4") == {"w3", "w4", "w5", "w6"}
    assert leaves_of("new") == (2, {"b": 4})
    assert leaves_of("old", "--at", then) == (1, {"a": 3})

    run("rollback")
    assert leaves() == "aa-bbb", "the replacement gets no dead instance's place"
    assert "w3" in json.loads(run("status", "--json"))["targets"][0]["unplaced"]
    run("rollback", "--release")
    assert leaves() == "aabbbb"
    run("unpublish")
    assert kube.labels() == {f"w{n}": {"kubernetes.io/hostname": f"w{n}"} for n in range(1, 7)}


def test_from_topographs_labels(kube, fabricmap, write):
    for number, leaf in enumerate("aaabbb", 1):
        annotations = {
            "topograph.run/instance": f"i-0{number}",
            "topograph.run/region": "us-east-1",
        }
        kube.add_node(f"w{number}", labels={LEAF: leaf, SPINE: "spine"}, annotations=annotations)
    before = kube.call("GET", "/api/v1/nodes")["items"]
    config = configuration(write)
    assert fabricmap("plan", "--check", "-c", write("config.yaml", config)).status == 0
    for observe_only in (True, False):
        config["targets"]["labels"]["observeOnly"] = observe_only
        path = write("config.yaml", config)
        assert fabricmap("apply", "-c", path).status == 0
        assert fabricmap("status", "--check", "-c", path).status == 0
    assert kube.call("GET", "/api/v1/nodes")["items"] == before
