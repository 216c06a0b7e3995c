"""The `volcano` engine: a HyperNode for each accelerator domain and each switch."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import Field

from fabricmap.plugin import (
    Change,
    Check,
    Finding,
    Graph,
    Grouping,
    Instance,
    Needs,
    Output,
    compile_pattern,
    graft,
)
from fabricmap.plugin.kubernetes import (
    CONFIG_MAPS,
    DOMAINS,
    MANAGED_BY,
    SWITCHES,
    Forbidden,
    Namespace,
    NodeState,
    Object,
    PlaceParams,
    PodSelector,
    Resource,
    Write,
    WritePlan,
    WritingEngine,
    annotations_of,
    change_of,
    describe_place,
    fnv1a,
    is_leaving,
    is_ours,
    labels_of,
    place,
    read_nodes,
    selector_text,
)

HYPERNODES = Resource("topology.volcano.sh", "v1alpha1", "hypernodes", "HyperNode")
_PREFIX_LABEL = "app.kubernetes.io/instance"
_ID_ANNOTATION = "fabricmap/id"
# Leaves are tier 2 even without domains, so that a tier number in a job always means the same.
_DOMAIN_TIER, _LEAF_TIER = 1, 2
_PLUGIN = "network-topology-aware"

Member = tuple[str, str]  # `Node` or `HyperNode`, and a name


class VolcanoParams(PlaceParams):
    name_prefix: str = Field(
        "fabricmap",
        pattern=r"^[a-z0-9]([a-z0-9-]{0,14}[a-z0-9])?$",
        description="The prefix of each HyperNode's name. Two targets on one cluster need "
        "different ones.",
    )
    scheduler_namespace: Namespace = Field(
        "volcano-system", description="Where `doctor` looks for the scheduler's ConfigMap."
    )

    def destination(self) -> str:
        return f"HyperNodes {self.name_prefix}-* of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from HYPERNODES.needs("list", "create", "patch", "delete")


class Unit(NamedTuple):
    """One HyperNode."""

    id: str  # the id of its domain or switch
    tier: int
    members: frozenset[Member]
    uid: str = ""
    is_as_written: bool = True  # false if somebody has edited its tierName or selectors

    @property
    def tier_name(self) -> str:
        return "domain" if self.tier == _DOMAIN_TIER else f"tier-{self.tier - _LEAF_TIER}"

    def spec(self) -> Object:
        members = [
            {"type": kind, "selector": {"exactMatch": {"name": name}}}
            for kind, name in sorted(self.members)
        ]
        return {"tier": self.tier, "tierName": self.tier_name, "members": members}


@dataclass(frozen=True, kw_only=True)
class VolcanoState(NodeState):
    units: Mapping[str, Unit] = field(default_factory=dict)  # this target's HyperNodes, by name
    # Node -> a foreign HyperNode that holds it.
    taken: Mapping[str, str] = field(default_factory=dict)
    has_tier_names: bool = True


@dataclass(frozen=True, kw_only=True)
class VolcanoOutput(Output):
    units: Mapping[str, Unit]


class VolcanoEngine(WritingEngine[VolcanoParams, VolcanoState, VolcanoOutput]):
    Params = VolcanoParams
    State = VolcanoState

    def observe(self, owned: Mapping[str, Any]) -> VolcanoState:
        ours: list[Object] = []
        others: list[Object] = []
        for item in self.cluster.list(HYPERNODES):
            is_mine = (
                is_ours(item) and labels_of(item).get(_PREFIX_LABEL) == self.params.name_prefix
            )
            if not is_leaving(item):
                (ours if is_mine else others).append(item)
        by_label = any(
            "labelMatch" in selector for item in others for selector in _node_selectors(item)
        )
        source = self.params.accelerator_domain_source_label
        selector = selector_text(self.params.node_selector)
        selected = read_nodes(
            self.cluster, self.context, selector, lambda k: by_label or k == source
        )
        labels = {name: entry.labels for name, entry in selected.items()}
        has_tier_names = not ours or any("tierName" in item["spec"] for item in ours)
        return VolcanoState(
            nodes=tuple(entry.node for entry in selected.values()),
            selected=selected,
            units={item["metadata"]["name"]: _unit(item, has_tier_names) for item in ours},
            taken={
                node: item["metadata"]["name"]
                for item in others
                for selector in _node_selectors(item)
                for node in _matching(selector, labels)
            },
            has_tier_names=has_tier_names,
        )

    def render(self, graph: Graph, state: VolcanoState) -> VolcanoOutput:
        placed, unplaced = place(graph, state)
        for node in placed.keys() & state.taken.keys():
            del placed[node]
            unplaced[node] = f"HyperNode {state.taken[node]}, which is not this target's, holds it"
        places = {
            node: instance._replace(
                domain=self.params.own_domain(state.labels(node)) or instance.domain
            )
            for node, instance in placed.items()
        }
        parents, lowest = dict(graph.parents), dict[str, int]()
        for node, units in _chains(state.units).items():
            not_requested = graph.requested and node not in placed and node not in unplaced
            if node in state.held or (not_requested and node in state.selected):
                now = _place_in(units)
                places[node] = now._replace(path=graft(now.path, parents))
                lowest |= {unit.id: unit.tier for unit in units if unit.tier != _DOMAIN_TIER}
        units_by_name = self._units(places, lowest)
        manifests = (self._manifest(name, unit) for name, unit in sorted(units_by_name.items()))
        text = "".join(f"---\n{json.dumps(manifest)}\n" for manifest in manifests)
        return VolcanoOutput(text=text, placed=placed, unplaced=unplaced, units=units_by_name)

    def plan(self, output: VolcanoOutput, state: VolcanoState) -> WritePlan:
        return self._plan(output.units, state)

    def withdraw(self, state: VolcanoState) -> WritePlan:
        return self._plan({}, state)

    def diagnose(self, output: VolcanoOutput, state: VolcanoState) -> Iterator[Check]:
        yield from super().diagnose(output, state)
        namespace = self.params.scheduler_namespace
        try:
            maps = self.cluster.list(CONFIG_MAPS, namespace)
        except Forbidden as error:
            yield Check.unknown("policy", f"Volcano's plugins: {error}")
            return
        texts = {
            item["metadata"]["name"]: text
            for item in maps
            if (text := (item.get("data") or {}).get("volcano-scheduler.conf"))
        }
        if not texts:
            remedy = "set `schedulerNamespace` to Volcano's namespace"
            yield Check.unknown("policy", f"{namespace} has no volcano-scheduler.conf", remedy)
        for name, text in texts.items():
            if re.search(rf"^[^#\n]*\b{_PLUGIN}\b", text, re.MULTILINE):
                yield Check("policy", "ok", f"Volcano's plugin {_PLUGIN} is on")
            else:
                remedy = f"add `- name: {_PLUGIN}` to the plugins in ConfigMap {namespace}/{name}"
                yield Check("policy", "fail", f"Volcano's plugin {_PLUGIN} is off", remedy)

    def _units(self, places: Mapping[str, Instance], lowest: Mapping[str, int]) -> dict[str, Unit]:
        """Build the HyperNodes for these places, and return them by name.

        A domain that spans several leaves goes below the lowest switch that all its nodes share.
        """
        members: dict[tuple[str, str], set[Member]] = defaultdict(set)
        tiers, paths_of = dict(lowest), defaultdict(set)
        for path in {instance.path for instance in places.values()}:
            for tier, switch in enumerate(path, _LEAF_TIER):
                tiers[switch] = max(tier, tiers.get(switch, 0))
        hung: set[tuple[Member, tuple[str, ...]]] = set()
        for node, instance in places.items():
            if instance.domain:
                members["domain", instance.domain].add(("Node", node))
                paths_of[instance.domain].add(instance.path)
            else:
                hung.add((("Node", node), instance.path))
        for domain, paths in paths_of.items():
            first = min(paths - {()}, default=())
            shared = tuple(s for s in first if all(s in path for path in paths if path))
            hung.add((("HyperNode", self._name("domain", domain)), shared))
        for member, path in hung:
            if path:
                members["switch", path[0]].add(member)
        for path in {path for _, path in hung}:
            for below, above in pairwise(path):
                members["switch", above].add(("HyperNode", self._name("switch", below)))
        return {
            self._name(kind, id_): Unit(
                id_, tiers[id_] if kind == "switch" else _DOMAIN_TIER, frozenset(children)
            )
            for (kind, id_), children in members.items()
        }

    def _name(self, kind: str, id_: str) -> str:
        """Name a HyperNode in at most 63 characters, which Volcano's webhook requires."""
        readable = re.sub(r"[^a-z0-9]+", "-", id_.lower())[-22:].strip("-")
        parts = self.params.name_prefix, kind, readable, f"{fnv1a(id_):016x}"
        return "-".join(filter(None, parts))

    def _manifest(self, name: str, unit: Unit) -> Object:
        labels = {MANAGED_BY: "fabricmap", _PREFIX_LABEL: self.params.name_prefix}
        metadata = {"name": name, "labels": labels, "annotations": {_ID_ANNOTATION: unit.id}}
        return HYPERNODES.manifest(metadata, unit.spec())

    def _plan(self, wanted: Mapping[str, Unit], state: VolcanoState) -> WritePlan:
        was, now = ({n: _place_in(c) for n, c in _chains(u).items()} for u in (state.units, wanted))
        changes: list[Change] = []
        for node in sorted(was.keys() | now.keys()):
            if (before := _describe(was.get(node))) != (after := _describe(now.get(node))):
                changes.append(change_of("node", node, before, after))
        for name in sorted(wanted.keys() | state.units.keys()):
            old, new = state.units.get(name), wanted.get(name)
            if not (old and new and old[:3] == new[:3] and old.is_as_written):
                sizes = (
                    f"{len(version.members)} members" if version else "" for version in (old, new)
                )
                changes.append(change_of(HYPERNODES.kind, name, *sizes))
        running = list(filter(state.is_running, state.selected))
        groupings = {
            topology: Grouping(
                {node: group for node in running if (group := unit_of(was.get(node, _NOWHERE)))},
                {node: unit_of(now.get(node, _NOWHERE)) for node in running},
            )
            for topology, unit_of in ((SWITCHES, _leaf), (DOMAINS, _domain))
        }
        old_crd = (
            "this Volcano has no `tierName`, which came with 1.14, so a job must ask for a tier "
            "by its number, with `highestTierAllowed`"
        )
        return WritePlan(
            changes=tuple(changes),
            groupings=groupings,
            stages=self._stages(state.units, wanted),
            findings=() if state.has_tier_names else (Finding("no-tier-name", old_crd),),
        )

    def _stages(self, present: Mapping[str, Unit], wanted: Mapping[str, Unit]) -> list[list[Write]]:
        """Order the writes so that no member ever has two parents, which would stop Volcano.

        Members are first detached from the top down, and then attached from the bottom up.
        """
        attached = {member for unit in present.values() for member in unit.members}
        left: dict[str, Unit] = {}
        detach, attach = defaultdict(list), defaultdict(list)
        for name, old in sorted(present.items(), key=lambda pair: pair[1].tier):
            new = wanted.get(name, old._replace(members=frozenset()))
            members = frozenset(
                member
                for member in new.members
                if member in old.members or member not in attached
                if member[0] == "Node" or member[1] in left
            )
            if not members:  # a HyperNode may not be empty
                detach[old.tier].append(Write("delete", HYPERNODES, name, uid=old.uid))
                continue
            left[name] = old
            if not (old.members <= members and old.is_as_written):
                left[name] = new._replace(members=members, uid=old.uid)
                detach[old.tier].append(_patch(name, left[name]))
        for name, new in sorted(wanted.items()):
            if name not in left:
                attach[new.tier].append(
                    Write("create", HYPERNODES, name, self._manifest(name, new))
                )
            elif left[name][:3] != new[:3]:
                attach[new.tier].append(_patch(name, new._replace(uid=left[name].uid)))
        return [
            *map(detach.__getitem__, sorted(detach, reverse=True)),
            *map(attach.__getitem__, sorted(attach)),
        ]


_NOWHERE = Instance("")


def _leaf(instance: Instance) -> str:
    return "".join(instance.path[:1])


def _domain(instance: Instance) -> str:
    return instance.domain


def _describe(instance: Instance | None) -> str:
    return describe_place(list(instance.path), instance.domain, None) if instance else ""


def _patch(name: str, unit: Unit) -> Write:
    body = {"metadata": {"annotations": {_ID_ANNOTATION: unit.id}}, "spec": unit.spec()}
    return Write("patch", HYPERNODES, name, body, uid=unit.uid)


def _unit(item: Object, has_tier_names: bool) -> Unit:
    spec, metadata = item["spec"], item["metadata"]
    members = frozenset(
        (member["type"], exact["name"])
        for member in spec.get("members", ())
        if (exact := member.get("selector", {}).get("exactMatch"))
    )
    id_ = annotations_of(item).get(_ID_ANNOTATION, metadata["name"])
    unit = Unit(id_, spec["tier"], members, metadata["uid"])
    is_named = not has_tier_names or spec.get("tierName") == unit.tier_name
    return unit._replace(is_as_written=is_named and len(members) == len(spec.get("members", ())))


def _chains(units: Mapping[str, Unit]) -> dict[str, list[Unit]]:
    """Return the HyperNodes above each node, closest first."""
    holder = {member: name for name, unit in units.items() for member in unit.members}
    chains = {}
    for (kind, node), name in holder.items():
        if kind == "Node":
            names = [name]
            while (above := holder.get(("HyperNode", names[-1]))) and above not in names:
                names.append(above)
            chains[node] = [units[ancestor] for ancestor in names]
    return chains


def _place_in(chain: list[Unit]) -> Instance:
    domain = chain[0].id if chain[0].tier == _DOMAIN_TIER else ""
    return Instance("", path=tuple(unit.id for unit in chain[bool(domain) :]), domain=domain)


def _node_selectors(item: Object) -> list[Object]:
    members = item["spec"].get("members", ())
    return [member.get("selector", {}) for member in members if member["type"] == "Node"]


def _matching(selector: Object, nodes: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    if exact := selector.get("exactMatch"):
        yield exact.get("name", "")
    with suppress(ValueError):  # Volcano's webhook refuses invalid selectors anyway
        if regex := selector.get("regexMatch"):
            yield from filter(compile_pattern(regex.get("pattern", "")).search, nodes)
        if labels := selector.get("labelMatch"):
            matches = PodSelector.model_validate(labels).matches
            yield from (name for name, pairs in nodes.items() if matches(pairs))
