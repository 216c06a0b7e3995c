"""A small site as the first release left it, in `first-release/`.

`python -m tests.upgrade.old_site` writes that folder anew, with the first release's code, a real
slurmctld and a real kube-apiserver. Its store is never edited by hand.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml

from tests.rigs.kube import running_kube
from tests.rigs.slurm import running_slurm
from tests.samples import model
from tests.serving import running_serve
from tests.upgrade.release import Release

SAVED = Path(__file__).with_name("first-release")
NODES = [f"n{number}" for number in range(1, 9)]
ADMINS_FILE = "# kept by hand\nSwitchName=everything Nodes=n[1-8]\n"
REQUEST = {
    "provider": {"name": "test", "params": {"modelFileName": "small-tree.yaml"}},
    "engine": {"name": "slurm"},
}
NAMESPACE = "/api/v1/namespaces/upgrade"
CONFIG_MAP = f"{NAMESPACE}/configmaps/slurm"


def write_config(slurm):
    """In the working folder, which holds the store and the sources' inputs."""

    def target(engine, source="fabric", **params):
        return {"source": source, "engine": engine, "params": params}

    config = {
        "store": "store",
        "requestAggregationDelay": "100ms",
        "http": {"port": 0},
        "watch": False,
        "sources": {
            name: {"provider": "test", "params": {"input": f"{name}.yaml"}}
            for name in ("fabric", "cloud")
        },
        "targets": {
            "adopted": target(
                "slurm", topologyConfigPath=str(slurm.topology_file), reconfigure=True, adopt=True
            ),
            "slinky": target(
                "slinky",
                namespace="upgrade",
                podSelector={"matchLabels": {"app": "slurmd"}},
                topologyConfigmapName="slurm",
                topologyConfigPath="topology.conf",
                adopt=True,
            ),
            "held": target("k8s", source="cloud"),
            "pinned": target("graph", topologyConfigPath="pinned.json"),
            "suspended": target("graph", topologyConfigPath="suspended.json"),
        },
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))


def fill_cluster(kube, nodes, config_map):
    """`nodes` has each one's labels and annotations, and `config_map` its metadata and data."""
    kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": "upgrade"}})
    kube.call("POST", f"{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})
    kube.call("POST", f"{NAMESPACE}/configmaps", config_map)
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for name, marks in nodes.items():
        kube.add_node(name, **marks)
        spec = {"hostname": name, "nodeName": name, "containers": [{"name": "c", "image": "none"}]}
        metadata = {"name": name, "labels": {"app": "slurmd"}}
        kube.call("POST", f"{NAMESPACE}/pods", {"metadata": metadata, "spec": spec})
        kube.call("PATCH", f"{NAMESPACE}/pods/{name}/status", {"status": ready})


def cluster_contents(kube):
    def marks(item):
        return {key: item["metadata"].get(key) for key in ("labels", "annotations")}

    nodes, config_map = kube.call("GET", "/api/v1/nodes")["items"], kube.call("GET", CONFIG_MAP)
    return {
        "nodes": {node["metadata"]["name"]: marks(node) for node in nodes},
        "config_map": {
            "metadata": {"name": "slurm", **marks(config_map)},
            "data": config_map["data"],
        },
    }


def _play(release):
    def wire(source, **leaves):
        Path(f"{source}.yaml").write_text(yaml.safe_dump(model(**leaves)))

    wire("cloud", a="n[1-4]", b="n[5-8]")
    for first, second in (("n[1-4]", "n[5-8]"), ("n[1-3]", "n[4-8]"), ("n[1-2,8]", "n[3-7]")):
        wire("fabric", a=first, b=second)
        release.run("apply")
    release.run("rollback", "--target", "pinned")
    release.run("unpublish", "--target", "suspended")
    wire("cloud", a="n[1-2]")
    release.run("apply", status=1)
    # With no targets, the server carries out this request alone.
    config = yaml.safe_load(Path("config.yaml").read_text()) | {"sources": {}, "targets": {}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    with running_serve("serve", env=release.env) as server:
        key = server.generate(REQUEST)
        status, text = server.result(key)
    assert status == 200, text
    Path("request.json").write_text(json.dumps({"uid": key, "result": text}, indent=1) + "\n")


def _write_anew(scratch):
    release, site = Release(scratch / "release"), scratch / "site"
    (site / "slurm").mkdir(parents=True)
    with (
        running_slurm(scratch / "slurm", "n[1-8]", ADMINS_FILE) as slurm,
        running_kube(scratch / "kube") as kube,
        chdir(site),
    ):
        os.environ.update(slurm.env, KUBECONFIG=str(kube.kubeconfig))
        os.environ["FABRICMAP_CONFIG"] = "config.yaml"
        hand_kept = {"metadata": {"name": "slurm"}, "data": {"topology.conf": ADMINS_FILE}}
        fill_cluster(kube, {name: {} for name in NODES}, hand_kept)
        write_config(slurm)
        _play(release)
        Path("cluster.json").write_text(json.dumps(cluster_contents(kube), indent=1) + "\n")
        for file in slurm.folder.glob("topology.conf*"):
            shutil.copy(file, "slurm")
    shutil.rmtree(SAVED, ignore_errors=True)
    shutil.copytree(site, SAVED, ignore=shutil.ignore_patterns(".*", "*-lock", "config.yaml"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _write_anew(Path(folder))
