"""One seed: instances come and go while everything fails, and then the promises are checked."""

import itertools
from contextlib import suppress

from fabricmap.config import Config
from fabricmap.config.request import Work
from fabricmap.errors import FabricmapError, Transient
from fabricmap.pipeline import orders
from fabricmap.pipeline.ledger import request_key
from fabricmap.pipeline.pending import pending
from fabricmap.pipeline.records import Asked
from fabricmap.pipeline.requests import result_of
from fabricmap.pipeline.service import Pipeline
from tests.simulation.cluster import Cluster, Machine
from tests.simulation.platform import SimulatedQueue, SimulatedStore
from tests.simulation.world import START, Broken, Crash, World

SLOT, LAST_LOOK, NODES = 30, 600, 16
CONFIG = {
    "sources": {"cloud": {"provider": "simulated"}},
    "targets": {"labels": {"source": "cloud", "engine": "simulated"}},
    "requestAggregationDelay": f"{SLOT}s",
    "retention": {"history": "1s", "most": 2},  # prunes all that it may
}


class Scenario:
    def __init__(self, seed):
        self.world = world = World(seed)
        self.random, self.config = world.random, Config.parse(CONFIG)
        self.store = SimulatedStore(world)
        self.cluster = Cluster(world, self.store)
        self.queue = SimulatedQueue(
            world, lambda m: self.process().handle(m), self.config.lease, SLOT
        )
        self.processes = [self._pipeline(self.random.uniform(-1, 1)) for _ in range(3)]
        self.operator = self._pipeline(0)
        self.ids, self.pinned, self.request = itertools.count(), None, None

    def _pipeline(self, skew):
        return Pipeline(self.config, self.store, self.queue, lambda: self.world.now + skew)

    def process(self):
        return self.random.choice(self.processes)

    def run(self):
        world, cluster, random = self.world, self.cluster, self.random
        for number in range(NODES):
            machine = self._launch(f"n{number}")
            cluster.nodes[machine.name] = machine
        self._tick()
        moments = sorted(world.now + random.uniform(0, 900) for _ in range(random.randint(1, 5)))
        for moment in moments:
            world.at(moment, random.choice([self._replace_a_machine] * 2 + [self._move_machines]))
        self._add_trouble(moments[0], moments[-1])
        if random.random() < 0.4:  # the failures end with the last event, so there is a deadline
            world.calm_from = moments[-1]
            world.run(until=moments[-1] + LAST_LOOK + 2 * SLOT + 15)
            self._check_converged("by the last look")
        elif random.random() < 0.5:  # the last look has no later one to make up for it
            world.at(moments[-1] + LAST_LOOK, lambda: world.aim_at("send", "error"))
        world.run()
        world.calm_from = world.now
        if (
            cluster.stale_writes or self.queue.dropped_the_last_word
        ):  # these two wait for the next tick
            self._tick()
        self._check_converged("once the queue is empty")
        self._check_request()
        if self.pinned:
            self.pinned = None
            orders.unpin(self.operator.ledger, "labels")
            self._tick()
            self._check_converged("after the release")
        self._check_idempotent()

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
            self._until_it_succeeds(random.uniform(first, last), self._send_request)

    def _launch(self, name):
        machine = Machine(f"i-{next(self.ids)}", name, f"leaf{self.random.randrange(4)}")
        self.cluster.machines[machine.id] = machine
        return machine

    def _replace_a_machine(self):
        world, cluster = self.world, self.cluster
        name = self.random.choice(sorted(cluster.nodes))
        cluster.nodes.pop(name).alive = False
        cluster.labels.pop(name, None)
        machine = self._launch(name)
        machine.listed_from = world.now + self.random.uniform(0, 200)
        joins = world.now + self.random.uniform(self.random.choice((0, 500)), LAST_LOOK - 10)
        world.at(joins, lambda: cluster.nodes.update({name: machine}))
        self._announce()

    def _move_machines(self):
        for name in self.random.sample(sorted(self.cluster.nodes), 5):
            self.cluster.nodes[name].leaf = f"leaf{self.random.randrange(4)}"
        self._announce()

    def _announce(self):
        for _ in range(self.random.randint(1, 2)):
            self._until_it_succeeds(self.world.now, lambda: self.process().on_event())

    def _until_it_succeeds(self, moment, call):
        """As an event bus, or a client, tries again."""

        def attempt():
            try:
                call()
            except (Crash, Transient):
                self._until_it_succeeds(self.world.now + 1, call)

        self.world.spawn(moment, attempt)

    def _send_request(self):
        self.request = self.process().submit(Work.configured(self.config, ["labels"]))

    def _roll_back(self):
        ledger = self.operator.ledger
        if history := ledger.head("cloud").history:
            version = self.random.choice(history)
            orders.pin(ledger, "labels", "cloud", version)
            self.pinned = ledger.graph("cloud", version)
            stored = "v1/targets/labels/order.json"
            self._until_it_succeeds(self.world.now, lambda: self.process().on_stored(stored))

    def _tick(self):
        def tick():
            with suppress(FabricmapError):
                self.process().on_schedule()

        calm_from, self.world.calm_from = self.world.calm_from, START
        self.world.spawn(self.world.now + self.config.lease, tick)
        self.world.run()
        self.world.calm_from = calm_from

    def _check_converged(self, when):
        labels = self.cluster.labels
        wanted = {name: (each.id, each.leaf) for name, each in self.cluster.nodes.items()}
        if self.pinned:
            if self.operator.ledger.state("labels").hold:
                return
            then = self.pinned.by_id
            wanted = {n: (id_, then[id_].path[0]) for n, (id_, _) in wanted.items() if id_ in then}
        if wrong := sorted(n for n in self.cluster.nodes if labels.get(n) != wanted.get(n)):
            promise = "follows its pin" if self.pinned else "converges"
            raise Broken(f"{promise}: {when}, {', '.join(wrong)} have the wrong place")

    def _check_request(self):
        if self.request:
            asked = self.operator.ledger.read(request_key(self.request), Asked)
            ended = ("done", "held", "transient") if self.pinned else ("done", "held")
            if result_of(self.operator, asked).kind not in ended:
                raise Broken("converges: a request has no result")

    def _check_idempotent(self):
        self._tick()  # the grace period of the last machine to go may end only now
        before = self.cluster.writes, self.store.head_seq
        self._tick()
        if (self.cluster.writes, self.store.head_seq) != before:
            raise Broken("idempotent: the same answer again wrote to the scheduler or the history")
        if pending(self.store):
            raise Broken("converges: a finished request still counts as waiting")
