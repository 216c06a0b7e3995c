"""Reads the error counters that Linux keeps for each of a host's Ethernet ports."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fabricmap.plugin import Deadline, Finding, Lines, Text
from fabricmap.plugin.cables import COUNTERS, Baseline, Counted, Counts, Reading, Wiring, short_name
from fabricmap.plugin.hosts import SweepParams, lines_by_host, sweep

_BOOT = "/proc/sys/kernel/random/boot_id"
_FILES = ("ifindex", "carrier_down_count", "statistics/rx_crc_errors")
COMMAND = " ".join(["grep -sH .", _BOOT, *(f"/sys/class/net/*/{file}" for file in _FILES)])
_LINE = re.compile(
    rf"{_BOOT}:([0-9a-f-]{{36}})|/sys/class/net/([^/\s\"]++)/({'|'.join(_FILES)}):(\d{{1,20}})"
)
_SOME_FILE_IS_MISSING = 2  # grep's exit status

HostCounts = dict[str, dict[str, Counts]]  # by host and port


def parse_host_counters(text: Text) -> tuple[HostCounts, list[Finding]]:
    """Read the output of `COMMAND` on many hosts, as pdsh, clush or dshbak saved it."""
    lines, counts = Lines(text, "`HOST: FILE:COUNT`, as pdsh and grep print it", Lines.PROMPT), {}
    for host, output in lines_by_host(lines).items():
        matches = {number: _LINE.fullmatch(line.strip()) for number, line in output}
        for number in filter(matches.get, matches):
            lines.use(number)
        if ports := _ports(matches.values()):
            counts[host] = ports
    if not counts:
        raise text.fault(f"holds no counters; save the output of `pdsh -w HOSTS '{COMMAND}'`")
    return counts, lines.findings()


def read_saved_counters(text: Text, wiring: Wiring) -> Counted:
    counts, findings = parse_host_counters(text)
    reading = _reading(counts, wiring)
    if not reading.ports.counts:
        raise text.fault(
            f"names no cabled port of the source's hosts; its first is {min(counts)!r}"
        )
    return reading, findings


def ask_hosts(wiring: Wiring, params: SweepParams, deadline: Deadline) -> Counted:
    """Read the counters of the hosts that have just answered the LLDP sweep."""
    hosts = set(wiring.hosts).intersection(wiring.heard_from or ())
    budget = Deadline(deadline.remaining() / 2)  # the rest of the discovery needs time too
    answers = sweep(hosts, ("sh", "-c", COMMAND), params, budget, accept=(0, _SOME_FILE_IS_MISSING))
    counts = {
        host: _ports(_LINE.fullmatch(line.strip()) for line in output.splitlines())
        for host, output in answers.outputs.items()
    }
    findings = []
    if silent := [host for host in hosts if not counts.get(host)]:
        cause = answers.failures.get(min(silent), "it printed none")
        problem = f"the error counters of these hosts were not read (first cause: {cause})"
        advice = "The topology is not affected, but new errors on their links go unnoticed"
        findings.append(Finding.about(COUNTERS, problem, silent, advice))
    return _reading(counts, wiring), findings


def _ports(matches: Iterable[re.Match[str] | None]) -> dict[str, Counts]:
    boot, files = "", defaultdict[str, dict[str, int]](dict)
    for found in filter(None, matches):
        if found[1]:
            boot = found[1]
        else:
            files[found[2]][found[3]] = int(found[4])
    counts = {}
    for port, values in files.items():
        index, downs, crc_errors = (values.get(file, 0) for file in _FILES)
        # The epoch changes when a reboot or a reloaded driver resets the counts. It also changes
        # with the set of files read, so that an unread file is not taken for a count of zero.
        epoch = zlib.crc32(f"{boot} {index} {sorted(values)}".encode())
        counts[port] = Counts(receive=crc_errors, downs=downs, epoch=epoch)
    return counts


def _reading(counts: Mapping[str, Mapping[str, Counts]], wiring: Wiring) -> Reading:
    by_short_name = {short_name(host): ports for host, ports in counts.items()}
    ports = {
        cable.link: own[cable.a_port]
        for cable in wiring.cables
        if cable.a in wiring.hosts
        if cable.a_port
        in (own := counts.get(cable.a) or by_short_name.get(short_name(cable.a), {}))
    }
    return Reading(Baseline(ports))
