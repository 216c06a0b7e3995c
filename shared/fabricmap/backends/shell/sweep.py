"""Runs one command on many hosts, with limits on time and concurrency."""

import math
import os
import re
import shlex
from collections.abc import Collection, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pydantic import Field, field_validator

from fabricmap.backends.clock import Deadline
from fabricmap.backends.shell import Completed, SshLogin, open_shell
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding
from fabricmap.graph.hostlist import expand
from fabricmap.graph.model import KEEPS_PLACE
from fabricmap.inputs.params import Duration, Params

# Names come from other machines, and pdsh gives a meaning to `-`, `^`, `/`, `@`, `:` and `[`.
_PLAIN_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}")
_SHARE_OF_DEADLINE = 0.75  # the rest is for using the answers that did come


class SweepParams(Params):
    """How to reach every host."""

    ssh: SshLogin | None = Field(None, description="Use ssh with this login, in place of pdsh.")
    concurrency: int = Field(64, ge=1, le=256, description="Hosts asked at one time.")
    timeout: Duration = Field(30.0, description="How long one host may take.")

    @field_validator("timeout")
    @classmethod
    def _positive(cls, seconds: float) -> float:
        if seconds <= 0:
            raise ValueError("should be more than 0s")
        return seconds


class Answers(NamedTuple):
    outputs: dict[str, str]  # host -> its standard output
    failures: dict[str, str]  # host -> why it gave none

    def findings(self, what: str) -> list[Finding]:
        if not self.failures:
            return []
        problem = f"no answer from {what} (first cause: {self.failures[min(self.failures)]})"
        advice = f"{KEEPS_PLACE}. Check that the hosts are up and can be reached"
        return [Finding.about("unanswered", problem, self.failures, advice)]


def hosts_to_ask(hosts: str | None, requested: Collection[str], deadline: Deadline) -> set[str]:
    """Return the hosts of a host list, or else Slurm's nodes.

    A request can narrow them, but cannot add others.
    """
    known = set(expand(hosts) if hosts else _slurm_nodes(deadline))
    return known.intersection(requested) if requested else known


def _slurm_nodes(deadline: Deadline) -> Iterable[str]:
    command = ["sinfo", "--all", "--noheader", "--Node", "--format=%N %t"]
    try:
        done = open_shell(None).run(command, timeout=deadline.remaining(30))
    except Permanent as error:
        raise Permanent(f"{error}; name the nodes with `hosts`") from None
    if done.status:
        raise Transient(f"sinfo failed: {done.stderr.strip()[:300]}")
    rows = (line.split() for line in done.stdout.decode(errors="replace").splitlines())
    return (row[0] for row in rows if row and not row[-1].endswith("~"))  # ~: powered down


def sweep(
    hosts: Iterable[str],
    argv: Sequence[str],
    params: SweepParams,
    deadline: Deadline,
    *,
    accept: Container[int] = (0,),
) -> Answers:
    """Run a command on every host, and return the outputs and the failures.

    A host fails if it does not answer in time, or exits with a status outside `accept`. An error is
    raised only if every host fails.
    """
    budget = Deadline(deadline.remaining() * _SHARE_OF_DEADLINE)

    def ask(host: str) -> str | FabricmapError:
        try:
            done = _run(host, argv, params.ssh, budget.remaining(params.timeout))
        except FabricmapError as error:
            return error
        if done.status in accept:
            return done.stdout.decode(errors="replace")
        words = done.stderr or done.stdout.decode(errors="replace")
        return Transient(f"exit status {done.status}: {words[:300]}")

    names = sorted(set(hosts))
    with ThreadPoolExecutor(params.concurrency) as pool:
        results = dict(zip(names, pool.map(ask, names), strict=True))
    outputs = {host: each for host, each in results.items() if isinstance(each, str)}
    failures = {
        host: " ".join(str(each).split()) for host, each in results.items() if host not in outputs
    }
    if failures and not outputs:
        passing = any(isinstance(each, Transient) for each in results.values())
        raise (Transient if passing else Permanent)(
            f"none of {len(names):,} hosts answered {argv[0]}; {names[0]}: {failures[names[0]]}"
        )
    return Answers(outputs, failures)


def _run(host: str, argv: Sequence[str], login: SshLogin | None, timeout: float) -> Completed:
    if not _PLAIN_HOST.fullmatch(host):
        raise BadInput(f"{host[:80]!r} is not a host name, such as gpu01 or gpu01.example.com")
    if login is not None:
        return open_shell(login.at(host)).run(argv, timeout=timeout)
    # Run one pdsh for each host, because only then does pdsh report that host's exit status.
    seconds = math.ceil(timeout)
    options = ["-R", os.environ.get("PDSH_RCMD_TYPE", "ssh"), "-NS", "-u", str(seconds)]
    command = shlex.join(argv).replace("%", "%%")
    try:
        done = open_shell(None).run(["pdsh", *options, "-w", host, command], timeout=seconds + 5)
    except Permanent as error:
        raise Permanent(f"{error}; install it, or set `ssh: {{}}` to use ssh") from error
    # Pdsh exits with 0 even after a timeout.
    if f"{host.partition('.')[0]}: command timeout" in done.stderr:
        raise Transient(f"{argv[0]} did not finish in {seconds} s")
    return done
