import json

import pytest

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.params import Need
from fabricmap.plugin.accelerator import add_domains
from fabricmap.plugin.accelerator.nvidia_smi import NO_CLUSTER, clique_of
from fabricmap.plugin.accelerator.params import ANNOTATION, AcceleratorParams
from tests.graph.shapes import domains, found
from tests.providers.cabling import TOOLS
from tests.rigs.ssh_hosts import running_hosts, write_program

UUID = "7e0f2b14-93c6-4d58-a1f7-5b2c8d9e0a33"
LABEL = {"source": "kubernetes-label", "kubernetesLabel": {"key": "example.com/clique"}}


def add(hosts, **params):
    graph = Graph.of(Instance(host, domain="own", subdomain="rack") for host in expand(hosts))
    return add_domains(graph, AcceleratorParams.parse(params), Context())


@pytest.mark.fault("A19", "B20", "C10")
@pytest.mark.parametrize(
    ("rows", "clique"),
    [
        (f"{UUID}, 7\n{UUID}, 7\n", f"{UUID}.7"),
        (f"Welcome\r\n  {UUID.upper()} ,32766 \r\n", f"{UUID}.32766"),
        (f"{NO_CLUSTER}, 0", ""),
        ("N/A, N/A\n[N/A], [N/A]", ""),
        (f"{UUID}, [N/A]", ""),
    ],
)
def test_rows_give_one_clique(rows, clique):
    assert clique_of(rows) == clique


@pytest.mark.fault("B20")
@pytest.mark.parametrize("rows", ["", f"{UUID}, 1\n{UUID}, 2", f"{UUID}, 1\nN/A, N/A", UUID[:20]])
def test_missing_damaged_or_conflicting_rows_are_refused(rows):
    with pytest.raises(BadInput):
        clique_of(rows)


@pytest.mark.fault("B19", "B20", "B35")
def test_saved_rows_replace_the_providers_domains(write):
    saved = (
        f"admin@head:~$ pdsh -a nvidia-smi\nn[1-2]: {UUID}, 1\nN3.lab: {UUID}, 2\nn4: {UUID}, 1\n"
        f"pdsh@head: n5: ssh exited with exit code 255\nn4: {UUID}, 2\nother: {UUID}, 1\n"
    )
    graph = add("n[1-5]", source="nvidia-smi", input=write("cliques", saved))
    assert domains(graph) == {"n1": f"{UUID}.1", "n2": f"{UUID}.1", "n3": f"{UUID}.2"}
    assert not any(each.subdomain for each in graph.instances)
    assert found(graph) == [
        ("no-clique", "n4"),
        ("unanswered", "n5"),
        ("unknown", "other"),
        ("unread", ""),
    ]


def report(cluster, clique):
    """Returns `nvidia-smi -q` for two GPUs, cut to a few of its sections."""
    fabric = (
        "    Fabric\n        State                             : Completed\n"
        f"        CliqueId                          : {clique}\n"
        f"        ClusterUUID                       : {cluster}\n"
        "        Health\n            Bandwidth                     : Full\n"
    )
    gpus = (
        f"GPU 0000000{n}:01:00.0\n    Product Name                          : NVIDIA GB200\n"
        f"    GPU UUID                              : GPU-{n}{UUID[1:]}\n"
        + (fabric if cluster else "")
        for n in (8, 9)
    )
    top = "Timestamp                                 : Tue Jan  6 10:00:00 2026\n"
    return f"\n==============NVSMI LOG==============\n\n{top}{''.join(gpus)}"


REPORTS = {
    "n1": report(UUID, 1),
    "n2": report(UUID, 2),
    "n3": report(NO_CLUSTER, 0),
    "n4": report("", 0),
}


@pytest.mark.fault("E25")
@pytest.mark.parametrize("tool", TOOLS)
def test_the_whole_report_gives_what_the_query_does(write, tool):
    saved = "".join(TOOLS[tool](host, text) for host, text in REPORTS.items())
    graph = add("n[1-4]", source="nvidia-smi", input=write("reports", saved))
    assert (domains(graph), graph.findings) == ({"n1": f"{UUID}.1", "n2": f"{UUID}.2"}, ())


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "holds no line"),
        (f"{UUID}, 1\n", "line 1: expected `HOST: UUID, CLIQUE`"),
        (f"n1: {UUID}, 1\nn2: {UUID[:20]}", "line 2: expected"),
        (f"n[1-999999999]: {UUID}, 1\n", "line 1: .* over the limit"),
        (f"other: {UUID}, 1\n", "names none of the source's hosts"),
    ],
)
def test_unusable_saved_rows_are_refused(write, saved, message):
    with pytest.raises(BadInput, match=message):
        add("n[1-2]", source="nvidia-smi", input=write("cliques", saved))


@pytest.mark.parametrize("params", [{}, {"source": " None "}])
def test_none_takes_domains_away(params):
    assert domains(add("n1", **params)) == {}


@pytest.mark.fault("A17", "A19")
def test_hosts_are_asked_over_pdsh(tmp_path, monkeypatch):
    write_program(
        tmp_path / "remote/nvidia-smi",
        f"""[ "$1" = --query-gpu=fabric.clusterUuid,fabric.cliqueId ] || exit 2
        case "$SSH_CLIENT" in
        127.0.0.[12]*) echo "{UUID}, 1";;
        127.0.0.3*) echo "{NO_CLUSTER}, 0";;
        127.0.0.4*) echo "No devices were found"; exit 6;;
        127.0.0.5*) exit 127;;
        *) exit 9;;
        esac""",
    )
    with running_hosts(tmp_path / "hosts", f"{tmp_path}/remote:/usr/bin:/bin") as hosts:
        monkeypatch.setenv("PATH", hosts.path)
        graph = add("n[1-6],dead", source="nvidia-smi")
        with pytest.raises(Permanent, match="no host that answered has a GPU"):
            add("n5", source="nvidia-smi", ssh={})
    assert domains(graph) == {"n1": f"{UUID}.1", "n2": f"{UUID}.1"}
    assert found(graph) == [("unanswered", "dead,n6")]


@pytest.mark.fault("B3", "B33")
def test_nodes_tell_by_label_or_by_the_agents_annotation(kube):
    kube.add_node("n4")
    with pytest.raises(Permanent, match="has a domain in the label example.com/clique"):
        add("n[1-5]", **LABEL)
    with pytest.raises(Transient, match="does the node agent run"):
        add("n[1-5]", source="nvidia-smi", cluster={})
    kube.add_node("n1.lab", labels={"example.com/clique": "a"}, annotations={ANNOTATION: " b.1"})
    kube.add_node("n2", annotations={ANNOTATION: ""})
    kube.add_node("n3", annotations={ANNOTATION: f"{NO_CLUSTER}.0"})
    assert domains(add("n[1-5]", **LABEL)) == {"n1": "a"}
    graph = add("n[1-5]", source="nvidia-smi", cluster={})
    assert (domains(graph), found(graph)) == ({"n1": "b.1"}, [("unanswered", "n4")])


def test_labels_come_from_saved_nodes(write):
    node = {"metadata": {"name": "n1", "labels": {"example.com/clique": "a"}}}
    saved = write("nodes.json", json.dumps({"items": [node]}))
    assert domains(add("n[1-2]", **LABEL, input=saved)) == {"n1": "a"}
    with pytest.raises(BadInput, match="nodes.json: none of the 0 Kubernetes nodes"):
        add("n2", **LABEL, input=saved)


@pytest.mark.parametrize(
    ("params", "needs"),
    [
        ({"source": "none", "cluster": {}}, set()),
        ({"source": "nvidia-smi", "nvidiaSmi": {"gpuOperatorNamespace": "gpu"}}, set()),
        ({"source": "nvidia-smi", "ssh": {"identityFile": "key"}}, {(Need.READ, "key")}),
        ({**LABEL, "input": "nodes", "cluster": {}}, {(Need.READ, "nodes")}),
        (LABEL, {(Need.EXTRA, "k8s"), (Need.RBAC, "/nodes:list")}),
    ],
)
def test_needs_follow_the_source(params, needs):
    assert set(AcceleratorParams.parse(params).needs()) == needs


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"input": "rows"}, "source: Field required"),
        ({"source": "kubernetes-label"}, "needs kubernetesLabel.key"),
        ({"source": "nvidia-smi", "ssh": {}, "cluster": {}}, "one of ssh and cluster"),
    ],
)
def test_incomplete_parameters_are_refused(params, message):
    with pytest.raises(BadInput, match=message):
        AcceleratorParams.parse(params)
