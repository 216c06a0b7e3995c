"""The guard, before the real slurmctld and kube-apiserver: what it holds, and what it lets by."""

import json
import random
from importlib.metadata import EntryPoint
from typing import ClassVar

import pytest

from fabricmap import plugin, registry
from fabricmap.engines.slurm.reading import read_file
from fabricmap.graph.hostlist import expand
from fabricmap.publishing.guard import DAY
from fabricmap.records import overrides
from tests.engines.kubernetes.support import TIER0
from tests.rigs.slurm import running_slurm

TYPO = "Switchame=typo\n"
FLAT_YAML = "- {topology: mine, cluster_default: true, flat: true}\n"
BLOCK = "topology/block"
POWER_SAVING = "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=9999\n"


class Cloud(plugin.Provider):
    listed: ClassVar[list] = []

    def discover(self, scope):
        return plugin.Graph.of(self.listed, id_pattern="i-.*")


def listing(nodes, generation=0, *, leaf=None, domains=True):
    """Five to a leaf and domain, by the number in the name."""
    return [
        plugin.Instance(
            f"i-{name}-{generation}",
            path=(leaf or f"leaf-{name[0]}{(int(name[1:]) - 1) // 5}", "spine"),
            domain=f"nvl-{name[0]}{(int(name[1:]) - 1) // 5}" if domains else "",
            names=(name,),
        )
        for name in expand(nodes)
    ]


@pytest.fixture
def target(stepper, monkeypatch):
    """Makes a target. Calling that with a listing refreshes it, and returns its hold."""
    entry = EntryPoint("cloud", f"{__name__}:Cloud", "provider")
    monkeypatch.setitem(registry.installed("provider"), "cloud", entry)

    def make(engine, after=None, observes=False, **params):
        out = {"source": "s", "engine": engine, "params": params, "observeOnly": observes}
        steps = stepper(
            {"sources": {"s": {"provider": "cloud", "grace": 0}}, "targets": {"t": out}}
        )
        steps.now = after.steps.now if after else steps.now

        def refresh(instances, force=False):
            monkeypatch.setattr(Cloud, "listed", instances)
            if force:
                overrides.force(steps.records, "t", overrides.Force.for_next_discovery(steps.now))
            steps.tick()
            (status,) = steps.dispatcher.statuses()
            assert not status.error
            return status.hold

        refresh.steps = steps
        return refresh

    return make


@pytest.fixture
def on_slurm(target):
    def make(slurm, after=None, **params):
        path = str(slurm.topology_file)
        return target(
            "slurm", after, topologyConfigPath=path, reconfigure=True, adopt=True, **params
        )

    return make


def placed(slurm, name="default"):
    yaml = slurm.topology_file.suffix == ".yaml"
    topology = read_file(slurm.topology_file.read_text(), yaml=yaml)[name]
    return set(filter(topology.has_place, topology.places))


def boot(slurm, nodes, generation):
    ids = ",".join(f"i-{name}-{generation}" for name in expand(nodes))
    slurm.run("scontrol", "update", f"NodeName={nodes}", f"InstanceId={ids}")


@pytest.mark.fault("D1")
def test_gpu_nodes_are_weighed_apart_from_cpu_nodes(start_slurm, on_slurm):
    slurm = start_slurm("g[1-100],c[1-400]")
    refresh = on_slurm(slurm)
    assert not refresh(listing("g[1-100]"))
    hold = refresh(listing("g1"))
    assert "99 of 100 running nodes" in hold and "g[2-100]" in hold and "--force" in hold
    assert len(placed(slurm)) == 100
    slurm.run("sbatch", "--test-only", "-N500", "--wrap", "true")
    assert refresh(listing("g1")) == hold
    assert not refresh(listing("g1"), force=True)
    assert placed(slurm) == {"g1"}


@pytest.mark.fault("D1")
def test_blocks_that_would_turn_flat_hold_the_whole_plan(start_slurm, on_slurm):
    first = "- topology: fabric\n  cluster_default: true\n  flat: true\n"
    slurm = start_slurm("g[1-10],c[1-90]", first, name="topology.yaml")
    tree = {"plugin": "topology/tree", "partition": "all", "clusterDefault": True}
    refresh = on_slurm(
        slurm, topologies={"fabric": tree, "nvl": {"plugin": BLOCK, "nodes": ["g[1-10]"]}}
    )
    assert not refresh(listing("g[1-10],c[1-89]"))
    before = slurm.topology_file.read_text()
    lost = listing("g[1-10],c[1-90]", domains=False)
    assert "10 of 10 running nodes would lose their topology (nvl)" in refresh(lost)
    assert slurm.topology_file.read_text() == before
    assert not refresh(lost, force=True)
    assert placed(slurm, "nvl") == set()


@pytest.mark.fault("D1")
def test_a_topology_conf_that_would_lose_every_block_is_held(start_slurm, on_slurm):
    slurm = start_slurm("g[1-10]", "BlockName=a Nodes=g[1-5]\nBlockName=b Nodes=g[6-10]\n")
    refresh = on_slurm(slurm, plugin=BLOCK)
    assert not refresh(listing("g[1-10]"))
    lost = listing("g[1-10]", domains=False)
    assert "10 of 10 running nodes" in refresh(lost)
    assert len(placed(slurm)) == 10
    assert not refresh(lost, force=True)
    assert placed(slurm) == set()
    slurm.run("sbatch", "--test-only", "-N10", "--wrap", "true")
    assert not refresh(listing("g[1-10]"))
    assert "BlockSizes=5,10\n" in slurm.topology_file.read_text()


@pytest.mark.fault("D2")
def test_small_losses_add_up_for_a_day(start_slurm, on_slurm):
    slurm = start_slurm("g[1-100]")
    refresh = on_slurm(slurm)
    assert not refresh(listing("g[1-100]")) and not refresh(listing("g[1-80]"))
    assert "10 of 100 running nodes would lose their topology, after 20" in refresh(
        listing("g[1-70]")
    )
    assert len(placed(slurm)) == 80
    refresh.steps.advance(DAY)
    assert not refresh(listing("g[1-70]"))
    assert refresh(listing("g[1-60]"))
    assert not refresh(listing("g[1-60]"), force=True) and not refresh(listing("g[1-50]"))
    assert refresh(listing("g[1-45]"))
    assert not on_slurm(slurm, refresh, commonRoot=True)(listing("g[1-45]"))


@pytest.mark.fault("D2")
def test_leaves_that_collapse_into_one_hold_the_whole_plan(start_slurm, on_slurm):
    slurm = start_slurm("g[1-20]")
    refresh = on_slurm(slurm)
    assert not refresh(listing("g[1-20]"))
    assert not refresh([*listing("g[1-10]", leaf="joined"), *listing("g[11-20]")])
    before = slurm.topology_file.read_text()
    assert "3 of 3 leaves or domains would collapse into one" in refresh(
        listing("g[1-20]", leaf="one")
    )
    assert "2 of 2 leaves" in refresh(listing("g[1-15]", leaf="one")), "beside a loss that is held"
    assert slurm.topology_file.read_text() == before
    assert not refresh(listing("g[1-20]", leaf="one"), force=True)
    assert not refresh(listing("g[1-20]", leaf="renamed"))


@pytest.mark.fault("D2")
def test_a_graph_file_keeps_the_paths_of_instances_that_are_still_listed(target, tmp_path):
    refresh = target("graph", topologyConfigPath=str(tmp_path / "graph.json"))

    def paths():
        records = json.loads((tmp_path / "graph.json").read_text())["instances"]
        return [each["network_layers"] for each in records]

    assert not refresh(listing("g[1-100]")) and not refresh(listing("g[1-10]"))
    before = paths()
    blank = [each._replace(path=()) for each in listing("g[1-10]")]
    assert "10 of 10" in refresh(blank) and "10 of 10" in refresh(blank)
    assert paths() == before
    assert not refresh(blank, force=True)
    assert paths() == [None] * 10


def test_a_loss_stays_held_while_slurm_does_not_read_the_file(start_slurm, on_slurm):
    slurm = start_slurm("g[1-20]")
    refresh = on_slurm(slurm)
    assert not refresh(listing("g[1-20]"))
    other_file = slurm.topology_file.with_suffix(".yaml")
    other_file.write_text(FLAT_YAML)
    slurm.run("scontrol", "reconfigure")
    for _ in range(2):
        assert "is written, not loaded" in refresh(listing("g[1-5]"))
        assert len(placed(slurm)) == 20
    other_file.unlink()
    slurm.run("scontrol", "reconfigure")
    assert "15 of 20 running nodes" in refresh(listing("g[1-5]"))


def test_a_loss_that_began_while_only_observing_is_held(start_slurm, on_slurm):
    slurm = start_slurm("g[1-20]")
    writing = on_slurm(slurm)
    assert not writing(listing("g[1-20]"))
    observing = on_slurm(slurm, writing, observes=True)
    observing(listing("g[1-5]"))
    assert "15 of 20 running nodes" in on_slurm(slurm, observing)(listing("g[1-5]"))
    assert len(placed(slurm)) == 20


@pytest.mark.parametrize("seed", [7, 10, 25])  # these have a hold during a plan without changes
def test_no_mix_of_troubles_lets_a_bad_scan_past_the_guard(start_slurm, on_slurm, seed):
    """Each step begins or ends one trouble. The bad scan lacks 15 of the 20 nodes."""
    slurm, pick, troubles, story = start_slurm("g[1-20]"), random.Random(seed), set(), []
    refresh, file = on_slurm(slurm), slurm.topology_file
    assert not refresh(listing("g[1-20]"))
    kinds = ["bad scan", "bad scan", "observing", "unread", "down", "typo", "paused", "settings"]
    for kind in pick.choices(kinds, k=25):
        troubles ^= {kind}
        begins, steps = kind in troubles, refresh.steps
        story.append(sorted(troubles))
        if kind == "unread" and "typo" not in troubles:
            file.with_suffix(".yaml").unlink(missing_ok=True)
            if begins:
                file.with_suffix(".yaml").write_text(FLAT_YAML)
            slurm.run("scontrol", "reconfigure")
        elif kind == "down":
            state = ["State=DOWN", "Reason=test"] if begins else ["State=IDLE"]
            slurm.run("scontrol", "update", "NodeName=g[6-20]", *state)
        elif kind == "typo":
            file.write_text(file.read_text().replace(TYPO, "") + TYPO * begins)
        elif kind == "paused" and begins:
            overrides.pause(steps.records, "t", steps.now, None)
        elif kind == "paused":
            overrides.unpause(steps.records, "t")
        settings = {"switchNames": "ids"} if "settings" in troubles else {}
        refresh = on_slurm(slurm, refresh, observes="observing" in troubles, **settings)
        refresh(listing("g[1-5]" if "bad scan" in troubles else "g[1-20]"))
        tree = read_file(file.read_text().replace(TYPO, ""), yaml=False)["default"]
        assert sum(map(tree.has_place, tree.places)) == 20, story


@pytest.mark.fault("D47")
def test_powered_down_nodes_do_not_dilute_a_loss(start_slurm, on_slurm):
    slurm = start_slurm("g[1-10]", SLURM_EXTRA=f"{POWER_SAVING}NodeName=c[1-90] State=CLOUD")
    refresh = on_slurm(slurm)
    assert not refresh(listing("g[1-10],c[1-90]"))
    assert len(placed(slurm)) == 100
    assert "5 of 10 running nodes" in refresh(listing("g[1-5],c[1-90]"))


@pytest.mark.parametrize("plugin", ["topology/tree", BLOCK])
def test_a_slurm_fleet_comes_and_goes_unheld(start_slurm, on_slurm, plugin):
    first = "BlockName=a Nodes=g[1-5]\n" if plugin == BLOCK else None
    slurm = start_slurm("g[1-30]", first, SLURM_NODE_STATE="IDLE", SLURM_EXTRA=POWER_SAVING)
    refresh = on_slurm(slurm, plugin=plugin)

    boot(slurm, "g[1-20]", 0)
    assert not refresh(listing("g[1-20]"))
    boot(slurm, "g[21-30]", 0)
    assert not refresh(listing("g[1-30]")), "a new rack"

    fleet = {each.names[0]: each for each in listing("g[1-30]")}
    for batch in ("g[1-10]", "g[11-20]", "g[21-30]"):
        boot(slurm, batch, 1)
        assert not refresh([each for name, each in fleet.items() if name not in expand(batch)])
        fleet |= {each.names[0]: each for each in listing(batch, 1)}
        assert not refresh(list(fleet.values())), "a rolling replacement, listed late"

    slurm.run("scontrol", "update", "NodeName=g[1-30]", "State=DOWN", "Reason=ended")
    assert not refresh([]), "a Capacity Block ends"
    assert len(placed(slurm)) == 30


@pytest.mark.parametrize("plugin", ["topology/tree", BLOCK])
def test_slurm_scales_to_zero_and_back_unheld(on_slurm, plugin, tmp_path, monkeypatch):
    """With no slurmd a node cannot power up, so each phase has a controller of its own."""
    text = "BlockName=a Nodes=c1\n" if plugin == BLOCK else None
    refresh = None
    for generation, running in enumerate((False, True, False, True)):
        asleep = "" if running else f"{POWER_SAVING}NodeName=g[1-20] State=CLOUD"
        nodes = "c1,g[1-20]" if running else "c1"
        with running_slurm(tmp_path / "slurm", nodes, text, SLURM_EXTRA=asleep) as slurm:
            for name, value in slurm.env.items():
                monkeypatch.setenv(name, value)
            refresh = on_slurm(slurm, refresh, plugin=plugin)
            assert not refresh([])
            assert len(placed(slurm) - {"c1"}) == (20 if generation == 2 else 0)
            if running:
                assert not refresh(listing("g[1-20]", generation))
                assert len(placed(slurm) - {"c1"}) == 20
            text = slurm.topology_file.read_text()


def test_a_kubernetes_fleet_comes_and_goes_unheld(kube, target):
    refresh = target("k8s")

    def join(nodes, generation):
        for name in expand(nodes):
            kube.add_node(name, provider_id=f"aws:///z/i-{name}-{generation}")

    def labelled():
        return {name for name, labels in kube.labels().items() if TIER0 in labels}

    join("g[1-10],c[1-50]", 0)
    assert not refresh(listing("g[1-10]"))
    assert "9 of 10 running nodes" in refresh(listing("g1")) and len(labelled()) == 10
    assert "2 of 2 leaves" in refresh(listing("g[1-10]", leaf="one"))

    for name in expand("g[1-10]"):  # a Capacity Block ends, and its Nodes linger
        status = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
        kube.call("PATCH", f"/api/v1/nodes/{name}/status", status)
    assert not refresh([]) and labelled() == set()
    for generation in (1, 2):
        for name in expand("g[1-10]"):
            kube.call("DELETE", f"/api/v1/nodes/{name}")
        assert not refresh([])
        join("g[1-10]", generation)
        assert not refresh(listing("g1", generation)) and not refresh(
            listing("g[1-10]", generation)
        )
        assert len(labelled()) == 10


def test_many_cpu_nodes_do_not_hide_the_loss_of_most_gpu_nodes(kube, target):
    for name in expand("c[1-40],g[1-5]"):
        kube.add_node(name, gpus=8 * name.startswith("g"))
    refresh = target("k8s")
    assert refresh(listing("c[1-40],g[1-5]")) == ""
    assert "3 of 5 running nodes would lose" in refresh(listing("c[1-39],g[1-2]"))
    assert [TIER0 in kube.labels()[name] for name in ("g5", "c40")] == [True, False]
