"""The `oci-imds` provider: each node asks its own metadata service."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from fabricmap.plugin import (
    BadInput,
    Graph,
    Instance,
    Need,
    Needs,
    ProviderParams,
    Scope,
    Text,
    Transient,
    parse_json,
)
from fabricmap.plugin.hosts import (
    Answers,
    HostList,
    SweepParams,
    expand,
    hosts_to_ask,
    sweep,
)
from fabricmap.plugin.http import Url
from fabricmap.plugin.listings import ListingProvider, Page
from fabricmap.providers.oci.hosts import ID_PATTERN, in_rack, instance_on, text_of

_DOCUMENTS = ("instance/id", "instance/canonicalRegionName", "host/")
_STATUS = re.compile(r"\nstatus=(\d{3})\n")
_PDSH_LINE = re.compile(r"^(?!pdsh@)([\w.-]{1,255}):[ \t](.*)$", re.MULTILINE)
_BETWEEN_DOCUMENTS = re.compile(r"(?<=\})[ \t\r]*\n(?=\{)")


class OciImdsParams(SweepParams, ProviderParams):
    hosts: HostList | None = Field(
        None, description="Nodes to ask, as `gpu[1-8]`; by default those that `sinfo` lists."
    )
    imds_url: Annotated[Url | None, Need.HOST] = Field(
        None, description="The metadata service as a node sees it; by default OCI's own, v2."
    )
    racks: bool = Field(False, description="Make racks sub-domains.")

    def needs(self) -> Needs:
        yield from super().needs()
        if self.hosts and not self.reads_a_file:
            yield from ((Need.HOST, host) for host in expand(self.hosts))


class OciImdsProvider(ListingProvider[OciImdsParams]):
    """Oracle Cloud's instance metadata, read on each node. It needs no policy."""

    Params = OciImdsParams
    api = "OCI's metadata"
    id_pattern = ID_PATTERN

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        hosts = hosts_to_ask(self.params.hosts, scope.node_names.values(), self.context.deadline)
        answers = sweep(hosts, self._command(), self.params, self.context.deadline)
        instances: dict[str, Instance] = {}
        failures = dict(answers.failures)
        for host, output in sorted(answers.outputs.items()):
            try:
                instance = self._read(host, output)
            except (BadInput, ValueError) as error:
                failures[host] = str(error)
            else:  # one machine may go by several names
                known = instances.setdefault(instance.id, instance._replace(names=()))
                instances[instance.id] = known._replace(names=(*known.names, host))
        if failures and not instances:
            host = min(failures)
            raise Transient(f"no node's metadata could be read; {host}: {failures[host]}")
        findings = Answers({}, failures).findings("the metadata service")
        yield Page(instances.values(), findings)

    def parse(self, text: Text) -> Graph:
        return replace(super().parse(text), id_pattern="")  # saved output has host names as ids

    def read_pages(self, text: Text) -> Iterator[Page]:
        """Read pdsh's saved output of `curl .../opc/v2/host/`, which has no instance ids."""
        lines = defaultdict(list)
        for match in _PDSH_LINE.finditer(text.content):
            lines[match[1]].append(match[2])
        instances = []
        for host, own in lines.items():
            for document in _BETWEEN_DOCUMENTS.split("\n".join(own)):  # a host may be asked twice
                try:
                    placed = self._place(document) if "{" in document else Instance("")
                except (BadInput, ValueError) as error:
                    raise text.fault(f"{host}: {error}") from None
                instances.append(placed._replace(id=host, names=(host,)))
        if not any(any(instance.path) or instance.domain for instance in instances):
            raise text.fault("has no line `NODE: JSON` with a node's rdmaTopologyData")
        yield Page(instances)

    def _command(self) -> list[str]:
        base = (self.params.imds_url or "http://169.254.169.254/opc/v2").rstrip("/")
        return [
            *("curl", "--silent", "--show-error", "--globoff", "--noproxy", "*"),
            *("--max-time", "10", "--header", "Authorization: Bearer Oracle"),
            *("--write-out", r"\nstatus=%{http_code}\n"),
            *(f"{base}/{document}" for document in _DOCUMENTS),
        ]

    def _read(self, host: str, output: str) -> Instance:
        parts = _STATUS.split(output)
        bodies, statuses = parts[:-1:2], parts[1::2]
        # Only a bare metal host has `host/`.
        if statuses not in (["200", "200", "200"], ["200", "200", "404"]):
            raise ValueError(f"it answered {', '.join(statuses) or 'nothing'}")
        found = re.search(r"ocid1\.instance\.[\w.-]{1,200}", bodies[0])  # below any login banner
        if not found:
            raise ValueError("it gave no instance id")
        placed = self._place(bodies[2]) if statuses[2] == "200" else Instance("")
        return placed._replace(id=found[0], region=bodies[1].strip()[:63], names=(host,))

    def _place(self, document: str) -> Instance:
        host = parse_json(Text("its metadata", document))
        topology = host.get("rdmaTopologyData") or host if isinstance(host, dict) else None
        if not isinstance(topology, dict):
            raise ValueError("its metadata is not a JSON object")
        # The `networkBlockId` beside rdmaTopologyData is another kind of id.
        instance = instance_on({k: v for k, v in topology.items() if k.startswith("customer")})
        return in_rack(instance, text_of(host, "rackId") if self.params.racks else "")
