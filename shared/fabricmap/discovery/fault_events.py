"""Describes what a scan changed in a fabric's faults and switches, for `history` and the log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fabricmap.graph.cable_life import Ledger
from fabricmap.graph.cables import CableMap, Link, turned
from fabricmap.graph.model import CableFault
from fabricmap.records.schema import Event

_MOST_OF_A_KIND = 10  # in one scan, so that one bad day does not push out the whole timeline


def fault_events(before: Sequence[CableFault], ledger: Ledger, now: float) -> Iterator[Event]:
    known = {(fault.key, fault.since) for fault in before}
    by_kind: dict[str, list[CableFault]] = defaultdict(list)
    for fault, outcome in ledger.closed:
        by_kind[outcome].append(fault)
    by_kind["fault"] = [fault for fault in ledger.faults if (fault.key, fault.since) not in known]
    for kind, faults in by_kind.items():
        for fault in faults[:_MOST_OF_A_KIND]:
            yield Event(now, kind, f"{fault.kind}: {fault.message}")
        if more := len(faults[_MOST_OF_A_KIND:]):
            yield Event(now, kind, f"and {more:,} more; `fabricmap cables --at TIME` lists faults")


def replaced_switches(before: CableMap, today: CableMap, now: float) -> Iterator[Event]:
    """Yield an event for each new switch that has the name or the cables of a vanished one."""
    old = {before.ids.get(name, name): name for name in before.switches}
    new = {today.ids.get(name, name): name for name in today.switches}
    gone = {old[id_] for id_ in old.keys() - new.keys()}
    arrived = {new[id_] for id_ in new.keys() - old.keys()}
    if not (gone and arrived):
        return
    led_to = {link[2:]: link[0] for link in _links_from(before, gone)}
    successors = {
        led_to[link[2:]]: link[0] for link in _links_from(today, arrived) if link[2:] in led_to
    }
    for was, name in sorted((successors | {name: name for name in gone & arrived}).items()):
        ids = f"{before.ids.get(was, was)} by {today.ids.get(name, name)}"
        yield Event(now, "replaced", f"switch {name} was replaced: {ids}")


def _links_from(fabric: CableMap, switches: set[str]) -> list[Link]:
    cables = (cable for cable in fabric.cables if cable.a in switches or cable.b in switches)
    links = (link for cable in cables for link in (cable.link, turned(cable.link)))
    return [link for link in links if link[0] in switches and link[3]]
