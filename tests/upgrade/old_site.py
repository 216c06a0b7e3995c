"""A small site as each release left it, saved in the folder that is named after that release.

`python -m tests.upgrade.old_site COMMIT` writes that folder, with the release's own code, a real
slurmctld and a real kube-apiserver. It needs that release's dependencies, which for 8e0474b include
cheroot. A saved site is never edited by hand.
"""

import gzip
import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import yaml
from werkzeug import Request, Response

from tests.rigs import PROJECT
from tests.rigs.genfabric import two_tiers
from tests.rigs.kube import running_kube
from tests.rigs.slurm import running_slurm
from tests.samples import model
from tests.serving import running_serve
from tests.standins.server import serving
from tests.upgrade.release import FIRST_RELEASE, SECOND_RELEASE, released_command

SAVED = Path(__file__).parent
NODES = [f"n{number}" for number in range(1, 9)]
FLAT_FILE = "# kept by hand\nSwitchName=everything Nodes=n[1-8]\n"
# No source knows n9 and n10, or these switch names.
RACKS_FILE = """\
# kept by hand
SwitchName=rack-east Nodes=n[1-4]
SwitchName=rack-west Nodes=n[5-8]
SwitchName=ethernet Nodes=n[9-10]
SwitchName=hall Switches=rack-east,rack-west,ethernet
"""
ADOPTED_FILE = {FIRST_RELEASE: FLAT_FILE, SECOND_RELEASE: RACKS_FILE}
SLURM_NODES = {FIRST_RELEASE: "n[1-8]", SECOND_RELEASE: "n[1-10]"}
REQUEST = {
    "provider": {"name": "test", "params": {"modelFileName": "small-tree.yaml"}},
    "engine": {"name": "slurm"},
}
NAMESPACE = "/api/v1/namespaces/upgrade"
CONFIG_MAP = f"{NAMESPACE}/configmaps/slurm"

# Records hold hashes of absolute paths, which cannot be rewritten. This spelling of the working
# folder gives the same hashes wherever the site is.
_WORKING_FOLDER = "/proc/self/cwd"
# Records also name each target's real folder in plain text. A saved site has this in its place.
SITE_FOLDER = "/SITE"


def write_configs(release):
    """Write the configurations into the working folder, which holds the store and the inputs."""

    def source(file, provider="test"):
        path = file if release == FIRST_RELEASE else f"{_WORKING_FOLDER}/{file}"
        return {"provider": provider, "params": {"input": path}}

    def target(engine, source="fabric", **params):
        return {"source": source, "engine": engine, "params": params}

    def file_target(name, source="fabric"):
        return target("graph", source, topologyConfigPath=f"{name}.json")

    slurm_file = f"{_WORKING_FOLDER}/slurm/topology.conf"
    sources = {"fabric": source("fabric.yaml"), "cloud": source("cloud.yaml")}
    targets = {
        "adopted": target("slurm", topologyConfigPath=slurm_file, reconfigure=True, adopt=True),
        "slinky": target(
            "slinky",
            namespace="upgrade",
            podSelector={"matchLabels": {"app": "slurmd"}},
            topologyConfigmapName="slurm",
            topologyConfigPath="topology.conf",
            adopt=True,
        ),
        "held": target("k8s", source="cloud"),
        "pinned": file_target("pinned"),
        "suspended": file_target("suspended"),
    }
    store = {
        "store": "store",
        "requestAggregationDelay": "100ms",
        "http": {"port": 0},
        "watch": False,
    }
    config = store | {"sources": sources, "targets": targets}
    # A server with no targets publishes nothing but what a request asks for.
    files = {"config.yaml": config, "server.yaml": store}
    if release != FIRST_RELEASE:
        sources["ib"] = source("scan.txt", "infiniband")
        sources["annex"] = source("annex.yaml")
        targets["cabled"] = file_target("cabled", "ib")
        targets["paused"] = file_target("paused")
        targets["forced"] = file_target("forced", "annex") | {"runOn": "lab"}
        config["notify"] = {"urlSecret": "webhook-url"}
        # Another cluster's configuration uses the same store, and two of the same names.
        files["other.yaml"] = store | {
            "sources": {"fabric": source("other-fabric.yaml")},
            "targets": {"pinned": file_target("other")},
        }
    for name, content in files.items():
        Path(name).write_text(yaml.safe_dump(content))


def wire(source, unplaced=None, **leaves):
    fabric = model(**leaves)
    fabric["blocks"] += [{"nodes": [unplaced]}] if unplaced else []
    Path(f"{source}.yaml").write_text(yaml.safe_dump(fabric))


def write_scan(*, with_slow_link):
    fabric = two_tiers()
    if with_slow_link:
        fabric.slow(fabric.named["n2 mlx5_1"])
    Path("scan.txt").write_text(fabric.capture())


@contextmanager
def running_webhook():
    """Receive what `notify` posts, and yield the list of those messages."""
    messages = []

    @Request.application
    def receive(request):
        messages.append(request.json)
        return Response()

    with serving(receive) as url:
        Path("webhook-url").write_text(url)
        yield messages


def fill_cluster(kube, nodes, config_map):
    """`nodes` has each one's labels and annotations, and `config_map` its metadata and data."""
    namespaces = kube.call("GET", "/api/v1/namespaces")["items"]
    if "upgrade" not in [namespace["metadata"]["name"] for namespace in namespaces]:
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


def read_plain(file):
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def replace_folder_name(site, old, new):
    """Replace the name of a folder in every record of the site's store that has it."""
    old, new = str(old).encode(), str(new).encode()
    for file in filter(Path.is_file, (site / "store").rglob("*")):
        if old in (content := read_plain(file)):
            content = content.replace(old, new)
            file.write_bytes(gzip.compress(content, mtime=0) if file.suffix == ".gz" else content)


def _use_what_every_release_has(command):
    """Leave two adoptions, a pin, a suspension, a hold and a request."""
    wire("cloud", a="n[1-4]", b="n[5-8]")
    for first, second in (("n[1-4]", "n[5-8]"), ("n[1-3]", "n[4-8]"), ("n[1-2,8]", "n[3-7]")):
        wire("fabric", a=first, b=second)
        command.run("apply")
    command.run("rollback", "--target=pinned")
    command.run("unpublish", "--target=suspended")
    wire("cloud", a="n[1-2]")
    command.run("apply", status=1)
    with running_serve("serve", "-c", "server.yaml", env=command.env) as server:
        key = server.generate(REQUEST)
        status, text = server.result(key)
    assert status == 200, text
    Path("request.json").write_text(json.dumps({"uid": key, "result": text}, indent=1) + "\n")


def _use_the_second_release(command):
    """Also leave a pause, a cable fault, notices, a pending force and another's records."""
    write_scan(with_slow_link=False)
    for source in ("fabric", "cloud", "annex"):
        wire(source, a="n[1-4]", b="n[5-8]")
    command.run("apply")
    command.run("apply", "--site=lab", "--target=forced")
    command.run("pause", "--target=paused")
    write_scan(with_slow_link=True)
    wire("annex", a="n[1-2]", unplaced="n[3-8]")
    _use_what_every_release_has(command)
    command.run("apply", "--site=lab", "--target=forced", status=1)
    # The force waits in the store, because the site that publishes this target does not run again.
    command.run("apply", "--force", "--target=forced")
    # The other configuration writes last, which moves the first one's records under `aside`.
    wire("other-fabric", x="m[1-2]", y="m[3-4]")
    command.run("apply", "-c", "other.yaml")
    command.run("pause", "-c", "other.yaml")


def _save_site(release, scratch):
    command, site = released_command(release, scratch / "release"), scratch / "site"
    with (
        running_slurm(site / "slurm", SLURM_NODES[release], ADOPTED_FILE[release]) as slurm,
        running_kube(scratch / "kube") as kube,
        chdir(site),
        running_webhook(),
    ):
        os.environ.update(slurm.env, KUBECONFIG=str(kube.kubeconfig))
        os.environ["FABRICMAP_CONFIG"] = "config.yaml"
        hand_kept = {"metadata": {"name": "slurm"}, "data": {"topology.conf": FLAT_FILE}}
        fill_cluster(kube, {name: {} for name in NODES}, hand_kept)
        write_configs(release)
        use = _use_what_every_release_has if release == FIRST_RELEASE else _use_the_second_release
        use(command)
        Path("cluster.json").write_text(json.dumps(cluster_contents(kube), indent=1) + "\n")
    saved = SAVED / release
    shutil.rmtree(saved, ignore_errors=True)
    left_out = (".*", "*-lock", "config.yaml", "server.yaml", "other.yaml", "webhook-url")
    shutil.copytree(site, saved, ignore=shutil.ignore_patterns("slurm", *left_out))
    (saved / "slurm").mkdir()
    for file in slurm.folder.glob("topology.conf*"):
        if not file.name.endswith("-lock"):
            shutil.copy(file, saved / "slurm")
    replace_folder_name(saved, site, SITE_FOLDER)
    for file in filter(Path.is_file, saved.rglob("*")):
        for folder in (scratch, PROJECT):
            assert str(folder).encode() not in read_plain(file), f"{file} names {folder}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _save_site(sys.argv[1], Path(temporary).resolve())
