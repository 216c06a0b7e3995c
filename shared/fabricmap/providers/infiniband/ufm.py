"""NVIDIA UFM: every port of its switches, with its peer, width and speed."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, SecretStr, model_validator

from fabricmap.plugin import BadInput, Credentials, Finding, Need, Scope, Text, pages, parse_json
from fabricmap.plugin.cables import (
    Cable,
    CabledParams,
    CabledProvider,
    Wiring,
    parse_rate,
    switch_name,
)
from fabricmap.plugin.hosts import abbreviate
from fabricmap.plugin.http import JsonApi, Url
from fabricmap.plugin.listings import Fault, Id, Name, Record, Secret, unexpected
from fabricmap.providers.infiniband.names import host_and_adapter

_PAGE_SIZE = 1000
_SWITCH_PORT = re.compile(r"(.+):[0-9/]+")  # leaf1:1/3/1


class UfmParams(CabledParams):
    endpoint: Annotated[Url | None, Need.HOST] = Field(None, description="The UFM server.")
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificates, such as the server's own."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.endpoint or self.input):
            raise ValueError("give endpoint, such as https://ufm.example.com")
        return self


class UfmCredentials(Credentials):
    token: Secret | None = Field(None, description="An access token.")
    username: Id | None = Field(
        None, description="Instead of `token`: an account, which needs only monitoring rights."
    )
    password: SecretStr | None = Field(None, description="Its password.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.token) == bool(self.username and self.password):
            raise ValueError("give a token, or a username and a password")
        return self


class _End(NamedTuple):
    port: str  # GUID_NUMBER
    description: str
    system: str = ""

    @property
    def switch(self) -> str:
        """Return the switch's id in ibnetdiscover's form, so that changing provider renames
        nothing.
        """
        return f"S-{self.port.partition('_')[0]}"

    @property
    def number(self) -> str:
        return self.port.partition("_")[2]


class _Link(NamedTuple):
    switch: _End
    peer: _End
    rate: str


class _Port(Record):
    name: Id
    description: Name
    system_name: Name | None = None
    node_description: Name | None = None
    logical_state: Name | None = None
    active_speed: Name | list[Any] | None = None
    active_width: Name | list[Any] | None = None
    peer: Name | None = None
    peer_node_name: Name | None = None
    peer_node_description: Name | None = None

    def links(self) -> Iterator[_Link]:
        is_up = (self.logical_state or "Active").lower() == "active" and "_" in (self.peer or "")
        if is_up and self.description.lower().startswith("switch"):
            peer = _End(
                self.peer or "", self.peer_node_description or "", self.peer_node_name or ""
            )
            rate = f"{self.active_width or ''}{self.active_speed or ''}".removeprefix("IB_")
            yield _Link(
                _End(self.name, self.node_description or "", self.system_name or ""), peer, rate
            )


class _SavedLink(Record):
    """A record of /resources/links. Older releases of UFM give no `_port_name`."""

    source_guid: Id | None = None
    source_port: Id | int | None = None
    source_port_name: Id | None = None
    source_port_node_description: Name
    destination_guid: Id | None = None
    destination_port: Id | int | None = None
    destination_port_name: Id | None = None
    destination_port_node_description: Name

    @model_validator(mode="after")
    def _has_both_ports(self) -> Self:
        if not all(self._ports()):
            raise ValueError("a link needs a `_guid` and a `_port` for its source and destination")
        return self

    def _ports(self) -> Iterator[str]:
        """Prefer the port's own GUID, because a host's `_guid` is the same for all its adapters."""
        for port_name, guid, number in (
            (self.source_port_name, self.source_guid, self.source_port),
            (self.destination_port_name, self.destination_guid, self.destination_port),
        ):
            port = port_name or (f"{guid}_{number}" if guid and number is not None else "")
            yield port.lower().removeprefix("0x")

    def links(self) -> Iterator[_Link]:
        source, destination = self._ports()
        one = _End(source, self.source_port_node_description)
        other = _End(destination, self.destination_port_node_description)
        for near, far in ((one, other), (other, one)):
            if _SWITCH_PORT.fullmatch(near.description):
                yield _Link(near, far, "")


class _Page(Record):
    data: list[dict[str, Any]]
    num_of_pages: int | None = None

    @classmethod
    def of(cls, answer: Any, fault: Fault) -> Self:
        return cls.read(
            {"data": answer, "num_of_pages": 1} if isinstance(answer, list) else answer, fault
        )

    def links(self, fault: Fault) -> Iterator[_Link]:
        for record in self.data:
            kind = _SavedLink if "source_port_node_description" in record else _Port
            yield from kind.read(record, fault).links()


class UfmProvider(CabledProvider[UfmParams]):
    """Asks UFM's REST API, and so needs no adapter on the fabric."""

    Params = UfmParams
    Credentials = UfmCredentials
    named = False
    absence = "UFM shows no link to it"

    def parse_cables(self, text: Text) -> Wiring:
        def fault(problem: str) -> BadInput:
            return text.fault(
                f"not UFM's answer to /resources/ports or /resources/links: {problem}"
            )

        page = _Page.of(parse_json(text), fault)
        if (page.num_of_pages or 1) > 1:
            raise text.fault("is one page of several; save it without paging")
        return _wiring(page.links(fault))

    def scan(self, scope: Scope) -> Wiring:
        root, sign_in = self._sign_in()
        api = JsonApi(
            "the UFM API",
            self.params.endpoint or "",
            self.context.deadline,
            headers={"Authorization": f"Basic {sign_in}"},
            ca_file=self.params.ca_file,
        )
        fault, size = unexpected(api.name), scope.page_size or _PAGE_SIZE

        def fetch(token: str) -> tuple[_Page, str]:
            number = int(token or 1)
            query = {"sys_type": "Switch", "active": "true", "page_number": number, "rpp": size}
            page = _Page.of(api.get(f"/{root}/resources/ports", query), fault)
            is_last = not page.data or number == page.num_of_pages
            return page, "" if is_last else str(number + 1)

        return _wiring(link for page in pages(api.name, fetch) for link in page.links(fault))

    def _sign_in(self) -> tuple[str, str]:
        given = self.credentials
        if given is None:
            raise BadInput("ufm needs credentials: a token, or a username and a password")
        if given.token:
            return "ufmRestV3", given.token.get_secret_value()  # UFM takes it unencoded
        pair = f"{given.username}:{given.password.get_secret_value()}"
        return "ufmRest", b64encode(pair.encode()).decode()


def _wiring(found: Iterable[_Link]) -> Wiring:
    links = list(found)
    names = {}
    for switch, _, _ in links:
        described = _SWITCH_PORT.fullmatch(switch.description)
        names[switch.switch] = switch.system or switch_name(described[1] if described else "")
    cables, hosts, unnamed = [], set(), defaultdict(list)
    for switch, peer, rate in links:
        far: tuple[str, str] | None = peer.switch, peer.number
        if peer.switch not in names:
            far = host_and_adapter(peer.description, peer.number)
            if far and not far[0] and peer.system not in peer.description:
                far = host_and_adapter(peer.system, "")
            if far and far[0]:
                hosts.add(far[0])
            elif far:
                unnamed[peer.description].append(f"0x{peer.port.partition('_')[0]}")
        if far and far[0]:
            cables.append(Cable(*far, switch.switch, switch.number, *parse_rate(rate)))
    findings = [
        Finding(
            "unnamed",
            f"the description {description[:80]!r} names no host, so these ports are left out: "
            f"{abbreviate(guids)}. Jobs cannot be placed by topology on a host that has no other "
            "port. Run rdma-ndd on the hosts",
        )
        for description, guids in sorted(unnamed.items())
    ]
    return Wiring(cables, names.keys(), hosts, names, findings)
