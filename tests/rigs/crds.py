"""The schedulers' CRDs: the real ones where a copy lies beside the checkout, else minimal ones."""

import os
from functools import cache
from pathlib import Path

import yaml

from tests.rigs import PROJECT, wait_for

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
REAL = Path(os.environ.get("FABRICMAP_CRDS", PROJECT.parent / "shared/corpus/crds"))

_FREE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def levels_schema(immutable):
    level = {"type": "object", "properties": {"nodeLabel": {"type": "string", "maxLength": 316}}}
    levels = {"type": "array", "minItems": 1, "maxItems": 16, "items": level | _FREE}
    if immutable:
        rule = "self.map(l, l.nodeLabel) == oldSelf.map(l, l.nodeLabel)"
        levels["x-kubernetes-validations"] = [{"rule": rule, "message": "field is immutable"}]
    return {"type": "object", "properties": {"levels": levels}}


def minimal(name, kind, scope, **specs):
    """`specs` gives each version's schema of `spec`; the first is stored."""
    plural, _, group = name.partition(".")
    versions = [
        {
            "name": version,
            "served": True,
            "storage": number == 0,
            "schema": {
                "openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": _FREE}}
            },
        }
        for number, (version, spec) in enumerate(specs.items())
    ]
    names = {"plural": plural, "kind": kind}
    spec = {"group": group, "names": names, "scope": scope, "versions": versions}
    return {"metadata": {"name": name}, "spec": spec}


@cache
def definitions():
    mutable, frozen = levels_schema(False), levels_schema(True)
    found = [
        minimal(
            "topologies.kueue.x-k8s.io", "Topology", "Cluster", v1beta2=mutable, v1beta1=frozen
        ),
        minimal(
            "resourceflavors.kueue.x-k8s.io",
            "ResourceFlavor",
            "Cluster",
            v1beta2=_FREE,
            v1beta1=_FREE,
        ),
        minimal("clusterqueues.kueue.x-k8s.io", "ClusterQueue", "Cluster", v1beta2=_FREE),
        minimal("admissionchecks.kueue.x-k8s.io", "AdmissionCheck", "Cluster", v1beta2=_FREE),
        minimal("localqueues.kueue.x-k8s.io", "LocalQueue", "Namespaced", v1beta2=_FREE),
        minimal("hypernodes.topology.volcano.sh", "HyperNode", "Cluster", v1alpha1=_FREE),
        minimal("topologies.kai.scheduler", "Topology", "Cluster", v1alpha1=frozen),
        minimal("podgroups.scheduling.run.ai", "PodGroup", "Namespaced", v2alpha2=_FREE),
        minimal(
            "clustertopologybindings.grove.io", "ClusterTopologyBinding", "Cluster", v1alpha1=_FREE
        ),
        minimal("podcliquesets.grove.io", "PodCliqueSet", "Namespaced", v1alpha1=_FREE),
        minimal("nodefeatures.nfd.k8s-sigs.io", "NodeFeature", "Namespaced", v1alpha1=_FREE),
        minimal(
            "nodefeaturegroups.nfd.k8s-sigs.io", "NodeFeatureGroup", "Namespaced", v1alpha1=_FREE
        ),
    ]
    for path in sorted(REAL.glob("*.yaml")):
        found += filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader))
    return {crd["metadata"]["name"]: crd for crd in found}


def install_crds(kube, *crds):
    """Those given, else all; any that the cluster has are left alone."""
    present = {crd["metadata"]["name"] for crd in kube.call("GET", CRDS)["items"]}
    new = [crd for crd in crds or definitions().values() if crd["metadata"]["name"] not in present]
    for crd in new:
        kube.call("POST", CRDS, crd)
    for crd in new:
        wait_for(lambda crd=crd: _answers(kube, crd), "the CRD to be served")


def remove_crd(kube, name):
    kube.call("DELETE", f"{CRDS}/{name}")
    wait_for(lambda: not _answers(kube, definitions()[name]), "the CRD to be withdrawn")
    listing = f"{CRDS}?fieldSelector=metadata.name={name}"
    wait_for(lambda: not kube.call("GET", listing)["items"], "the CRD to go")


def clear_custom_objects(kube):
    for crd in definitions().values():
        spec = crd["spec"]
        root, plural = _root(crd), spec["names"]["plural"]
        items = kube.call("GET", f"{root}/{plural}")["items"]
        for namespace in {item["metadata"].get("namespace") for item in items}:
            kube.call("DELETE", f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{plural}")


def _root(crd):
    version = next(each["name"] for each in crd["spec"]["versions"] if each["storage"])
    return f"/apis/{crd['spec']['group']}/{version}"


def _answers(kube, crd):
    try:
        return kube.call("GET", f"{_root(crd)}/{crd['spec']['names']['plural']}")
    except AssertionError:
        return False
