"""The real ibnetdiscover on simulated fabrics: here, over ssh, and in pods."""

import re
import threading

import pytest

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.plugin.accelerator.domains import ANNOTATION
from fabricmap.plugin.provider import Scope
from fabricmap.providers.infiniband import InfinibandKubernetesProvider, InfinibandProvider
from fabricmap.providers.infiniband.counters import QUERY
from fabricmap.providers.infiniband.params import AGENT_LABELS
from tests.graph.shapes import found, tiers
from tests.providers.cabling import parsed
from tests.rigs.genfabric import UNNAMED, add_unit, two_tiers
from tests.rigs.ibsim import running_ibsim
from tests.rigs.ssh_hosts import running_hosts, write_program
from tests.standins.kubelet import running_kubelet

GROUPS = [["n[1-4]", "n[5-8]"], ["n[1-8]"]]

# Two units with a dead adapter and an unnamed one; m1 and m2 are on a fabric of their own.
FABRIC = two_tiers(rails=3, sharp=True)
FABRIC.cut(FABRIC.named["n2 mlx5_1"])
add_unit(FABRIC, "other", ["m1", "m2"], 1, [])
FABRIC.named["m3 mlx5_0"] = FABRIC.adapter(UNNAMED, FABRIC.named["other-leaf0"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    managers = [FABRIC.named["n1 mlx5_0"], FABRIC.named["m1 mlx5_0"]]
    with running_ibsim(tmp_path_factory.mktemp("ibsim"), FABRIC, managers) as sim:
        yield sim


@pytest.fixture
def sim(running, monkeypatch):
    monkeypatch.setenv("PATH", running.path)
    monkeypatch.setenv("SIM_HOST", FABRIC.named["n1 mlx5_0"].id)
    running.take_calls()
    return running


def provider(kind=InfinibandProvider, **params):
    return kind(kind.Params.parse(params), Context())


def discover(kind=InfinibandProvider, **params):
    return provider(kind, **params).discover(Scope())


@pytest.mark.fault("E25")
@pytest.mark.parametrize("options", [(), ("--line",), ("--additional",)], ids=str)
def test_iblinkinfo_gives_the_places_and_cables_of_ibnetdiscover(sim, options):
    adapters = FABRIC.named["n1 mlx5_0"], FABRIC.named["m1 mlx5_0"]  # Both subnets have LID 1.
    links, scanned = (
        parsed("infiniband", "".join(sim.run(*argv, adapter=at).stdout for at in adapters))
        for argv in (["iblinkinfo", *options], ["ibnetdiscover"])
    )
    assert links == scanned and len(links.instances) == 10
    assert sorted(links.cables.cables) == sorted(scanned.cables.cables)


def test_iblinkinfo_without_the_adapters_lines_is_refused(sim):
    with pytest.raises(BadInput, match=r"line \d+: the far end .* whole output, of every port"):
        parsed("infiniband", sim.run("iblinkinfo", "--switches-only").stdout)


def test_slurm_places_a_job_inside_one_unit(sim, start_slurm, fabricmap):
    slurm = start_slurm("n[2-8]")  # so the first four nodes span both units
    apply = [
        *("apply", "--provider", "infiniband", "--engine", "slurm"),
        *("--set", f"engine.topologyConfigPath={slurm.topology_file}"),
        *("--set", "engine.reconfigure=true", "--set", "engine.adopt=true"),
    ]
    job = ("sbatch", "--test-only", "-N4", "--wrap", "true")
    assert "on nodes n[2-5]" in slurm.run(*job)

    first = fabricmap(*apply)
    assert first.status == 0, first.err
    assert "on nodes n[5-8]" in slurm.run(*job)
    leaves = re.findall(r"Level=0 .*Nodes=(\S+)", slurm.run("scontrol", "show", "topology"))
    assert (leaves, slurm.reconfigures()) == (["n[2-4]", "n[5-8]"], 1)

    written = slurm.topology_file.stat()
    assert fabricmap(*apply).status == 0
    again = slurm.topology_file.stat()
    assert (again.st_ino, again.st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert (slurm.reconfigures(), sim.take_calls()) == (
        1,
        ["ibnetdiscover", "ibstat", " ".join(QUERY), "ibnetdiscover", " ".join(QUERY)],
    )


@pytest.mark.fault("A9", "C23")
@pytest.mark.parametrize("flags", [["-g"], ["--full"], ["-p"], ["-p", "-s"], ["-g", "-m"]])
def test_every_form_gives_the_same_graph(sim, flags):
    out = sim.run("ibnetdiscover", *flags).stdout.replace("4x SDR", "4x ???")
    graph = provider().parse(Text("saved", out))
    assert graph == discover()
    assert (tiers(graph), graph.findings) == (GROUPS, ())
    with pytest.raises(BadInput, match="cut short"):
        provider().parse(Text("saved", out[: len(out) * 9 // 10]))


def test_a_map_of_node_guids_serves_the_port_list(sim, write):
    out = sim.run("ibnetdiscover", "-p", adapter=FABRIC.named["m1 mlx5_0"]).stdout
    names = write("map", f"{FABRIC.named['m3 mlx5_0'].id} m3")
    assert tiers(provider(nodeNameMap=names).parse(Text("saved", out))) == [["m[1-3]"]]


def test_a_list_of_nodes_is_refused(sim):
    with pytest.raises(BadInput, match="lists no cables"):
        provider().parse(Text("saved", sim.run("ibnetdiscover", "-l").stdout))


def test_the_choice_of_adapter(sim):
    assert tiers(discover(adapters=["ibsim0", "ibsim0:1"])) == GROUPS
    assert sim.take_calls() == ["ibnetdiscover -C ibsim0", "ibnetdiscover -C ibsim0 -P 1"]
    assert tiers(discover(switchSelector={"include": ["su2"]}))[0] == ["n[5-8]"]
    assert sim.take_calls() == ["ibstat", "ibnetdiscover -C ibsim0 -P 1"]
    with pytest.raises(Transient, match="from this machine: .*can't open UMAD port.*root's rights"):
        discover(adapters="absent0")


@pytest.mark.fault("D42")
@pytest.mark.parametrize("opens", [False, True])
def test_a_scan_that_chose_an_ethernet_port_goes_on_to_infiniband(
    sim, tmp_path, monkeypatch, opens
):
    """ibsim has one port and no Ethernet, so scripts add the adapters before it."""
    others = "".join(
        f"CA '{name}'\n\tPort 1:\n\t\tState: Active\n\t\tPort GUID: 0x1\n\t\tLink layer: {layer}\n"
        for name, layer in [("roce0", "Ethernet"), ("plane0", "InfiniBand")]
    )
    error = "discover failed" if opens else "cannot open UMAD port"
    write_program(tmp_path / "ibstat", f'printf "{others}"; PATH={sim.path} exec ibstat')
    write_program(
        tmp_path / "ibnetdiscover",
        f'echo "$2" >>{tmp_path}/tried\n'
        f'[ "$2" = ibsim0 ] && PATH={sim.path} exec ibnetdiscover "$@"\n'
        f"echo {error} >&2; exit 255",
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{sim.path}")
    if opens:  # a fabric that fails is not replaced by the next, which may be for storage
        with pytest.raises(Transient, match="-C plane0 -P 1 exited with 1: discover failed"):
            discover()
    else:
        assert tiers(discover()) == GROUPS
        assert (tmp_path / "tried").read_text().splitlines() == ["", "plane0", "ibsim0"]


def test_sudo_is_asked_not_to_prompt(sim, tmp_path, monkeypatch):
    write_program(tmp_path / "sudo", '[ "$1" = -n ] && shift && exec "$@" --full')
    monkeypatch.setenv("PATH", f"{tmp_path}:{sim.path}")
    assert tiers(discover(sudo=True)) == GROUPS
    assert sim.take_calls() == ["ibnetdiscover --full", "ibstat"]


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        ("exit 127", Permanent, "it comes with infiniband-diags"),
        ("exec sleep 60", Transient, "ibnetdiscover: .* did not finish in 1 s"),
        ("head -c 3000 whole", Transient, "cut short"),
    ],
)
def test_a_failed_run_is_a_failed_discovery(tmp_path, monkeypatch, script, error, message):
    (tmp_path / "whole").write_text(FABRIC.capture())
    write_program(tmp_path / "ibnetdiscover", f"cd {tmp_path}; {script}")
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    with pytest.raises(error, match=message):
        discover(timeout="1s" if "sleep" in script else "1m")


def test_the_tools_warnings_are_a_finding(sim, monkeypatch):
    monkeypatch.delenv("SIM_HOST")  # ibsim then warns of where it attached the client
    (finding,) = discover().findings
    assert finding.kind == "incomplete" and "It warned: ibwarn: sim_connect" in finding.message


@pytest.mark.fault("B21")
def test_over_ssh_the_next_host_is_tried_and_each_fabric_is_scanned_once(
    sim, tmp_path, monkeypatch
):
    here, there = (FABRIC.named[f"{host} mlx5_0"].id for host in ("n1", "m1"))
    for tool in ("ibnetdiscover", "ibstat"):
        write_program(
            tmp_path / "remote" / tool,
            f'case "$SSH_CLIENT" in 127.0.0.9*) host={there};; *) host={here};; esac\n'
            f'SIM_HOST=$host PATH={sim.path} exec {tool} "$@"',
        )
    with running_hosts(tmp_path / "hosts", f"{tmp_path}/remote:/usr/bin:/bin") as hosts:
        assert tiers(discover(ssh=hosts.sshd.params)) == GROUPS
        with pytest.raises(Transient, match="ibnetdiscover -C absent0 exited with 1"):
            discover(ssh=hosts.sshd.params, adapters="absent0")
        monkeypatch.setenv("PATH", hosts.path)
        sim.take_calls()
        graph = discover(ssh=["dead", "n1", "n2", "127.0.0.1", "n9"])
        with pytest.raises(Transient, match=r"from dead1: .*\(1 more hosts failed too\)"):
            discover(ssh=["dead1", "dead2"])
    assert tiers(graph) == [["m[1-2]", *GROUPS[0]], GROUPS[1]]
    assert found(graph) == [("unnamed", ""), ("unscanned", "dead")]
    assert sim.take_calls() == ["ibnetdiscover", *["ibstat"] * 3, "ibnetdiscover"]


@pytest.fixture
def kubelet(kube, sim, tmp_path, monkeypatch):
    """Pod `agent-HOST` sees the fabric from that host. Pods `broken` and `hung` are as named."""
    finished = threading.Event()

    def run(pod, container, argv):
        assert container == "main"
        if pod == "hung":
            finished.wait()
        if not pod.startswith("agent-"):
            return 1, "", "no device"
        done = sim.run(*argv, adapter=FABRIC.named[f"{pod.removeprefix('agent-')} mlx5_0"])
        return done.returncode, done.stdout, done.stderr

    monkeypatch.setenv("POD_NAMESPACE", "default")
    with running_kubelet(tmp_path, kube, run) as kubelet:
        yield kubelet
        finished.set()


@pytest.mark.fault("B16", "B21")
def test_one_agent_pod_scans_each_fabric(sim, kubelet):
    kubelet.add_pod("broken", "a", labels=AGENT_LABELS)
    kubelet.add_pod("hung", "b", labels=AGENT_LABELS)
    kubelet.add_pod("agent-n3", "c", labels=AGENT_LABELS, phase="Failed")
    kubelet.add_pod("agent-n4", "d", labels={"app": "other"})
    for host in ("m1", "m2", "m3", "n1"):
        kubelet.add_pod(f"agent-{host}", f"{host}.lab", labels=AGENT_LABELS)
    graph = discover(InfinibandKubernetesProvider, timeout="8s")
    assert tiers(graph) == [["m[1-2],m3.lab", *GROUPS[0]], GROUPS[1]]
    assert found(graph) == [("unscanned", "a,b")]
    assert sim.take_calls() == ["ibnetdiscover", *["ibstat"] * 3, "ibnetdiscover"]


def test_selected_nodes_get_labels_with_the_agents_cliques(kube, kubelet, fabricmap):
    kubelet.add_pod("agent-m1", "m1", labels=AGENT_LABELS)
    kubelet.add_pod("agent-n1", "n1", labels=AGENT_LABELS, node_labels={"gpu": "h"})
    kube.add_node("n5", labels={"gpu": "h"}, annotations={ANNOTATION: "uuid.7"})
    kube.add_node("n6")
    result = fabricmap(
        *("apply", "--provider", "infiniband-k8s", "--engine", "k8s"),
        *("--set", "provider.nodeSelector={gpu: h}"),
        *("--set", "provider.accelerator={source: nvidia-smi}"),
    )
    assert result.status == 0, result.err
    labels = kube.labels()
    assert (labels["m1"], labels["n6"]) == ({}, {})
    assert labels["n5"] == {
        "gpu": "h",
        "fabric.topograph.run/tier-0": FABRIC.named["su2-leaf0"].id,
        "fabric.topograph.run/tier-1": FABRIC.named["spine1"].id,
        "accelerator.topograph.run/domain": "uuid.7",
    }


@pytest.mark.fault("B33")
def test_no_agent_no_right_or_no_namespace_is_named(kube, monkeypatch):
    with pytest.raises(
        Transient, match="no pod with .*fabricmap-agent runs in namespace 'default'"
    ):
        discover(InfinibandKubernetesProvider, namespace="default")
    with pytest.raises(Permanent, match="missing RBAC permission to list pods"):
        discover(InfinibandKubernetesProvider, namespace="default", cluster={"context": "app"})
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    with pytest.raises(BadInput, match="needs `namespace`"):
        discover(InfinibandKubernetesProvider)


def test_rights_are_cut_to_the_agents_namespace(monkeypatch):
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    always = {(Need.EXTRA, "k8s"), (Need.AGENT, "infiniband")}
    assert set(InfinibandKubernetesProvider.Params.parse({}).needs()) == always
    needs = set(InfinibandKubernetesProvider.Params.parse({"namespace": "ib"}).needs())
    rules = ["ib:/pods:list", "ib:/pods/exec:get", "ib:/pods/exec:create"]
    assert needs == {*always, *((Need.RBAC, rule) for rule in rules)}
