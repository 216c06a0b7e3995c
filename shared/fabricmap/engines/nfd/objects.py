"""NFD objects in the shape that Topograph gives them."""

import re

from fabricmap.backends.cluster.api import Object, Resource
from fabricmap.backends.cluster.nodes import annotations_of, labels_of
from fabricmap.engines.kubernetes import MANAGED_BY
from fabricmap.engines.labels.keys import DOMAIN_KEY, SUBDOMAIN_KEY, TIER_KEYS, Labels
from fabricmap.engines.labels.writes import merge_patch
from fabricmap.graph.names import fnv1a
from fabricmap.graph.places import describe_place

FEATURES = Resource("nfd.k8s-sigs.io", "v1alpha1", "nodefeatures", "NodeFeature")
GROUPS = Resource("nfd.k8s-sigs.io", "v1alpha1", "nodefeaturegroups", "NodeFeatureGroup")

# Topograph's marks, so that its objects are ours and its users' selectors keep working.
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
