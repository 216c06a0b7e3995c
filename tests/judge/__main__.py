"""`python -m tests.judge [EVENTS]` plays seeded events on the mixed site. Slurm is the judge."""

import argparse
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

SEASON = 50  # events on one site
LEAST_CHECKED = 0.25  # a product that never says `current` would pass (d)


class Clock:
    """This process's wall clock, which can skip days."""

    def __init__(self):
        self._real, self._skipped = time.time, 0

    def __call__(self):
        return self._real() + self._skipped

    def skip(self, seconds):
        self._skipped += seconds


def summary(tally):
    return ", ".join(f"{name}: {count}" for name, count in tally.most_common())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int, nargs="?", default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first site")
    parser.add_argument("--verbose", action="store_true", help="print every command and answer")
    parser.add_argument("--keep-going", action="store_true", help="after a site that fails")
    args = parser.parse_args()

    time.time = clock = Clock()  # before fabricmap is imported, which binds it
    from tests import offline
    from tests.judge.checks import Broken
    from tests.judge.season import new_season

    offline.install()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that slurmctld is stopped
    tally, failed = Counter(), False
    for seed, played in enumerate(range(0, args.events, SEASON), args.seed):
        with (
            tempfile.TemporaryDirectory() as folder,
            new_season(Path(folder), seed, clock) as season,
        ):
            transcript = season.operator.transcript
            try:
                season.play(min(SEASON, args.events - played))
            except Broken as broken:
                failed = True
                stories = (line for line in transcript[:-8] if line.startswith("--- event"))
                print(*(() if args.verbose else stories), sep="", end="")
                print(*transcript[0 if args.verbose else -8 :], sep="")
                print(f"seed {seed}, event {season.tally['events']}: {broken}", flush=True)
            else:
                print(*transcript * args.verbose, f"seed {seed} passed", sep="", flush=True)
            for hold in season.needless_holds:
                print(f"seed {seed}, needless hold at {hold}")
            tally += season.tally
            print(f"so far: {summary(tally)}", flush=True)
        if failed and not args.keep_going:
            break
    print(f"{tally['holds for no good reason']} of {tally['holds']} holds were needless")
    if failed:
        return 1
    if tally["placement checked"] < LEAST_CHECKED * tally["events"]:
        return "the target was so seldom current that (d) was hardly checked"
    print(f"the six checks held over {tally['events']:,} events")
    return bool(offline.attempts)


sys.exit(main())
