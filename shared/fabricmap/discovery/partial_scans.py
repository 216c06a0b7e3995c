"""Refuses a scan that lacks most of a cabled fabric's switches, and remembers what it saw."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fabricmap.config import Source
from fabricmap.errors import Permanent
from fabricmap.graph import Graph
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.reach import KnownFabric
from fabricmap.graph.rename import keep_switch_ids
from fabricmap.records.schema import Head
from fabricmap.records.store import RecordStore

MEMORY = 86400  # how long a vanished switch still counts, so that small losses add up


class Switches(NamedTuple):
    """The switches of a scan, in the form in which the head stores them."""

    subnets: list[list[str]]
    gone_since: dict[str, float]


class LastScan:
    """The last good scan of a cabled source, against which the next one is compared."""

    def __init__(self, source: Source, head: Head, graph: Graph | None, now: float) -> None:
        self._head, self._graph = head, graph or Graph()
        self._same_source = head.identity == source.identity
        # Vanished switches are not forgotten while discovery fails. Otherwise a partial scan would
        # be accepted just because it had been refused for long enough.
        self._forgotten = (head.observed_at if head.failure else now) - MEMORY

    @cached_property
    def known(self) -> KnownFabric:
        if not self._head.switches:
            return self._known_groups
        since = self._head.switches_gone_since
        return self._knowing(
            {
                switch: subnet[0]
                for subnet in self._head.switches
                for switch in subnet
                if switch not in since or since[switch] > self._forgotten
            }
        )

    @cached_property
    def _known_groups(self) -> KnownFabric:
        """Where no list of switches was stored, each group of the graph stands for one."""
        since = self._head.missing_since
        paths = {
            instance.path
            for instance in self._graph.instances
            if instance.id not in since or since[instance.id] > self._forgotten
        }
        return self._knowing({self._name(group): path[-1] for path in paths for group in path})

    def accept(self, found: Graph, now: float, force: bool) -> Switches:
        """Return the switches to remember of a scan, or raise if it is partial and not forced."""
        if not force:
            self._refuse_partial(found)
        subnets = defaultdict(list)
        for switch, subnet in found.switches.items():
            if subnet:
                subnets[subnet].append(switch)
        gone_since = {}
        if found.switches and self._head.switches and not force:
            for switch, subnet in self._gone(found.switches).items():
                subnets[subnet].append(switch)
                gone_since[switch] = self._head.switches_gone_since.get(switch, now)
        return Switches(sorted(map(sorted, subnets.values())), gone_since)

    def _refuse_partial(self, found: Graph) -> None:
        if found.switches and self._head.switches:
            since = self._head.switches_gone_since
            last = {
                switch: net for switch, net in self.known.switches.items() if switch not in since
            }
            for known in (replace(self.known, switches=last), self.known):
                self._refuse_lacking(found, known, found.switches, "switches")
            return
        renamed = keep_switch_ids(found, self._graph)
        # A graph does not show switches that have no hosts, so it cannot be compared like a list of
        # switches. Compare it only if a root switch is lost, which proves that more than hosts is
        # gone.
        if found.switches or self._loses_a_root(renamed):
            seen = {*found.switches, *found.switch_names.values()}
            seen.update(map(self._name, renamed.parents))
            self._refuse_lacking(found, self._known_groups, seen, "switch groups")

    def _loses_a_root(self, found: Graph) -> bool:
        return any(
            before.path and before.path[-1] not in found.parents
            for before in self._graph.instances
            if before.id in found.by_id
        )

    def _refuse_lacking(
        self, found: Graph, known: KnownFabric, seen: Collection[str], what: str
    ) -> None:
        subnets = known.lacking(seen)
        if not subnets:
            return
        expected = [switch for switch, subnet in known.switches.items() if subnet in subnets]
        absent = sorted(switch for switch in expected if switch not in seen)
        where = " in the affected subnets" if len(expected) < len(known.switches) else ""
        hosts = [
            self._graph.node_name(instance)
            for instance in self._graph.instances
            if instance.id not in found.by_id
        ]
        loss = "hosts would lose the switches that join them"
        if hosts:
            loss = f"the map would lose {len(hosts):,} of its hosts ({abbreviate(hosts)})"
        raise Permanent(
            f"the scan lacks {len(absent):,} of the {len(expected):,} known {what}{where}, such "
            f"as {', '.join(absent[:3])}, so {loss}. The last good map stays. Check the uplinks "
            "of the switch that the scan starts from, or scan from another port or host. If the "
            "fabric has really changed, run `fabricmap apply --force`, which accepts this scan "
            "and so publishes that loss"
        )

    def _gone(self, seen: Mapping[str, str]) -> dict[str, str]:
        """Map each known switch that was not seen to the subnet where most of its peers now are."""
        known = self.known.switches
        moves = Counter(
            (subnet, seen[switch]) for switch, subnet in known.items() if seen.get(switch)
        )
        became = {old: new for (old, new), _ in reversed(moves.most_common())}
        return {
            switch: became.get(subnet, f"gone {subnet}")
            for switch, subnet in known.items()
            if switch not in seen and (self._same_source or subnet in became)
        }

    def _knowing(self, switches: Mapping[str, str]) -> KnownFabric:
        has_domains = any(instance.domain for instance in self._graph.instances)
        return KnownFabric(switches, self._same_source, has_domains)

    def _name(self, group: str) -> str:
        return self._graph.switch_names.get(group, group)


def predecessor(records: RecordStore, targets: Iterable[str]) -> tuple[Head, Graph | None]:
    """Return the head and graph that were last published to a new source's targets.

    A changed request or a rename makes a new source, whose first scan needs something to be
    compared with.
    """
    for target in sorted(targets):
        with suppress(Permanent):  # it is corrupt, or another site's
            if published := records.publications(target):
                head = records.head(published[-1].source)
                return head, records.current_graph(published[-1].source, head)
    return Head(), None
