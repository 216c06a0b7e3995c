"""The engine on a real kube-apiserver, with its output loaded by a real slurmctld."""

import itertools
import json
import re

import pytest
import yaml

from fabricmap.backends.context import Context
from fabricmap.engines.slinky import SlinkyEngine
from fabricmap.engines.slurm.reading import read_file, read_loaded
from fabricmap.errors import BadInput, Permanent
from fabricmap.graph import Graph, Instance
from tests.engines.slurm.support import BLOCK, FLAT, TREE, Target, graph_of, lines, row
from tests.rigs import PROJECT, wait_for
from tests.rigs.rbac import rbac_objects
from tests.standins.kubelet import running_kubelet

SPEC = "topology.slinky.slurm.net/spec"
NODESET = "nodeset.slinky.slurm.net/"
RACKS = "k[1-2] l1<s1<core x", "k[3-4] l2<s2<core y"
GRAPH = graph_of(*RACKS)
DYNAMIC = {"useDynamicNodes": True}
SKELETON = DYNAMIC | {"configUpdateMode": "skeleton-only"}
EVERY = {"matchLabels": {"app": "slurmd"}}
TWO = {
    "fabric": {"plugin": TREE, "podSelector": EVERY, "clusterDefault": True},
    "nvlink": {"plugin": BLOCK, "podSelector": EVERY},
    "plain": {"plugin": FLAT},
}
_numbers = itertools.count()


def slinky(namespace="slurm", **params):
    key = "topology.yaml" if "topologies" in params else "topology.conf"
    needed = {"podSelector": EVERY, "topologyConfigmapName": "slurm", "topologyConfigPath": key}
    parsed = SlinkyEngine.Params.parse({"namespace": namespace} | needed | params)
    return SlinkyEngine(parsed, Context())


class Site:
    """A namespace of its own, in which Slurm node `wN` runs on Node `kN`."""

    def __init__(self, kube):
        self.kube, self.namespace = kube, f"slinky{next(_numbers)}"
        self.api = f"/api/v1/namespaces/{self.namespace}"
        kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        kube.call("POST", f"{self.api}/serviceaccounts", {"metadata": {"name": "default"}})
        for number in range(1, 5):
            kube.add_node(f"k{number}")
            self.add_pod(f"w{number}", f"k{number}")

    def target(self, **params):
        return Target(slinky(self.namespace, **params))

    def add_pod(self, name, node, *, ready=True, labels=None, **spec):
        spec = {"hostname": name, "containers": [{"name": "c", "image": "none"}]} | spec
        metadata = {"name": name, "labels": {"app": "slurmd"} | (labels or {})}
        pod = {"metadata": metadata, "spec": spec | {"nodeName": node}}
        self.kube.call("POST", f"{self.api}/pods", pod)
        if ready:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.kube.call("PATCH", f"{self.api}/pods/{name}/status", {"status": status})

    def delete_pod(self, name):
        self.kube.call("DELETE", f"{self.api}/pods/{name}?gracePeriodSeconds=0")

    def patch_node(self, name, **metadata):
        self.kube.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": metadata})

    def add_config_map(self, data, **annotations):
        metadata = {"name": "slurm", "annotations": annotations}
        self.kube.call("POST", f"{self.api}/configmaps", {"metadata": metadata, "data": data})

    def config_map(self):
        return self.kube.call("GET", f"{self.api}/configmaps/slurm")

    def file(self, key="topology.conf"):
        return self.config_map()["data"][key]

    def specs(self):
        nodes = [node["metadata"] for node in self.kube.call("GET", "/api/v1/nodes")["items"]]
        return {
            n["name"]: n["annotations"][SPEC] for n in nodes if SPEC in n.get("annotations", {})
        }

    def versions(self):
        items = [self.config_map(), *self.kube.call("GET", "/api/v1/nodes")["items"]]
        return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in items}

    def written_since(self, versions):
        return {name for name, version in self.versions().items() if version != versions[name]}


@pytest.fixture
def site(kube):
    return Site(kube)


def test_one_key_is_written_once_and_the_rest_survives(site):
    site.add_config_map({"gres.conf": "AutoDetect=nvml"}, owner="helm")
    target = site.target(plugin=BLOCK)
    target.publish(GRAPH)
    assert row(site.file()) == "block001=w[1-2] block002=w[3-4] 2,4"
    annotations = site.config_map()["metadata"]["annotations"]
    assert (annotations["owner"], annotations["topograph.run/block-sizes"]) == ("helm", "2,4")

    before = site.versions()
    target.publish(GRAPH)
    assert site.written_since(before) == set()

    target.unpublish()
    assert row(site.file()) == "no-topology=w[1-4] 4"
    assert site.config_map()["metadata"]["annotations"] == {"owner": "helm"}
    assert site.file("gres.conf") == "AutoDetect=nvml"


@pytest.mark.fault("B12", "C7", "C15", "C17")
@pytest.mark.parametrize("mode", [DYNAMIC, SKELETON], ids=["whole", "skeleton"])
@pytest.mark.parametrize(
    "shape", [{}, {"plugin": BLOCK}, {"topologies": TWO}], ids=["tree", "block", "yaml"]
)
def test_slurm_loads_the_file_and_accepts_every_annotation(site, start_slurm, mode, shape):
    for number in 5, 6:
        site.kube.add_node(f"k{number}")
        site.add_pod(f"w{number}", f"k{number}")
    # Mixed depth, a domain over two leaves, NVLink on only some nodes, and a node with no place.
    graph = graph_of("k[1-2] l:1<s<core x", "k3 l2<s<core y", "k4 l3<core y", "k5 island")
    target = site.target(**mode, **shape)
    stages = target.plan(graph).stages
    assert [{write.resource.kind for write in stage} for stage in stages] == [
        {"ConfigMap"},
        {"Node"},
    ]
    wanted = target.publish(graph).output.topologies
    specs = site.specs()
    # Without a file all nodes could share a job, so a tree gets one root.
    assert ("k6" in specs) == ("plugin" not in shape)
    assert shape or specs["k3"] == "default:fabricmap-root:core:s:l2"

    key = target.engine.params.topology_config_path
    slurm = start_slurm("w[1-6]", site.file(key), name=key)
    for host, spec in specs.items():
        slurm.run("scontrol", "update", f"NodeName=w{host[1:]}", f"Topology={spec}")
    for name, topology in wanted.items():
        loaded = read_loaded(name, slurm.run("scontrol", "show", "topology", name)).places
        placed = {node: place for node, place in topology.places.items() if node != "w6"}
        assert placed == {node: place for node, place in loaded.items() if node != "w6"}


@pytest.mark.fault("A12")
def test_a_move_under_a_skeleton_changes_only_those_nodes(site):
    target = site.target(**SKELETON)
    target.publish(GRAPH)
    assert lines(site.file()) == ["SwitchName=core"]
    before = site.versions()
    target.publish(graph_of("k[1-2] l1<s2<core", RACKS[1]))
    assert site.written_since(before) == {"k1", "k2"}
    assert site.specs()["k1"] == "default:core:s2:l1"


@pytest.mark.fault("A20")
@pytest.mark.parametrize("shape", [{"plugin": BLOCK}, {}], ids=["block", "tree"])
def test_a_new_rack_renames_nothing_under_a_skeleton(site, shape):
    target = site.target(**SKELETON, **shape)
    target.publish(graph_of(*RACKS, switch_names={"l1": "switch.1.1", "l2": "switch.1.2"}))
    before = site.specs()
    site.kube.add_node("k0")
    site.add_pod("w0", "k0")
    names = {"l0": "switch.1.1", "l1": "switch.1.2", "l2": "switch.1.3"}
    target.publish(graph_of("k0 l0<s1<core a", *RACKS, switch_names=names))
    after = site.specs()
    assert after.pop("k0") not in before.values() and after == before


@pytest.mark.fault("B14", "B15")
def test_names_follow_the_operators_rules(site):
    hosts = ["a.example.com", "b.example.com", "c.example.com", "d", "e", "f", "g", "idle"]
    for host in hosts:
        site.kube.add_node(host)
    site.patch_node("c.example.com", annotations={f"{NODESET}hostname-override": "chosen"})
    stateful, daemon = ({f"{NODESET}scaling-mode": mode} for mode in ("StatefulSet", "DaemonSet"))
    site.add_pod("p0", hosts[0], labels=stateful, hostNetwork=True)
    site.add_pod("p1", hosts[1], labels=daemon, hostname=None, hostNetwork=True)
    site.add_pod("p2", hosts[2], labels=daemon, hostname=None)
    site.add_pod("p3", "d", labels=stateful, hostname=None)
    site.add_pod("p4", "e", labels={"slurm.node.name": "labelled"})
    site.add_pod("nameless", "f", hostname=None)
    site.add_pod("pending", "g", ready=False)
    result = site.target().publish(graph_of(f"{','.join(hosts)} odd", *RACKS))
    assert "SwitchName=odd Nodes=a.example.com,b,chosen,labelled,p3\n" in site.file()
    assert [finding.nodes for finding in result.findings if finding.nodes] == [("nameless",)]


def test_a_pod_is_placed_by_its_node_and_not_by_its_name(site):
    site.delete_pod("w1")
    site.add_pod("k3", "k1")
    assert site.target().publish(GRAPH).output.placed["k3"].id == "i-k1"


@pytest.mark.fault("C3")
@pytest.mark.parametrize("params", [{}, SKELETON | {"topologies": TWO}], ids=["file", "skeleton"])
def test_a_rolling_restart_writes_nothing(site, params):
    target = site.target(**params)
    target.publish(GRAPH)
    before = site.versions()
    for number in range(1, 5):
        site.delete_pod(f"w{number}")
        assert not target.publish(GRAPH).hold
    for number in range(1, 5):
        site.add_pod(f"w{number}", f"k{number}", ready=number % 2)
        target.publish(GRAPH)
    assert site.written_since(before) == set()


def test_nodes_that_are_gone_for_good_lose_their_place_and_annotation(site):
    site.kube.add_node("theirs", annotations={SPEC: "other:cluster"})
    target = site.target(**DYNAMIC)
    target.publish(GRAPH)
    site.delete_pod("w1")
    site.delete_pod("w2")
    site.kube.call("DELETE", "/api/v1/nodes/k2")
    target.publish(GRAPH)
    assert "SwitchName=l1 Nodes=w1\n" in site.file() and "k1" in site.specs()

    target.engine = slinky(site.namespace, podGracePeriod="0s", **DYNAMIC)
    target.publish(GRAPH)
    assert "l1" not in site.file() and set(site.specs()) == {"k3", "k4", "theirs"}
    target.unpublish()
    assert site.specs() == {"theirs": "other:cluster"}


def test_a_topology_that_lacks_a_worker_is_held_or_reported(site):
    def tree(**members):
        return site.target(topologies={"t": {"plugin": TREE, "clusterDefault": True} | members})

    tree().publish(GRAPH)
    hold = tree(nodes=["w[1-3]"]).publish(GRAPH).hold
    assert "topology t: 1 node could run no job; the largest job would fall from 4" in hold
    result = tree(nodes=["w[1-3]"]).publish(GRAPH, guard=False)
    assert [finding.nodes for finding in result.findings if finding.kind == "no-jobs"] == [("w4",)]


def test_unpublish_is_held_while_the_adopted_value_lacks_a_worker(site):
    first = "SwitchName=a Nodes=w[1-2]\nSwitchName=b Nodes=w3\nSwitchName=t Switches=a,b\n"
    site.add_config_map({"topology.conf": first})
    target = site.target(adopt=True)
    target.publish(GRAPH)
    assert "could run none are w4" in target.unpublish().hold and site.file() != first


def test_a_large_loss_is_held(site):
    target = site.target(**SKELETON)
    target.publish(GRAPH)
    before = site.versions()
    assert "w[2-4]" in target.publish(graph_of("k1 l1<s1<core")).hold
    assert site.written_since(before) == set()
    target.publish(graph_of("k1 l1<s1<core"), guard=False)
    spacers = "fabricmap-spacer2-fabricmap-root:fabricmap-spacer1-fabricmap-root"
    assert site.specs()["k2"] == f"default:fabricmap-root:{spacers}:no-topology"


@pytest.mark.fault("C17")
def test_mode_none_annotates_only_what_the_file_can_take(site):
    site.add_config_map({"topology.conf": "SwitchName=core\n"})
    before = site.versions()
    target = site.target(**DYNAMIC, configUpdateMode="none")
    result = target.publish(graph_of(RACKS[0], "k[3-4] l2<elsewhere"))
    assert site.written_since(before) == {"k1", "k2"}
    assert [finding.nodes for finding in result.findings] == [("k3", "k4"), (), ("w3", "w4")]


@pytest.mark.fault("D17")
@pytest.mark.parametrize("params", [{}, {"acceleratorDomainSourceLabel": "clique"}])
def test_blocks_can_begin_while_no_gpu_instance_runs(site, params):
    target = site.target(plugin=BLOCK, **params)
    assert not target.publish(graph_of("k[1-4] -")).hold
    assert "BlockName=no-topology Nodes=w[1-4]" in site.file()


@pytest.mark.fault("B3", "B35")
def test_a_nodes_own_domain_label_wins(site):
    target = site.target(plugin=BLOCK, acceleratorDomainSourceLabel="clique")
    with pytest.raises(BadInput, match="has the label clique"):
        target.plan(graph_of("k[1-4] l"))
    for host in "k2", "k3":
        site.patch_node(host, labels={"clique": "c"})
    target.publish(GRAPH)
    assert row(site.file()) == "block002=w1 block001=w[2-3] block003=w4 1,2,4"


def test_topographs_key_is_taken_over_and_anothers_needs_adopt(site):
    theirs = "BlockName=block002 Nodes=w[1-2]\nBlockName=block001 Nodes=w[3-4]\nBlockSizes=2,4\n"
    site.add_config_map({"topology.conf": theirs})
    moved = graph_of("k[1-3] l1 x", "k4 l2 y")
    assert "`adopt: true`" in site.target(plugin=BLOCK).publish(moved).hold
    adopting = site.target(plugin=BLOCK, adopt=True)
    adopting.publish(moved)
    adopting.unpublish()
    assert site.file() == theirs

    mark = {"metadata": {"annotations": {"topograph.run/topology-managed-by": "topograph"}}}
    site.kube.call("PATCH", f"{site.api}/configmaps/slurm", mark)
    assert site.target(plugin=BLOCK).plan(GRAPH).changes == ()
    site.target(plugin=BLOCK).publish(moved)
    assert row(site.file()) == "block002=w[1-3] block001=w4 2,4"


def test_topographs_skeleton_and_annotations_are_taken_over_without_a_change(site):
    text = "BlockName=block001\nBlockName=block002\nBlockSizes=2,4\n"
    site.add_config_map(
        {"topology.conf": text}, **{"topograph.run/topology-managed-by": "topograph"}
    )
    for host, block in zip(("k1", "k2", "k3", "k4"), "2211", strict=True):
        site.patch_node(host, annotations={SPEC: f"default:block00{block}"})
    assert site.target(plugin=BLOCK, **SKELETON).plan(GRAPH).changes == ()


@pytest.mark.fault("B13", "B16", "C16")
def test_slurm_is_asked_in_a_running_pod_under_the_stated_rights(site, start_slurm, tmp_path):
    extra = "PartitionName=gpu Nodes=w[1-3]\nPartitionName=empty"
    first = "- topology: gpu\n  flat: true\n- topology: empty\n  flat: true\n"
    slurm = start_slurm("w[1-4]", first, name="topology.yaml", SLURM_EXTRA=extra)
    asked = []

    def run(pod, container, argv):
        asked.append(pod)
        return (1, "", "no answer") if pod == "z-controller" else (0, slurm.run(*argv), "")

    topologies = {name: {"plugin": TREE, "partition": name} for name in ("gpu", "empty")}
    app = {"kubeconfig": str(site.kube.kubeconfig), "context": "app"}
    target = site.target(topologies=topologies, checkLoaded=True, cluster=app, **DYNAMIC)
    with pytest.raises(Permanent, match="configmaps"):
        target.publish(GRAPH)
    subject = {"kind": "User", "name": "app"}
    grants = rbac_objects(site.namespace, target.engine.params.needs(), [subject])
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": grants})
    site.kube.kubectl("create", "-f", "-", stdin=manifest)
    try:
        with running_kubelet(tmp_path, site.kube, run) as kubelet:
            for name, phase in (
                ("a-login", "Failed"),
                ("b-login", "Running"),
                ("z-controller", "Running"),
            ):
                labels = {"app.kubernetes.io/component": name[2:]}
                kubelet.add_pod(name, "head", labels=labels, namespace=site.namespace, phase=phase)
            wait_for(lambda: _is_allowed(target), "the roles to take effect")
            result = target.publish(GRAPH)
            assert asked[:2] == ["z-controller", "b-login"]
            assert "has not loaded the place of w[1-3]" in result.plan.unused
            written = read_file(site.file("topology.yaml"), yaml=True)
            assert (set(written["gpu"].places), written["empty"].plugin) == (
                {"w1", "w2", "w3"},
                FLAT,
            )

            slurm.topology_file.write_text(site.file("topology.yaml"))
            slurm.run("scontrol", "reconfigure")
            result = target.publish(GRAPH)
            assert (result.findings, result.plan.unused) == ((), "")
            target.unpublish()
    finally:
        site.kube.kubectl("delete", "-f", "-", stdin=manifest)


def _is_allowed(target):
    try:
        return target.plan(GRAPH)
    except Permanent:
        return None


def test_a_missing_namespace_is_named_and_nothing_is_written(site):
    with pytest.raises(BadInput, match="namespace absent has no ready pod"):
        Target(slinky("absent", **DYNAMIC)).publish(GRAPH)
    assert site.specs() == {}


def test_pods_are_found_under_their_slurm_names(site):
    found = site.target().engine.find_workload(f"{site.namespace}:app=slurmd")
    assert found.nodes == ("w1", "w2", "w3", "w4")


def test_the_rendered_manifest_applies_as_it_is(site):
    text = slinky(site.namespace, **DYNAMIC).render(GRAPH, SlinkyEngine.State()).text
    site.kube.kubectl("apply", "-f", "-", stdin=text)
    assert "SwitchName=l1 Nodes=k[1-2]\n" in site.file()
    assert f"# Node k1: {SPEC}=default:core:s1:l1\n" in text


def test_a_file_over_the_config_maps_size_is_refused_with_the_remedy():
    graph = Graph.of(Instance(f"{i}-{'x' * 200}", path=("leaf",)) for i in range(5300))
    with pytest.raises(BadInput, match="configUpdateMode: skeleton-only"):
        slinky().render(graph, SlinkyEngine.State())
    text = slinky(**SKELETON).render(graph, SlinkyEngine.State()).text
    assert lines(yaml.safe_load(text)["data"]["topology.conf"]) == ["SwitchName=leaf"]


def test_rights_follow_the_parameters():
    def rights(**params):
        return {value for need, value in slinky(**params).params.needs() if need == "rbac"}

    reading = {"/nodes:list", "slurm:/pods:list", "slurm:/configmaps:get"}
    assert rights(topologies=TWO) == reading | {
        "slurm:/configmaps:create",
        "slurm:/configmaps:patch",
    }
    assert rights(**DYNAMIC, configUpdateMode="none") == reading | {"/nodes:patch"}


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"podSelector": {}}, "must select the slurmd pods"),
        ({"topologyConfigPath": "/etc/slurm/topology.conf"}, "topologyConfigPath"),
        ({"configUpdateMode": "skeleton"}, "skeleton-only"),
        ({"topologies": {"t": {"plugin": BLOCK}}}, "nodes, podSelector or partition"),
        ({"topologies": {"t": {"plugin": TREE, "nodes": ["a"], "podSelector": EVERY}}}, "not both"),
    ],
)
def test_bad_parameters_are_named(params, problem):
    with pytest.raises(BadInput, match=problem):
        slinky(**params)


@pytest.mark.fault("D45")
def test_the_manuals_seed_loads_and_is_replaced_whenever_helm_writes_it(site, start_slurm):
    page = (PROJECT / "docs/engines/slinky.md").read_text()
    (values,) = re.findall(r"```yaml\n(configFiles:.*?)```", page, re.DOTALL)
    seed = yaml.safe_load(values)["configFiles"]["topology.yaml"]
    assert "fabric" in start_slurm("w1", seed, name="topology.yaml").run(
        "scontrol", "show", "topoconf"
    )
    site.add_config_map({"topology.yaml": seed})
    target = site.target(topologies={"fabric": TWO["fabric"]}, **DYNAMIC)
    for _ in range(2):
        assert target.publish(GRAPH).hold == "" and "l1" in site.file("topology.yaml")
        site.kube.call("PATCH", f"{site.api}/configmaps/slurm", {"data": {"topology.yaml": seed}})


@pytest.mark.fault("D44", "D45")
def test_the_controllers_own_config_map_is_refused_and_not_checking_is_told(site):
    site.add_config_map({})
    assert [each.kind for each in site.target().plan(GRAPH).findings] == ["unchecked"]
    owner = {
        "apiVersion": "slinky.slurm.net/v1beta1",
        "kind": "Controller",
        "name": "s",
        "uid": "1",
    }
    site.kube.call(
        "PATCH", f"{site.api}/configmaps/slurm", {"metadata": {"ownerReferences": [owner]}}
    )
    assert "slurm-config-extra" in site.target().publish(GRAPH).hold
    assert "data" not in site.config_map()
