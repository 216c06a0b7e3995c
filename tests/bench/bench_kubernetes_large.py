"""A first labelling of 20,000 nodes, by publish steps that are each too short for it."""

import time

from fabricmap.backends.queue import Discover
from fabricmap.backends.store import open_store
from fabricmap.config import load_config
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import OutOfTime
from tests.bench.harness import Figure
from tests.bench.kubernetes_fleet import count_labelled, populate
from tests.rigs.kube import running_kube

NODES = 20_000
STEP_SECONDS = 30


class _Queue(list):
    def send(self, message, delay=0):
        self.append(message)


def figures(folder):
    with running_kube(folder / "kube") as kube:
        config, queue = load_config(str(populate(kube, folder, NODES))), _Queue()
        dispatcher = Dispatcher(config, open_store(config.store), queue=queue)
        began, steps = time.perf_counter(), 0
        assert dispatcher.handle(Discover(name="s", provider="test", due=time.time()))
        while queue and steps < 50:  # a publisher that wrote and ran out of time adds to it
            message = queue.pop(0)
            try:
                assert dispatcher.handle(message, STEP_SECONDS)
            except OutOfTime:  # before any write, on a busy machine: a queue delivers it again
                queue.append(message)
            steps += 1
        seconds = time.perf_counter() - began
        assert steps > 1, "one step was enough: shorten STEP_SECONDS"
        yield Figure("20,000 nodes, left unlabelled", NODES - count_labelled(kube), "nodes", 0)
        yield Figure(f"publish steps of at most {STEP_SECONDS} s", steps, "steps")
        yield Figure("all steps", seconds, "s")
