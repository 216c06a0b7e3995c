"""Reads the output of `ibqueryerrors`, and finds the cable of each port that it lists."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from fabricmap.plugin import Finding, Lines, Text
from fabricmap.plugin.cables import COUNTERS, Baseline, Counted, Counts, Link, Reading, Wiring, end
from fabricmap.providers.infiniband.capture import Capture

# Suppress PortXmitWait: nearly every port counts congestion, which is normal. Never add an option
# that clears a counter.
QUERY = ("ibqueryerrors", "--threshold-file", "/dev/null", "--suppress", "PortXmitWait")

_VALUE = r" == \d{1,20}(?: \([\w. ]++\))?\]"
_JUDGED = "SymbolErrorCounter|PortRcvErrors|LinkDownedCounter"
_PORT = re.compile(rf"GUID 0x([0-9a-f]{{1,16}}) port (\d{{1,3}}):((?>(?: \[\w++{_VALUE})*))")
# A device with 64-bit counters adds a rounded figure in parentheses. Such counters never stop.
_COUNT = re.compile(rf"\[({_JUDGED}) == (\d++)( ?)")
_STOPS_AT = {
    "SymbolErrorCounter": (65535, "errors"),
    "PortRcvErrors": (65535, "errors"),
    "LinkDownedCounter": (255, "flapping"),
}
_SUMMARY = re.compile(r"## Summary: (\d{1,9}) nodes checked, \d++ bad nodes found")
_FAILURES = re.compile(r"## ++(\d{1,9}) PMA query failures")
_UNANSWERED = re.compile(r'ibwarn: \[\d++\] \w++: \w++ query failed on ([^"]*), Lid \d++ port \d++')
_IRRELEVANT = (
    rf"GUID 0x[0-9a-f]++ port (?:ALL:.*|\d++:(?>(?: \[(?!{_JUDGED})\w++{_VALUE})*))"
    r"|Errors for .*|Link info: .*|## ++\d++ ports checked, .*|## Thresholds:|## Suppressed:.*"
    r"|ibwarn: (?!.*query failed on).*|\S*libibnetdisc/.*"
)
# Most of a large fabric's lines are irrelevant, and one search passes over them much faster.
_OTHER_LINE = re.compile(rf"\n[ \t]*+(?!(?:{_IRRELEVANT})?[ \t]*+\n)(.*+)")
_MOST_NAMED = 8

Port = tuple[int, str]  # the GUID of a switch or of an adapter's port, and the port's number


@dataclass
class ErrorReport:
    """What one or more runs of `ibqueryerrors` printed. It lists no port that counted nothing.

    Attributes:
        saturated: The ports whose counters have stopped, by the kind of fault that this hides.
        unanswered: The descriptions of the devices that did not answer, once for each query.
        hides_counts: Whether a threshold or a damaged line may have hidden a port's counts.
    """

    counts: dict[Port, Counts] = field(default_factory=dict)
    saturated: dict[str, set[Port]] = field(default_factory=lambda: defaultdict(set))
    unanswered: list[str] = field(default_factory=list)
    failed_queries: int = 0
    devices_checked: int = 0
    hides_counts: bool = False


def parse_error_report(text: Text) -> tuple[ErrorReport, list[Finding]]:
    """Read standard output, with or without standard error, and with or without `--report-port`."""
    lines, report = Lines(text, "a line of ibqueryerrors", Lines.PROMPT), ErrorReport()
    content, number, counted_to = f"\n{text.content}\n", 0, 0
    has_summary = False  # whether a summary follows the last port
    unread = [0]
    for other in _OTHER_LINE.finditer(content):
        number += content.count("\n", counted_to, other.start(1))
        counted_to, line = other.start(1), other[1].strip()
        if found := _PORT.fullmatch(line):
            has_summary = False
            _add_port(report, (int(found[1], 16), found[2]), _COUNT.findall(found[3]))
        elif found := _SUMMARY.fullmatch(line):
            has_summary = True
            report.devices_checked += int(found[1])
        elif found := _FAILURES.fullmatch(line):
            report.failed_queries += int(found[1])
        elif found := _UNANSWERED.fullmatch(line):
            report.unanswered.append(found[1])
        elif line.startswith("## Thresholds: ["):
            report.hides_counts = True
        elif line:
            unread.append(number)
    for before, after in pairwise([*unread, number]):  # the last match is the added empty line
        lines.use(before + 1, after - 1)
    findings = lines.findings() if unread[1:] else []
    if not has_summary:
        causes = "".join(f" ({finding.message})" for finding in findings)
        raise text.fault(
            "does not end with the `## Summary` of ibqueryerrors: it is cut short, or no subnet "
            f"manager runs{causes}"
        )
    report.hides_counts |= bool(findings)
    return report, findings


def _add_port(report: ErrorReport, port: Port, counted: list[tuple[str, str, str]]) -> None:
    counts = dict.fromkeys(_STOPS_AT, 0)
    for name, digits, is_wide in counted:
        counts[name] = int(digits)
        limit, kind = _STOPS_AT[name]
        if counts[name] == limit and not is_wide:
            report.saturated[kind].add(port)
    report.counts[port] = Counts(*counts.values())


def read_counters(text: Text, capture: Capture, wiring: Wiring) -> Counted:
    """Read `ibqueryerrors` output, and assign each port's counts to its cable in the scan."""
    report, findings = parse_error_report(text)
    silent = _devices_described(capture, set(report.unanswered))
    counts: dict[Link, Counts] = {}
    unread: set[Link] = set()
    saturated: dict[str, set[Link]] = {kind: set() for kind in report.saturated}
    for port, link in _links_of(
        capture, wiring, {guid for guid, _ in report.counts} | silent.guids
    ):
        if port[0] in silent.guids:
            unread.add(link)
        elif port in report.counts:
            counts[link] = report.counts[port]
            for kind, ports in report.saturated.items():
                if port in ports:
                    saturated[kind].add(link)
    if report.counts and not (counts or unread) and _is_of_another_fabric(report, capture):
        raise text.fault("names no device of the scanned fabric")
    devices = len(capture) + len({guid for listed in capture.values() for guid in listed.adapters})
    # An unanswered port looks clean, so the unlisted ports count as zero only if all are known.
    is_complete = (
        not report.hides_counts
        and report.devices_checked >= devices
        and report.failed_queries <= len(report.unanswered)
        and silent.descriptions.issuperset(report.unanswered)
    )
    if report.failed_queries:
        names = _listed(sorted(set(report.unanswered))) or "only its standard error names them"
        problem = "some devices did not answer ibqueryerrors, so their errors are not known"
        advice = "The topology is not affected. If this lasts, check those devices"
        findings.append(Finding(COUNTERS, f"{problem}: {names}. {advice}"))
    findings += _saturation_findings(set().union(*saturated.values()), wiring)
    return Reading(Baseline(counts, is_complete, unread), True, saturated), findings


class _Devices(NamedTuple):
    guids: set[int]
    descriptions: set[str]


def _devices_described(capture: Capture, descriptions: set[str]) -> _Devices:
    """Find the devices that have these descriptions, since a warning names them in no other way."""
    found = _Devices(set(), set())
    for id_, listed in capture.items() if descriptions else ():
        adapters = zip(listed.ports, listed.descriptions, strict=True)
        for guid, description in ((int(id_[2:], 16), listed.description), *adapters):
            if description in descriptions:
                found.guids.add(guid)
                found.descriptions.add(description)
    return found


def _links_of(capture: Capture, wiring: Wiring, guids: set[int]) -> Iterator[tuple[Port, Link]]:
    """Yield each cabled port of these devices, with the link that starts there."""
    switches = {id_: guid for id_ in capture if (guid := int(id_[2:], 16)) in guids}
    adapters = {
        (id_, switch_port): (guid, own_port or "1")
        for id_, listed in capture.items()
        for guid, (switch_port, own_port, _) in zip(listed.ports, listed.sockets, strict=False)
        if guid in guids
    }
    for a, a_port, b, b_port, _, _ in wiring.cables if guids else ():
        if b in switches:
            yield (switches[b], b_port), (b, b_port, a, a_port)
        if a in switches:
            yield (switches[a], a_port), (a, a_port, b, b_port)
        elif port := adapters.get((b, b_port)):
            yield port, (a, a_port, b, b_port)


def _is_of_another_fabric(report: ErrorReport, capture: Capture) -> bool:
    known = {guid for id_, listed in capture.items() for guid in (int(id_[2:], 16), *listed.ports)}
    return known.isdisjoint(guid for guid, _ in report.counts)


def _saturation_findings(links: set[Link], wiring: Wiring) -> list[Finding]:
    if not links:
        return []
    names = wiring.distinct_names()
    ports = sorted(end(names.get(a, a), port, is_host=a in wiring.hosts) for a, port, _, _ in links)
    hosts = sorted({name for link in links for name in link[::2] if name in wiring.hosts})
    message = (
        f"an error counter has reached its maximum on {_listed(ports)}, so further errors there "
        "cannot be seen. The topology is not affected. Check the cable, and clear the counter "
        "with `perfquery -R`; fabricmap never clears one"
    )
    return [Finding("saturated", message, tuple(hosts))]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
