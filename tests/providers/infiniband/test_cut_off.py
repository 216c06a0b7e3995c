"""The real ibnetdiscover, from a port whose leaf has lost its uplinks."""

from contextlib import ExitStack

import pytest

from tests.graph.shapes import found
from tests.rigs.genfabric import two_tiers
from tests.rigs.ibsim import running_ibsim
from tests.rigs.ssh_hosts import running_hosts, write_program

pytestmark = pytest.mark.fault("D3")


def fabric():
    """Three units on two rails, with su1-leaf0 cut off. n1 and n2 are on a storage switch too."""
    built = two_tiers(units=3, hosts=2)
    built.isolate("su1-leaf0")
    storage = built.switch("storage")
    for host in ("n1", "n2"):
        built.adapter(f"{host} mlx5_9", storage)
    return built


BROKEN = fabric()


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    managers = [BROKEN.named[f"n1 mlx5_{port}"] for port in (0, 1, 9)]
    with running_ibsim(tmp_path_factory.mktemp("ibsim"), BROKEN, managers) as running:
        yield running


@pytest.fixture
def site(sim, tmp_path, monkeypatch, stepper):
    """Scans the whole fabric once, and then the broken one, where n1 has these active ports.

    ibsim gives a client one port, so a wrapper attaches each call to the adapter that it names.
    """

    def start(*ports, **params):
        def attach(host, port):
            return f"SIM_HOST={BROKEN.named[f'{host} mlx5_{port}'].id} PATH={sim.path}"

        tools, healthy = tmp_path / "tools", tmp_path / "healthy"
        healthy.write_text(two_tiers(units=3, hosts=2).capture())
        elsewhere = f'case "$SSH_CLIENT" in 127.0.0.5*) {attach("n5", 0)} exec TOOL;; esac\n'
        named = "".join(
            f"mlx5_{port}) {attach('n1', port)} exec ibnetdiscover;; " for port in ports
        )
        write_program(
            tools / "ibnetdiscover",
            f"[ -e {healthy} ] && exec cat {healthy}\n{elsewhere.replace('TOOL', 'ibnetdiscover')}"
            f'case "${{2:-mlx5_{ports[0]}}}" in {named}esac; exit 1',
        )
        write_program(
            tools / "ibstat",
            elsewhere.replace("TOOL", "ibstat")
            + "\n".join(f"{attach('n1', n)} ibstat | sed s/ibsim0/mlx5_{n}/" for n in ports),
        )
        path = f"{tools}:/usr/bin:/bin"
        if "ssh" in params:
            path = stack.enter_context(running_hosts(tmp_path / "hosts", path)).path
        monkeypatch.setenv("PATH", path)
        output = {"topologyConfigPath": str(tmp_path / "out.json")}
        steps = stepper(
            {
                "sources": {
                    "ib": {"provider": "infiniband", "params": {"counters": False, **params}}
                },
                "targets": {"out": {"source": "ib", "engine": "graph", "params": output}},
            }
        )
        assert steps.run().status_code == 200
        healthy.unlink()
        sim.take_calls()
        return steps

    with ExitStack() as stack:
        yield start


def unchanged(steps):
    """The findings, once it is clear that no new graph was made."""
    head = steps.records.head("ib")
    assert head.current.seq == 1
    return found(head)


def test_with_no_other_port_the_discovery_fails_until_it_is_forced(site):
    steps = site(0, 9)
    answer = steps.run()
    assert answer.status_code == 500
    assert "lacks 7 of the 8 known switches" in answer.text and "n[3-6]" in answer.text
    assert unchanged(steps) == []
    assert steps.run(query="?force=true").status_code == 200
    assert found(steps.records.head("ib")) == [("missing", "n[3-6]")]


@pytest.mark.parametrize("ports", [(0, 9, 1), (9, 1)], ids=["cut off", "first port is storage"])
def test_another_port_is_tried(site, ports):
    steps = site(*ports)
    for query in ("", "?force=true"):  # force takes a partial scan only if there is no better
        assert steps.run(query=query).status_code == 200
        assert unchanged(steps) == [("cut-off", "")]


def test_with_no_past_a_first_port_on_storage_does_not_make_the_map(site, fabricmap):
    site(9, 0, 1)
    rendered = fabricmap("render", "--provider", "infiniband", "--engine", "slurm").out
    assert "Nodes=n[5-6]" in rendered and "storage" not in rendered


def test_ports_that_adapters_leaves_out_are_not_tried(site, sim):
    steps = site(0, 1, adapters="mlx5_0")
    assert steps.run().status_code == 500
    assert sim.take_calls().count("ibnetdiscover") == 1


def test_another_host_is_tried(site):
    steps = site(0, ssh=["n1", "n5"])
    assert steps.run().status_code == 200
    assert unchanged(steps) == [("cut-off", "")]
