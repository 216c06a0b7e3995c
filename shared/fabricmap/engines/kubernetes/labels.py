"""The `k8s` engine: each node's place as labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import Field, model_validator

from fabricmap.engines.kubernetes.dependents import find_dependents
from fabricmap.engines.kubernetes.nodes import (
    DOMAIN_KEY,
    SUBDOMAIN_KEY,
    TIER_KEYS,
    ClusterNode,
    LabelParams,
    Labels,
)
from fabricmap.plugin import Finding, Graph, Grouping, Needs, Output
from fabricmap.plugin.kubernetes import (
    DOMAINS,
    NODES,
    SWITCHES,
    LabelKey,
    NodeState,
    Write,
    WritePlan,
    WritingEngine,
    change_of,
    describe_place,
    merge_patch,
    place,
    read_nodes,
    selector_text,
)

# Topograph's keys before v1.0. Other programs use the same prefix, so it is not ours as a whole.
_OLD = "network.topology.nvidia.com/"
_OLD_TIERS = ("leaf", "block", "spine", "core", "datacenter", *(f"tier-{n}" for n in range(32)))
_TOPOGRAPH_ROLES = {
    **dict.fromkeys((*TIER_KEYS, *(_OLD + name for name in _OLD_TIERS)), "switch"),
    **dict.fromkeys((DOMAIN_KEY, _OLD + "accelerator"), "domain"),
    **dict.fromkeys((SUBDOMAIN_KEY, _OLD + "sub-domain"), "sub-domain"),
}


class KubernetesParams(LabelParams):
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
        return self

    @property
    def written(self) -> dict[str, str]:
        """Each key that is written now, and its role."""
        accelerator = {self.domain_key: "domain", SUBDOMAIN_KEY: "sub-domain"}
        return dict.fromkeys(self.tier_keys, "switch") | accelerator

    def destination(self) -> str:
        return f"node labels of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from NODES.needs("patch")


@dataclass(frozen=True, kw_only=True)
class LabelState(NodeState):
    roles: Mapping[str, str] = field(default_factory=dict)  # of every key that is ours
    kept: Mapping[str, str] = field(default_factory=dict)  # ours again once `keepLabels` lets go
    deselected: Mapping[str, ClusterNode] = field(default_factory=dict)  # that we once labelled
    # Objects in use, each with the keys that it needs and that would otherwise be removed.
    dependents: Mapping[str, list[str]] = field(default_factory=dict)

    def ours(self, labels: Labels) -> dict[str, str]:
        return {key: value for key, value in labels.items() if key in self.roles}


@dataclass(frozen=True, kw_only=True)
class LabelOutput(Output):
    labels: Mapping[str, Labels]  # by node; one that is absent should have none of ours


class KubernetesEngine(WritingEngine[KubernetesParams, LabelState, LabelOutput]):
    """`owned` is `{"keys": {KEY: ROLE}, "nodes": [NAME] | "all"}`."""

    Params = KubernetesParams
    State = LabelState

    def observe(self, owned: Mapping[str, Any]) -> LabelState:
        params = self.params
        theirs = {
            *params.keep_labels,
            *params.node_selector,
            params.accelerator_domain_source_label,
        }
        known = _TOPOGRAPH_ROLES | owned.get("keys", {}) | params.written
        roles = {key: role for key, role in known.items() if key not in theirs}
        wanted = {*roles, params.accelerator_domain_source_label}.__contains__
        selector = selector_text(params.node_selector)
        selected = read_nodes(self.cluster, self.context, selector, wanted)
        deselected = {}
        labelled = owned.get("nodes", ())
        strays = None if labelled == "all" else set(labelled) - selected.keys()
        if selector and (strays is None or strays):
            deselected = {
                name: node
                for name, node in read_nodes(self.cluster, self.context, "", wanted).items()
                if name not in selected and (strays is None or name in strays)
            }
        nodes = tuple(each.node for each in selected.values())
        kept = {key: known[key] for key in params.keep_labels if key in owned.get("keys", {})}
        retired = {key for each in selected.values() for key in self._retired(each.labels, roles)}
        return LabelState(
            nodes=nodes,
            selected=selected,
            roles=roles,
            kept=kept,
            deselected=deselected,
            dependents=find_dependents(self.cluster, retired),
        )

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
        if needed := {key for keys in state.dependents.values() for key in keys}:
            for name in placed:
                present = state.labels(name)
                staying = needed & self._retired(present, state.roles)
                labels[name] = {**labels[name], **{key: present[key] for key in sorted(staying)}}
        for name, node in (*state.selected.items(), *state.deselected.items()):
            not_requested = graph.requested and name not in placed and name not in unplaced
            if not_requested or name in state.held:
                labels[name] = state.ours(node.labels)
        labels = {name: labels[name] for name in sorted(labels) if labels[name]}
        lines = (f"\n  {json.dumps(name)}: {json.dumps(pairs)}" for name, pairs in labels.items())
        text = f"{{{','.join(lines)}\n}}\n"
        return LabelOutput(text=text, placed=placed, unplaced=unplaced, labels=labels)

    def plan(self, output: LabelOutput, state: LabelState) -> WritePlan:
        plan = self._plan_labels(output, state)
        if not state.dependents:
            return plan
        needed = sorted({key for keys in state.dependents.values() for key in keys})
        why = (
            f"this target no longer writes {', '.join(needed)}, but the labels stay, because they "
            f"are levels of {' and '.join(state.dependents)}. New nodes do not get them, so they "
            "take no such workload. Give that topology the new keys, or move its users to "
            "another, or undo the change of label keys"
        )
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
            if before == after:
                continue
            patch = merge_patch(before, {**dict.fromkeys(before), **after})
            writes.append(
                Write("patch", NODES, name, {"metadata": {"labels": patch}}, uid=node.uid)
            )
            changes.append(change_of("node", name, self._describe(before), self._describe(after)))
        custom = {key: state.roles[key] for key in sorted(keys - _TOPOGRAPH_ROLES.keys())}
        owned = {
            "keys": {**state.kept, **custom},
            "nodes": labelled if self.params.node_selector else "all",
        }
        groupings = self._groupings(output, state) if changes else {}
        return WritePlan(changes=tuple(changes), groupings=groupings, owned=owned, stages=(writes,))

    def withdraw(self, state: LabelState) -> WritePlan:
        plan = self._plan_labels(LabelOutput(text="", labels={}), state)
        if not state.dependents:
            return plan
        hold = (
            f"the labels stay, because they are levels of {' and '.join(state.dependents)}, "
            "which could place no workload without them; delete those users or move them to "
            "another topology, then run `fabricmap unpublish` again"
        )
        return replace(plan, hold=hold)

    def _retired(self, labels: Labels, roles: Mapping[str, str]) -> set[str]:
        """Our keys on a node that today's parameters would not write, wherever the node is."""
        params = self.params
        accelerator = () if params.own_domain(labels) else (params.domain_key, SUBDOMAIN_KEY)
        return (labels.keys() & roles.keys()).difference(params.tier_keys, accelerator)

    def _groupings(self, output: LabelOutput, state: LabelState) -> dict[str, Grouping]:
        def closest(labels: Labels, role: str) -> str:
            """Under today's key, or else under a former one."""
            key = self.params.tier_keys[0] if role == "switch" else self.params.domain_key
            former = (labels[each] for each in sorted(labels) if state.roles.get(each) == role)
            return labels.get(key) or next(former, "")

        nodes = {**state.selected, **state.deselected}
        running = {name: each.labels for name, each in nodes.items() if each.node.running}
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

    def _describe(self, labels: Labels) -> str:
        rest = dict(labels)
        switches = [rest.pop(key) for key in self.params.tier_keys if key in rest]
        domains = rest.pop(self.params.domain_key, None), rest.pop(SUBDOMAIN_KEY, None)
        others = (f"{key}={value}" for key, value in sorted(rest.items()))
        return ", ".join(filter(None, (describe_place(switches, *domains), *others)))
