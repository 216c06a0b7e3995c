"""Holds a plan that takes away too many nodes' places, or that collapses their groups.

Each topology is judged by itself. Losses of the last day count too, so that small ones add up.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fabricmap.config.model import Guard
from fabricmap.graph import Graph
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import Node
from fabricmap.plugin.engine import Grouping, Output, Plan, State
from fabricmap.records.schema import GuardMemory, Loss, Override, Publication, TargetState
from fabricmap.records.store import Corrupt, RecordStore

DAY = 86400


class Verdict(NamedTuple):
    reason: str = ""  # "" if the plan may go ahead
    nodes: frozenset[str] = frozenset()  # these keep their places; with none, the whole plan waits
    verb: str = "apply"  # the command that can force it

    @property
    def message(self) -> str:
        result = "They keep their places" if self.nodes else "Nothing is changed"
        remedy = f"To accept that loss, run `fabricmap {self.verb} --force`"
        return self.reason and f"{self.reason}. {result}. {remedy}"

    def joined_with(self, other: "Verdict") -> "Verdict":
        """Return the verdict that holds all that either of the two does."""
        given = [verdict for verdict in (self, other) if verdict.reason]
        is_partial = all(verdict.nodes for verdict in given)
        return Verdict(
            "; ".join(verdict.reason for verdict in given),
            self.nodes | other.nodes if is_partial else frozenset(),
            other.verb,
        )


@dataclass
class Past:
    """What the guard knows of a target's earlier places. Checking a plan adds to `memory`."""

    memory: GuardMemory = field(default_factory=GuardMemory)
    now: float = 0
    # Returns each node's instance id at the last publication. If that is None, every place that the
    # scheduler has counts as the node's own.
    read_published: Callable[[], Mapping[str, str] | None] = lambda: None
    rolled_back: bool = False
    has_new_settings: bool = False  # the target was last published with other parameters

    def __post_init__(self) -> None:
        self._at_start = self.memory

    @cached_property
    def _published(self) -> Mapping[str, str] | None:
        return self.read_published()

    def is_own_place(self, name: str, node: Node | None, id_pattern: str) -> bool:
        """Return False if the node's place was given to an earlier machine of the same name."""
        memory, machine = self._at_start, node.instance_id if node else ""
        if name in memory.kept:
            return not machine or memory.kept[name] in ("", machine)
        if self._published is None:
            return True
        if name not in self._published:  # the node was powered down at the last publication
            return False
        if not machine or self._published[name] == machine:
            return True
        return not (memory.joined_by_id or (id_pattern and re.fullmatch(id_pattern, machine)))

    def keep(self, state: State, held: Collection[str]) -> None:
        """Remember that these nodes keep their places, which no publication will record."""
        kept = {node.name: node.instance_id for node in state.nodes or () if node.name in held}
        self.memory = self.memory.model_copy(update={"kept": self.memory.kept | kept})

    def losses(self, topology: str) -> dict[str, Loss]:
        lost = self.memory.lost.get(topology, {})
        return {name: loss for name, loss in lost.items() if self.now - loss.at < DAY}

    def note(
        self, state: State, output: Output, held: Collection[str], lost: Mapping[str, set[str]]
    ) -> None:
        nodes = {node.name: node for node in state.nodes or ()}

        def machine(name: str) -> str:
            return nodes[name].instance_id if name in nodes else ""

        losses = {
            topology: self.losses(topology)
            | {name: Loss(machine(name), self.now) for name in sorted(lost.get(topology, ()))}
            for topology in sorted({*self.memory.lost, *lost})
        }
        down = {name for name, node in nodes.items() if node.running and node.down}
        self.memory = GuardMemory(
            target=self.memory.target,
            lost={topology: each for topology, each in losses.items() if each},
            kept={name: machine(name) for name in sorted({*held, *down.difference(output.placed)})},
            joined_by_id=all(machine(name) in ("", i.id) for name, i in output.placed.items()),
        )


def recall(
    records: RecordStore,
    name: str,
    identity: str,
    state: TargetState,
    override: Override,
    now: float,
) -> Past:
    """Load what the guard remembers of a target. A change of its parameters clears that."""
    if state.guard is None or state.guard.target != identity:
        return Past(
            GuardMemory(target=identity),
            now,
            rolled_back=bool(override.pin),
            has_new_settings=state.guard is not None,
        )

    def read_published() -> Mapping[str, str] | None:
        keys = [each.key for each in records.publications(name) if each.number == state.publication]
        with suppress(Corrupt):
            last = records.read(keys[-1], Publication) if keys else None
            return last.nodes if last and last.version else None
        return None

    return Past(state.guard, now, read_published, bool(override.pin))


def check_losses(
    bounds: Guard | None, past: Past, graph: Graph, state: State, output: Output, plan: Plan
) -> Verdict:
    """Return what to hold of a plan, and add the losses that go ahead to `past`.

    Without `bounds` the plan is forced: nothing is held, and the last day's losses are forgotten.
    """
    # A rollback also passes if no scheduler lists the nodes, since the instances that the earlier
    # graph lacks may never have been real.
    if bounds is None or (past.rolled_back and state.nodes is None):
        past.memory = GuardMemory(target=past.memory.target)
        past.note(state, output, (), {})
        return Verdict()
    nodes = {node.name: node for node in state.nodes or ()}
    verdicts, lost = [], {}
    for topology, grouping in (plan.groupings or _from_losing(plan, output, nodes)).items():
        if grouping.before.items() <= grouping.after.items():
            continue
        if graph.is_partial and (off_the_page := _judge_page(topology, grouping)):
            verdicts.append(off_the_page)
        before = {
            name: group
            for name, group in grouping.before.items()
            if name in grouping.after and is_up(nodes.get(name))
            if past.is_own_place(name, nodes.get(name), graph.id_pattern)
        }
        earlier = {
            name
            for name, loss in past.losses(topology).items()
            if name in grouping.after and name not in before and is_up(node := nodes.get(name))
            if not node or node.instance_id == loss.machine
        }
        counted = grouping._replace(before=before)
        if verdict := _judge(bounds, topology, counted, earlier):
            verdicts.append(verdict)
            continue
        by_type = list(_judge_each_type(bounds, topology, counted, earlier, nodes))
        verdicts += by_type
        losing = {name for name in before if not grouping.after[name]}
        lost[topology] = losing.difference(*(each.nodes for each in by_type))
    reason = "; ".join(verdict.reason for verdict in verdicts)
    if not all(verdict.nodes for verdict in verdicts):
        return Verdict(reason)
    held = frozenset(name for verdict in verdicts for name in verdict.nodes)
    if not plan.hold or held:
        past.note(state, output, held, lost)
    return Verdict(reason, held)


def _judge(bounds: Guard, topology: str, grouping: Grouping, earlier: set[str]) -> Verdict | None:
    """Return a hold if too many nodes lose their place, or most groups collapse into one.

    `earlier` are the nodes that have already lost their place within the last day.
    """
    before, after = grouping.before, grouping.after
    total = len(before) + len(earlier)
    most = bounds.most_of(total)
    where = f" ({topology})" if topology else ""
    losing = frozenset(name for name in before if not after[name])
    already = sum(not after[name] for name in earlier)
    if losing and len(losing) + already > most:
        also = f", after {already:,} that lost it within a day" if already else ""
        reason = (
            f"{len(losing):,} of {total:,} running nodes would lose their topology{where}{also}: "
            f"{abbreviate(losing)}"
        )
        turns_flat = grouping.turns_flat and len(set(before.values())) > 1
        return Verdict(reason, frozenset() if turns_flat else losing)

    staying = {name: group for name, group in before.items() if after[name]}
    sizes = Counter(staying.values())
    for largest, _ in Counter(map(after.__getitem__, staying)).most_common(1):
        arrivals = Counter(group for name, group in staying.items() if after[name] == largest)
        merged = [group for group, count in arrivals.items() if 2 * count > sizes[group]]
        moved = arrivals.total() - max(arrivals.values())
        if len(merged) > 1 and 2 * len(merged) > len(sizes) and moved > most:
            return Verdict(
                f"{len(merged):,} of {len(sizes):,} leaves or domains{where} would collapse into "
                f"{largest}, so the scheduler could no longer tell their {arrivals.total():,} "
                "nodes apart"
            )
    return None


def _judge_each_type(
    bounds: Guard, topology: str, grouping: Grouping, earlier: set[str], nodes: Mapping[str, Node]
) -> Iterator[Verdict]:
    """Judge the nodes of each GPU type by themselves.

    Among many CPU nodes, or another fabric's nodes, the loss of most GPUs of one type would look
    small.
    """
    alike = defaultdict(set)
    for name in (*grouping.before, *earlier):
        if name in nodes and nodes[name].gpu_type:
            alike[nodes[name].gpu_type].add(name)
    for gpu_type, names in sorted(alike.items()):
        own = grouping._replace(before={n: grouping.before[n] for n in names - earlier})
        label = ", ".join(filter(None, (topology, f"of type {gpu_type}")))
        if verdict := _judge(bounds, label, own, earlier & names):
            yield verdict


def _judge_page(topology: str, grouping: Grouping) -> Verdict | None:
    """Hold every loss, however small, when the source's saved output lacks its later pages."""
    losing = frozenset(name for name in grouping.before if grouping.after.get(name) == "")
    where = f" ({topology})" if topology else ""
    reason = (
        f"the source's input has only some of the pages, and these nodes would lose their "
        f"topology{where}: {abbreviate(losing)}"
    )
    return Verdict(reason, losing) if losing else None


def is_up(node: Node | None) -> bool:
    return node is None or (node.running and not node.down)


def _from_losing(plan: Plan, output: Output, nodes: Mapping[str, Node]) -> dict[str, Grouping]:
    """Build a grouping for an engine that reports only which nodes lose their place.

    It has one topology, in which each node is a group of its own.
    """
    if not plan.losing:
        return {}
    before = {name: name for name in (*output.placed, *plan.losing)}
    after = dict.fromkeys(nodes, "") | before | dict.fromkeys(plan.losing, "")
    return {"": Grouping(before, after)}
