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
    aim: tuple = ()  # the call and the fault that it guards against, so that many seeds break


RULES = [
    Rule(
        "follow-up discoveries", "converges", "dispatch.py", {"(90, 180, 300, 420, 600)": "()"}, 3
    ),
    Rule("re-checks", "is prompt", "dispatch.py", {"if times and hops": "if False and hops"}),
    Rule(
        "grace period",
        "never makes it worse",
        "discovery/grace.py",
        {"grace = source.grace_seconds": "grace = 0"},
    ),
    Rule(
        "a repeated discovery wakes its targets again",
        "converges",
        "dispatch.py",
        {"if step is None:": "if step is None or step.result.handled_at:"},
        aim=("send", "error"),
    ),
    Rule(
        "the head is read after the lease",
        "never goes back",
        "publishing/publish.py",
        {
            "    with leased(": "    early = runtime.records.head('cloud')\n    with leased(",
            "        target = LockedTarget(": "        lease.early = early\n"
            "        target = LockedTarget(",
            "latest = runtime.records": "latest = lease.early if settings.target.source == 'cloud' "
            "else runtime.records",
        },
        first_seed=80,
        aim=("get", "pause"),
    ),
    Rule(
        "a holder that has lost its lease stops writing",
        "never goes back",
        "backends/clock.py",
        {"        self.check_lease()\n": ""},
        aim=("scheduler", "pause"),
    ),
    Rule(
        "a lease keeps other workers out",
        "never goes back",
        "records/lease.py",
        {"other.until > now": "False"},
        aim=("scheduler", "pause"),
    ),
    Rule(
        "writes to the head are conditional",
        "never goes back",
        "records/lease.py",
        {"data, self._version)": "data, self._store.get(self._key).version)"},
        aim=("write", "pause"),
    ),
    Rule(
        "a busy lease leaves the message unacknowledged",
        "converges",
        "dispatch.py",
        {"except Transient as": "except Busy: pass\n            except Transient as"},
        aim=("scheduler", "crash"),
    ),
    Rule(
        "the guard",
        "never makes it worse",
        "publishing/guard.py",
        {"if bounds is None or": "if True or"},
        first_seed=231,
    ),
    Rule(
        "an unchanged graph is not written",
        "idempotent",
        "discovery/discover.py",
        {"if found.is_head_intact and": "if False and"},
    ),
    Rule(
        "a pin has its own copy",
        "follows its pin",
        "publishing/publish.py",
        {
            "result = replace(result, graph=": "if pin := view.override.pin:\n"
            "                runtime.records.graph(pin.source, pin.version)\n"
            "            result = replace(result, graph="
        },
        first_seed=14,
        aim=("scheduler", "pause"),
    ),
    Rule(
        "pruning stays below the head",
        "never makes it worse",
        "records/retention.py",
        {"seq < history[-1].seq and ": ""},
        first_seed=47,
        aim=("list", "pause"),
    ),
    Rule(
        "a publisher takes only its own configuration's graph",
        "keeps apart",
        "publishing/planning.py",
        {"head_of_target(runtime, name, settings.target, latest, own.state)": "latest"},
        first_seed=15,
    ),
    Rule(
        "a request stays with its configuration",
        "keeps apart",
        "requests/steps.py",
        {" and not is_anothers_request(runtime, request)": ""},
        first_seed=275,
    ),
]


def simulate(seeds, source=None, first=0, aim=()):
    env = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    command = [sys.executable, "-m", "tests.simulation", str(seeds), f"--first={first}"]
    command += ["--aim", *aim] if aim else []
    done = subprocess.run(command, cwd=PROJECT, env=env, text=True, capture_output=True)
    return (done.stdout or done.stderr).strip()


def run_without(rule, seeds):
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(PROJECT / "shared/fabricmap", Path(folder, "fabricmap"))
        file = package / rule.file
        text = file.read_text()
        for old, new in rule.edits.items():
            assert text.count(old) == 1, f"{rule.file} no longer has exactly one {old!r}"
            text = text.replace(old, new)
        file.write_text(text)
        return simulate(seeds, folder, rule.first_seed, rule.aim)
