"""Reads the Nodes in saved output of `kubectl get nodes`, as JSON or YAML."""

import re
from typing import Any, Literal

from pydantic import ConfigDict, Field

from fabricmap.backends.kubernetes.api import Object
from fabricmap.inputs.documents import parse_json, parse_yaml
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES
from fabricmap.plugin.listings.records import Id, Name, Record

COMMAND = "`kubectl get nodes -o json`"
_YAML_START = re.compile(r"^(apiVersion|items|kind):", re.MULTILINE)


class _Metadata(Record):
    model_config = ConfigDict(coerce_numbers_to_str=False)
    name: Id
    labels: dict[str, Name] | None = None
    annotations: dict[str, str] | None = None
    created: str | None = Field(None, alias="creationTimestamp")
    deleted: str | None = Field(None, alias="deletionTimestamp")


class _Taint(Record):
    key: str


class _Spec(Record):
    provider_id: str | None = Field(None, alias="providerID")
    taints: list[_Taint] | None = None


class _Address(Record):
    type: str
    address: Name


class _Condition(Record):
    type: str
    status: str


class _Status(Record):
    addresses: list[_Address] | None = None
    conditions: list[_Condition] | None = None


class _Node(Record):
    kind: Literal["Node"] = "Node"
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def saved_nodes(text: Text) -> tuple[list[Object], str]:
    """Return the saved Nodes, and the key that shows that later pages exist, or "".

    Each Node keeps only the fields that fabricmap reads. A file without a Node raises BadInput.
    """
    data, more = _document(text), ""
    if isinstance(data, dict):
        if isinstance(about := data.get("metadata"), dict) and about.get("continue"):
            more = "metadata.continue"
        data = data.get("items", [data])
    if not isinstance(data, list) or not data:
        raise text.fault(f"lists no node; save the output of {COMMAND}")
    if len(data) > MAX_NODES:
        raise text.fault(f"lists more than the limit of {MAX_NODES:,} nodes")
    nodes: list[Object] = []
    by_name: dict[str, Object] = {}
    for number, item in enumerate(data, 1):
        where = f"not the output of {COMMAND}: item {number}"
        node = _Node.read(item, lambda problem: text.fault(f"{where}: {problem}"))  # noqa: B023
        cut = node.model_dump(by_alias=True)
        if by_name.setdefault(node.metadata.name, cut) != cut:
            raise text.fault(f"node {node.metadata.name!r} is listed twice, and the two differ")
        nodes.append(cut)
    return nodes, more


def _document(text: Text) -> Any:
    if start := _YAML_START.search(text.content):
        # Blank out anything above the YAML, such as a prompt, so that lines keep their numbers.
        blank = "\n" * (text.line_at(start.start()) - 1)
        return parse_yaml(Text(text.origin, blank + text.content[start.start() :]), as_typed=True)
    return parse_json(text)
