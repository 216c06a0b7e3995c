"""The `nfd` engine: a NodeFeature for each node, a NodeFeatureGroup for each switch and domain."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, field_validator

from fabricmap.engines.kubernetes.label_keys import DOMAIN_KEY, SUBDOMAIN_KEY, TIER_KEYS
from fabricmap.plugin import Graph, Grouping, Instance, Needs, Output
from fabricmap.plugin.kubernetes import (
    DOMAINS,
    MANAGED_BY,
    SWITCHES,
    Labels,
    Namespace,
    NodeState,
    Object,
    PlaceParams,
    Resource,
    Write,
    WritePlan,
    WritingEngine,
    annotations_of,
    change_of,
    describe_place,
    fnv1a,
    is_label_value,
    is_namespace,
    label_value,
    labels_of,
    merge_patch,
    place,
    read_nodes,
    selector_text,
)

FEATURES = Resource("nfd.k8s-sigs.io", "v1alpha1", "nodefeatures", "NodeFeature")
GROUPS = Resource("nfd.k8s-sigs.io", "v1alpha1", "nodefeaturegroups", "NodeFeatureGroup")

# These are Topograph's labels, so that fabricmap takes over its objects and its users' selectors
# keep working.
MARKS = {MANAGED_BY: "topograph", "topograph.run/engine": "nfd"}
_NODE_LABEL = "nfd.node.kubernetes.io/node-name"
_TYPE_LABEL = "topograph.run/group-type"
_VALUE_ANNOTATION = "topograph.run/label-value"
_FEATURE = "topograph.network"
DOMAIN, SUBDOMAIN = "accelerator-domain", "accelerator-sub-domain"
TIERS = {f"fabric-tier-{tier}": key for tier, key in enumerate(TIER_KEYS)}
LABEL_KEYS = TIERS | {DOMAIN: DOMAIN_KEY, SUBDOMAIN: SUBDOMAIN_KEY}

Key = tuple[Resource, str, str]  # (FEATURES, node, "") or (GROUPS, attribute, value)


def feature(namespace: str, node: str, elements: dict[str, str]) -> Object:
    attributes = {
        "system.name": {"elements": {"nodename": node}},
        _FEATURE: {"elements": elements},
    }
    spec = {"features": {"attributes": attributes}}
    return _object(namespace, FEATURES, f"node-{node}", {_NODE_LABEL: node}, spec)


def group(namespace: str, attribute: str, value: str, label_key: str) -> Object:
    test = {"feature": _FEATURE, "matchExpressions": {attribute: {"op": "In", "value": [value]}}}
    spec = {"featureGroupRules": [{"name": f"{attribute} equals {value}", "matchFeatures": [test]}]}
    item = _object(namespace, GROUPS, f"{attribute}-{value}", {_TYPE_LABEL: attribute}, spec)
    annotations = {"topograph.run/label-key": label_key, _VALUE_ANNOTATION: value}
    item["metadata"]["annotations"] = annotations
    return item


def _object(
    namespace: str, resource: Resource, subject: str, labels: Labels, spec: Object
) -> Object:
    readable = re.sub(r"[^a-z0-9]+", "-", subject.lower())[:36].strip("-")
    metadata = {
        "name": f"topograph-{readable}-{fnv1a(subject):016x}",
        "namespace": namespace,
        "labels": {**MARKS, **labels},
    }
    return resource.manifest(metadata, spec)


def key_of(resource: Resource, item: Object) -> Key:
    labels = labels_of(item)
    if resource is FEATURES:
        return resource, labels.get(_NODE_LABEL, ""), ""
    return resource, labels.get(_TYPE_LABEL, ""), annotations_of(item).get(_VALUE_ANNOTATION, "")


def elements_of(feature: Object) -> dict[str, str]:
    attributes = feature["spec"].get("features", {}).get("attributes", {})
    return dict(attributes.get(_FEATURE, {}).get("elements", {}))


def patch_for(current: Object, wanted: Object) -> Object:
    patch = merge_patch(current, {"metadata": wanted["metadata"], "spec": wanted["spec"]})
    if stale := elements_of(current).keys() - elements_of(wanted).keys():
        inner = patch
        for step in ("spec", "features", "attributes", _FEATURE, "elements"):
            inner = inner.setdefault(step, {})
        inner.update(dict.fromkeys(stale))
    return patch


def describe(key: Key, item: Object) -> str:
    if key[0] is GROUPS:
        return f"a group of {key[1]}"
    elements = elements_of(item)
    switches = [elements[tier] for tier in TIERS if tier in elements]
    return describe_place(switches, elements.get(DOMAIN), elements.get(SUBDOMAIN)) or "no place"


_LONG_NAME = "NFD cannot refer to a node whose name is over 63 characters"


class NfdParams(PlaceParams):
    namespace: Namespace | None = Field(
        None,
        description="The namespace in which nfd-master runs. If `NFD_NAMESPACE` is set, "
        "that is the default and the only value allowed. Otherwise the default "
        "is `node-feature-discovery`.",
        validate_default=True,
    )
    cleanup: bool = Field(
        True, description="Delete fabricmap's objects once their node, switch or domain is gone."
    )

    @field_validator("namespace")
    @classmethod
    def _agrees_with_environment(cls, namespace: str | None) -> str | None:
        fixed = os.environ.get("NFD_NAMESPACE", "").strip()
        if fixed and not is_namespace(fixed):
            raise ValueError("NFD_NAMESPACE is not a valid namespace name")
        if fixed and namespace not in (None, fixed):
            raise ValueError(f"NFD_NAMESPACE allows only {fixed}")
        return namespace

    @property
    def home(self) -> str:
        fixed = os.environ.get("NFD_NAMESPACE", "").strip()
        return self.namespace or fixed or "node-feature-discovery"

    def destination(self) -> str:
        return f"NFD objects in namespace {self.home} of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        for resource in (FEATURES, GROUPS):  # `unpublish` deletes even without `cleanup`
            yield from resource.needs("list", "create", "patch", "delete", namespace=self.home)


@dataclass(frozen=True, kw_only=True)
class NfdState(NodeState):
    # The objects that fabricmap owns. Any after the first for a key are duplicates.
    objects: Mapping[Key, list[Object]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class NfdOutput(Output):
    objects: Mapping[Key, Object]


class NfdEngine(WritingEngine[NfdParams, NfdState, NfdOutput]):
    """Publishes NFD objects.

    An object is identified by what it describes and not by its name, so one that is taken over from
    Topograph keeps its name.
    """

    Params = NfdParams
    State = NfdState

    def observe(self, owned: Mapping[str, Any]) -> NfdState:
        objects: dict[Key, list[Object]] = {}
        for resource in (FEATURES, GROUPS):
            pages = self.cluster.pages(resource, self.params.home, selector=selector_text(MARKS))
            for item in (item for page in pages for item in page):
                item.pop("status", None)  # a group's status lists every member
                if not item["metadata"].get("deletionTimestamp"):
                    objects.setdefault(key_of(resource, item), []).append(item)
        source = self.params.accelerator_domain_source_label
        selector = selector_text(self.params.node_selector)
        selected = read_nodes(self.cluster, self.context, selector, lambda key: key == source)
        nodes = tuple(entry.node for entry in selected.values())
        return NfdState(nodes=nodes, selected=selected, objects=objects)

    def render(self, graph: Graph, state: NfdState) -> NfdOutput:
        placed, unplaced = place(graph, state)
        for name in [name for name in placed if not is_label_value(name)]:
            del placed[name]
            unplaced[name] = (
                _LONG_NAME if len(name) > 63 else "its name is not a valid Kubernetes name"
            )
        elements = {
            name: self._elements(instance, state.labels(name)) for name, instance in placed.items()
        }
        for name in state.selected:
            if current := state.objects.get((FEATURES, name, "")):
                not_requested = name not in placed and name not in unplaced
                if not_requested or name in state.held:
                    elements[name] = elements_of(current[0])
                # Like Topograph, keep an empty NodeFeature for a node that has no place.
                elements.setdefault(name, {})
        objects: dict[Key, Object] = {}
        label_keys: dict[tuple[str, str], str] = {}
        for name, pairs in sorted(elements.items()):
            objects[FEATURES, name, ""] = feature(self.params.home, name, pairs)
            for attribute, value in pairs.items():
                label_keys.setdefault((attribute, value), LABEL_KEYS.get(attribute, attribute))
            if own := self.params.own_domain(state.labels(name)):
                source = self.params.accelerator_domain_source_label
                if source and pairs.get(DOMAIN) == own:
                    label_keys[DOMAIN, own] = source
        for (attribute, value), label_key in sorted(label_keys.items()):
            objects[GROUPS, attribute, value] = group(self.params.home, attribute, value, label_key)
        for key in objects.keys() & state.objects.keys():
            objects[key]["metadata"]["name"] = state.objects[key][0]["metadata"]["name"]
        text = "".join(f"---\n{json.dumps(item)}\n" for item in objects.values())
        return NfdOutput(text=text, placed=placed, unplaced=unplaced, objects=objects)

    def plan(self, output: NfdOutput, state: NfdState) -> WritePlan:
        return self._plan(output.objects, state, self.params.cleanup)

    def withdraw(self, state: NfdState) -> WritePlan:
        return self._plan({}, state, cleanup=True)

    def _plan(self, wanted: Mapping[Key, Object], state: NfdState, cleanup: bool) -> WritePlan:
        changes, home = [], self.params.home
        writes: list[Write] = []
        deletes: list[Write] = []
        for key in sorted({*wanted, *state.objects}):
            resource = key[0]
            item, present = wanted.get(key), list(state.objects.get(key, ()))
            current = present.pop(0) if item and present else None
            if item and (write := _write_for(resource, current, item)):
                writes.append(write)
                before = describe(key, current) if current else ""
                changes.append(change_of(resource.kind, write.name, before, describe(key, item)))
            for stale in present if cleanup else ():
                name, uid = stale["metadata"]["name"], stale["metadata"]["uid"]
                deletes.append(Write("delete", resource, name, None, home, uid))
                changes.append(change_of(resource.kind, name, describe(key, stale), ""))
        groupings = _groupings(wanted, state) if changes else {}
        return WritePlan(changes=tuple(changes), groupings=groupings, stages=(writes, deletes))

    def _elements(self, instance: Instance, present: Labels) -> dict[str, str]:
        elements = dict(zip(TIERS, map(label_value, instance.path), strict=False))
        if own := self.params.own_domain(present):
            elements[DOMAIN] = own
        elif instance.domain:
            elements[DOMAIN] = label_value(instance.domain)
            if instance.subdomain:
                elements[SUBDOMAIN] = label_value(instance.subdomain)
        return elements


def _write_for(resource: Resource, current: Object | None, wanted: Object) -> Write | None:
    name, namespace = wanted["metadata"]["name"], wanted["metadata"]["namespace"]
    if current is None:
        return Write("create", resource, name, wanted, namespace)
    patch = patch_for(current, wanted)
    return (
        Write("patch", resource, name, patch, namespace, current["metadata"]["uid"])
        if patch
        else None
    )


def _groupings(wanted: Mapping[Key, Object], state: NfdState) -> dict[str, Grouping]:
    was, now = {}, {}
    for name in filter(state.is_running, state.selected):
        current, item = state.objects.get((FEATURES, name, "")), wanted.get((FEATURES, name, ""))
        was[name] = elements_of(current[0]) if current else {}
        now[name] = elements_of(item) if item else {}
    return {
        topology: Grouping(
            {name: elements[attribute] for name, elements in was.items() if attribute in elements},
            {name: elements.get(attribute, "") for name, elements in now.items()},
        )
        for topology, attribute in ((SWITCHES, next(iter(TIERS))), (DOMAINS, DOMAIN))
    }
