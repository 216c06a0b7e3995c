"""Runs fabricmap's own steps, from the tools' text to the quarantine, on a fabric in `Weather`.

`python -m tests.quarantine.months [DAYS] [--seeds N]` runs a healthy fabric, and then one with
planted faults. Only the scheduler is a stand-in: it keeps the set of marked nodes.
"""

import argparse
import logging
import os
import sys
from collections import Counter, defaultdict
from importlib.metadata import EntryPoint
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import yaml

from fabricmap import registry
from fabricmap.graph.hostlist import expand
from fabricmap.plugin import (
    Engine,
    EngineParams,
    Marks,
    Node,
    Output,
    Plan,
    Quarantine,
    QuarantineParams,
    State,
)
from tests.quarantine.weather import DAY, HOUR, MINUTE, Weather
from tests.stepper import Stepper

KINDS = QuarantineParams().kinds
_marked = defaultdict(set)  # by the name of each simulated scheduler


class _Params(EngineParams):
    name: str
    nodes: str

    @property
    def quarantine_params(self):
        return QuarantineParams()

    def destination(self):
        return self.name


class Scheduler(Engine, Quarantine):
    Params = _Params

    def observe(self, owned):
        return State(nodes=tuple(map(Node, expand(self.params.nodes))))

    def render(self, graph, state):
        return Output(text="")

    def plan(self, output, state):
        return Plan()

    def withdraw(self, state):
        return Plan()

    def apply(self, plan):
        raise AssertionError("its plans have no changes")

    def quarantine(self):
        return self

    def read(self, recorded):
        return Marks(self.observe({}).nodes, frozenset(_marked[self.params.name]))

    def write(self, causes):
        _marked[self.params.name] = set(causes)


SCHEDULER = EntryPoint("marks", "tests.quarantine.months:Scheduler", "engine")


class Months:
    """A site that judges by the default settings. The engine `SCHEDULER` must be registered."""

    def __init__(self, folder, seed, units=4, hosts=5, rails=4):
        self.folder, self.random, self.scans = Path(folder), Random(seed), Counter()
        inputs = {name: {"input": f"{folder}/{name}"} for name in ("counters", "accelerator")}
        inputs["accelerator"]["source"] = "nvidia-smi"
        source = {"provider": "infiniband", "params": {"input": f"{folder}/scan", **inputs}}
        params = {"name": str(folder), "nodes": f"n[1-{units * hosts}]"}
        config = {
            "sources": {"ib": source},
            "targets": {"out": {"source": "ib", "engine": "marks", "params": params}},
            "retention": {"most": 3},  # a long history only slows the run
        }
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
        self.steps = Stepper(str(self.folder / "config.yaml"), self.folder / "store")
        self.weather = Weather(self.random, self.steps.now, units, hosts, rails)
        self.refresh(is_reliable=True)

    @property
    def taken(self):
        """Return why each node is in quarantine, once the scheduler is seen to agree."""
        stays = self.steps.records.state("out").quarantine.stays
        assert stays.keys() == _marked[str(self.folder)]
        return {node: f"{stay.kind}: {stay.message}" for node, stay in stays.items()}

    def refresh(self, is_reliable=False):
        """Wait for the next refresh and run it. One in ten meets some trouble of its own."""
        random, weather, steps = self.random, self.weather, self.steps
        troubles = ["lost", "cut short", "lost a port", "no counters", "unanswered", "early"]
        trouble = random.choice(troubles) if random.random() < 0.1 and not is_reliable else "whole"
        if trouble == "lost" and random.random() < 0.05:
            trouble = "after an outage"
        wait = {"early": 90, "after an outage": random.uniform(HOUR, 3 * HOUR)}.get(trouble, 300)
        self.scans[trouble] += 1
        began = steps.now - 20 + wait
        weather.advance_to(began)
        scan = weather.scan(lose_an_adapter=trouble == "lost a port")
        weather.advance_to(began + 10)  # the tools run one after another
        texts = {
            "scan": {"lost": "", "cut short": scan[: len(scan) // 2]}.get(trouble, scan),
            "counters": weather.error_report(unanswered=trouble == "unanswered"),
            "accelerator": weather.cliques(),
        } | ({"counters": ""} if trouble == "no counters" else {})
        for name, text in texts.items():
            (self.folder / name).write_text(text)
            os.utime(self.folder / name, (began, began))
        steps.now = began
        steps.tick(20)
        steps.sent.clear()
        self.scans["failed discoveries"] += steps.records.head("ib").failure is not None

    def run_healthy(self, days, haste=1):
        """Return each node that was taken, with the reason."""
        self.weather.be_healthy(haste)
        end, taken = self.steps.now + days * DAY, {}
        while self.steps.now < end:
            self.refresh()
            taken |= self.taken
        return taken

    def run_with_faults(self, count, lasting=5 * HOUR):
        """Plant faults one after another. Return the minutes until each was taken, by kind."""
        self.weather.be_healthy()
        delays, hosts = defaultdict(list), self.random.sample(self.weather.hosts, count)
        for number, host in enumerate(hosts):
            kind, planted = KINDS[number % len(KINDS)], self.weather.now
            repaired, taken_at = planted + lasting, None
            self.weather.plant(kind, host, repaired)
            while self.steps.now < repaired or self.taken:
                self.refresh()
                assert self.taken.keys() <= {host}, f"a healthy node was taken: {self.taken}"
                assert self.steps.now < repaired + 6 * HOUR, f"it never returned: {self.taken}"
                if self.taken:
                    taken_at = taken_at or self.steps.now
                else:
                    is_early = taken_at and self.steps.now < repaired
                    assert not is_early, f"{host} returned before its {kind} was repaired"
            assert taken_at, f"the {kind} of {host} was not found"
            delays[kind].append((taken_at - planted) / MINUTE)
        return delays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("days", type=float, nargs="?", default=30)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--faults", type=int, default=20, help="for each seed, at most 20")
    parser.add_argument("--haste", type=float, default=1, help="makes disturbances more frequent")
    args = parser.parse_args()
    logging.disable(logging.ERROR)
    registry.installed("engine")[SCHEDULER.name] = SCHEDULER
    happened, delays, wrongly_taken = Counter(), defaultdict(list), 0
    for seed in range(args.first, args.first + args.seeds):
        with TemporaryDirectory() as healthy, TemporaryDirectory() as faulty:
            site = Months(healthy, seed)
            for node, reason in site.run_healthy(args.days, args.haste).items():
                print(f"seed {seed}: healthy {node} was taken for {reason}", flush=True)
                wrongly_taken += 1
            happened += site.weather.happened + site.scans
            for kind, minutes in Months(faulty, seed).run_with_faults(args.faults).items():
                delays[kind] += minutes
        print(f"seed {seed} is done", flush=True)
    print(f"{wrongly_taken} nodes were taken in {args.seeds * args.days:g} healthy days, with:")
    for what, count in happened.most_common():
        print(f"  {count:7,} {what.replace('_', ' ')}")
    for kind, minutes in delays.items():
        times = f"{median(minutes):.0f} minutes in the median, and {max(minutes):.0f} at most"
        print(f"all {len(minutes)} planted faults of kind {kind} were taken, after {times}")
    return bool(wrongly_taken)


if __name__ == "__main__":
    from tests.quarantine.months import main  # the module in which the registry finds the engine

    sys.exit(main())
