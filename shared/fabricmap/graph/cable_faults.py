"""Finds faults by comparing each cable with its peers and with earlier scans.

A host's peers are the hosts that are named like it: `gpu012` is not compared with `storage3`. A
doubtful case is not reported.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import TypeVar

from fabricmap.graph.cable_domains import domain_faults
from fabricmap.graph.cable_memory import Memory
from fabricmap.graph.cables import (
    QUORUM,
    Cable,
    CableMap,
    Layer,
    Link,
    end,
    name_patterns,
    usual_value,
)
from fabricmap.graph.fold import elect
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.graph.model import CableFault, Graph, Task

PLAN_KINDS = ("missing", "misplaced", "unplanned")
KINDS = (
    *("switch-gone", "slow-link", "missing-rail", "wrong-rail", "miscabled", "few-uplinks"),
    *("errors", "flapping", "left-domain", "small-domain", *PLAN_KINDS),
)
# Losing this share of a switch's uplinks affects its hosts. Real fabrics always lack a few.
_AFFECTS = 0.25
_rate = itemgetter(4, 5)

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def find_faults(
    fabric: CableMap, graph: Graph, memory: Memory | None = None, previous: Graph | None = None
) -> list[CableFault]:
    """Return the faults that one scan shows, given the remembered cables and the previous graph."""
    judge = _Judge(fabric, memory or Memory())
    return in_order(
        [
            *judge.gone_switches(),
            *judge.slow_host_links(),
            *judge.slow_uplinks(),
            *judge.missing_rails(),
            *judge.short_groups(),
            *judge.wrong_rails(),
            *judge.stray_cables(),
            *judge.few_uplinks(),
            *domain_faults(graph, previous),
        ]
    )


def in_order(faults: Iterable[CableFault]) -> list[CableFault]:
    return sorted(faults, key=lambda fault: (KINDS.index(fault.kind), natural_key(fault.subject)))


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _fault(
    kind: str,
    subject: str,
    message: str,
    nodes: Iterable[str],
    work: Iterable[Task],
    beneath: tuple[str, ...] = (),
) -> CableFault:
    """Make a fault that can be accepted by the name of any device at the ends of its cables."""
    tasks = tuple(work)
    devices = tuple(dict.fromkeys(name for task in tasks for name in task.link[::2] if name))
    return CableFault(kind, subject, message, tuple(sorted(set(nodes))), 0, devices, tasks, beneath)


def _reconnect(link: Link) -> Task:
    return Task("reconnect the cable, or replace it", link)


def _move(cable: Cable, switch: str) -> Task:
    where = f"a free port of {switch}" if switch else "a switch of its own group"
    return Task(
        f"move the cable from {end(cable.b, cable.b_port)} to {where}", cable.link, (switch, "")
    )


class _Judge:
    def __init__(self, fabric: CableMap, memory: Memory) -> None:
        self.fabric, self.layers = fabric, fabric.switches
        layers = self.layers
        host_links = [cable for cable in fabric.cables if cable[0] not in layers]
        self.trunks = [cable for cable in fabric.cables if cable[0] in layers]
        self.of_host = _grouped(host_links, itemgetter(0))
        self.on_switch = _grouped(host_links, itemgetter(2))
        self.uplinks = _grouped(
            (c for c in self.trunks if 0 <= layers[c[0]][0] < layers[c[2]][0]), itemgetter(0)
        )
        self.faster = {remembered.cable[:4]: remembered.cable for remembered in memory.faster}
        self.gone = [
            remembered
            for remembered in memory.gone
            if fabric.could_see(remembered.cable.a, remembered.cable.b)
        ]
        self.kind = name_patterns(self.of_host)
        links: dict[str, Counter[str]] = defaultdict(Counter)
        for switch, cables in self.on_switch.items():
            if layers[switch].tier >= 0:
                links[layers[switch].group].update(map(itemgetter(0), cables))
        self.home = elect(links)
        # A team is the hosts of one group whose names follow one pattern.
        self.teams = _grouped(self.home, lambda host: (self.home[host], self.kind[host]))
        self.strays, side_links = self._leaving_the_group()
        self.rails = self.of_host | {
            host: [cable for cable in self.of_host[host] if cable not in side_links]
            for host in {cable.a for cable in side_links}
        }

    def _leaving_the_group(self) -> tuple[dict[str, list[Cable]], set[Cable]]:
        """Sort the cables that leave their host's group into mistakes and intended links.

        Return the stray cables by host, and the links to a management or storage network.
        """
        leaving = [
            cable
            for switch, cables in self.on_switch.items()
            for group in [self.layers[switch].group]
            for cable in cables
            if self.home.get(cable[0], group) != group
        ]
        strays, side_links = [], set()
        alike = _grouped(leaving, lambda c: (self.home[c.a], self.kind[c.a], c.a_port))
        for (group, kind, _), cables in alike.items():
            is_usual = 2 * len({cable.a for cable in cables}) > len(self.teams[group, kind])
            for cable in cables:
                if is_usual or self._root(self.layers[cable.b].group) != self._root(group):
                    side_links.add(cable)
                else:
                    strays.append(cable)
        return _grouped(strays, itemgetter(0)), side_links

    @cached_property
    def lost(self) -> dict[str, list[Cable]]:
        """Return the lost cables of each host or lower switch that is still on the fabric."""
        present = (
            e.cable for e in self.gone if e.cable.a in self.of_host or e.cable.a in self.layers
        )
        return _grouped(present, itemgetter(0))

    def _lost_with_a_switch(self, device: str) -> int:
        return sum(cable.b not in self.layers for cable in self.lost.get(device, ()))

    def _lost_alone(self, device: str) -> list[Cable]:
        return [cable for cable in self.lost.get(device, ()) if cable.b in self.layers]

    def _above(self, group: str) -> Iterator[str]:
        yield group
        while group in self.fabric.parents:
            yield (group := self.fabric.parents[group])

    def _root(self, group: str) -> str:
        return list(self._above(group))[-1]

    def _hosts_under(self, switch: str) -> list[str]:
        tier, group = self.layers[switch]
        if tier <= 0:
            return [cable.a for cable in self.on_switch.get(switch, ())]
        return [
            h for (home, _), team in self.teams.items() if group in self._above(home) for h in team
        ]

    def gone_switches(self) -> Iterator[CableFault]:
        had = defaultdict(list)
        for remembered in self.gone:
            for switch in (
                (remembered.cable.b,)
                if remembered.is_hosts
                else (remembered.cable.a, remembered.cable.b)
            ):
                if switch not in self.layers:
                    had[switch].append(remembered)
        # A host that has also vanished from switches that still exist is powered off.
        off = {e.cable.a for e in self.gone if e.cable.b in self.layers} - self.of_host.keys()
        for switch, cables in had.items():
            if hosts := {lost.cable.a for lost in cables if lost.is_hosts} - off:
                rails = Counter(
                    (now := len(self.of_host.get(host, ())), now + len(self.lost.get(host, ())))
                    for host in hosts
                )
                left, whole = max(rails, key=lambda rail: (rails[rail], rail))
                verb = "has" if len(hosts) == 1 else "have"
                effect = f"{verb} {left} of {whole} rails" if left else f"{verb} no link left"
                message = f"{switch}: {abbreviate(hosts)} {effect}"
            else:
                below = {lost.cable.a for lost in cables if lost.cable.a in self.layers}
                hosts = {
                    host
                    for switch in below
                    for lost in [self._lost_with_a_switch(switch)]
                    if lost >= _AFFECTS * (lost + len(self.uplinks.get(switch, ())))
                    for host in self._hosts_under(switch)
                }
                message = f"{switch}: its {len(cables):,} cables to other switches are gone"
            action = "check the switch's power and cables, or replace the switch"
            yield _fault(
                "switch-gone", switch, message, hosts, [Task(action, (switch, "", "", ""))]
            )

    def short_groups(self) -> Iterator[CableFault]:
        """Find the groups whose hosts all lack rails that similar hosts in other groups have."""
        adapters = {
            team: usual_value(frozenset(map(itemgetter(1), self.rails[host])) for host in hosts)
            for team, hosts in self.teams.items()
        }
        for teams in _grouped(self.teams, itemgetter(1)).values():
            by_group = usual_value(adapters[team] for team in teams)
            by_host = usual_value(adapters[team] for team in teams for _ in self.teams[team])
            for team in teams:
                own, hosts = adapters[team], self.teams[team]
                if not own or any(map(self._lost_with_a_switch, hosts)):
                    continue
                if by_group and own < by_group and len(own) >= (1 - _AFFECTS) * len(by_group):
                    yield from self._rails_without_a_leaf(team[0], hosts, own, by_group)
                elif by_host and own < by_host and len(own) < (1 - _AFFECTS) * len(by_host):
                    whole = next(other for other in teams if adapters[other] == by_host)
                    if len(own) > 1 and self._is_same_model(team, whole):
                        yield from self._half_cabled(hosts, own, by_host)

    def _rails_without_a_leaf(
        self, group: str, hosts: list[str], own: Collection[str], whole: frozenset[str]
    ) -> Iterator[CableFault]:
        """Report a dead leaf that no scan has seen: all hosts of its group lack the same rail."""
        anywhere = {cable.a_port for host in hosts for cable in self.of_host[host]}
        if lacking := whole - anywhere:
            names = ", ".join(sorted(lacking, key=natural_key))
            leaves = abbreviate({cable.b for cable in self.rails[hosts[0]]}, 80)
            leaf = f"the leaf for {names} beside {leaves}"
            message = f"{leaf}: {abbreviate(hosts)} have {len(own)} of {len(whole)} rails"
            work = [Task(f"check the power and cables of {leaf}", ("", "", "", ""))]
            fault = _fault("switch-gone", f"{group} {names}", message, hosts, work)
            yield fault._replace(devices=fault.nodes)

    def _is_same_model(self, team: tuple[str, str], other: tuple[str, str]) -> bool:
        """Return whether two teams are named alike, on one fabric, and have links of one rate."""
        rates = [
            usual_value(_rate(cable) for host in self.teams[key] for cable in self.rails[host])
            for key in (team, other)
        ]
        return (
            bool(team[1]) and self._root(team[0]) == self._root(other[0]) and rates[0] == rates[1]
        )

    def _half_cabled(
        self, hosts: list[str], own: frozenset[str], whole: frozenset[str]
    ) -> Iterator[CableFault]:
        """Name each host of a group that lacks more rails than a dead leaf or two would explain."""
        for host in hosts:
            adapters = {cable.a_port for cable in self.of_host[host]}
            is_heard = self.fabric.heard_from is None or host in self.fabric.heard_from
            # A host that lacks even more rails than its group is reported by `missing_rails`.
            if is_heard and own <= adapters and not self._lost_alone(host) and whole - adapters:
                lacking = sorted(whole - adapters, key=natural_key)
                message = (
                    f"{host} has {len(whole) - len(lacking)} of the {len(whole)} rails that like "
                    f"hosts have in other groups; it lacks {', '.join(lacking)}"
                )
                work = [
                    Task("cable this adapter to its rail's leaf", (host, name, "", ""))
                    for name in lacking
                ]
                yield _fault("missing-rail", host, message, [host], work)

    def slow_host_links(self) -> Iterator[CableFault]:
        by_group = _grouped(self.on_switch, lambda switch: self.layers[switch].group or switch)
        for switches in by_group.values():
            links = [cable for switch in switches for cable in self.on_switch[switch]]
            if not self.faster and len(set(map(_rate, links))) < 2:
                continue
            keys: list[Callable[[Cable], Hashable]] = [
                lambda cable: (cable.b, self.kind[cable.a], cable.a_port),
                lambda cable: (cable.b, self.kind[cable.a]),
                lambda cable: self.kind[cable.a],
            ]
            peers, neighbours = _Peers(links, keys), _Peers(links, [itemgetter(2), lambda _: 0])
            for cable in links:
                own = set(map(_rate, self.of_host[cable.a]))
                is_by_design = len(self.of_host[cable.a]) > 1 and len(own) == 1
                compared = (
                    self._was_faster(cable)
                    or (not is_by_design and peers.faster(cable))
                    or neighbours.far_faster(cable)
                )
                if compared:
                    yield self._slow(cable, compared, [cable.a])

    def slow_uplinks(self) -> Iterator[CableFault]:
        for switches in _grouped(self.uplinks, lambda switch: self.layers[switch]).values():
            links = [cable for switch in switches for cable in self.uplinks[switch]]
            if not self.faster and len(set(map(_rate, links))) < 2:
                continue
            peers = _Peers(links, [itemgetter(0), lambda _: 0])
            for switch in switches:
                own = self.uplinks[switch]
                slow = {
                    cable: compared
                    for cable in own
                    if (
                        compared := self._was_faster(cable)
                        or peers.faster(cable)
                        or peers.far_faster(cable)
                    )
                }
                whole = sum(self.faster.get(cable[:4], cable).gigabits for cable in own)
                whole = max(whole, len(own) * max(cable.gigabits for cable in own))
                affects = whole - sum(cable.gigabits for cable in own) >= _AFFECTS * whole
                for cable, compared in slow.items():
                    yield self._slow(cable, compared, self._hosts_under(switch) if affects else ())

    def _was_faster(self, cable: Cable) -> str:
        before = self.faster.get(cable[:4])
        return f"it ran at {before.rate}" if before else ""

    def _slow(self, cable: Cable, compared: str, nodes: Iterable[str]) -> CableFault:
        ends = self._ends(cable)
        work = [Task("reseat both ends; if the link stays slow, replace the cable", cable.link)]
        message = f"{ends} runs at {cable.rate}; {compared}"
        return _fault("slow-link", ends, message, nodes, work, self._hosts_on(cable.a))

    def _hosts_on(self, switch: str) -> tuple[str, ...]:
        return tuple(sorted({cable.a for cable in self.on_switch.get(switch, ())}))

    def _ends(self, cable: Cable) -> str:
        return self.fabric.describe(cable.link)

    def missing_rails(self) -> Iterator[CableFault]:
        heard = self.fabric.heard_from
        for hosts in self.teams.values():
            counts = {h: len(self.rails[h]) + self._lost_with_a_switch(h) for h in hosts}
            usual = usual_value(counts.values()) or 0
            for host, count in counts.items():
                if lost := self._lost_alone(host):
                    cables = ", ".join(map(self._ends, lost))
                    whole = len(self.of_host[host]) + len(self.lost[host])
                    message = (
                        f"{host} has {len(self.of_host[host])} of {whole} rails; it had {cables}"
                    )
                    links = [cable.link for cable in lost]
                # A host that lacks most rails is another model, such as a one-port service host.
                elif count < usual <= 2 * count and (heard is None or host in heard):
                    links = self._lacking(host, hosts)
                    message = f"{host} has {count} of the {usual} rails of its peers{_lacks(links)}"
                else:
                    continue
                work = map(_reconnect, links or [(host, "", "", "")])
                yield _fault("missing-rail", host, message, [host], work)

    def _lacking(self, host: str, team: Collection[str]) -> list[Link]:
        """Return the links that most of the team have, and the host has not."""
        uses = Counter((cable.a_port, cable.b) for member in team for cable in self.rails[member])
        own = Counter(cable.b for cable in self.rails[host])
        adapters = {cable.a_port for cable in self.rails[host]}
        return [
            (host, adapter, leaf, "")
            for (adapter, leaf), count in sorted(uses.items())
            if 2 * count > len(team) and not (adapter in adapters if adapter else own[leaf])
        ]

    def wrong_rails(self) -> Iterator[CableFault]:
        for (group, _), hosts in self.teams.items():
            links = [c for host in hosts if len(rails := self.rails[host]) > 1 for c in rails]
            uses = Counter(map(itemgetter(2, 1), links))
            if len(uses) == len({leaf for leaf, _ in uses}):
                continue
            usual = {
                leaf: adapter
                for leaf, cables in _grouped(links, itemgetter(2)).items()
                if self.layers[leaf].group == group
                if (adapter := usual_value(cable.a_port for cable in cables))
            }
            leaf_of = {adapter: leaf for leaf, adapter in usual.items()}
            for host, cables in _grouped(links, itemgetter(0)).items():
                wrong = [c for c in cables if usual.get(c.b, c.a_port) != c.a_port]
                # Skip a host with an adapter name that its peers lack: it numbers its adapters
                # differently.
                known = all(
                    2 * uses[c.b, c.a_port] > len(hosts) or c.a_port in leaf_of for c in cables
                )
                if wrong and known:
                    message = "; ".join(
                        f"{self._ends(cable)}, where most hosts have {usual[cable.b]}"
                        for cable in sorted(wrong)
                    )
                    work = (_move(cable, leaf_of.get(cable.a_port, "")) for cable in sorted(wrong))
                    yield _fault("wrong-rail", host, message, [host], work)

    def stray_cables(self) -> Iterator[CableFault]:
        for host, cables in self.strays.items():
            for cable in cables:
                others = abbreviate({c.b for c in self.rails[host] if c not in cables}, 80)
                message = (
                    f"{self._ends(cable)} leads out of its group; its other cables go to {others}"
                )
                team = self.teams[self.home[host], self.kind[host]]
                leaf = usual_value(
                    (
                        rail.b
                        for peer in team
                        for rail in self.rails[peer]
                        if rail.a_port == cable.a_port
                    ),
                    1,
                )
                work = [_move(cable, leaf if leaf and leaf != cable.b else "")]
                yield _fault("miscabled", self._ends(cable), message, [host], work)
        for switch, cables in self.uplinks.items():
            parent = self.fabric.parents.get(self.layers[switch].group)
            odd = [cable for cable in cables if self.layers[cable[2]][1] != parent]
            for cable in odd if len(odd) <= _AFFECTS * len(cables) else ():
                message = (
                    f"{self._ends(cable)} leads out of the group of the switch's other uplinks"
                )
                lacking = set(self._lacking_uplinks(switch))
                work = [_move(cable, lacking.pop() if len(lacking) == 1 else "")]
                yield _fault(
                    "miscabled", self._ends(cable), message, (), work, self._hosts_on(switch)
                )

    @cached_property
    def _usual_uplinks(self) -> dict[Layer, Counter[str]]:
        """Return how many cables most switches of each group have to each switch above them."""
        usual = {}
        for layer, switches in _grouped(self.uplinks, self.layers.__getitem__).items():
            counts = [Counter(map(itemgetter(2), self.uplinks[switch])) for switch in switches]
            usual[layer] = Counter(
                {
                    upper: sorted(own[upper] for own in counts)[len(counts) // 2]
                    for upper in set().union(*counts)
                }
            )
        return usual

    def _lacking_uplinks(self, switch: str) -> list[str]:
        """Return the far switch of each uplink that the switch lacks, unlike most of its group."""
        usual = self._usual_uplinks.get(self.layers[switch], Counter())
        return sorted(
            (usual - Counter(map(itemgetter(2), self.uplinks.get(switch, ())))).elements()
        )

    def few_uplinks(self) -> Iterator[CableFault]:
        heard = self.fabric.heard_from
        counts = {
            switch: len(self.uplinks.get(switch, ())) + self._lost_with_a_switch(switch)
            for switch, layer in self.layers.items()
            if layer.tier >= 0 and (heard is None or switch in heard)
        }
        # Across groups, compare only switches with one role and about as many downlinks.
        served = Counter(cable[2] for cables in self.uplinks.values() for cable in cables)
        served.update({switch: len(cables) for switch, cables in self.on_switch.items()})

        def role(switch: str) -> Hashable:
            tier, group = self.layers[switch]
            kinds = (self.kind[cable.a] for cable in self.on_switch.get(switch, ()))
            return tier, self._root(group), usual_value(kinds, 1) if tier == 0 else None

        usual: dict[str, int] = {}
        for alike in _grouped(counts, role).values():
            size = sorted(served[switch] for switch in alike)[len(alike) // 2]
            full = [switch for switch in alike if 4 * served[switch] >= 3 * size]
            usual |= dict.fromkeys(full, usual_value(counts[switch] for switch in full) or 0)
        for alike in _grouped(counts, self.layers.__getitem__).values():
            if (most := usual_value(counts[switch] for switch in alike)) is not None:
                usual |= dict.fromkeys(alike, most)
        for switch, count in counts.items():
            lost = self._lost_alone(switch)
            whole = max(usual.get(switch, 0), count + len(lost))
            if count < whole:
                had = (
                    f"; it had {', '.join(map(self._ends, lost[:4]))}"
                    if lost
                    else ", as its peers have"
                )
                more = f" and {len(lost) - 4} more" if lost[4:] else ""
                nodes = self._hosts_under(switch) if whole - count >= _AFFECTS * whole else ()
                message = f"{switch} has {count} uplinks, not {whole}{had}{more}"
                links = [cable.link for cable in lost] or [
                    (switch, "", upper, "") for upper in self._lacking_uplinks(switch) or [""]
                ]
                work = map(_reconnect, links)
                yield _fault("few-uplinks", switch, message, nodes, work, self._hosts_on(switch))


def _lacks(links: Iterable[Link]) -> str:
    cables = ", ".join(f"{adapter or 'a cable'} to {leaf}" for _, adapter, leaf, _ in links)
    return f"; it lacks {cables}" if cables else ""


class _Peers:
    """Compares a link's rate with its peers', using the first grouping that has enough links."""

    def __init__(self, links: Sequence[Cable], keys: Sequence[Callable[[Cable], Hashable]]) -> None:
        known = [cable for cable in links if cable.gigabits]
        self._ports = {(cable.b, cable.b_port, _rate(cable)) for cable in known}
        self._levels = [
            (
                key,
                {
                    name: Counter(map(_rate, cables))
                    for name, cables in _grouped(known, key).items()
                },
            )
            for key in keys
        ]

    def faster(self, cable: Cable) -> str:
        """Describe the peers' rate if it is higher than this cable's, or else return "".

        Two cases are normal: several links at the same lower rate, which are older cards, and two
        neighbouring ports at half width, which are a split port.
        """
        rates, usual = self._company(cable)
        if not usual or rates[_rate(cable)] >= QUORUM or self._is_split(cable, usual):
            return ""
        return f"its peers at {usual.rate}" if usual.gigabits > cable.gigabits else ""

    def far_faster(self, cable: Cable) -> str:
        """Describe the peers' rate if it is far higher than this cable's, or else return "".

        No host is built for one lane, or for under a quarter of its neighbours' rate, so such a
        link is a fault even between different models.
        """
        rates, usual = self._company(cable)
        if usual is None and cable.width == 1:
            wider = Counter({rate: count for rate, count in rates.items() if rate[0] > 1})
            if 2 * wider.total() >= rates.total() > 0:
                usual = Cable("", "", "", "", *wider.most_common(1)[0][0])
        if usual and (cable.width == 1 < usual.width or 4 * cable.gigabits < usual.gigabits):
            return f"its peers at {usual.rate}"
        return ""

    def _company(self, cable: Cable) -> tuple[Counter[tuple[int, str]], Cable | None]:
        rates = Counter[tuple[int, str]]()
        for key, groups in self._levels if cable.gigabits else ():
            rates = groups[key(cable)]
            if (total := rates.total()) >= QUORUM:
                ((rate, count),) = rates.most_common(1)
                return rates, Cable("", "", "", "", *rate) if 2 * count > total else None
        return rates, None

    def _is_split(self, cable: Cable, usual: Cable) -> bool:
        if (2 * cable.width, cable.speed) != (usual.width, usual.speed):
            return False
        stem = cable.b_port.rstrip("0123456789")
        number = int(cable.b_port[len(stem) :][:9] or 0)
        return any((cable.b, f"{stem}{number + s}", _rate(cable)) in self._ports for s in (-1, 1))
