"""One seed's events on a fresh site, with a verdict after each."""

import itertools
import random
import re
from collections import Counter
from contextlib import contextmanager

from tests.judge.checks import Broken, Judge
from tests.judge.events import DECK
from tests.judge.operating import Operator
from tests.rigs.site import Site, running_site

PERIOD = 300  # of the schedule
RECOVERY = "recovery"


class Season:
    def __init__(self, folder, slurm, site, rng, clock):
        self.slurm, self.site, self.rng, self.clock = slurm, site, rng, clock
        self.judge = Judge(slurm, site)
        self.operator = Operator(folder, slurm, site, self.judge)
        self.tally = Counter()
        self.serial = itertools.count(3)
        self.order = None  # "rollback" or "unpublish", until it is released
        self.changing_format = False
        self.own_place = set()  # nodes to which the operator gave a `Topology=`
        self._hand_kept = set(site.hosts)
        self._told = set(site.hosts)  # in order when the fabric was last scanned, and ever since
        self._told_by_graph = {}

    def play(self, count):
        """At least `count` events, of which the last ones put right all that is wrong."""
        cards, open_events = self._cards(), []
        while self.tally["events"] + len(open_events) < count or open_events:
            ending = self.tally["events"] + len(open_events) >= count
            if open_events and (ending or self.rng.random() < 0.35 * len(open_events)):
                event = open_events.pop(self.rng.randrange(len(open_events)))
                story = next(event, None)
            else:
                event = next(cards)(self)
                story = next(event, None)
                open_events += [event] * bool(story)
            if story:
                self._after(story)
        self.apply()
        if (words := self.verdict()) != "current":
            raise Broken(RECOVERY, f"all is put right, but the target is {words}")

    def apply(self, force=False):
        self.clock.skip(PERIOD)
        self.operator.apply(*["--force"] * force)
        lie, in_order = self.operator.lie, self._in_order()
        self._told = self._told & in_order if lie and lie.scan else in_order
        if force:
            # Forcing excuses only what there was to hold back.
            if self.operator.in_memory:
                self.judge.note_partitions()
            if lie or self.order == "rollback":  # the pinned graph may be one of a wrong scan
                self.judge.note_jobs()
            if lie:
                lie.believed = True

    def verdict(self):
        words, status = self.operator.status()
        self._told_by_graph.setdefault(status["seq"], self._told)
        self.judge.check_start()
        self.judge.check_partitions()
        self.judge.check_jobs(self._left_out_by_order(status))
        lie = self.operator.lie
        if words == "current" and not (lie and lie.believed):
            self.judge.check_placement(self.rng, self.own_place)
            return words
        return "current, on a forced scan" if words == "current" else words

    def _after(self, story):
        self.tally["events"] += 1
        self.operator.transcript.append(f"--- event {self.tally['events']}: {story}\n")
        self.apply()
        words = self.verdict()
        if "held" in words and self._may_confirm_adoption():
            self.tally["adoptions forced"] += 1
            self.apply(force=True)
            words = self.verdict()
        self.operator.adopting &= words != "current"
        self.tally["placement checked"] += words == "current"
        self.tally.update(re.sub(r" to graph \d+|\d+ changes? ", "", w) for w in words.split(", "))

    def _may_confirm_adoption(self):
        """Taking over from the hand-kept file may be held for the nodes that only it places."""
        operator = self.operator
        return operator.adopting and not (operator.lie or operator.in_memory or self.order)

    def _cards(self):
        while True:
            yield from self.rng.sample(DECK, len(DECK))

    def _in_order(self):
        return {host.name for host in self.site.hosts.values() if host.on and host.in_clique}

    def _left_out_by_order(self, status):
        """An order to go back to a file or a graph is one to lose the nodes that came later."""
        if self.order == "unpublish":
            return self.site.hosts.keys() - self._hand_kept
        if self.order == "rollback" and status["pinned"]:
            return self.site.hosts.keys() - self._told_by_graph[status["pinned"]]
        return ()


@contextmanager
def new_season(folder, seed, clock):
    """Powered-down nodes bring a common root, so every other site has none. Half merge."""
    site = Site(cloud_nodes=4 * (seed % 2))
    with running_site(folder / "slurm", site) as slurm:
        season = Season(folder, slurm, site, random.Random(seed), clock)
        season.operator.merges = seed % 4 in (0, 1)
        yield season
