"""The base of the Kueue, KAI and Grove engines.

Each writes one object that lists node labels as levels, and never deletes it while it is in use.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import yaml
from pydantic import Field, field_validator, model_validator

from fabricmap.engines.kubernetes.label_keys import (
    DOMAIN_KEY,
    LEVEL_KEYS,
    SUBDOMAIN_KEY,
    TIER_KEYS,
    LabelParams,
)
from fabricmap.engines.kubernetes.level_choice import MAX_LEVELS, check_nesting, choose_levels
from fabricmap.plugin import BadInput, Change, Check, Finding, Graph, Instance, Needs, Output
from fabricmap.plugin.hosts import abbreviate
from fabricmap.plugin.kubernetes import (
    HOSTNAME_LABEL,
    MANAGED_BY,
    Cluster,
    LabelKey,
    Labels,
    NodeState,
    NotServed,
    Object,
    ObjectName,
    Resource,
    Write,
    WritePlan,
    WritingEngine,
    change_of,
    is_ours,
    label_value,
    merge_patch,
    place,
    read_nodes,
    selector_text,
)

_KNOWN_KEYS = (*LEVEL_KEYS, *TIER_KEYS, DOMAIN_KEY, SUBDOMAIN_KEY, HOSTNAME_LABEL)
_OUR_PREFIXES = ("fabricmap/", "fabric.topograph.run/", "accelerator.topograph.run/")


class Referrer(NamedTuple):
    """A kind of object that uses a topology, by naming it in `field` anywhere in its spec."""

    resource: Resource
    field: str


class LevelsParams(LabelParams):
    """The parameters of a topology object. Its label keys must match the `k8s` target's."""

    resource: ClassVar[Resource]
    referrers: ClassVar[Sequence[Referrer]]

    name: ObjectName = Field("fabricmap", description="Name of the topology object.")
    levels: list[LabelKey] | None = Field(
        None,
        description="The node label keys to use as levels, widest first, even while no node "
        "exists. `kubernetes.io/hostname` is added as the last. By default the levels are worked "
        "out from the nodes, so set this on a cluster that autoscales.",
    )
    omit_levels: list[LabelKey] = Field(
        default_factory=list,
        description="Label keys to leave out when the levels are worked out from the nodes.",
    )
    adopt: bool = Field(
        False, description="Take over an object of this name that fabricmap did not create."
    )

    @field_validator("levels")
    @classmethod
    def _can_be_levels(cls, keys: list[str]) -> list[str]:
        if keys[-1:] == [HOSTNAME_LABEL]:
            keys = keys[:-1]
        if HOSTNAME_LABEL in keys:
            raise ValueError(f"{HOSTNAME_LABEL} can only be the last level; list the widest first")
        if not 0 < len(keys) <= MAX_LEVELS:
            raise ValueError(f"give 1 to {MAX_LEVELS} label keys besides {HOSTNAME_LABEL}")
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"{repeated[0]} is listed twice")
        return keys

    @field_validator("omit_levels")
    @classmethod
    def _host_stays(cls, keys: list[str]) -> list[str]:
        if HOSTNAME_LABEL in keys:
            raise ValueError(f"{HOSTNAME_LABEL} is always the last level, and cannot be left out")
        return keys

    @model_validator(mode="after")
    def _levels_fit_the_tiers(self) -> Self:
        if self.levels and self.omit_levels:
            raise ValueError("give levels or omitLevels, not both")
        for inner_first in (self.tier_keys, LEVEL_KEYS[1::-1]):
            tiers = [inner_first.index(key) for key in self.levels or () if key in inner_first]
            for outer, inner in pairwise(tiers):
                if outer < inner:
                    raise ValueError(
                        f"levels go from the widest to the narrowest, so put {inner_first[inner]} "
                        f"before {inner_first[outer]}"
                    )
        return self

    @model_validator(mode="after")
    def _no_key_is_mistyped(self) -> Self:
        """Refuse a key that looks like a typo of fabricmap's. Any other label may be a level."""
        known = {*_KNOWN_KEYS, *self.topology_keys}
        for key in (*(self.levels or ()), *self.omit_levels):
            if key in known or key == self.accelerator_domain_source_label:
                continue
            if key.startswith(_OUR_PREFIXES) or get_close_matches(key, _KNOWN_KEYS, cutoff=0.85):
                (meant,) = get_close_matches(key, known, n=1, cutoff=0)
                raise ValueError(f"no target writes the label {key}; did you mean {meant}?")
        return self

    @property
    def topology_keys(self) -> set[str]:
        """Return the label keys that a `k8s` target with these parameters writes."""
        return {*self.tier_keys, self.domain_key, SUBDOMAIN_KEY, *LEVEL_KEYS}

    @property
    def candidate_keys(self) -> list[str]:
        """Return every label key that may be a level."""
        named = (self.accelerator_domain_source_label, *(self.levels or ()), HOSTNAME_LABEL)
        return sorted(self.topology_keys.union(filter(None, named)))

    def watched_labels(self) -> list[str]:
        return self.candidate_keys  # this target waits for a `k8s` target's labels

    def destination(self) -> str:
        return f"{self.resource.full_name} {self.name} of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from self.resource.needs("create", "patch", "delete")
        yield from self.reading_needs()

    @classmethod
    def reading_needs(cls) -> Needs:
        """Yield the rules for reading the object and finding its users."""
        yield from cls.resource.needs("get")
        for referrer in cls.referrers:
            yield from referrer.resource.needs("list")


@dataclass(frozen=True, kw_only=True)
class LevelsState(NodeState):
    resource: Resource | None = None  # at the version that the cluster serves
    # The topology objects, under the current name and earlier ones.
    objects: Mapping[str, Object] = field(default_factory=dict)
    users: Mapping[str, list[str]] = field(default_factory=dict)  # the users of each object


@dataclass(frozen=True, kw_only=True)
class LevelsOutput(Output):
    manifest: Object | None  # None if no level is known
    labels: Mapping[str, Labels]  # the labels that each placed node has once a `k8s` target has run


def find_users(
    cluster: Cluster, referrers: Sequence[Referrer], served: Resource
) -> dict[str, list[str]]:
    """Return the objects that use each topology, by the topology's name."""
    users = defaultdict(list)
    for resource, key in referrers:
        if resource.group == served.group:
            resource = resource._replace(version=served.version)
        with suppress(NotServed):  # no CRD, so no such user
            for item in (item for page in cluster.pages(resource) for item in page):
                metadata = item["metadata"]
                path = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
                for name in set(_texts_at(key, item.get("spec"))):
                    users[name].append(f"{resource.kind} {path}")
    return dict(users)


def some_of(users: Sequence[str]) -> str:
    return ", ".join(users[:5]) + (f" and {len(users) - 5} more" if users[5:] else "")


def plan_removal(resource: Resource, state: LevelsState, keep: str = "") -> WritePlan:
    """Plan the deletion of fabricmap's objects other than `keep`.

    An object that is in use stays, and the plan's `hold` names it.
    """
    names, writes, changes, in_use = [], [], [], []
    for name, item in sorted(state.objects.items()):
        if name == keep or not is_ours(item) or item["metadata"].get("deletionTimestamp"):
            continue
        names.append(name)
        if users := state.users.get(name):
            what = f"{resource.kind} {name}"
            in_use.append(f"{what} is not deleted, because it is used by {some_of(users)}")
        else:
            writes.append(Write("delete", resource, name, uid=item["metadata"]["uid"]))
            changes.append(Change("remove", resource.kind, name))
    remedy = "delete those users, or move them to another topology"
    hold = "; ".join([*in_use, remedy]) if in_use else ""
    return WritePlan(changes=tuple(changes), owned={"names": names}, hold=hold, stages=(writes,))


def _texts_at(field: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get(field), str):
            yield value[field]
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _texts_at(field, inner)


P = TypeVar("P", bound=LevelsParams)

_NO_LEVEL = (
    "the selected nodes have no topology label in common, so there is no level to publish; "
    "narrow nodeSelector to nodes of one kind, or set `levels`"
)
_NO_PLACE = (
    "its levels are worked out from the nodes, and no selected node has any topology. Set "
    "`levels` to create it without nodes. If GPU nodes are running, check nodeSelector and the "
    "source's parameters"
)
NEW_NAME = (
    "set another `name` and move workloads to it (the old object is deleted once nothing uses "
    "it), or list the present levels in `levels` to keep them"
)


class LevelsEngine(WritingEngine[P, LevelsState, LevelsOutput]):
    """Publishes one topology object. What it owns is recorded as `{"names": [NAME]}`."""

    State = LevelsState
    older_versions: ClassVar[Sequence[str]] = ()
    key_field: ClassVar[str] = "nodeLabel"

    def spec(self, keys: list[str], current: Object | None) -> Object:
        """Return the fields of the spec that fabricmap manages. Other fields are left alone."""
        # Reuse the existing entries, which keeps any alias that they have.
        known = {level[self.key_field]: level for level in _levels(current)}
        return {"levels": [known.get(key, {self.key_field: key}) for key in keys]}

    def why_frozen(self, state: LevelsState) -> str:
        """Return why the existing object's levels cannot be changed, or "" if they can."""
        return ""

    def check(self, keys: list[str], labels: Mapping[str, Labels]) -> Iterator[Finding]:
        """Report any labels that this scheduler would misread."""
        yield from ()

    @classmethod
    def keys_of(cls, item: Object | None) -> list[str]:
        return [level[cls.key_field] for level in _levels(item)]

    def observe(self, owned: Mapping[str, Any]) -> LevelsState:
        params = self.params
        resource, current = self._served()
        found = {params.name: current}
        for name in set(owned.get("names", ())) - {params.name}:
            found[name] = self.cluster.get(resource, name)
        objects = {name: item for name, item in found.items() if item}
        wanted = {*params.candidate_keys, *self.keys_of(current)}
        selector = selector_text(params.node_selector)
        selected = read_nodes(self.cluster, self.context, selector, wanted.__contains__)
        return LevelsState(
            nodes=tuple(entry.node for entry in selected.values()),
            selected=selected,
            resource=resource,
            objects=objects,
            users=find_users(self.cluster, params.referrers, resource) if objects else {},
        )

    def render(self, graph: Graph, state: LevelsState) -> LevelsOutput:
        params, current = self.params, state.objects.get(self.params.name)
        placed, unplaced = place(graph, state)
        labels = {name: self._labels(name, instance, state) for name, instance in placed.items()}
        if params.levels:
            keys = [*params.levels, HOSTNAME_LABEL]
            inside = _having_all(params.levels, labels)
            findings = list(check_nesting(inside, params, params.levels))
            findings += self.check(params.levels, inside)
        else:
            keys, findings = self._levels_from_nodes(labels, state)
        manifest, text = None, ""
        if keys:
            metadata = {"name": params.name, "labels": {MANAGED_BY: "fabricmap"}}
            manifest = (state.resource or params.resource).manifest(
                metadata, self.spec(keys, current)
            )
            text = yaml.safe_dump(manifest, sort_keys=False)
        return LevelsOutput(
            text=text,
            placed=placed,
            unplaced=unplaced,
            findings=tuple(findings),
            manifest=manifest,
            labels=labels,
        )

    def plan(self, output: LevelsOutput, state: LevelsState) -> WritePlan:
        name, resource = self.params.name, state.resource or self.params.resource
        current, wanted = state.objects.get(name), output.manifest
        before, after = self.keys_of(current), self.keys_of(wanted)
        hold = _NO_LEVEL if output.placed and not wanted else ""
        writes, changes = [], []
        if wanted and (write := self._write_for(resource, current, wanted)):
            writes.append(write)
            changes.append(change_of(resource.kind, name, " > ".join(before), " > ".join(after)))
            hold = self._obstacle(before, after, output, state)
        former = plan_removal(resource, state, keep=name)
        findings = [Finding("in-use", former.hold)] if former.hold else []
        findings += _excluded(before if hold else after, state)
        if current is None and (hold or not wanted):
            remedy = "this target is held" if hold else _NO_PLACE
            unused = f"{resource.kind} {name} does not exist yet, because {remedy}"
        else:
            unused = self._why_empty(output)
        return WritePlan(
            changes=(*changes, *former.changes),
            losing=frozenset() if hold else self._losing(before, after, state),
            owned={"names": sorted({name, *former.owned["names"]})},
            hold=hold,
            unused=unused,
            findings=tuple(findings),
            stages=(writes, *former.stages),
        )

    def withdraw(self, state: LevelsState) -> WritePlan:
        return plan_removal(state.resource or self.params.resource, state)

    def diagnose(self, output: LevelsOutput, state: LevelsState) -> Iterator[Check]:
        yield from super().diagnose(output, state)
        what = f"{self.params.resource.kind} {self.params.name}"
        if not (current := state.objects.get(self.params.name)):
            yield Check.unknown("policy", f"{what} does not exist yet")
            return
        excluded = [
            finding
            for finding in _excluded(self.keys_of(current), state)
            if output.placed.keys() & set(finding.nodes)
        ]
        remedy = (
            "check that the source gives them that level, and that a `k8s` target labels them, "
            "with the same source and label keys"
        )
        yield from (Check("loaded", "fail", finding.without_advice, remedy) for finding in excluded)
        if not excluded:
            yield Check("loaded", "ok", f"every placed node has each level of {what}")
        yield from self.check_policy(what, state)

    def check_policy(self, what: str, state: LevelsState) -> Iterator[Check]:
        if users := state.users.get(self.params.name):
            yield Check("policy", "ok", f"{what} is used by {some_of(users)}")
        else:
            yield Check("policy", "warn", f"no workload names {what}", "name it in your workloads")

    def _served(self) -> tuple[Resource, Object | None]:
        newest, faults = self.params.resource, []
        for version in (newest.version, *self.older_versions):
            resource = newest._replace(version=version)
            try:
                return resource, self.cluster.get(resource, self.params.name)
            except NotServed as error:
                faults.append(error)
        raise faults[0]

    def _levels_from_nodes(
        self, labels: Mapping[str, Labels], state: LevelsState
    ) -> tuple[list[str], list[Finding]]:
        params = self.params
        in_use = self.keys_of(state.objects.get(params.name))
        above_host = [key for key in in_use if key != HOSTNAME_LABEL]
        # Jobs ask for the leaf and domain levels by name. So once those are in use they stay, and a
        # node that lacks one is left out.
        staying = [key for key in above_host if key in self._keys_that_jobs_need]
        inside = _having_all(staying, labels) or labels
        keys, findings = choose_levels(inside, params, params.omit_levels, above_host)
        findings += self.check(keys, inside)
        if state.nodes is None:
            if not keys:
                raise BadInput("\n".join([_NO_LEVEL, *(finding.message for finding in findings)]))
            if params.node_selector:
                note = (
                    "nodeSelector is ignored, because `render` reads no cluster: the levels are "
                    "worked out from all of the source's instances"
                )
                findings.append(Finding("level", note))
        # Keep the levels in use if nodes are held, or if the cluster has scaled to zero nodes.
        return in_use if state.held or not labels else keys and [*keys, HOSTNAME_LABEL], findings

    @cached_property
    def _keys_that_jobs_need(self) -> set[str]:
        params = self.params
        keys = (params.tier_keys[0], params.domain_key, params.accelerator_domain_source_label)
        return {key for key in keys if key and key not in params.omit_levels}

    def _why_empty(self, output: LevelsOutput) -> str:
        """Explain why no node has all of `levels`, as when a key is mistyped, or else return ""."""
        levels, labels = self.params.levels, output.labels
        if not levels or not labels or _having_all(levels, labels):
            return ""
        lacking = [key for key in levels if not _having_all([key], labels)]
        what = f"the label {lacking[0]}" if lacking else "all of the labels in `levels`"
        return (
            f"{self.params.resource.kind} {self.params.name} holds no node, because no selected "
            f"node has {what}; correct `levels`, or for a missing switch tier set the source's "
            "`depth`"
        )

    def _labels(self, name: str, instance: Instance, state: LevelsState) -> Labels:
        """Return the labels that a node will have once a `k8s` target has labelled it."""
        present = state.labels(name)
        source = self.params.accelerator_domain_source_label
        # Without a cluster to read, take the label's value from the graph.
        if source and state.nodes is None:
            present = {source: label_value(instance.domain), **dict(instance.labels)}
        labels = self.params.labels_for(instance, present)
        if self.params.levels:
            labels |= self.params.levels_for(name, instance, present)
        for key in self._keys_of_others:
            if present.get(key):
                labels[key] = present[key]
        return labels

    @cached_property
    def _keys_of_others(self) -> set[str]:
        return set(self.params.candidate_keys) - self.params.topology_keys - {HOSTNAME_LABEL}

    def _write_for(
        self, resource: Resource, current: Object | None, wanted: Object
    ) -> Write | None:
        name = self.params.name
        if current is None:
            return Write("create", resource, name, wanted)
        parts = ("metadata", "spec") if self.params.adopt else ("spec",)
        patch = merge_patch(current, {part: wanted[part] for part in parts})
        return (
            Write("patch", resource, name, patch, uid=current["metadata"]["uid"]) if patch else None
        )

    def _obstacle(
        self, before: list[str], after: list[str], output: LevelsOutput, state: LevelsState
    ) -> str:
        what = f"{self.params.resource.kind} {self.params.name}"
        if current := state.objects.get(self.params.name):
            if not (is_ours(current) or self.params.adopt):
                return (
                    f"{what} exists with other contents, and fabricmap did not create it; set "
                    "another `name`, or `adopt: true` to take it over"
                )
            if before != after and (why := self.why_frozen(state)):
                return f"{what} needs the levels {' > '.join(after)}, but {why}; {NEW_NAME}"
        elif self.params.levels:  # a new object cannot take a node out of an old one
            return ""
        for key in after:
            if key not in (*before, HOSTNAME_LABEL):
                due = _having_all([key], output.labels)
                bare = [node for node in due if key not in state.labels(node)]
                if bare := list(filter(state.is_running, bare)):
                    return (
                        f"{what} waits for the label {key} on {abbreviate(bare)}. The `k8s` "
                        "target writes it: if this lasts, check that there is one, with the same "
                        "source and label keys"
                    )
        return ""

    def _losing(self, before: list[str], after: list[str], state: LevelsState) -> frozenset[str]:
        """Return the running nodes whose leaf or domain would no longer be a level."""
        if self.params.levels:  # the operator chose the levels
            return frozenset()
        dropped = self._keys_that_jobs_need.intersection(before).difference(after)
        running = filter(state.is_running, state.selected)
        return frozenset(name for name in running if dropped & state.labels(name).keys())


def _levels(item: Object | None) -> list[Object]:
    return list((item or {}).get("spec", {}).get("levels", ()))


def _having_all(keys: Sequence[str], labels: Mapping[str, Labels]) -> dict[str, Labels]:
    return {node: pairs for node, pairs in labels.items() if all(key in pairs for key in keys)}


def _excluded(keys: list[str], state: LevelsState) -> Iterator[Finding]:
    """Report the running nodes that lack a level, since the scheduler ignores them silently."""
    left = set(filter(state.is_running, state.selected))
    for key in keys:
        if lacking := {name for name in left if key not in state.labels(name)}:
            left -= lacking
            problem = f"the scheduler leaves these nodes out of the topology, as they lack {key}"
            advice = (
                "They take no job that is placed by this topology. `fabricmap doctor --node NAME` "
                "shows what the source knows of a node"
            )
            yield Finding.about("excluded", problem, lacking, advice)
