"""Asks the Compute API for hosts, then for their instances' names and addresses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from oci.core import ComputeClient, VirtualNetworkClient

from fabricmap.backends.oci.identity import Identity, api_key, default_identity
from fabricmap.backends.oci.service import CALL_SECONDS, Refused, Service, canonical_region
from fabricmap.plugin import Deadline, Finding, Instance, Permanent, Scope, Transient, pages
from fabricmap.plugin.listings import Page, regions_of, values_of
from fabricmap.providers.oci import api as policy
from fabricmap.providers.oci.api import OciCredentials, OciParams
from fabricmap.providers.oci.hosts import ID_PATTERN, in_rack, instance_on, rack_of

MAX_PAGE_SIZE = 1000
HOSTS_PAGE_SIZE = 100  # what Oracle's own tools ask for
MAX_HIDDEN = 10  # after this many unreadable instances, the rest are not tried
RACK_THREADS = 4

Record = dict[str, Any]


def fetch_pages(
    params: OciParams, credentials: OciCredentials | None, scope: Scope, deadline: Deadline
) -> Iterator[Page]:
    identity = _api_key(credentials) if credentials else default_identity()
    named = regions_of(scope, params.regions or [identity.region])
    for name in sorted(set(map(canonical_region, named))):
        region = _Region(name, identity, params, scope, deadline)
        try:
            instances = region.instances()
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Transient(f"OCI in {name} gave an answer of an unexpected shape") from None
        yield Page(instances, region.findings)


def _api_key(given: OciCredentials) -> Identity:
    config = {
        "tenancy": given.tenancy_id.strip(),
        "user": given.user_id.strip(),
        "region": given.region,
        "fingerprint": given.fingerprint.strip().lower(),
        "key_content": given.private_key.get_secret_value(),
        "pass_phrase": given.passphrase.get_secret_value() if given.passphrase else None,
    }
    return api_key(config, "the OCI credentials")


class _Region:
    def __init__(
        self, name: str, identity: Identity, params: OciParams, scope: Scope, deadline: Deadline
    ) -> None:
        seconds = partial(deadline.remaining, CALL_SECONDS)
        self._compute = Service(ComputeClient, identity, region=name, seconds=seconds)
        self._network = Service(VirtualNetworkClient, identity, region=name, seconds=seconds)
        self._name = name
        self._tenancy = identity.tenancy
        self._params = params
        self._requested = scope.node_names.keys()
        self._page_size = min(scope.page_size or MAX_PAGE_SIZE, MAX_PAGE_SIZE)
        self._found: dict[str, Instance] = {}
        self._host_of: dict[str, str] = {}
        self._repeated: set[str] = set()
        self.findings: list[Finding] = []

    def instances(self) -> list[Instance]:
        self._read_hosts()
        if self._params.compartments:
            seen = set[str]().union(*map(self._read_compartment, set(self._params.compartments)))
            self._found = {id_: found for id_, found in self._found.items() if id_ in seen}
        elif self._requested and not self._params.tags and all(map(_is_instance, self._requested)):
            # The request names each node's instance, so the list of hosts is enough.
            self._found = {id_: self._found[id_] for id_ in self._requested & self._found.keys()}
        else:
            self._find_compartments()
        if self._params.racks:
            self._read_racks()
        repeats = (self._found[id_] for id_ in self._repeated & self._found.keys())
        return [*self._found.values(), *repeats]

    def _list(
        self, service: Service, operation: str, allowed_by: str, most: int, **query: Any
    ) -> Iterator[Record]:
        limit = min(self._page_size, most)

        def fetch(token: str) -> tuple[list[Record], str]:
            response = service.call(
                operation, policy=allowed_by, limit=limit, page=token or None, **query
            )
            page = response.data if isinstance(response.data, list) else response.data["items"]
            return page, response.next_page or ""

        return (record for page in pages(f"OCI {operation}", fetch) for record in page)

    def _read_hosts(self) -> None:
        # Hosts stay in the tenancy's root unless moved, wherever their instances are.
        for host in self._list(
            self._compute,
            "list_compute_hosts",
            f"{policy.LIST_HOSTS} in tenancy",
            HOSTS_PAGE_SIZE,
            compartment_id=self._tenancy,
            compute_host_in_subtree=True,
        ):
            instance = instance_on(host)
            if instance.id in self._found:
                self._repeated.add(instance.id)
            # An instance that has moved may be listed on its old host too, for a while.
            if instance.id and (instance.id not in self._found or _is(host, "OCCUPIED")):
                self._found[instance.id] = instance._replace(region=self._name)
                self._host_of[instance.id] = host["id"]

    def _find_compartments(self) -> None:
        """Read the instances when no compartments are configured.

        One instance is looked up to find its compartment, and that compartment is then listed
        whole. A denial is only a finding, because the list of hosts is enough for nodes that know
        their instance id.
        """
        unread, hidden, denial = set(self._found), 0, ""
        for id_ in sorted(unread):
            if id_ in unread and hidden < MAX_HIDDEN:
                try:
                    answer = self._compute.call("get_instance", id_, policy=policy.READ_INSTANCES)
                    unread -= self._read_compartment(answer.data["compartmentId"]) | {id_}
                except Refused as error:
                    if self._params.tags or not error.denied:
                        raise
                    hidden, denial = hidden + 1, str(error)
        if unread:
            problem = (
                f"the names of {len(unread)} instances cannot be read, so they can be matched to "
                "nodes only by id. A node that does not know its id gets no place, and jobs are "
                f"not placed on it by topology. The cause: {denial}"
            )
            self.findings.append(Finding("unnamed", problem, tuple(sorted(unread))))

    def _read_compartment(self, compartment: str) -> set[str]:
        """Name a compartment's instances and drop those out of scope. Return the ids of both."""
        where = f"{policy.READ_INSTANCES} in compartment id {compartment}"
        seen, kept = set(), {}
        for record in self._list(
            self._compute, "list_instances", where, MAX_PAGE_SIZE, compartment_id=compartment
        ):
            seen.add(id_ := record["id"])
            if self._in_scope(record):
                instance = self._found.get(id_) or Instance(id_, self._name)
                name = (record.get("displayName") or "").strip()
                kept[id_] = instance._replace(names=(name,) if name else ())
            else:
                self._found.pop(id_, None)
        self._found |= kept
        if kept and self._params.addresses:
            self._read_addresses(compartment, kept.keys())
        return seen

    def _in_scope(self, record: Record) -> bool:
        if record["id"] in self._found:
            alive = not _is(record, "TERMINATING", "TERMINATED")
        else:  # Its host is not listed yet, or it is a virtual machine, whose host never is
            alive = _is(record, "RUNNING") and record["shape"].startswith("BM.")
        tags = {key.lower(): value for key, value in (record.get("freeformTags") or {}).items()}
        for namespace, defined in (record.get("definedTags") or {}).items():
            tags |= {f"{namespace}.{key}".lower(): value for key, value in defined.items()}
        wanted = self._params.tags.items()
        return alive and all(tags.get(key.lower()) in values_of(given) for key, given in wanted)

    def _read_addresses(self, compartment: str, ids: Set[str]) -> None:
        """Read the private addresses subnet by subnet, to avoid a call for each instance."""
        where = f"{policy.LIST_VNICS} in compartment id {compartment}"
        owners: dict[str, dict[str, str]] = defaultdict(dict)  # subnet -> VNIC -> instance
        for attachment in self._list(
            self._compute, "list_vnic_attachments", where, MAX_PAGE_SIZE, compartment_id=compartment
        ):
            if (
                attachment["instanceId"] in ids
                and _is(attachment, "ATTACHED")
                and attachment.get("subnetId")
            ):
                owners[attachment["subnetId"]][attachment["vnicId"]] = attachment["instanceId"]
        for subnet, owner_of in sorted(owners.items()):
            where = f"{policy.LIST_ADDRESSES} in the compartment of {subnet}"
            for ip in self._list(
                self._network, "list_private_ips", where, MAX_PAGE_SIZE, subnet_id=subnet
            ):
                # Secondary addresses are pods', and come and go.
                if ip.get("isPrimary") and (id_ := owner_of.get(ip["vnicId"])):
                    self._found[id_] = _addressed(self._found[id_], ip)

    def _read_racks(self) -> None:
        def racked(instance: Instance) -> Instance:
            host = self._host_of[instance.id]
            where = f"{policy.READ_HOSTS} in tenancy"
            record = self._compute.call("get_compute_host", host, policy=where).data
            return in_rack(instance, rack_of(record))

        wanted = [instance for instance in self._found.values() if instance.domain]
        if len(wanted) > self._params.max_rack_lookups:
            raise Permanent(
                f"racks would take {len(wanted):,} calls in {self._name}; "
                "raise maxRackLookups, narrow the source, or turn racks off"
            )
        with ThreadPoolExecutor(RACK_THREADS) as pool:
            self._found |= {instance.id: instance for instance in pool.map(racked, wanted)}


def _is_instance(id_: str) -> bool:
    return bool(re.fullmatch(ID_PATTERN, id_))


def _is(record: Record, *states: str) -> bool:
    return record.get("lifecycleState") in states


def _addressed(instance: Instance, ip: Record) -> Instance:
    """Add an address and its host name label to an instance.

    The display name stays first, and the rest are sorted so that the API's order changes nothing.
    """
    labels = {*instance.names[1:], ip.get("hostnameLabel")} - {*instance.names[:1], None, ""}
    return instance._replace(
        names=(*instance.names[:1], *sorted(map(str, labels))),
        addresses=tuple(sorted({*instance.addresses, ip["ipAddress"]})),
    )
