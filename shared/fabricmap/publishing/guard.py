"""Holds a plan that takes away too many nodes' places, or that collapses their groups.

Each topology is judged by itself. Losses of the last day count too, so that small ones add up.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Set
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
        remedy = f"To accept that, run `fabricmap {self.verb} --force`"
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
        self, state: State, output: Output, held: Collection[str], lost: Mapping[str, Set[str]]
    ) -> None:
        """Remember the losses that go ahead, and the places that no publication will record."""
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
            lost={topology: by_node for topology, by_node in losses.items() if by_node},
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
        # A publisher that died or lost its lease can leave another record with the same number.
        listed = records.publications(name)
        for key in (entry.key for entry in listed if entry.number == state.publication):
            with suppress(Corrupt):
                if (last := records.read(key, Publication)) and last.at == state.published_at:
                    return last.nodes if last.version else None
        return None

    return Past(state.guard, now, read_published, bool(override.pin))


class _Counted(NamedTuple):
    """The nodes that the guard counts in one topology, or those of them that have one GPU type.

    Attributes:
        label: The topology and the GPU type, for a message.
        grouping: Its `before` has only the nodes that count.
        earlier: The nodes that count because they have lost their place within the last day.
    """

    label: str
    grouping: Grouping
    earlier: set[str]

    def total(self) -> int:
        return len(self.grouping.before) + len(self.earlier)

    def losing(self) -> frozenset[str]:
        return frozenset(name for name in self.grouping.before if not self.grouping.after[name])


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
        counted = _Counted(topology, grouping._replace(before=before), earlier)
        by_type = list(_split_by_gpu_type(counted, nodes))
        # Holding a loss lets the rest of the plan through, so the rest is judged for a collapse.
        for judge in (_judge_losses, _judge_collapse):
            if verdict := judge(bounds, counted):
                verdicts.append(verdict)
            else:
                verdicts += filter(None, (judge(bounds, one_type) for one_type in by_type))
        lost[topology] = counted.losing()
    reason = "; ".join(verdict.reason for verdict in verdicts)
    if not all(verdict.nodes for verdict in verdicts):
        return Verdict(reason)
    held = frozenset(name for verdict in verdicts for name in verdict.nodes)
    going_ahead = lost if held or not plan.hold else {}
    past.note(state, output, held, {topology: lost[topology] - held for topology in going_ahead})
    return Verdict(reason, held)


def _judge_losses(bounds: Guard, counted: _Counted) -> Verdict | None:
    """Return a hold if too many nodes lose their place, with those of the last day."""
    grouping, losing = counted.grouping, counted.losing()
    already = sum(not grouping.after[name] for name in counted.earlier)
    if not losing or len(losing) + already <= bounds.most_of(counted.total()):
        return None
    also = f", after {already:,} that lost it within a day" if already else ""
    reason = (
        f"{len(losing):,} of {counted.total():,} running nodes would lose their "
        f"topology{_in_brackets(counted.label)}{also}: {abbreviate(losing)}"
    )
    turns_flat = grouping.turns_flat and len(set(grouping.before.values())) > 1
    return Verdict(reason, frozenset() if turns_flat else losing)


def _judge_collapse(bounds: Guard, counted: _Counted) -> Verdict | None:
    """Return a hold of the whole plan if most groups collapse into one.

    A group is merged into the one that gets more than half of its nodes. The nodes that count as
    moved are those that join the largest part of the merged group.
    """
    before, after = counted.grouping.before, counted.grouping.after
    sizes = Counter(old for name, old in before.items() if after[name])
    moves = Counter((old, after[name]) for name, old in before.items() if after[name])
    merged_into = Counter(new for (old, new), count in moves.items() if 2 * count > sizes[old])
    for group, merged in merged_into.items():
        if 2 * merged > len(sizes):
            parts = [count for (_, new), count in moves.items() if new == group]
            if sum(parts) - max(parts) > bounds.most_of(counted.total()):
                return Verdict(
                    f"{merged:,} of {len(sizes):,} leaves or domains{_in_brackets(counted.label)} "
                    f"would collapse into {group}, so the scheduler could no longer tell their "
                    f"{sum(parts):,} nodes apart"
                )
    return None


def _split_by_gpu_type(counted: _Counted, nodes: Mapping[str, Node]) -> Iterator[_Counted]:
    """Yield the nodes of each GPU type, so that they can be judged by themselves.

    Among many CPU nodes, or another fabric's nodes, the loss of most GPUs of one type would look
    small.
    """
    topology, grouping, earlier = counted
    alike = defaultdict(set)
    for name in (*grouping.before, *earlier):
        if name in nodes and nodes[name].gpu_type:
            alike[nodes[name].gpu_type].add(name)
    for gpu_type, names in sorted(alike.items()):
        own = grouping._replace(before={name: grouping.before[name] for name in names - earlier})
        label = ", ".join(filter(None, (topology, f"of type {gpu_type}")))
        yield _Counted(label, own, earlier & names)


def _judge_page(topology: str, grouping: Grouping) -> Verdict | None:
    """Hold every loss, however small, when the source's saved output lacks its later pages."""
    losing = frozenset(name for name in grouping.before if grouping.after.get(name) == "")
    reason = (
        f"the source's input has only some of the pages, and these nodes would lose their "
        f"topology{_in_brackets(topology)}: {abbreviate(losing)}"
    )
    return Verdict(reason, losing) if losing else None


def _in_brackets(label: str) -> str:
    return f" ({label})" if label else ""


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
