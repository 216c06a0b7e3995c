"""`python -m tests.simulation [SEEDS]` runs the real steps over that many seeded worlds.

`--without-rules` takes each rule out of a copy of the source in turn, and tells what breaks.
"""

import argparse
import logging
import sys

from tests.simulation import cluster, rules
from tests.simulation.scenario import Scenario
from tests.simulation.world import Broken

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int, nargs="?", default=10_000)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--aim", nargs=2, metavar=("CALL", "FAULT"), help="the likeliest fault")
parser.add_argument("--without-rules", action="store_true")
args = parser.parse_args()

if args.without_rules:
    verdicts = []
    for rule in rules.RULES:
        verdicts.append(rules.run_without(rule, args.seeds))
        print(f"{rule.name}: {verdicts[-1]}", flush=True)
    sys.exit(not all(verdict.startswith("seed") for verdict in verdicts))

logging.disable(logging.WARNING)
cluster.register()
for seed in range(args.first, args.first + args.seeds):
    try:
        scenario = Scenario(seed)
        if args.aim:
            scenario.world.aim_at(*args.aim)
        scenario.run()
    except Broken as broken:
        print(f"seed {seed}: {broken}")
        sys.exit(1)
print(f"the promises held over {args.seeds:,} seeds")
