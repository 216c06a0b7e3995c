"""The pipeline's rules, each as the edit that takes it out, and the promise that then breaks."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.rigs import PROJECT


class Rule(NamedTuple):
    name: str
    promise: str
    file: str
    edits: dict
    first_seed: int = 0  # one that breaks, to save the search; any later one will do


RULES = [
    Rule("later looks", "converges", "service.py", {"(0, *LATER_LOOKS)": "(0,)"}),
    Rule(
        "grace period",
        "never makes it worse",
        "grace.py",
        {"grace = source.grace_seconds": "grace = 0"},
    ),
    Rule(
        "covered is set last",
        "converges",
        "discover.py",
        {"observed_at=began,": "observed_at=began, covered=began,"},
        first_seed=55,
    ),
    Rule(
        "the head is read after the lease",
        "never goes back",
        "publish.py",
        {
            "    with leased(": "    early = runtime.ledger.head('cloud')\n    with leased(",
            "step.read_records()": "step.early = early; step.read_records()",
            "runtime.ledger.head(target.source)": "self.early",
        },
        first_seed=286,
    ),
    Rule(
        "the deadline is checked before each write",
        "never goes back",
        "../backends/clock.py",
        {"        self.remaining()\n": ""},
        first_seed=246,
    ),
    Rule(
        "a lease keeps other workers out",
        "never goes back",
        "lease.py",
        {"other.until > now": "False"},
    ),
    Rule(
        "writes to the head are conditional",
        "never goes back",
        "lease.py",
        {"data, self._version)": "data, self._store.get(self._key).version)"},
    ),
    Rule(
        "a busy lease leaves the message unacknowledged",
        "converges",
        "service.py",
        {"except Unfinished as error": "except (Unfinished, Busy) as error"},
        first_seed=32,
    ),
    Rule(
        "the guard",
        "never makes it worse",
        "guard.py",
        {"if bounds is None or": "if True or"},
        first_seed=32,
    ),
    Rule(
        "an unchanged graph is not written",
        "idempotent",
        "discover.py",
        {"changed = not (": "changed = True or ("},
    ),
    Rule(
        "a pin has its own copy",
        "follows its pin",
        "publish.py",
        {
            "        graph = graph_for(": "        if pin := self.order.pin:\n"
            "            self.runtime.ledger.graph(pin.source, pin.version)\n"
            "        graph = graph_for("
        },
        first_seed=42,
    ),
    Rule(
        "pruning stays below the head",
        "never makes it worse",
        "retention.py",
        {"seq < history[-1].seq and ": ""},
        first_seed=88,
    ),
    Rule(
        "a publisher takes only its own configuration's graph",
        "keeps apart",
        "publish.py",
        {"head_for(runtime, name, target, latest, self.lease.record)": "latest"},
    ),
    Rule(
        "a request stays with its configuration",
        "keeps apart",
        "publish.py",
        {" and not is_anothers_request(runtime, spec)": ""},
    ),
]


def simulate(seeds, source=None, first=0):
    env = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    command = [sys.executable, "-m", "tests.simulation", str(seeds), f"--first={first}"]
    done = subprocess.run(command, cwd=PROJECT, env=env, text=True, capture_output=True)
    return (done.stdout or done.stderr).strip()


def run_without(rule, seeds):
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(PROJECT / "shared/fabricmap", Path(folder, "fabricmap"))
        file = package / "pipeline" / rule.file
        text = file.read_text()
        for old, new in rule.edits.items():
            assert text.count(old) == 1, f"{rule.file} no longer has exactly one {old!r}"
            text = text.replace(old, new)
        file.write_text(text)
        return simulate(seeds, folder, rule.first_seed)
