"""The graph as canonical JSON, and its digest."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from fabricmap.graph.model import Finding, Graph, Instance, Legend

_LINE = 2000  # how many instances are serialized in one line


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _encode_instance(instance: Instance) -> dict[str, Any]:
    """Return an instance's fields for JSON, in sorted order and without the empty ones."""
    id_, region, path, domain, subdomain, names, addresses, labels = instance
    fields: dict[str, Any] = {}
    if addresses:
        fields["addresses"] = addresses
    if domain:
        fields["domain"] = domain
    if id_:
        fields["id"] = id_
    if labels:
        fields["labels"] = dict(sorted(dict(labels).items()))
    if names:
        fields["names"] = names
    if path:
        fields["path"] = path
    if region:
        fields["region"] = region
    if subdomain:
        fields["subdomain"] = subdomain
    return fields


def _about(graph: Graph) -> dict[str, Any]:
    requested = None if graph.requested is None else dict(graph.requested)
    return {"requested": requested, "switch_names": dict(graph.switch_names)}


def _notes(graph: Graph) -> dict[str, Any]:
    """Return the findings and the legend, which are stored but left out of the digest.

    Otherwise a host that fails to answer once would make a new version of the graph.
    """
    findings, legend = (
        [finding._asdict() for finding in graph.findings],
        encode_legend(graph.legend),
    )
    return {"findings": findings} | ({"legend": legend} if legend else {})


def _wiring_lines(graph: Graph) -> Iterator[bytes]:
    """Yield canonical JSON in parts, so that a large graph is never in memory as dictionaries."""
    yield b'{"id_pattern":%s,"instances":[' % canonical_json(graph.id_pattern)
    for first in range(0, len(graph.instances), _LINE):
        fields = list(map(_encode_instance, graph.instances[first : first + _LINE]))
        text = json.dumps(fields, separators=(",", ":"), check_circular=False)
        yield b"," * bool(first) + text[1:-1].encode()
    yield b"]," + canonical_json(_about(graph))[1:-1]


def _digest_of(lines: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for line in chain(lines, [b"}"]):
        hashed.update(line)
    return hashed.hexdigest()


def digest(graph: Graph) -> str:
    return _digest_of(_wiring_lines(graph))


class Serialized(NamedTuple):
    digest: str
    lines: list[bytes]  # joined, these are the JSON of what `encode` returns


def serialize(graph: Graph) -> Serialized:
    lines = list(_wiring_lines(graph))
    return Serialized(_digest_of(lines), [*lines, b"," + canonical_json(_notes(graph))[1:]])


def has_digest(lines: Sequence[bytes], expected: str) -> bool:
    """Return whether lines from `serialize` hold a graph with the expected digest."""
    return len(lines) > 2 and _digest_of(lines[:-1]) == expected


def deserialize(lines: Sequence[bytes]) -> Graph:
    rest = json.loads(b"".join((lines[0], *lines[-2:])))
    parts = (json.loads(b"[%s]" % line.removeprefix(b",")) for line in lines[1:-2])
    return decode(rest | {"instances": chain.from_iterable(parts)})


def encode(graph: Graph) -> dict[str, Any]:
    instances = list(map(_encode_instance, graph.instances))
    return {
        "instances": instances,
        "id_pattern": graph.id_pattern,
        **_about(graph),
        **_notes(graph),
    }


def encode_legend(legend: Legend) -> dict[str, Any]:
    return {name: value for name, value in vars(legend).items() if value}


def decode_legend(document: dict[str, Any]) -> Legend:
    """Decode a legend, ignoring any field that a later release has added."""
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
            tuple(sorted(fields["labels"].items())) if "labels" in fields else (),
        )
        for fields in document["instances"]
    )
    findings = tuple(
        Finding(finding["kind"], finding["message"], tuple(finding["nodes"]))
        for finding in document["findings"]
    )
    return Graph(
        instances,
        findings,
        document["switch_names"],
        document["id_pattern"],
        document["requested"],
        legend=decode_legend(document.get("legend", {})),
    )
