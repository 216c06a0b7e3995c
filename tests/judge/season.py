"""One seed's events on a fresh site, with a verdict after each."""

import itertools
import random
from collections import Counter
from contextlib import contextmanager

from tests.judge import events, human_events
from tests.judge.checks import Broken, Judge
from tests.judge.operating import Operator
from tests.rigs.site import Site, running_site

PERIOD = 300  # of the schedule
RECOVERY = "recovery"
DECK = [*events.DECK, *human_events.DECK]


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
        self.earlier_files = {}  # by name, the first text that the file had while it was current
        self.needless_holds = []
        self._last_hold = ""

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
                self.after(story)
        self.apply()
        if (words := self.verdict()) != "current":
            raise Broken(RECOVERY, f"all is put right, but the target is {words}")

    def apply(self, force=False):
        self.clock.skip(PERIOD)
        self.operator.apply(*["--force"] * force)
        if force:
            # Forcing excuses only what there was to hold back.
            if self.operator.in_memory or self.operator.has_staged_edit:
                self.judge.note_partitions()
            if (lie := self.operator.lie) or self.order or self._last_hold:
                self.judge.note_jobs()
            if lie:
                lie.believed = True

    def verdict(self, trouble=""):
        """Run every check, and return the target's states. `trouble` is a fault in the file."""
        words, status = self.operator.status()
        if trouble != human_events.TYPO:
            self.judge.check_start()
        self.judge.check_partitions()
        self.judge.check_jobs()
        self.judge.check_survival()
        if self.site.apart:
            self.judge.check_apart()
        if status["hold"] and status["hold"] != self._last_hold:
            self._weigh_hold(status["hold"], trouble)
        self._last_hold, lie = status["hold"], self.operator.lie
        if words == "current" and not (lie and lie.believed):
            self.judge.check_placement(self.rng, self.own_place)
            self.earlier_files.setdefault(self.operator.file, self.operator.path.read_text())
            return words
        return "current, on a forced scan" if words == "current" else words

    def after(self, story, trouble=""):
        """Count an event that has just happened, let fabricmap apply, and judge the result."""
        self.tally["events"] += 1
        self.operator.transcript.append(f"--- event {self.tally['events']}: {story}\n")
        self.apply()
        words = self.verdict(trouble)
        self.tally["placement checked"] += words == "current"
        self.tally.update(words.split(", "))
        return words

    def _weigh_hold(self, hold, trouble):
        """A new hold is needless if nothing is wrong, and forcing it would refuse no job."""
        operator = self.operator
        if trouble:
            cause = trouble
        elif operator.lie and not self.order:
            cause = "a wrong source"
        elif operator.in_memory and "reconfigure" in hold:
            cause = "a partition changed in memory"
        elif self.changing_format and "is written, not loaded" in hold:
            cause = "a file that Slurm does not read yet"
        elif operator.lie and operator.lie.scan:
            cause = "an order during a failed scan"  # `plan` fails too, so it cannot be weighed
        elif self.judge.would_refuse_jobs(operator.files_if_forced()):
            cause = "jobs that Slurm would refuse"
        elif "crash the scheduler" in hold and self.judge.would_crash(operator.files_if_forced()):
            cause = "a job that would crash slurmctld"
        else:
            cause = "no good reason"
            self.needless_holds.append(f"event {self.tally['events']}: {hold}")
        self.tally["holds"] += 1
        self.tally[f"holds for {cause}"] += 1

    def _cards(self):
        while True:
            yield from self.rng.sample(DECK, len(DECK))


@contextmanager
def new_season(folder, seed, clock):
    """Half the sites have powered-down nodes, half merge, and half keep their networks apart.

    Of those that join their networks, a third do so at different depths.
    """
    site = Site(rails=2, cpus=40, cloud_nodes=4 * (seed % 2), apart=seed % 8 in (1, 2, 4, 7))
    site.is_even = site.apart or seed % 3 != 2
    with running_site(folder / "slurm", site) as slurm:
        season = Season(folder, slurm, site, random.Random(seed), clock)
        season.operator.merges = seed % 4 in (0, 1)
        yield season
