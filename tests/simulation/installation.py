"""One configuration as it runs in one place: its processes, their queue, and its polling."""

from contextlib import nullcontext

from fabricmap.dispatch import Dispatcher
from fabricmap.runner.workers import Poller
from tests.simulation.platform import SimulatedQueue


def _paused_with_its_process(seconds, action):
    """No call is slow here but by a pause, which also stops the thread that renews a lease."""
    return nullcontext()


class Installation:
    def __init__(self, world, config, store, *, site=None, deployed=False):
        self.world, self.config = world, config
        self._slot = config.request_aggregation_delay
        self.queue = SimulatedQueue(
            world, lambda message: self.process().handle(message), config.lease, self._slot
        )

        def dispatcher(skew):
            return Dispatcher(
                config,
                store,
                lambda: world.now + skew,
                site,
                deployed,
                queue=self.queue,
                repeating=_paused_with_its_process,
            )

        self._processes = [dispatcher(world.random.uniform(-1, 1)) for _ in range(3)]
        self.operator = dispatcher(0)
        self._poller, self._next_poll = Poller(self.process()), 0

    def process(self):
        return self.world.random.choice(self._processes)

    def poll_soon(self):
        """Of its endless polls, only those that can find something are played."""
        if self._next_poll <= self.world.now:
            self._next_poll = self.world.now + self.world.random.uniform(0, self._slot)
            self.world.until_it_succeeds(self._next_poll, self._poller.poll)
