"""Lists running EC2 instances, and reads their topology at the same time."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from botocore import xform_name

from fabricmap.backends.aws import Keys, Refused, assume_role, calling, client
from fabricmap.plugin import BadInput, Deadline, Instance, OutOfTime, Scope, Transient, pages
from fabricmap.providers.aws.records import INSTANCE_ID, REGION, Record
from fabricmap.providers.aws.trimming import trim_listing

# The most that DescribeInstanceTopology takes. DescribeInstances would give 1,000, but an
# instance with 32 interfaces is some 30 kB of XML, and the SDK holds a whole page as a tree.
_PAGE = 100
_PAGE_BY_IDS = 20  # the default, since MaxResults may not be sent with ids
_ATTEMPTS = 6
_SLOW_SECONDS = 1.05  # the pause between topology calls, once EC2 has throttled one

Filters = Mapping[str, Sequence[str]]


class Caller(NamedTuple):
    keys: Keys | None
    role: str | None
    deadline: Deadline


def list_instances(
    caller: Caller, regions: Sequence[str], filters: Filters, scope: Scope
) -> list[tuple[Instance, Record]]:
    wanted: dict[str, list[str] | None] = dict.fromkeys(regions or [""])
    if scope.nodes:
        wanted = _requested(scope, list(wanted))
    page_size = min(max(scope.page_size or _PAGE, 5), _PAGE)

    def read_region(name: str) -> list[tuple[Instance, Record]]:
        region = _Region(caller, name or None)
        return _with_topology(region, _describe(region, filters, wanted[name], page_size))

    listed: list[tuple[Instance, Record]] = []
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(read_region, wanted):
            # The SDK's default region may also be listed under its name. Drop those duplicates, so
            # that they are not reported as EC2's.
            known = {instance.id for instance, _ in listed}
            listed += [pair for pair in found if pair[0].id not in known]
    return listed


def _requested(scope: Scope, defaults: list[str]) -> dict[str, list[str] | None]:
    """Return the instance ids that a request names, by region.

    None means all of a region's instances, for a request that gives names in place of ids.
    """
    ids_of: dict[str, list[str]] = {}
    for region, nodes in scope.nodes.items():
        if region and not REGION.fullmatch(region):
            raise BadInput(f"nodes: {region[:40]!r} is not an AWS region, such as us-east-1")
        for region_name in [region] if region else defaults:
            ids_of.setdefault(region_name, []).extend(nodes)
    return {
        region: sorted(ids) if all(re.fullmatch(INSTANCE_ID, id_) for id_ in ids) else None
        for region, ids in ids_of.items()
    }


class _Region:
    """Calls EC2 in one region. Each of the two actions has one call under way at a time."""

    def __init__(self, caller: Caller, name: str | None) -> None:
        keys, role, deadline = caller
        if role:
            keys = assume_role(role, name, deadline, keys)
        self._ec2 = client("ec2", name, deadline=deadline, attempts=_ATTEMPTS, keys=keys)
        self.name: str = self._ec2.meta.region_name
        self._subject = f"{self.name} as {role}" if role else self.name
        self._gap = self._last_sent = 0.0
        events = self._ec2.meta.events
        events.register("before-parse.ec2.DescribeInstances", trim_listing)
        events.register("before-send.ec2.DescribeInstanceTopology", self._keep_pace)
        events.register("response-received.ec2.DescribeInstanceTopology", self._note_throttling)

    def pages(self, action: str, key: str, **request: Any) -> Iterator[list[Any]]:
        call = getattr(self._ec2, xform_name(action))
        what = f"ec2:{action} in {self.name}"

        def fetch(token: str) -> tuple[list[Any], str]:
            unsupported = "this region does not offer it"
            try:
                with calling(f"ec2:{action}", self._subject, UnsupportedOperation=unsupported):
                    answer = call(**request, **({"NextToken": token} if token else {}))
            except OutOfTime:
                raise OutOfTime(f"{what}: the step ran past its deadline") from None
            # The SDK reads any XML, a proxy's page too, and that must not pass for "no instances".
            if key not in answer and not answer["ResponseMetadata"].get("RequestId"):
                raise Transient(f"{what}: the answer is not AWS's; is a proxy in the way?")
            return answer.get(key, []), answer.get("NextToken") or ""

        return pages(what, fetch)

    def _keep_pace(self, **_: Any) -> None:
        """Space out the topology calls once EC2 has throttled one.

        The SDK's own random pauses waste time, and it stops retrying when most calls are throttled.
        """
        time.sleep(max(0, self._last_sent + self._gap - time.monotonic()))
        self._last_sent = time.monotonic()

    def _note_throttling(self, parsed_response: Record | None, **_: Any) -> None:
        if (parsed_response or {}).get("Error", {}).get("Code") == "RequestLimitExceeded":
            self._gap = _SLOW_SECONDS


def _describe(
    region: _Region, filters: Filters, ids: list[str] | None, page_size: int
) -> Iterator[Record]:
    # Pass the ids as a filter. In InstanceIds, one id that EC2 has forgotten would fail the call.
    scopes: list[Filters] = [{}] if ids is None else [{"instance-id": b} for b in _batches(ids)]
    for scope in scopes:
        chosen = {"instance-state-name": ["running"], **filters, **scope}
        for answer in region.pages(
            "DescribeInstances",
            "Reservations",
            Filters=[{"Name": name, "Values": values} for name, values in chosen.items()],
            MaxResults=page_size,
            IncludeManagedResources=True,  # such as the nodes of EKS Auto Mode
        ):
            yield from (instance for group in answer for instance in group["Instances"])


def _with_topology(region: _Region, described: Iterator[Record]) -> list[tuple[Instance, Record]]:
    topology, pool = _Topology(region), ThreadPoolExecutor(1)
    instances: list[Instance] = []
    managed, reading = set(), []
    try:
        for record in described:
            if instances and len(instances) % _PAGE == 0:
                reading.append(pool.submit(topology.read_page))
            instances.append(_identify(record, region.name))
            if record.get("Operator", {}).get("Managed"):
                managed.add(record["InstanceId"])
        for page in reading:
            page.result()
    finally:
        pool.shutdown(cancel_futures=True)
    topology.read_rest({instance.id for instance in instances}, managed)
    return [(instance, topology.records.get(instance.id, {})) for instance in instances]


def _identify(described: Record, region: str) -> Instance:
    host = described.get("PrivateDnsName", "")
    tagged = [tag.get("Value") for tag in described.get("Tags", ()) if tag["Key"] == "Name"]
    first = [
        interface.get("PrivateIpAddress") for interface in described.get("NetworkInterfaces", ())
    ]
    addresses = [described.get("PrivateIpAddress"), described.get("Ipv6Address"), *first]
    return Instance(
        described["InstanceId"],
        region,
        names=tuple(dict.fromkeys(filter(None, [host.partition(".")[0], host, *tagged]))),
        addresses=tuple(sorted(set(filter(None, addresses)))),
    )


class _Topology:
    """Reads topology records in few calls, since EC2 may allow only one a second.

    The plain listing gives five times as many in a call as asking by id does. But it covers the
    whole region, and may leave out instances that an AWS service manages.
    """

    def __init__(self, region: _Region) -> None:
        self._region = region
        self._listing = self._pages(MaxResults=_PAGE)
        self._listed_all = False
        self.records: dict[str, Record] = {}

    def read_page(self) -> None:
        if (page := next(self._listing, None)) is None:
            self._listed_all = True
        else:
            self._keep(page)

    def read_rest(self, ids: Set[str], managed: Set[str]) -> None:
        while len(ids) > _PAGE and not self._listed_all and self._listing_pays(ids):
            self.read_page()
        missing = ids - self.records.keys()
        if self._listed_all and len(missing) > _PAGE:
            missing &= managed  # the others are of types that have no topology
        for batch in _batches(sorted(missing)):
            self._ask(batch, managed)

    def _listing_pays(self, ids: Set[str]) -> bool:
        """Return whether listing the whole region is still cheaper than asking by id.

        It stops being so once other clusters' records have cost as many calls as the rest would
        cost by id.
        """
        found = len(self.records.keys() & ids)
        return (len(self.records) - found) / _PAGE < (len(ids) - found) / _PAGE_BY_IDS

    def _ask(self, ids: list[str], managed: Set[str]) -> None:
        try:
            for page in self._pages(InstanceIds=ids):
                self._keep(page)
        except Refused as error:
            # One id that this API does not know yet, or any more, can fail its whole call.
            if not error.code.startswith("InvalidInstanceID"):
                raise
            while not self._listed_all:
                self.read_page()
            hidden = [id_ for id_ in ids if id_ in managed and id_ not in self.records]
            for half in filter(None, (hidden[::2], hidden[1::2])) if len(ids) > 1 else ():
                self._ask(half, managed)

    def _keep(self, page: list[Record]) -> None:
        self.records.update((record["InstanceId"], record) for record in page)

    def _pages(self, **request: Any) -> Iterator[list[Record]]:
        return self._region.pages("DescribeInstanceTopology", "Instances", **request)


def _batches(ids: list[str]) -> list[list[str]]:
    return [ids[at : at + _PAGE] for at in range(0, len(ids), _PAGE)]
