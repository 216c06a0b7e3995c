"""Real lldpd daemons: asked live, saved in every form, and through the node agent."""

import json
import re

import pytest

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.providers.lldp.counters import COMMAND
from tests.graph.shapes import tiers
from tests.providers.cabling import TOOLS, discovered, parsed
from tests.rigs import wait_for
from tests.rigs.lldp import HOSTS, SWITCHES, running_lldp
from tests.rigs.ssh_hosts import write_program

UNITS = ["gpu[11-13]", "gpu[21-23]"]
RAILS = {"interfaceRegex": "^rail"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_lldp(tmp_path_factory.mktemp("lldp")) as fabric:
        yield fabric


@pytest.fixture
def lldp(running, monkeypatch):
    monkeypatch.setenv("PATH", running.path)
    return running


def saved(lldp, devices, form="json0", tool="pdsh"):
    return "".join(TOOLS[tool](d, lldp.on(d, "lldpctl", "-f", form)) for d in expand(devices))


@pytest.mark.fault("C25")
@pytest.mark.parametrize("form", ["json0", "json", "keyvalue", "plain"])
def test_every_form_from_every_tool_gives_the_same_cables(lldp, form):
    live = discovered("lldp", hosts=HOSTS, ssh={}, interfaces=["rail0", "rail1"])
    assert tiers(live) == [UNITS] and len(live.cables.cables) == 12
    for tool in TOOLS:
        text = saved(lldp, HOSTS, form, tool)
        as_typed = "\ufeffadmin@head:~$ pdsh lldpctl\n\n" + text.replace("\n", "\r\n")
        for each in (text, as_typed):
            assert sorted(parsed("lldp-sim", each, **RAILS).cables.cables) == sorted(
                live.cables.cables
            )


@pytest.mark.fault("C25")
def test_json_of_one_neighbour_and_of_none(lldp):
    one = lldp.on("gpu11", "lldpctl", "-f", "json", "rail0")
    none = lldp.on("gpu12", "lldpctl", "-f", "json", "lo")
    graph = parsed("lldp", TOOLS["pdsh"]("gpu11", one) + TOOLS["pdsh"]("gpu12", none))
    assert tiers(graph) == [["gpu11"]] and graph.findings[0].kind == "uncabled"


def test_the_switches_tell_the_spines_and_each_cable_counts_once(lldp):
    live = discovered("lldp-bm", hosts=HOSTS, switchHosts=SWITCHES, ssh={}, **RAILS)
    assert tiers(live) == [UNITS, [HOSTS]] and len(live.cables.cables) == 20
    everything = saved(lldp, f"{HOSTS},{SWITCHES}")
    with pytest.raises(BadInput, match="set the parameter `switches`"):
        parsed("lldp", everything)
    assert tiers(parsed("lldp", everything, switches="leaf|spine")) == tiers(live)


def test_a_host_that_does_not_answer_or_is_cut_short_is_named(lldp):
    live = discovered("lldp", hosts=f"{HOSTS},gpu99", ssh={}, **RAILS)
    cut = parsed("lldp", saved(lldp, HOSTS)[:-200], **RAILS)
    assert [(f.kind, f.nodes) for graph in (live, cut) for f in graph.findings] == [
        ("unanswered", ("gpu99",)),
        ("unanswered", ("gpu23",)),
        ("unread", ()),
    ]
    with pytest.raises(BadInput, match="does not say which device heard"):
        parsed("lldp", lldp.on("gpu11", "lldpctl"))


def test_the_agent_carries_the_neighbours_to_kubernetes(
    lldp, kube, fabricmap, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{tmp_path}:{lldp.path}")
    for host in expand(HOSTS):
        kube.add_node(host)
        write_program(tmp_path / "lldpctl", f'exec {lldp.enter} {host} /usr/sbin/lldpctl "$@"')
        assert fabricmap("agent", "--once", "--lldp", "--node", host).status == 0
    kube.add_node("new")
    graph = discovered("lldp-k8s", railID=0, **RAILS)
    assert tiers(graph) == [UNITS] and graph.findings[0].nodes == ("new",)


def test_from_lldpd_to_a_job_in_one_unit_and_a_pulled_cable(lldp, start_slurm, fabricmap, write):
    slurm = start_slurm("gpu[12-13,21-23]")
    source = {"hosts": HOSTS, "switchHosts": SWITCHES, "ssh": {}, **RAILS}
    target = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    config = write(
        "config.yaml",
        {
            "sources": {"roce": {"provider": "lldp", "params": source}},
            "targets": {"slurm": {"source": "roce", "engine": "slurm", "params": target}},
        },
    )

    def job():
        return re.search(r"on nodes (\S+)", slurm.run("sbatch", "--test-only", "-N3", "--wrap=:"))[
            1
        ]

    def faults_with(state, heard):
        lldp.on("gpu12", "ip", "link", "set", "rail1", state)
        for device, less in (("gpu12", 3), ("leaf-u1-r1", 0)):
            wait_for(
                lambda d=device, n=heard + 3 - less: lldp.on(d, "lldpctl").count("via:") == n,
                "lldpd to notice",
            )
        assert fabricmap("apply", "-c", config).status == 0
        return json.loads(fabricmap("cables", "--json", "-c", config).out)["faults"]

    assert job() == "gpu[12-13,21]"
    assert fabricmap("apply", "-c", config).status == 0
    assert job() == "gpu[21-23]"
    try:
        (fault,) = faults_with("down", 2)
    finally:
        mended = faults_with("up", 3)
    assert (fault["kind"], fault["nodes"], mended) == ("missing-rail", ["gpu12"], [])
    assert "gpu12 rail1 - leaf-u1-r1/swp2s0" in fault["message"]
    assert slurm.reconfigures() == 1


def flap(lldp, switch, ports, times):
    """Take a switch's ports down and up, and wait until their hosts hear the switch again."""
    commands = [f"ip link set {port} {state}" for state in ("down", "up") for port in ports]
    lldp.on(switch, "sh", "-ec", "; ".join(commands * times))
    for host in expand(HOSTS):
        wait_for(lambda: lldp.on(host, "lldpctl", "-f", "keyvalue").count(".via=") == 3, host)  # noqa: B023


def refresher(stepper, **params):
    source = {"provider": "lldp", "params": {"interfaceRegex": "^rail", **params}}
    steps = stepper(
        {"sources": {"eth": source}, "targets": {"out": {"source": "eth", "engine": "graph"}}}
    )

    def refresh(after=300):
        steps.advance(after)
        steps.tick()
        head = steps.records.head("eth")
        assert head.failure is None and not head.findings
        return [f"{fault.kind}: {fault.message}" for fault in head.faults]

    return refresh


def test_a_flapping_link_is_found_and_a_restarting_switch_is_not(lldp, stepper):
    refresh = refresher(stepper, hosts=HOSTS, ssh={})
    assert refresh() == []
    flap(lldp, "leaf-u2-r0", ["swp1s0", "swp2s0", "swp3s0"], 3)
    flap(lldp, "leaf-u1-r1", ["swp2s0"], 3)
    assert refresh() == [
        "flapping: gpu12 rail1 - leaf-u1-r1/swp2s0 went down 3 times within an hour"
    ]
    assert refresh(4000) == []


def test_saved_counters_count_crc_errors_but_not_across_a_reboot(lldp, stepper, write):
    def on_all(*argv):
        outputs = {host: lldp.on(host, *argv) for host in expand(HOSTS)}
        return "".join(f"{h}: {line}\n" for h, out in outputs.items() for line in out.splitlines())

    # A veth pair never has a CRC error, so these are typed into the real output.
    clean, line = (
        on_all("sh", "-c", COMMAND),
        "gpu21: /sys/class/net/rail0/statistics/rx_crc_errors:",
    )
    boot = clean.partition("boot_id:")[2][:36]
    neighbours = write("lldp", on_all("lldpctl", "-f", "json0"))
    refresh = refresher(stepper, input=neighbours, counters={"input": write("counters", clean)})
    assert refresh() == []
    rebooted = clean.replace(boot, boot[::-1])
    write("counters", rebooted.replace(f"{line}0", f"{line}500"))
    assert refresh() == []
    write("counters", rebooted.replace(f"{line}0", f"{line}700"))
    assert refresh() == [
        "errors: gpu21 rail0 - leaf-u2-r0/swp1s0 had 200 errors within an hour; the limit is 120"
    ]
