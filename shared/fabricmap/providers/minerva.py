"""NVIDIA Minerva: cables from its east-west layer, and NVLink domains from its racks."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Deadline,
    Finding,
    Graph,
    Instance,
    Need,
    Permanent,
    Scope,
    Text,
    Transient,
    pages,
    parse_json,
)
from fabricmap.plugin.cables import Cable, CabledParams, CabledProvider, Wiring
from fabricmap.plugin.http import HttpsUrl, JsonApi
from fabricmap.plugin.listings import Fault, Name, Record, Secret

_EXPORT = "/v2/export-topology"
_MOST_DEVICES = 500  # the most devices on one page
_SWITCH_TIERS = {"leaf": 0, "spine": 1, "super_spine": 2}
_NO_ROLE = ("", "unknown")

Layer = Literal["east-west", "nvlink"]


class MinervaParams(CabledParams):
    api_url: Annotated[HttpsUrl | None, Need.HOST] = Field(
        None, description="The API's address, such as `https://minerva.example.com/minerva/api`."
    )
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificates."
    )
    fail_on_empty: Literal["both", "east-west", "nvlink"] = Field(
        "both",
        description="The layer that must give something. With `both`, either one is enough.",
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.api_url or self.input):
            raise ValueError("give apiUrl")
        return self


class MinervaCredentials(Credentials):
    api_key: Secret = Field(description="A key that may export the topology.")


class _End(Record):
    device: Name | None = None


class _Child(Record):
    type: str | None = None
    name: Name | None = None


class _Entry(Record):
    """A device, a link or a rack. Minerva exports other types too, which are not needed."""

    type: str
    name: Name | None = None
    role: str | None = None
    fabric_type: str | None = Field(None, alias="fabricType")
    rack: Name | None = None
    parent: Name | None = None
    children: list[_Child] | None = None
    neighbor_type: str | None = Field(None, alias="neighborType")
    near: _End | None = Field(None, alias="from")
    far: _End | None = Field(None, alias="to")


class _Collection(Record):
    records: list[_Entry] | None = None


class _Page(Record):
    complete: bool = False
    cursor: Any = Field(None, alias="nextCursor")
    east_west: _Collection | None = Field(None, alias="eastWest")
    nvlink: _Collection | None = None

    def entries(self, layer: Layer) -> list[_Entry] | None:
        """Return a layer's records, or None if the page does not have that layer at all."""
        collection = self.nvlink if layer == "nvlink" else self.east_west
        return None if collection is None else collection.records or []


class MinervaProvider(CabledProvider[MinervaParams]):
    Params = MinervaParams
    Credentials = MinervaCredentials
    absence = "Minerva shows no cable to it"

    def discover(self, scope: Scope) -> Graph:
        if self.credentials is None:
            raise BadInput("minerva needs the credential apiKey")
        required, deadline = self.params.fail_on_empty, self.context.deadline
        links, racks, failures = [], [], []
        try:
            links = self._export("east-west", scope, deadline)
        except (Permanent, Transient) as error:
            # Fail if the tree is required or already known, so that the stored tree is kept.
            if required == "east-west" or scope.known.switches:
                raise
            failures.append(error)
        try:
            racks = self._export("nvlink", scope, Deadline(deadline.remaining() / 2))
        except (Permanent, Transient) as error:
            if required == "nvlink" or failures:
                raise failures[0] if failures else error from None
            failures.append(error)
        if failures and not (links or racks):
            raise failures[0]
        requested = set(scope.node_names.values())
        graph = self._graph(links, racks, requested, lambda why: Permanent(f"Minerva: {why}"))
        if failures:
            message = (
                "one of Minerva's two layers cannot be read, so it gives the hosts no switches or "
                "no NVLink domains. A host keeps those that it had for the grace period, so jobs "
                f"are placed as before until then. The cause: {failures[0]}"
            )
            unanswered = Finding("unanswered", message, tuple(graph.by_id))
            graph = replace(graph, findings=(*graph.findings, unanswered))
        return graph

    def parse(self, text: Text) -> Graph:
        def fault(why: str) -> BadInput:
            return text.fault(f"not an answer to POST {_EXPORT}, or a list of them: {why}")

        data = parse_json(text)
        saved = [_Page.read(item, fault) for item in (data if isinstance(data, list) else [data])]

        def entries(layer: Layer) -> list[_Entry]:
            own = [page for page in saved if page.entries(layer) is not None]
            if own and not any(page.complete for page in own):
                raise text.fault(f"lacks the last page of the {layer} layer; save every page")
            return [entry for page in own for entry in page.entries(layer) or ()]

        return self._graph(entries("east-west"), entries("nvlink"), (), text.fault)

    def _export(self, layer: Layer, scope: Scope, deadline: Deadline) -> list[_Entry]:
        api = JsonApi(
            "the Minerva API",
            self.params.api_url or "",
            deadline,
            headers={"X-Api-Key": self.credentials.api_key.get_secret_value()},
            ca_file=self.params.ca_file,
            denied="check apiKey",
        )
        limit = min(scope.page_size or _MOST_DEVICES, _MOST_DEVICES)

        def fetch(token: str) -> tuple[list[_Entry], str]:
            cursor = {"cursor": json.loads(token)} if token else {}  # it may be any JSON value
            answer = api.post(_EXPORT, {"layers": [layer], "deviceLimit": limit, **cursor})
            page = _Page.answered(api.name, answer)
            if (entries := page.entries(layer)) is None:
                raise Permanent(f"{api.name} answered without the {layer} layer")
            if not page.complete and page.cursor is None:
                raise Transient(f"{api.name} gave a part of the {layer} layer, but no nextCursor")
            return entries, "" if page.complete else json.dumps(page.cursor)

        return [entry for page in pages(api.name, fetch) for entry in page]

    def _graph(
        self,
        links: Sequence[_Entry],
        racks: Sequence[_Entry],
        requested: Collection[str],
        fault: Fault,
    ) -> Graph:
        wiring = _wiring(links, requested)
        is_cabled = any(cable.a in wiring.hosts for cable in wiring.cables)
        graph = self.fold(wiring, fault) if is_cabled else Graph()
        servers = {entry.name for entry in _of_type("device", racks) if entry.role == "server"}
        hosts = {*wiring.hosts, *servers, *requested}
        domains = {host: domain for host, domain in _domains(racks) if host in hosts}
        gives = {"east-west": is_cabled, "nvlink": bool(domains)}
        if not gives.get(self.params.fail_on_empty, any(gives.values())):
            empty = " or ".join(layer for layer in gives if not gives[layer])
            raise fault(f"no host has a place in the {empty} layer")
        instances = {host: Instance(host) for host in domains} | dict(graph.by_id)
        placed = (
            instances[host]._replace(domain=domains.get(host, "")) for host in sorted(instances)
        )
        notes = [
            Finding(
                "empty-layer",
                f"no host has a place in Minerva's {layer} layer, so it gives nothing to place "
                "jobs by. That is normal if the cluster has no such network",
            )
            for layer in gives
            if not gives[layer]
        ]
        return replace(graph, instances=tuple(placed), findings=(*graph.findings, *notes))


def _of_type(kind: str, entries: Iterable[_Entry]) -> Iterator[_Entry]:
    return (entry for entry in entries if entry.type == kind)


def _wiring(entries: Sequence[_Entry], requested: Collection[str]) -> Wiring:
    """Keep the links between the tiers of the compute fabric, each as (lower, upper)."""
    roles, north_south = {}, set()
    for device in _of_type("device", entries):
        if device.name and device.role:
            roles[device.name] = device.role
        if device.fabric_type == "north-south":
            north_south.add(device.name)
    peers: dict[str, set[str]] = defaultdict(set)
    for link in _of_type("neighbor", entries):
        near, far = link.near and link.near.device, link.far and link.far.device
        if link.neighbor_type == "layer2" and near and far and north_south.isdisjoint((near, far)):
            peers[near].add(far)
            peers[far].add(near)

    def is_host(name: str) -> bool:
        """Tell whether a device is a host.

        Minerva may name a host only as the end of a leaf's link, without a role.
        """
        if roles.get(name, "") not in _NO_ROLE:
            return roles[name] == "server"
        if requested:
            return name in requested
        return {_SWITCH_TIERS.get(roles.get(peer, "")) for peer in peers[name]} - {None} == {0}

    devices = (roles.keys() | peers.keys()) - north_south
    hosts = set(filter(is_host, devices))
    switches = {
        name: _SWITCH_TIERS[roles[name]] for name in devices if roles.get(name) in _SWITCH_TIERS
    }
    tiers = dict.fromkeys(hosts, -1) | switches
    cables = [
        Cable(lower, "", upper, "")
        for lower in sorted(tiers)
        for upper in sorted(peers[lower])
        if tiers.get(upper, -1) > tiers[lower]
    ]
    return Wiring(cables, switches.keys(), hosts)


def _domains(entries: Sequence[_Entry]) -> Iterator[tuple[str, str]]:
    """Yield each device with its rack. Racks that share a name go by `PARENT.NAME`."""
    parents_of: dict[str, set[str]] = defaultdict(set)
    listed_under: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for group in _of_type("rack", entries):
        parents_of[group.name or ""].add(group.parent or "")
        for child in group.children or ():
            listed_under[group.name or "", child.name].add(group.parent or "")
    for device in _of_type("device", entries):
        rack = device.rack or (device.parent if device.parent in parents_of else None)
        if not (device.name and rack):
            continue
        if len(parents_of.get(rack, ())) <= 1:
            yield device.name, rack
        elif len(parents := listed_under[rack, device.name]) == 1:
            yield device.name, ".".join(filter(None, (*parents, rack)))
