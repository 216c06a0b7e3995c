"""A cloud whose API lags and flickers, and a scheduler that checks each write made to it."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import EntryPoint
from typing import ClassVar

from fabricmap import plugin, registry
from tests.simulation.world import Broken


@dataclass
class Machine:
    id: str
    name: str
    leaf: str
    listed_from: float = 0
    flicker: tuple = (0, 0)  # a spell, shorter than the grace period, in which the API loses it
    alive: bool = True
    moved_at: float = 0

    @property
    def path(self):
        return (self.leaf, "spine") if self.leaf else ()


class Cluster:
    named: ClassVar[dict] = {}

    def __init__(self, world, store, name):
        self.world, self.store, self.name = world, store, name
        self.machines, self.nodes = {}, {}  # by id; node name -> machine
        self.placeless = {}  # nodes with no topology, ever; the cloud lists every fourth
        self.outage = self.scheduler_outage = self.amnesia = (0, 0)
        self.schedulers = {each: Scheduler(self) for each in ("main", "spare")}
        Cluster.named[name] = self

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
        placeless = list(self.placeless.values())[::4]
        return (listed[:3] if self.during(self.amnesia) else listed) + placeless


class Scheduler:
    def __init__(self, cluster):
        self.cluster = cluster
        self.labels = {}  # node name -> (instance id, leaf)
        self.writes = self.stale_writes = self.newest_written = 0

    def observe(self):
        cluster = self.cluster
        if cluster.during(cluster.scheduler_outage):
            raise plugin.Transient("the scheduler is down")
        # Even nodes tell their instance id, and odd ones only their name.
        nodes = (
            plugin.Node(name, "" if int(name[1:]) % 2 else machine.id)
            for name, machine in (cluster.nodes | cluster.placeless).items()
        )
        return LabelState(nodes=tuple(nodes), labels=dict(self.labels))

    def write(self, name, label):
        self._check(name, label)
        self.writes += 1
        if label is None:
            self.labels.pop(name, None)
        elif name in self.cluster.nodes:
            self.labels[name] = label

    def _check(self, name, label):
        cluster = self.cluster
        worker = cluster.world.worker
        if label and label[0] not in cluster.machines:
            raise Broken(f"keeps apart: {name} of {cluster.name} got another cluster's place")
        state, lease_id = worker.lease
        if cluster.store.document(state).get("lease", {}).get("id") != lease_id:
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
            # A step applies at most three plans. Nodes that never have a place do not count.
            if worker.removals > 3 * max(2, len(cluster.nodes) // 5):
                raise Broken("never makes it worse: one step removed too many places")
            machine = cluster.nodes[name]
            was_right = machine.alive and self.labels[name][0] == machine.id
            if was_right and not worker.pinned and not cluster.amnesia[1]:
                raise Broken(f"never makes it worse: running node {name} lost its place")


class CloudParams(plugin.ProviderParams):
    cluster: str
    asker: str = ""  # another value makes another source


class CloudProvider(plugin.Provider):
    Params = CloudParams

    def discover(self, scope):
        cluster = Cluster.named[self.params.cluster]
        instances = [
            plugin.Instance(each.id, path=each.path, names=(each.name,))
            for each in cluster.world.call(cluster.answer, "cloud")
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


class LabelParams(plugin.EngineParams):
    cluster: str
    scheduler: str = "main"

    def destination(self):
        return f"scheduler {self.scheduler} of {self.cluster}"


class LabelEngine(plugin.Engine):
    Params = LabelParams

    @property
    def _scheduler(self):
        return Cluster.named[self.params.cluster].schedulers[self.params.scheduler]

    def observe(self, owned):
        return self._scheduler.cluster.world.call(self._scheduler.observe, "scheduler")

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
        )

    def withdraw(self, state):
        return self.plan(LabelOutput(text="", labels={}), state)

    def apply(self, plan):
        scheduler = self._scheduler
        for name, label in plan.writes.items():
            self.context.deadline.before_write()
            scheduler.cluster.world.call(partial(scheduler.write, name, label), "scheduler")
            self.context.deadline.after_write()


def register():
    for kind, name in (("provider", "CloudProvider"), ("engine", "LabelEngine")):
        registry.installed(kind)["simulated"] = EntryPoint("simulated", f"{__name__}:{name}", kind)
