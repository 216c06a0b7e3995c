"""Runs `ibnetdiscover` once on each fabric, from whichever entry point answers."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat
from typing import NamedTuple

from fabricmap.plugin import (
    BadInput,
    Deadline,
    FabricmapError,
    Finding,
    OutOfTime,
    Permanent,
    Text,
    Transient,
)
from fabricmap.plugin.cables import KnownFabric, short_name
from fabricmap.providers.infiniband.capture import Capture, add_switch, parse_capture
from fabricmap.providers.infiniband.counters import QUERY
from fabricmap.providers.infiniband.names import NameMap, name_cabling
from fabricmap.providers.infiniband.params import ScanParams

_PROBE_SECONDS = 15
_PROBES_AT_ONCE = 16
_MOST_DETOURS = 8  # the most hosts whose other ports are tried after a partial scan
_NO_PORT = "UMAD port"  # in the error for a port that cannot be opened
_PORT = re.compile(r"^CA '(\w[\w.-]*)'|^\s+Port (\d+):\n((?:\t\t.*\n?)+)", re.MULTILINE)
_PORT_GUID = re.compile(r"Port GUID: 0x([0-9a-f]{1,16})")


class Entry(NamedTuple):
    """A host or pod to scan from.

    `run` takes a command and a time limit, and returns the exit status, stdout and stderr.
    """

    host: str
    run: Callable[[Sequence[str], float], tuple[int, str, str]]


class _Exited(Transient):
    """The tool ran and failed; the host itself answered."""


class _Run(NamedTuple):
    """One run of `ibnetdiscover`, which shows one subnet as far as its port reaches."""

    host: str
    adapter: str
    capture: Capture
    warning: str
    entry: Entry
    port_options: tuple[str, ...]  # the options that select this run's port


class Scan:
    def __init__(
        self,
        params: ScanParams,
        names: NameMap,
        deadline: Deadline,
        known: KnownFabric,
        with_cables: bool,
    ) -> None:
        self.capture: Capture = {}
        self.findings: list[Finding] = []
        self.host_of: dict[int, str] = {}  # by port GUID, for the entries that were asked
        self._params = params
        self._names = names
        self._deadline = deadline
        self._known = known
        self._with_cables = with_cables
        self._runs: list[_Run] = []
        self._failures: dict[str, FabricmapError] = {}
        self._known_ports: set[int] = set()
        # An entry and its port options for each scanned subnet.
        self._subnets: list[tuple[Entry, tuple[str, ...]]] = []

    def run(self, entries: Sequence[Entry]) -> None:
        """Scan every fabric that the entries reach. Raise an error if no entry can scan."""
        for entry in entries:
            if self._try(entry, last=entry is entries[-1]):
                break
        else:
            host, error = next(iter(self._failures.items()))
            others = f" ({len(entries) - 1:,} more hosts failed too)" if entries[1:] else ""
            raise type(error)(f"cannot scan the fabric from {host}: {error}{others}")
        if not (self._params.adapters or self._params.switch_selector or self._known.switches):
            self._scan_from_most_ports(self._runs[0].entry)
        if len(entries) > 1:
            self._scan_other_fabrics(
                [entry for entry in entries if entry.host not in self._failures]
            )
        self._go_around(entries)
        self._leave_out_cut_off_runs()
        self.findings += [Finding("incomplete", run.warning) for run in self._runs if run.warning]
        seen: set[str] = set()
        for run in self._runs:
            if not seen.issuperset(run.capture):
                self._subnets.append((run.entry, run.port_options))
                seen.update(run.capture)
        self._runs.clear()  # the caller frees the capture's memory
        if lost := self._unseen(list(self._failures)):
            cause = self._failures[lost[0]]
            problem = (
                "these hosts are on no fabric that was scanned, and scanning from them failed "
                f"(first cause: {cause})"
            )
            advice = (
                "If they are on a separate fabric, its nodes get no place from this scan. Check "
                "that ibnetdiscover works on them"
            )
            self.findings.append(Finding.about("unscanned", problem, lost, advice))

    def query_errors(self) -> Text:
        """Run `ibqueryerrors` once on each subnet that was scanned, and return all that it said."""
        budget = Deadline(self._deadline.remaining() / 2)  # the rest of the discovery needs time
        outputs = []
        for entry, options in self._subnets:
            status, out, err = entry.run([*QUERY, *options], budget.remaining(self._params.timeout))
            # Do not go by the exit status: it is 1 if any error is counted, and 0 if no subnet
            # manager runs.
            if "## Summary" not in out:
                said = " ".join((err or out).split())[:300] or "is a subnet manager running?"
                raise Transient(
                    f"ibqueryerrors on {entry.host} gave no summary (status {status}): {said}"
                )
            outputs += [out, *(line for line in err.splitlines() if "query failed on" in line)]
        return Text("the output of ibqueryerrors", "\n".join(outputs))

    def _scan_from_most_ports(self, entry: Entry) -> None:
        """Scan from a host's other ports too, if the first run saw less than half of them.

        Its first port may lead to a storage fabric. Later discoveries go by the known switches.
        """
        budget = Deadline(self._deadline.remaining() / 2)
        with suppress(FabricmapError):  # the run that succeeded still stands
            ports = _active_ports(entry, budget)
            if 2 * len(self._known_ports.intersection(ports.values())) < len(ports):
                for adapter, guid in ports.items():
                    if guid not in self._known_ports:
                        seconds = budget.remaining(self._params.timeout)
                        self._add(_discover(entry, adapter, seconds, self._with_cables))

    def _scan_other_fabrics(self, entries: Sequence[Entry]) -> None:
        """Scan from the entries that are on no fabric seen so far.

        Each is first asked for its ports, which is quick and avoids scanning one fabric twice.
        """
        unseen = set(self._unseen([entry.host for entry in entries]))
        entries = [entry for entry in entries if entry.host in unseen]
        # Use only half the time, so that a data hall that is down cannot fail the discovery.
        budget = Deadline(self._deadline.remaining() / 2)
        with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
            probed = list(pool.map(self._probe, entries, repeat(budget)))
        for entry, ports in zip(entries, probed, strict=True):
            self.host_of.update(dict.fromkeys(ports.values(), entry.host))
            if self._leads_elsewhere(ports):
                self._try(entry, last=False)

    def _wanted(self) -> set[str]:
        """Return the known subnets of which no run has yet shown most switches."""
        wanted = self._known.lacking(self.capture)
        wanted.update(*(self._known.cut_off(run.capture) for run in self._runs))
        return wanted.difference(*map(self._shown_by, self._runs))

    def _shown_by(self, run: _Run) -> set[str]:
        return self._known.reached(run.capture).keys() - self._known.cut_off(run.capture)

    def _go_around(self, entries: Sequence[Entry]) -> None:
        """After a partial scan, try the ports that no run has seen, on the same hosts first."""
        if not self._wanted():
            return
        first, scanned = self._runs[0], {run.host for run in self._runs}
        working = [entry for entry in entries if entry.host not in self._failures]
        working.sort(key=lambda entry: entry.host not in scanned)
        budget = Deadline(self._deadline.remaining() / 2)
        for entry in working[:_MOST_DETOURS]:
            with suppress(FabricmapError):  # the partial scan is the failure to report
                self._try_other_ports(entry, budget)
            if not self._wanted():
                break
        # While the usual port is down, the first active port may lead to a storage fabric. Drop
        # that run if other ports have shown the known fabric.
        by_chance = not first.adapter and not self._known.reached(first.capture)
        if by_chance and self._known.same_source and not self._wanted():
            self._leave_out([first])

    def _try_other_ports(self, entry: Entry, budget: Deadline) -> None:
        named = self._params.adapters
        for adapter, guid in _active_ports(entry, budget).items():
            allowed = not named or adapter in named or adapter.partition(":")[0] in named
            if allowed and guid not in self._known_ports and (wanted := self._wanted()):
                with suppress(FabricmapError):
                    run = _discover(
                        entry, adapter, budget.remaining(self._params.timeout), self._with_cables
                    )
                    self._known_ports.update(*(capture.ports for capture in run.capture.values()))
                    if not wanted.isdisjoint(self._shown_by(run)):
                        self._add(run)

    def _leave_out_cut_off_runs(self) -> None:
        """Drop each run that saw only a fragment of a subnet which another run has shown.

        Keeping it would put the fragment's hosts in a tree of their own.
        """
        shown = set[str]().union(*map(self._shown_by, self._runs))
        self._leave_out([run for run in self._runs if self._known.cut_off(run.capture) & shown])

    def _leave_out(self, runs: list[_Run]) -> None:
        if not runs:
            return
        for run in runs:
            problem = (
                f"the scan from {run.adapter or 'the first active port'} on {run.host} reached "
                "little or none of the known fabric, so the topology comes from another port's "
                f"scan. Check that port, and the uplinks of switch {next(iter(run.capture))}"
            )
            self.findings.append(Finding("cut-off", problem))
        kept = [run for run in self._runs if run not in runs]
        self._runs, self.capture = [], {}
        for run in kept:
            self._add(run)

    def _add(self, run: _Run) -> None:
        self._runs.append(run)
        for id_, listed in run.capture.items():
            add_switch(self.capture, id_, listed)
            self._known_ports.update(listed.ports)

    def _leads_elsewhere(self, ports: dict[str, int]) -> bool:
        if self._params.switch_selector:
            return not self._known_ports.issuperset(ports.values())
        return bool(ports) and self._known_ports.isdisjoint(ports.values())

    def _unseen(self, hosts: Sequence[str]) -> list[str]:
        if not hosts:
            return []
        cabling, _ = name_cabling(self.capture, self._names)
        if self._params.switch_selector:
            cabling = self._params.switch_selector.apply(cabling)
        seen = {short_name(host) for switch in cabling.values() for host in set(switch.hosts)}
        return [host for host in hosts if short_name(host) not in seen]

    def _try(self, entry: Entry, *, last: bool) -> bool:
        def discover(adapter: str) -> None:
            # Leave half the time for the next entry, in case this one hangs.
            seconds = min(self._params.timeout, self._deadline.remaining() / (1 if last else 2))
            cables = self._with_cables
            self._add(
                _discover(entry, adapter, seconds, cables)
                if adapter
                else _discover_any(entry, seconds, cables)
            )

        try:
            if self._params.switch_selector and not self._params.adapters:
                ports = _active_ports(entry, self._deadline)
                if not ports:
                    raise Transient("ibstat shows no active InfiniBand port")
                for adapter, guid in ports.items():
                    if guid not in self._known_ports:
                        discover(adapter)
            else:
                for adapter in self._params.adapters or [""]:
                    discover(adapter)
        except OutOfTime:
            raise
        except FabricmapError as error:
            self._failures[entry.host] = error
        return entry.host not in self._failures

    def _probe(self, entry: Entry, budget: Deadline) -> dict[str, int]:
        try:
            return _active_ports(entry, budget)
        except FabricmapError as error:
            self._failures[entry.host] = error
            return {}


def _discover_any(entry: Entry, seconds: float, with_cables: bool) -> _Run:
    """Scan from the default port, and try the active InfiniBand ports if that fails.

    Since infiniband-diags 56, a scan that names no port may choose an Ethernet port.
    """
    budget = Deadline(seconds)
    try:
        return _discover(entry, "", seconds, with_cables)
    except _Exited as error:
        failure = error
    with suppress(Permanent, _Exited, OutOfTime):  # the scan's failure says more than ibstat's
        for adapter in _active_ports(entry, budget):
            try:
                return _discover(entry, adapter, budget.remaining(), with_cables)._replace(
                    adapter=""
                )
            except _Exited as error:
                failure = error
                if _NO_PORT not in str(error):
                    break  # the port did open, and the next may be on a storage fabric
    raise failure


def _discover(entry: Entry, adapter: str, seconds: float, with_cables: bool) -> _Run:
    device, _, port = adapter.partition(":")
    options = (*(("-C", device) if device else ()), *(("-P", port) if port else ()))
    out, err = _output(entry, ["ibnetdiscover", *options], seconds)
    try:
        capture, unread = parse_capture(Text("the output of ibnetdiscover", out), with_cables)
    except BadInput as error:
        raise Transient(str(error)) from None
    warning = unread[0].message if unread else ""
    if lines := err.strip().splitlines():
        first = re.sub(r"\[\d+\] ", "", lines[0])[:200]  # a process id differs each time
        warning = (
            f"ibnetdiscover on {entry.host} may have missed devices. A host that it missed keeps "
            "its place for the grace period, so jobs are placed as before until then. It warned: "
            f"{first}"
        )
    return _Run(entry.host, adapter, capture, warning, entry, options)


def _active_ports(entry: Entry, deadline: Deadline) -> dict[str, int]:
    """Return the GUID of each active InfiniBand port, by `DEVICE:PORT`."""
    out, _ = _output(entry, ["ibstat"], deadline.remaining(_PROBE_SECONDS))
    ports, device = {}, ""
    for name, number, facts in _PORT.findall(out):
        device = name or device
        guid = _PORT_GUID.search(facts)
        if guid and "State: Active" in facts and "Link layer: Ethernet" not in facts:
            ports[f"{device}:{number}"] = int(guid[1], 16)
    return ports


def _output(entry: Entry, argv: Sequence[str], seconds: float) -> tuple[str, str]:
    status, out, err = entry.run(argv, seconds)
    if status == 0:
        return out, err
    said = f"{' '.join(argv)} exited with {status}: {' '.join((err or out).split())[:300]}"
    if status in (126, 127):
        raise Permanent(f"{said}; it comes with infiniband-diags")
    if _NO_PORT in said:
        said += "; it needs an active InfiniBand port, and root's rights to /dev/infiniband"
    raise _Exited(said)
