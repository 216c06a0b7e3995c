"""From errors on a link to no job on it, and back: ibsim, opensm, ibqueryerrors and a scheduler.

Only fabricmap's clock is the test's, so that an hour without errors takes no time.
"""

import os
import time

import pytest

from fabricmap.graph.hostlist import expand
from tests.quarantine.support import add_pod, pod, reserved
from tests.rigs import wait_for
from tests.rigs.genfabric import two_tiers
from tests.rigs.ibsim import running_ibsim

NODES = "n[1-4]"
FABRIC = two_tiers(units=2, hosts=2)


@pytest.fixture(scope="module")
def ibsim(tmp_path_factory):
    with running_ibsim(tmp_path_factory.mktemp("ibsim"), FABRIC, counters=True) as sim:
        yield sim


class Loop:
    """A live source and one target, whose quarantine has the default settings."""

    def __init__(self, ibsim, stepper, monkeypatch, engine, params):
        monkeypatch.setenv("PATH", f"{ibsim.path.partition(':')[0]}:{os.environ['PATH']}")
        target = {"source": "ib", "engine": engine, "params": params | {"quarantine": {}}}
        self._ibsim = ibsim
        self._steps = stepper(
            {"sources": {"ib": {"provider": "infiniband"}}, "targets": {"out": target}}
        )
        self._steps.now = time.time()
        assert self.refresh() == {}

    def refresh(self, after=300):
        self._steps.advance(after)
        self._steps.tick()
        (status,) = self._steps.dispatcher.statuses()
        assert not status.error and not status.stale
        return status.quarantined

    def damage_the_link_of_n2(self):
        self._ibsim.add_errors(FABRIC.named["n2 mlx5_1"], 500)
        (reason,) = self.refresh().values()
        assert reason.startswith("errors: n2 mlx5_1 - su1-leaf1/2 had 500 errors")

    def wait_after_the_repair(self):
        """No more errors come. The fault closes after an hour, and `healthyFor` follows."""
        assert list(self.refresh(after=3000)) == ["n2"]
        assert "has no fault now" in self.refresh(after=700)["n2"]
        assert list(self.refresh(after=1500)) == ["n2"]
        assert self.refresh() == {}


def test_on_slurm(ibsim, start_slurmd, stepper, monkeypatch, tmp_path):
    slurm = start_slurmd(NODES)
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    loop = Loop(ibsim, stepper, monkeypatch, "slurm", params)
    started, go_on, finished, second = (tmp_path / name for name in ("a", "b", "c", "d"))

    def submit(script, *options):
        return slurm.run("sbatch", "--parsable", "-o/dev/null", *options, "--wrap", script).strip()

    def show(job, field):
        return slurm.run("squeue", "--states=all", "-hj", job, f"-o%{field}").strip()

    script = f"touch {started}; until [ -e {go_on} ]; do sleep 0.1; done; srun touch {finished}"
    running = submit(script, "-w", "n2")
    wait_for(started.exists, "the first job to start")

    loop.damage_the_link_of_n2()
    assert reserved(slurm) == "n2" and show(running, "T") == "RUNNING"
    waiting = submit(f"touch {second}", "-w", "n2")
    go_on.touch()
    wait_for(lambda: show(running, "T") == "COMPLETED", "the first job to finish")
    assert finished.exists()
    hosts = slurm.run("srun", "-Q", "-N3-4", "printenv", "SLURMD_NODENAME").split()
    assert sorted(hosts) == ["n1", "n3", "n4"]
    wait_for(lambda: "ReqNodeNotAvail" in show(waiting, "r"), "Slurm to pass the second job over")
    assert not second.exists()

    loop.wait_after_the_repair()
    assert reserved(slurm) == ""
    wait_for(second.exists, "the second job to run on the repaired node")


def test_on_kubernetes(ibsim, kube, stepper, monkeypatch):
    for name in expand(NODES):
        kube.add_node(name)
        kube.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
    loop = Loop(ibsim, stepper, monkeypatch, "k8s", {})

    def node_of(name):
        return pod(kube, name)["spec"].get("nodeName")

    add_pod(kube, "running", "n2")
    wait_for(lambda: node_of("running"), "the first pod to be bound")

    loop.damage_the_link_of_n2()
    add_pod(kube, "waiting", "n2")
    add_pod(kube, "elsewhere", "n3")
    wait_for(lambda: node_of("elsewhere"), "a pod to be bound to a healthy node")
    (refusal,) = wait_for(lambda: pod(kube, "waiting")["status"].get("conditions"), "a refusal")
    assert "untolerated taint" in refusal["message"] and not node_of("waiting")
    assert node_of("running") == "n2"
    # No controller runs here that would evict, so check that the taint could not make one do so.
    (taint,) = kube.call("GET", "/api/v1/nodes/n2")["spec"]["taints"]
    assert taint["effect"] == "NoSchedule"

    loop.wait_after_the_repair()
    assert wait_for(lambda: node_of("waiting"), "the second pod to be bound") == "n2"
