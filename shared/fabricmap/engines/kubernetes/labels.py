"""The `k8s` engine: each node's place as labels."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from fabricmap.engines.kubernetes.dependents import (
    Dependents,
    find_dependents,
    needs_to_find_dependents,
)
from fabricmap.engines.kubernetes.job_events import needs_to_tell_jobs, tell_jobs
from fabricmap.engines.kubernetes.label_keys import (
    DOMAIN_KEY,
    DOMAIN_LEVEL,
    LEVEL_KEYS,
    SUBDOMAIN_KEY,
    TIER_KEYS,
    LabelParams,
    lone_domain,
)
from fabricmap.engines.kubernetes.levels import LevelsParams
from fabricmap.engines.kubernetes.quarantine import TaintParams, TaintQuarantine
from fabricmap.engines.kubernetes.startup_taint import (
    EVENT_NAMESPACE,
    EVENTS,
    StartupTaint,
    Tainted,
    taint_view,
    tainted,
    tell_why,
    write_releasing,
)
from fabricmap.plugin import (
    CableFault,
    Change,
    EngineParams,
    Finding,
    Graph,
    Grouping,
    Instance,
    Needs,
    Output,
    WaitingNode,
)
from fabricmap.plugin.hosts import abbreviate
from fabricmap.plugin.kubernetes import (
    DOMAINS,
    HOSTNAME_LABEL,
    NODES,
    PODS,
    SWITCHES,
    ClusterNode,
    ClusterWatch,
    LabelKey,
    Labels,
    NodeMetadata,
    NodeState,
    Object,
    Watches,
    Write,
    WritePlan,
    WritingEngine,
    change_of,
    describe_place,
    gpu_pod_view,
    has_labels,
    merge_patch,
    place,
    read_nodes,
    selector_text,
    values_of,
)

# The prefix of Topograph's keys before v1.0. Other programs use it too, so fabricmap owns only the
# keys listed below.
_OLD = "network.topology.nvidia.com/"
_OLD_TIERS = ("leaf", "block", "spine", "core", "datacenter", *(f"tier-{n}" for n in range(32)))
_TOPOGRAPH_ROLES = {
    **dict.fromkeys((*TIER_KEYS, *(_OLD + name for name in _OLD_TIERS)), "switch"),
    **dict.fromkeys((DOMAIN_KEY, _OLD + "accelerator"), "domain"),
    **dict.fromkeys((SUBDOMAIN_KEY, _OLD + "sub-domain"), "sub-domain"),
}


class KubernetesParams(LabelParams):
    how_to_share = "; give each a nodeSelector that leaves out the other's nodes"

    level_labels: bool = Field(
        False,
        description="Also write `fabricmap/spine`, `fabricmap/leaf` and `fabricmap/domain`, which "
        "mean the same on every cluster and instance type.",
    )
    startup_taint: StartupTaint | None = Field(
        None, description="Remove this taint from a new node in the patch that labels it."
    )
    fault_label: LabelKey | None = Field(
        None, description="While a cable fault affects a node, this label holds the fault's kind."
    )
    quarantine: TaintParams | None = Field(
        None, description="Keep new pods off faulty nodes, with a NoSchedule taint."
    )
    job_events: bool = Field(
        False,
        description="Tell each GPU job its span and the faults under it, in an Event on its pods' "
        "owner, and tell a waiting gang what is free. This lists and watches every pod.",
    )
    keep_labels: list[LabelKey] = Field(
        default_factory=list,
        description="Old topology label keys, from Topograph or an earlier configuration, that "
        "stay on the nodes because workloads still use them. Otherwise they are removed.",
    )

    @model_validator(mode="after")
    def _reads_nothing_it_writes(self) -> Self:
        if both := sorted(self.written.keys() & {*self.keep_labels, *self.node_selector}):
            raise ValueError(
                f"this target writes the label {both[0]}; remove it from nodeSelector and "
                "keepLabels"
            )
        taken = (*self.tier_keys, self.domain_key, SUBDOMAIN_KEY, *LEVEL_KEYS, HOSTNAME_LABEL)
        if self.fault_label in taken:
            raise ValueError(
                f"label {self.fault_label} would have two meanings; choose another key"
            )
        return self

    @model_validator(mode="after")
    def _taints_differ(self) -> Self:
        if self.quarantine and self.startup_taint and self.quarantine.key == self.startup_taint.key:
            raise ValueError("quarantine and startupTaint need different keys")
        return self

    @property
    def quarantine_params(self) -> TaintParams | None:
        return self.quarantine

    @property
    def has_waiting_nodes(self) -> bool:
        return self.startup_taint is not None

    @property
    def tells_jobs(self) -> bool:
        return self.job_events

    def shares_destination(self, other: EngineParams) -> bool:
        """Return whether two `k8s` targets can share a cluster: neither selector includes the
        other.

        Whether they still select a node in common depends on the nodes, and is checked when
        publishing.
        """

        def includes(wide: "KubernetesParams", narrow: "KubernetesParams") -> bool:
            return all(
                key in narrow.node_selector
                and set(values_of(narrow.node_selector[key])) <= set(values_of(given))
                for key, given in wide.node_selector.items()
            )

        return isinstance(other, KubernetesParams) and not (
            includes(self, other) or includes(other, self)
        )

    def check_beside(self, others: Sequence[EngineParams]) -> None:
        here = [
            params
            for params in (self, *others)
            if isinstance(params, LabelParams) and params.cluster == self.cluster
        ]
        if any(isinstance(params, KubernetesParams) and params.level_labels for params in here):
            return
        for params in here:
            levels = params.levels if isinstance(params, LevelsParams) else None
            if unwritten := [key for key in levels or () if key in LEVEL_KEYS]:
                raise ValueError(
                    f"another target has the level {unwritten[0]}, but no target writes that "
                    "label, so the scheduler could place no job; set `levelLabels: true` here"
                )

    def watches(self, metadata: NodeMetadata) -> Watches:
        yield from super().watches(metadata)
        if self.startup_taint:
            view = partial(taint_view, key=self.startup_taint.key)
            yield ClusterWatch(self.cluster, view)  # also outside `nodeSelector`
        if self.job_events:
            yield ClusterWatch(self.cluster, gpu_pod_view, resource=PODS)

    @property
    def written(self) -> dict[str, str]:
        """Return each label key that these parameters write, with its role."""
        accelerator = {self.domain_key: "domain", SUBDOMAIN_KEY: "sub-domain"}
        fault = {self.fault_label: "fault"} if self.fault_label else {}
        levels = dict.fromkeys(LEVEL_KEYS if self.level_labels else (), "level")
        return dict.fromkeys(self.tier_keys, "switch") | accelerator | levels | fault

    def destination(self) -> str:
        return f"node labels of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from NODES.needs("patch")
        yield from needs_to_find_dependents()
        if self.job_events:
            yield from needs_to_tell_jobs()
        if self.startup_taint:
            yield from EVENTS.needs("create", namespace=EVENT_NAMESPACE)


@dataclass(frozen=True, kw_only=True)
class LabelState(NodeState):
    # The role of every key that fabricmap owns.
    roles: Mapping[str, str] = field(default_factory=dict)
    # Owned keys that are in `keepLabels`, which fabricmap manages again once they leave that list.
    kept: Mapping[str, str] = field(default_factory=dict)
    # Nodes that this target once labelled, and no longer selects.
    deselected: Mapping[str, ClusterNode] = field(default_factory=dict)
    # The objects that use the keys which would be removed.
    dependents: Dependents = field(default_factory=Dependents)
    contested: Mapping[str, str] = field(
        default_factory=dict
    )  # node -> another target that also selects it
    # The nodes with the startup taint that this target releases, whether it selects them or not.
    waiting: Mapping[str, Tainted] = field(default_factory=dict)

    def ours(self, labels: Labels) -> dict[str, str]:
        return {key: value for key, value in labels.items() if key in self.roles}


@dataclass(frozen=True, kw_only=True)
class LabelOutput(Output):
    # By node; a node that is absent should have no label of fabricmap's.
    labels: Mapping[str, Labels]


class KubernetesEngine(WritingEngine[KubernetesParams, LabelState, LabelOutput]):
    """Publishes each node's place as labels.

    What it owns is recorded as `{"keys": {KEY: ROLE}, "nodes": [NAME] | "all"}`.
    """

    Params = KubernetesParams
    State = LabelState
    _last_seen: LabelState | None = None  # saves `find_waiting_nodes` a second listing

    def observe(self, owned: Mapping[str, Any]) -> LabelState:
        params, peers = self.params, self.context.peers
        theirs = {
            *params.keep_labels,
            *params.node_selector,
            params.accelerator_domain_source_label,
            *(key for peer in peers.values() for key in peer.node_selector),
        }
        known = _TOPOGRAPH_ROLES | owned.get("keys", {}) | params.written
        roles = {key: role for key, role in known.items() if key not in theirs}
        wanted = {*roles, *theirs}.__contains__
        # A node with the startup taint waits even if it is not selected, so list all nodes then.
        selector = "" if params.startup_taint else selector_text(params.node_selector)
        listed = read_nodes(self.cluster, self.context, selector, wanted, self._taint_of)
        selected = {
            name: node
            for name, node in listed.items()
            if has_labels(node.labels, params.node_selector)
        }
        labelled = owned.get("nodes", ())
        strays = None if labelled == "all" else set(labelled) - selected.keys()
        if selector and (strays is None or strays):
            listed = read_nodes(self.cluster, self.context, "", wanted)
        deselected = {
            name: self._without_peers_labels(node)._replace(extra=None)
            for name, node in listed.items()
            if name not in selected and (strays is None or name in strays)
        }
        nodes = tuple(entry.node for entry in selected.values())
        kept = {key: known[key] for key in params.keep_labels if key in owned.get("keys", {})}
        retired = {key for entry in selected.values() for key in self._retired(entry.labels, roles)}
        self._last_seen = LabelState(
            nodes=nodes,
            selected=selected,
            roles=roles,
            kept=kept,
            deselected=deselected,
            dependents=find_dependents(self.cluster, retired),
            contested={
                name: target
                for target, peer in peers.items()
                for name, node in selected.items()
                if has_labels(node.labels, peer.node_selector)
            },
            waiting={
                name: node.extra
                for name, node in listed.items()
                if node.extra and (name in selected or not self._is_released_by_peer(node))
            },
        )
        return self._last_seen

    def _taint_of(self, item: Object) -> Tainted | None:
        taint = self.params.startup_taint
        return tainted(item, taint.key) if taint else None

    def _is_released_by_peer(self, node: ClusterNode) -> bool:
        """Return whether another target selects this node, and removes the same taint."""
        own = self.params.startup_taint
        return any(
            own and peer.startup_taint and peer.startup_taint.key == own.key
            for peer in self.context.peers.values()
            if has_labels(node.labels, peer.node_selector)
        )

    def _without_peers_labels(self, node: ClusterNode) -> ClusterNode:
        """Hide the labels that another target writes, if that target now selects the node."""
        for peer in self.context.peers.values():
            if has_labels(node.labels, peer.node_selector):
                theirs = _TOPOGRAPH_ROLES | peer.written
                return node._replace(
                    labels={k: v for k, v in node.labels.items() if k not in theirs}
                )
        return node

    def observe_for_withdrawal(self, owned: Mapping[str, Any]) -> LabelState:
        state = self.observe(owned)
        nodes = (*state.selected.values(), *state.deselected.values())
        keys = {key for node in nodes for key in state.ours(node.labels)}
        return replace(state, dependents=find_dependents(self.cluster, keys))

    def render(self, graph: Graph, state: LabelState) -> LabelOutput:
        placed, unplaced = place(graph, state)
        labels = {
            name: self.params.labels_for(instance, state.labels(name))
            for name, instance in placed.items()
        }
        for name, instance in placed.items() if self.params.level_labels else ():
            labels[name] |= self.params.levels_for(name, instance, state.labels(name))
        for name, kind in self._faults(graph, placed).items():
            labels[name][self.params.fault_label or ""] = kind
        if needed := state.dependents.keys_to_keep(forced=state.forced):
            for name in state.selected:  # also those that the source does not place
                present = state.labels(name)
                staying = sorted(needed & self._retired(present, state.roles))
                labels[name] = labels.get(name, {}) | {key: present[key] for key in staying}
        for name, node in (*state.selected.items(), *state.deselected.items()):
            not_requested = graph.requested and name not in placed and name not in unplaced
            if not_requested or name in state.held or name in state.contested:
                labels[name] = state.ours(node.labels)
        labels = {name: labels[name] for name in sorted(labels) if labels[name]}
        lines = (f"\n  {json.dumps(name)}: {json.dumps(pairs)}" for name, pairs in labels.items())
        text = f"{{{','.join(lines)}\n}}\n"
        return LabelOutput(text=text, placed=placed, unplaced=unplaced, labels=labels)

    def locate(self, graph: Graph, output: LabelOutput) -> Mapping[str, Instance]:
        """Name switches and domains by their label values, which is how a pod asks for them."""
        places, tier_keys = dict(output.placed), self.params.tier_keys
        for name, labels in output.labels.items():
            instance = places.get(name) or Instance(name)
            path = tuple(labels[key] for key in tier_keys if key in labels)
            domain = labels.get(self.params.domain_key, instance.domain)
            if path or domain:
                places[name] = instance._replace(path=path, domain=domain)
        return places

    def tell_jobs(
        self, places: Mapping[str, Instance], faults: Sequence[CableFault], *, is_stale: bool
    ) -> None:
        selector = selector_text(self.params.node_selector)
        tell_jobs(self.cluster, selector, places, faults, is_stale=is_stale)

    def _faults(self, graph: Graph, placed: Mapping[str, Instance]) -> dict[str, str]:
        """Return the kind of each node's most serious fault, for `faultLabel`."""
        faults = reversed(graph.faults) if self.params.fault_label else ()
        kinds = {host: fault.kind for fault in faults for host in fault.nodes}
        return {
            name: kinds[host]
            for name, instance in (placed.items() if kinds else ())
            for host in (*instance.names, instance.id)
            if host in kinds
        }

    def quarantine(self) -> TaintQuarantine:
        params = self.params
        return TaintQuarantine(self.cluster, self.context, params.node_selector, params.quarantine)

    def apply(self, plan: WritePlan) -> None:
        self._last_seen = None
        if taint := self.params.startup_taint:
            write_releasing(self.cluster, taint.key, plan.stages[0])
        else:
            super().apply(plan)

    def find_waiting_nodes(self, graph: Graph | None) -> list[WaitingNode]:
        taint, state = self.params.startup_taint, self._last_seen or self.observe({})
        if not (taint and state.waiting):
            return []
        placed = place(graph, state).placed if graph else {}
        nodes = []
        for name, node in state.waiting.items():
            has_none = not (node.may_have_topology or name in placed)
            is_known = has_none or name in placed or name not in state.selected
            is_ready = node.is_registered and (has_none or self._is_labelled(name, state))
            until = node.created + taint.give_up_after
            nodes.append(WaitingNode(name, node.created, until, is_known, is_ready))
        return nodes

    def release_nodes(self, names: Collection[str], graph: Graph | None, blocker: str) -> None:
        taint, state = self.params.startup_taint, self._last_seen
        if not (taint and state and names):
            return
        placed, unplaced = place(graph, state) if graph else ({}, {})
        reasons = {}
        for name in names:
            node = state.waiting[name]
            if name in state.contested:
                reasons[name] = f"targets {self.context.name} and {state.contested[name]} select it"
            elif self._is_labelled(name, state):
                continue
            elif not (node.may_have_topology or name in placed):
                reasons[name] = f"instances of type {node.instance_type} have no topology"
            elif name not in state.selected:
                reasons[name] = (
                    f"it does not match the nodeSelector of target {self.context.name} "
                    f"({selector_text(self.params.node_selector)}). Select nodes by a label that "
                    "they have when they register, or start only selected nodes with the taint"
                )
            else:
                reasons[name] = blocker or unplaced.get(name, "the source gave it no place in time")
        releases = [state.waiting[name].release(name) for name in names]
        write_releasing(self.cluster, taint.key, releases)
        tell_why(self.cluster, state.waiting, reasons)

    def _is_labelled(self, name: str, state: LabelState) -> bool:
        return bool(state.ours(state.labels(name)).keys() - {self.params.fault_label})

    def plan(self, output: LabelOutput, state: LabelState) -> WritePlan:
        plan = self._plan_labels(output, state)
        if state.contested:
            others = " and ".join(sorted(set(state.contested.values())))
            why = (
                f"target {others} selects these nodes too, so their labels stay as they are: "
                f"{abbreviate(state.contested)}. Change a nodeSelector, or the nodes' labels"
            )
            plan = replace(plan, held_back=why)
        dependents = state.dependents
        why = dependents.why_unchecked(forced=state.forced)
        if dependents.objects and not why:
            needed = sorted(dependents.keys_to_keep(forced=state.forced))
            why = (
                f"this target does not write {', '.join(needed)}, but the labels stay, because "
                f"they are levels of {' and '.join(dependents.objects)}. New nodes do not get "
                "them, so they take no such workload. Give that topology the new keys, or move its "
                "users to another, or write the old keys with fabricLabels and acceleratorLabel"
            )
        if not why:
            return plan
        # The new keys are written first: a topology cannot move to labels that no node has.
        if plan.changes:
            return replace(plan, findings=(*plan.findings, Finding("in-use", why)))
        return replace(plan, hold=why)

    def _plan_labels(self, output: LabelOutput, state: LabelState) -> WritePlan:
        changes, writes, labelled = [], [], []
        keys = set(self.params.written)
        for name, node in sorted((*state.selected.items(), *state.deselected.items())):
            before, after = state.ours(node.labels), output.labels.get(name, {})
            keys.update(before)
            if before or after:
                labelled.append(name)
            taint = node.extra if after and name in output.placed else None
            is_released = taint and taint.is_registered
            if before == after and not is_released:
                continue
            patch = merge_patch(before, {**dict.fromkeys(before), **after})
            body = {"metadata": {"labels": patch}}
            writes.append(
                taint.release(name, patch)
                if taint and is_released
                else Write("patch", NODES, name, body, uid=node.uid)
            )
            changes.append(
                change_of("node", name, self._describe(name, before), self._describe(name, after))
                if patch
                else Change("change", "node", name, "startup taint", "released")
            )
        custom = {key: state.roles[key] for key in sorted(keys - _TOPOGRAPH_ROLES.keys())}
        owned = {
            "keys": {**state.kept, **custom},
            "nodes": labelled if self.params.node_selector else "all",
        }
        groupings = self._groupings(output, state) if changes else {}
        return WritePlan(changes=tuple(changes), groupings=groupings, owned=owned, stages=(writes,))

    def withdraw(self, state: LabelState) -> WritePlan:
        theirs = {name: state.ours(state.labels(name)) for name in state.contested}
        plan = self._plan_labels(LabelOutput(text="", labels=theirs), state)
        if not (objects := state.dependents.objects):
            return replace(plan, hold=state.dependents.why_unchecked(forced=state.forced))
        hold = (
            f"the labels stay, because they are levels of {' and '.join(objects)}, "
            "which could place no workload without them; delete those users or move them to "
            "another topology, then run `fabricmap unpublish` again"
        )
        return replace(plan, hold=hold)

    def _retired(self, labels: Labels, roles: Mapping[str, str]) -> set[str]:
        """Return the owned keys on a node that the current parameters write for no place at all."""
        params = self.params
        accelerator = () if params.own_domain(labels) else (params.domain_key, SUBDOMAIN_KEY)
        levels = LEVEL_KEYS if params.level_labels else ()
        return (labels.keys() & roles.keys()).difference(
            params.tier_keys, accelerator, levels, [params.fault_label]
        )

    def _groupings(self, output: LabelOutput, state: LabelState) -> dict[str, Grouping]:
        def closest(labels: Labels, role: str) -> str:
            """Return a node's leaf or domain from the current label key, or else a former one."""
            key = self.params.tier_keys[0] if role == "switch" else self.params.domain_key
            former = (labels[label] for label in sorted(labels) if state.roles.get(label) == role)
            return labels.get(key) or next(former, "")

        nodes = {**state.selected, **state.deselected}
        running = {name: entry.labels for name, entry in nodes.items() if entry.node.running}
        groupings = {}
        for topology, role in ((SWITCHES, "switch"), (DOMAINS, "domain")):
            before, after = {}, {}
            for name, labels in running.items():
                if role == "switch" or not self.params.own_domain(labels):
                    after[name] = closest(output.labels.get(name, {}), role)
                    if group := closest(state.ours(labels), role):
                        before[name] = group
            groupings[topology] = Grouping(before, after)
        return groupings

    def _describe(self, node: str, labels: Labels) -> str:
        rest = dict(labels)
        lone = ""
        if rest.get(DOMAIN_LEVEL) == lone_domain(node):  # so that a leaf's nodes share one line
            del rest[DOMAIN_LEVEL]
            lone = f"each node in its own {DOMAIN_LEVEL}"
        switches = [rest.pop(key) for key in self.params.tier_keys if key in rest]
        domains = rest.pop(self.params.domain_key, None), rest.pop(SUBDOMAIN_KEY, None)
        others = (f"{key}={value}" for key, value in sorted(rest.items()))
        return ", ".join(filter(None, (describe_place(switches, *domains), *others, lone)))
