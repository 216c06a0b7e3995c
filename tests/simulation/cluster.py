"""A cloud whose API lags and flickers, and a scheduler that checks each write made to it."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint
from typing import ClassVar

from fabricmap import plugin, registry
from tests.simulation.platform import STATE
from tests.simulation.world import Broken


@dataclass
class Machine:
    id: str
    name: str
    leaf: str
    listed_from: float = 0
    flicker: tuple = (0, 0)  # a spell, shorter than the grace period, in which the API loses it
    alive: bool = True


class Cluster:
    current: ClassVar["Cluster"]

    def __init__(self, world, store):
        self.world, self.store = world, store
        self.machines, self.nodes = {}, {}  # by id; node name -> machine
        self.labels = {}  # node name -> (instance id, leaf)
        self.outage = self.scheduler_outage = self.amnesia = (0, 0)
        self.writes = self.stale_writes = self.newest_written = 0
        Cluster.current = self

    def during(self, spell):
        return spell[0] <= self.world.now < spell[1]

    def answer(self):
        if self.during(self.outage):
            raise plugin.Transient("the API is down")
        listed = [
            machine
            for machine in self.machines.values()
            if machine.alive and machine.listed_from <= self.world.now
            if not self.during(machine.flicker)
        ]
        return listed[:3] if self.during(self.amnesia) else listed

    def observe(self):
        if self.during(self.scheduler_outage):
            raise plugin.Transient("the scheduler is down")
        # Even nodes tell their instance id, and odd ones only their name.
        nodes = (
            plugin.Node(name, "" if int(name[1:]) % 2 else machine.id)
            for name, machine in self.nodes.items()
        )
        return LabelState(nodes=tuple(nodes), labels=dict(self.labels))

    def write(self, name, label, running):
        self._check(name, label, running)
        self.writes += 1
        if label is None:
            self.labels.pop(name, None)
        elif name in self.nodes:
            self.labels[name] = label

    def _check(self, name, label, running):
        worker = self.world.worker
        if self.store.document(STATE).get("lease", {}).get("id") != worker.lease_id:
            self.stale_writes += 1
            worker.writes_without_lease += 1
            if worker.writes_without_lease > 1:
                raise Broken("never goes back: a publisher wrote twice after losing its lease")
            return
        if not worker.pinned:
            if worker.seq < self.newest_written:
                raise Broken(f"never goes back: graph {worker.seq} after {self.newest_written}")
            self.newest_written = worker.seq
        if label is None and name in self.labels:
            worker.removals += 1
            if worker.removals > 3 * max(2, running // 5):  # a step applies at most three plans
                raise Broken("never makes it worse: one step removed too many places")
            machine = self.nodes[name]
            was_right = machine.alive and self.labels[name][0] == machine.id
            if was_right and not worker.pinned and not self.amnesia[1]:
                raise Broken(f"never makes it worse: running node {name} lost its place")


class CloudProvider(plugin.Provider):
    def discover(self, scope):
        cluster = Cluster.current
        instances = [
            plugin.Instance(machine.id, path=(machine.leaf, "spine"), names=(machine.name,))
            for machine in cluster.world.call(cluster.answer, "cloud")
        ]
        return plugin.Graph.of(instances, id_pattern="i-.*")


@dataclass(frozen=True, kw_only=True)
class LabelState(plugin.State):
    labels: dict


@dataclass(frozen=True, kw_only=True)
class LabelOutput(plugin.Output):
    labels: dict


@dataclass(frozen=True, kw_only=True)
class LabelPlan(plugin.Plan):
    writes: dict
    running: int


class LabelParams(plugin.EngineParams):
    def destination(self):
        return "the simulated scheduler"


class LabelEngine(plugin.Engine):
    Params = LabelParams

    def observe(self, owned):
        return Cluster.current.world.call(Cluster.current.observe, "scheduler")

    def render(self, graph, state):
        matched = plugin.join(graph, state.nodes).matched
        placed = {name: each for name, each in matched.items() if each.path}
        labels = {name: (each.id, each.path[0]) for name, each in placed.items()}
        kept = {name: state.labels[name] for name in state.held}
        return LabelOutput(text="", placed=placed, labels=labels | kept)

    def plan(self, output, state):
        wanted = {node.name: output.labels.get(node.name) for node in state.nodes}
        writes = {name: new for name, new in wanted.items() if new != state.labels.get(name)}
        return LabelPlan(
            changes=tuple(
                plugin.Change("change", "node", n, "", str(v)) for n, v in writes.items()
            ),
            losing=frozenset(name for name, new in writes.items() if new is None),
            writes=writes,
            running=len(state.nodes),
        )

    def withdraw(self, state):
        return self.plan(LabelOutput(text="", labels={}), state)

    def apply(self, plan):
        cluster = Cluster.current
        for name, label in plan.writes.items():
            self.context.deadline.before_write()
            cluster.world.call(
                lambda n=name, v=label: cluster.write(n, v, plan.running), "scheduler"
            )


def register():
    for kind, name in (("provider", "CloudProvider"), ("engine", "LabelEngine")):
        registry.installed(kind)["simulated"] = EntryPoint("simulated", f"{__name__}:{name}", kind)
