"""One seed: instances come and go while everything fails, and then the promises are checked."""

import itertools
from contextlib import suppress
from functools import partial

from fabricmap.config import Config
from fabricmap.errors import FabricmapError
from fabricmap.records import overrides
from fabricmap.records.ownership import prepare_override
from fabricmap.requests.records import StoredRequest, pending, request_key
from fabricmap.requests.resolve import Request, resolve
from fabricmap.requests.result import result_of
from tests.simulation.cluster import Cluster, Machine
from tests.simulation.installation import Installation
from tests.simulation.platform import SimulatedStore, SiteView
from tests.simulation.world import START, Broken, World

SLOT, LAST_FOLLOW_UP, NODES, PLACELESS = 30, 600, 16, 56
# Where the source and the target run, and what shares their store. A seed takes the next.
LAYOUTS = (
    "functions",
    "target at a site",
    "server",
    "two configurations",
    "functions with a merge",
    "source at a site",
    "server",
    "two configurations with equal names",
)
SOURCE, TARGET = "v1/sources/cloud/", "v1/targets/labels/"


def configuration(cluster, target="labels", source_on=None, target_on=None, merges=False):
    params = {"params": {"cluster": cluster}}
    publishes = {"source": "cloud", "engine": "simulated", "runOn": target_on}
    sources = {"cloud": {"provider": "simulated", "runOn": source_on} | params}
    if merges:  # two views of the cluster, which lag and fail apart
        views = {
            n: {"provider": "simulated", "params": {"cluster": cluster, "asker": n}} for n in "ab"
        }
        sources = views | {"cloud": {"provider": "merge", "params": {"sources": list(views)}}}
    return Config.parse(
        {
            "sources": sources,
            "targets": {target: publishes | params},
            "requestAggregationDelay": f"{SLOT}s",
            "retention": {"history": "1s", "most": 2},  # prunes all that it may
        }
    )


class Scenario:
    def __init__(self, seed):
        self.world = world = World(seed)
        self.random, self.layout = world.random, LAYOUTS[seed % len(LAYOUTS)]
        self.store = SimulatedStore(world)
        self.cluster, self.neighbour = Cluster(world, self.store, "ours"), None
        self.installations = self._install()
        self.hub, self.records = self.installations[0], self.installations[0].operator.records
        self.ids, self.pinned, self.requests = itertools.count(), None, {}

    def _install(self):
        install, store = partial(Installation, self.world), self.store
        if self.layout.endswith("at a site"):
            pulls = self.layout.startswith("target")
            config = configuration("ours", **{"target_on" if pulls else "source_on": "hall"})
            view = SiteView(store, (TARGET if pulls else SOURCE,), (SOURCE,))
            store.on_write = self._let_the_polls_find
            return [install(config, store), install(config, view, site="hall")]
        config = configuration("ours", merges=self.layout.endswith("merge"))
        ours = install(config, store, deployed=self.layout.startswith("functions"))
        if not self.layout.startswith("two"):
            return [ours]
        self.neighbour = Cluster(self.world, store, "theirs")
        target = "labels" if self.layout.endswith("equal names") else "other"
        return [ours, install(configuration("theirs", target), store)]

    def _let_the_polls_find(self, key):
        if key.endswith(("/head.json", "/order.json")) or "/pending/" in key:
            for each in self.installations:
                each.poll_soon()

    def run(self):
        world, cluster, random = self.world, self.cluster, self.random
        self._populate()
        self._tick()
        if not self.neighbour and random.random() < 0.15:
            self._check_prompt()
        moments = sorted(world.now + random.uniform(0, 900) for _ in range(random.randint(1, 5)))
        for moment in moments:
            world.at(moment, random.choice([self._replace_a_machine] * 2 + [self._move_machines]))
        self._add_trouble(moments[0], moments[-1])
        if random.random() < 0.4:  # the failures end with the last event, so there is a deadline
            world.calm_from = moments[-1]
            # A poll, or a discovery that the neighbour's has undone, takes a further slot.
            world.run(
                until=moments[-1] + LAST_FOLLOW_UP + (1 + len(self.installations)) * SLOT + 15
            )
            self._check_converged("by the last follow-up")
        elif random.random() < 0.5:  # the last follow-up has no later one to make up for it
            world.at(moments[-1] + LAST_FOLLOW_UP, lambda: world.aim_at("send", "error"))
        world.run()
        world.calm_from = world.now
        stale_writes = any(each.stale_writes for each in cluster.schedulers.values())
        if stale_writes or any(each.queue.dropped_the_last_word for each in self.installations):
            self._tick()  # these two wait for the next tick
        self._check_converged("once the queue is empty")
        if self.pinned:
            self.pinned = None
            self._prepare_override()
            overrides.unpin(self.records, "labels")
            self._tick()
            self._check_converged("after the release")
        self._check_idempotent()
        self._check_requests()

    def _populate(self):
        for cluster in filter(None, (self.cluster, self.neighbour)):
            for number in range(NODES):  # the neighbour's nodes have the same names
                machine = self._launch(f"n{number}", cluster)
                cluster.nodes[machine.name] = machine
        if self.random.random() < 0.25:
            for name in (f"c{number}" for number in range(PLACELESS)):
                self.cluster.placeless[name] = Machine(f"i-{name}", name, "")

    def _add_trouble(self, first, last):
        world, cluster, random = self.world, self.cluster, self.random

        def spell(longest):
            begin = random.uniform(first, last)
            return begin, min(begin + random.uniform(0, longest), last)

        for machine in random.sample(sorted(cluster.machines), 2):
            begin = random.uniform(first, last + 100)
            cluster.machines[machine].flicker = begin, begin + random.uniform(30, 110)
        if random.random() < 0.2:
            cluster.outage = spell(500)
        if random.random() < 0.3:
            cluster.scheduler_outage = spell(600)
        if random.random() < 0.15:
            cluster.amnesia = spell(900)
        if random.random() < 0.3:
            world.at(random.uniform(first, last), self._roll_back)
        if random.random() < 0.3:
            world.until_it_succeeds(random.uniform(first, last), partial(self._send_request, {}))
        if random.random() < 0.3 and not self.layout.startswith(
            "functions"
        ):  # those have only their own
            request = self._for_the_spare_scheduler()
            for _ in range(random.randint(1, 2)):
                send = partial(self._send_request, request)
                world.until_it_succeeds(random.uniform(first, last), send)
        if self.neighbour:
            theirs = self.installations[1]
            for _ in range(3):
                moment = random.uniform(first, last + LAST_FOLLOW_UP)
                world.until_it_succeeds(moment, lambda: theirs.process().refresh())

    def _for_the_spare_scheduler(self):
        """No target is configured for it. The source is the configured one, or its own."""
        own = {"name": "simulated", "params": {"cluster": "ours", "asker": "a client"}}
        engine = {"name": "simulated", "params": {"cluster": "ours", "scheduler": "spare"}}
        return {"engine": engine} | self.random.choice(({}, {"provider": own}))

    def _launch(self, name, cluster):
        machine = Machine(f"i-{next(self.ids)}", name, f"leaf{self.random.randrange(4)}")
        cluster.machines[machine.id] = machine
        return machine

    def _replace_a_machine(self, lag=200):
        world, cluster = self.world, self.cluster
        name = self.random.choice(sorted(cluster.nodes))
        cluster.nodes.pop(name).alive = False
        for scheduler in cluster.schedulers.values():
            scheduler.labels.pop(name, None)
        machine = self._launch(name, cluster)
        machine.listed_from = world.now + self.random.uniform(0, lag)
        joins = world.now + self.random.uniform(self.random.choice((0, 500)), LAST_FOLLOW_UP - 10)
        machine.moved_at = max(joins, machine.listed_from)
        world.at(joins, lambda: cluster.nodes.update({name: machine}))
        self._announce()
        return machine

    def _move_machines(self):
        for name in self.random.sample(sorted(self.cluster.nodes), 5):
            machine = self.cluster.nodes[name]
            machine.leaf = f"leaf{self.random.randrange(4)}"
            machine.moved_at = max(machine.moved_at, self.world.now)
        self._announce()

    def _announce(self):
        discoverer = self.installations[self.layout == "source at a site"]
        for _ in range(self.random.randint(1, 2)):
            self.world.until_it_succeeds(self.world.now, lambda: discoverer.process().on_event())

    def _send_request(self, request):
        sent = self.world.now
        key = self.hub.process().submit(resolve(self.hub.config, Request.parse(request)))
        self.requests[key] = "spare" if request else "main", sent

    def _roll_back(self):
        graphs = {v: self.records.graph("cloud", v) for v in self.records.head("cloud").history}
        if ours := [
            v for v in graphs if not self.cluster.machines.keys().isdisjoint(graphs[v].by_id)
        ]:
            version = self.random.choice(ours)
            self._prepare_override()
            overrides.pin(self.records, "labels", "cloud", version)
            self.pinned = graphs[version]
            for each in self.installations:
                stored = partial(each.process().on_stored, f"{TARGET}order.json")
                self.world.until_it_succeeds(self.world.now, stored)

    def _prepare_override(self):
        here = not self.layout.startswith(("functions", "target at a site"))
        prepare_override(self.hub.operator, "labels", published_here=here)

    def _tick(self):
        def tick(installation):
            with suppress(FabricmapError):
                installation.process().on_schedule()

        calm_from, self.world.calm_from = self.world.calm_from, START
        for each in self.installations:
            self.world.spawn(self.world.now + each.config.lease, partial(tick, each))
        self.world.run()
        self.world.calm_from = calm_from

    def _check_prompt(self):
        """While nothing fails, a node has its place within a slot and 5 s of its joining."""
        world = self.world
        calm_from, world.calm_from = world.calm_from, START
        began, machine = world.now, self._replace_a_machine(lag=0)
        # A site first has to find the graph by its poll.
        ready = began + (len(self.installations) - 1) * SLOT
        world.run(until=max(machine.moved_at, ready) + SLOT + 5)
        if self.cluster.schedulers["main"].labels.get(machine.name) != (machine.id, machine.leaf):
            raise Broken(f"is prompt: {machine.name} has no place a slot after it joined")
        world.run()
        world.calm_from = calm_from

    def _check_converged(self, when):
        if self.neighbour and (wrong := _misplaced(self.neighbour, _places(self.neighbour))):
            raise Broken(f"converges: {when}, the neighbour's {wrong} have the wrong place")
        wanted = _places(self.cluster)
        if self.pinned:
            if self.hub.operator.statuses()[0].hold:
                return
            then = self.pinned.by_id
            wanted = {n: (id_, then[id_].path[0]) for n, (id_, _) in wanted.items() if id_ in then}
        if wrong := _misplaced(self.cluster, wanted):
            promise = "follows its pin" if self.pinned else "converges"
            raise Broken(f"{promise}: {when}, {wrong} have the wrong place")

    def _check_requests(self):
        cluster = self.cluster
        for key, (scheduler, sent) in self.requests.items():
            result = result_of(
                self.hub.operator, self.records.read(request_key(key), StoredRequest)
            )
            given_up = scheduler == "spare" and self.hub.queue.has_dropped
            if result.kind not in ("done", "held") and not given_up:
                raise Broken(f"converges: a request ended as {result}")
            if result.kind == "done" and not cluster.amnesia[1]:
                labels = cluster.schedulers[scheduler].labels
                for name, each in cluster.nodes.items():
                    steady = each.moved_at < sent and not each.flicker[1]
                    if steady and labels.get(name) != (each.id, each.leaf):
                        raise Broken(f"converges: a request is done, but {name} is not in place")

    def _check_idempotent(self):
        def written():
            # Two sources of one name take turns in its history.
            graphs = 0 if self.neighbour else self.store.head_seqs[f"{SOURCE}head.json"]
            clusters = filter(None, (self.cluster, self.neighbour))
            return graphs, [each.schedulers["main"].writes for each in clusters]

        self._tick()  # the grace period of the last machine to go may end only now
        before = written()
        self._tick()
        if written() != before:
            raise Broken("idempotent: the same answer again wrote to the scheduler or the history")
        # Nothing refreshes the spare scheduler, so the queue may have given its request up.
        given_up = self.hub.queue.has_dropped
        if any(each.target == "labels" or not given_up for each in pending(self.store)):
            raise Broken("converges: a finished request still counts as waiting")


def _places(cluster):
    return {name: (each.id, each.leaf) for name, each in cluster.nodes.items()}


def _misplaced(cluster, wanted):
    labels = cluster.schedulers["main"].labels
    return ", ".join(sorted(n for n in cluster.nodes if labels.get(n) != wanted.get(n)))
