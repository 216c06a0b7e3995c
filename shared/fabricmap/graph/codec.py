"""The graph as canonical JSON, and its digest."""

import hashlib
import json
import sys
from typing import Any

from fabricmap.graph.model import Finding, Graph, Instance, Legend


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _wiring(graph: Graph) -> dict[str, Any]:
    return {
        "instances": [_encode_instance(instance) for instance in graph.instances],
        "switch_names": dict(graph.switch_names),
        "id_pattern": graph.id_pattern,
        "requested": None if graph.requested is None else dict(graph.requested),
    }


def _encode_instance(instance: Instance) -> dict[str, Any]:
    pairs = zip(Instance._fields, instance, strict=True)
    fields: dict[str, Any] = {name: value for name, value in pairs if value}
    if instance.labels:
        fields["labels"] = dict(instance.labels)
    return fields


def digest(graph: Graph) -> str:
    """Findings stay outside it, so that a host which fails to answer once is no new graph."""
    return hashlib.sha256(canonical_json(_wiring(graph))).hexdigest()


def encode(graph: Graph) -> dict[str, Any]:
    document = {**_wiring(graph), "findings": [finding._asdict() for finding in graph.findings]}
    legend = encode_legend(graph.legend)
    return document | {"legend": legend} if legend else document


def encode_legend(legend: Legend) -> dict[str, Any]:
    return {name: value for name, value in vars(legend).items() if value}


def decode_legend(document: dict[str, Any]) -> Legend:
    """A later release may tell more."""
    return Legend(**{name: document[name] for name in document.keys() & vars(Legend()).keys()})


def decode(document: dict[str, Any]) -> Graph:
    paths: dict[tuple[str, ...], tuple[str, ...]] = {}  # one tuple for all nodes of a leaf
    instances = tuple(
        Instance(
            fields["id"],
            sys.intern(fields.get("region", "")),
            paths.setdefault(path := tuple(fields.get("path", ())), path),
            sys.intern(fields.get("domain", "")),
            sys.intern(fields.get("subdomain", "")),
            tuple(fields.get("names", ())),
            tuple(fields.get("addresses", ())),
            tuple(sorted(fields.get("labels", {}).items())),
        )
        for fields in document["instances"]
    )
    findings = tuple(
        Finding(each["kind"], each["message"], tuple(each["nodes"]))
        for each in document["findings"]
    )
    return Graph(
        instances,
        findings,
        document["switch_names"],
        document["id_pattern"],
        document["requested"],
        legend=decode_legend(document.get("legend", {})),
    )
