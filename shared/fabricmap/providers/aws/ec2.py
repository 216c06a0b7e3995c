"""Lists running instances, and asks for each page's topology while the next page is read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from botocore import xform_name

from fabricmap.backends.aws import Refused, calling, client
from fabricmap.plugin import BadInput, Deadline, Instance, OutOfTime, Scope, Transient, pages
from fabricmap.providers.aws.records import INSTANCE_ID, REGION, Record
from fabricmap.providers.aws.trimming import trim_listing

# The most that DescribeInstanceTopology takes. DescribeInstances would give 1,000, but an
# instance with 32 interfaces is some 30 kB of XML, and the SDK holds a whole page as a tree.
_PAGE = 100
_ATTEMPTS = 6

Filters = Mapping[str, Sequence[str]]


def list_instances(
    regions: Sequence[str],
    filters: Filters,
    scope: Scope,
    deadline: Deadline,
    keys: Mapping[str, str | None] | None,
) -> list[tuple[Instance, Record]]:
    wanted: dict[str, list[str] | None] = dict.fromkeys(regions or [""])
    if scope.nodes:
        wanted = _requested(scope, list(wanted))
    page_size = min(max(scope.page_size or _PAGE, 5), _PAGE)

    def read_source(region: str) -> list[tuple[Instance, Record]]:
        ec2 = client("ec2", region or None, deadline=deadline, attempts=_ATTEMPTS, keys=keys)
        return _Region(ec2, page_size).read_source(filters, wanted[region])

    listed: list[tuple[Instance, Record]] = []
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(read_source, wanted):
            # A request may name the SDK's own region too. That is no repeat of EC2's.
            known = {instance.id for instance, _ in listed}
            listed += [pair for pair in found if pair[0].id not in known]
    return listed


def _requested(scope: Scope, defaults: list[str]) -> dict[str, list[str] | None]:
    """Region -> ids. None stands for all, where a request knows its nodes by name."""
    ids_of: dict[str, list[str]] = {}
    for region, nodes in scope.nodes.items():
        if region and not REGION.fullmatch(region):
            raise BadInput(f"nodes: {region[:40]!r} is no AWS region, such as us-east-1")
        for each in [region] if region else defaults:
            ids_of.setdefault(each, []).extend(nodes)
    return {
        region: sorted(ids) if all(re.fullmatch(INSTANCE_ID, id_) for id_ in ids) else None
        for region, ids in ids_of.items()
    }


class _Region:
    """Each of the two actions has one call under way at a time, which keeps to EC2's rate."""

    def __init__(self, ec2: Any, page_size: int) -> None:
        ec2.meta.events.register("before-parse.ec2.DescribeInstances", trim_listing)
        self._ec2 = ec2
        self._name: str = ec2.meta.region_name
        self._page_size = page_size

    def read_source(self, filters: Filters, ids: list[str] | None) -> list[tuple[Instance, Record]]:
        pool = ThreadPoolExecutor(1)
        try:
            asked = [(page, pool.submit(self._topology, page)) for page in self._list(filters, ids)]
            return [
                (instance, records.result().get(instance.id, {}))
                for page, records in asked
                for instance in page
            ]
        finally:
            pool.shutdown(cancel_futures=True)

    def _list(self, filters: Filters, ids: list[str] | None) -> Iterator[list[Instance]]:
        # As a filter, unlike in InstanceIds, an id that EC2 has forgotten fails no call.
        scopes: list[Filters] = [{}]
        if ids is not None:
            scopes = [{"instance-id": ids[at : at + _PAGE]} for at in range(0, len(ids), _PAGE)]
        for scope in scopes:
            chosen = {"instance-state-name": ["running"], **filters, **scope}
            for answer in self._pages(
                "DescribeInstances",
                "Reservations",
                Filters=[{"Name": name, "Values": values} for name, values in chosen.items()],
                MaxResults=self._page_size,
            ):
                page = [self._identify(each) for group in answer for each in group["Instances"]]
                # One reservation can overfill a page.
                yield from (page[at : at + _PAGE] for at in range(0, len(page), _PAGE))

    def _identify(self, described: Record) -> Instance:
        host = described.get("PrivateDnsName", "")
        tagged = [tag.get("Value") for tag in described.get("Tags", ()) if tag["Key"] == "Name"]
        first = [each.get("PrivateIpAddress") for each in described.get("NetworkInterfaces", ())]
        addresses = [described.get("PrivateIpAddress"), described.get("Ipv6Address"), *first]
        return Instance(
            described["InstanceId"],
            self._name,
            names=tuple(dict.fromkeys(filter(None, [host.partition(".")[0], host, *tagged]))),
            addresses=tuple(sorted(set(filter(None, addresses)))),
        )

    def _topology(self, instances: list[Instance]) -> Mapping[str, Record]:
        try:
            return self._records(InstanceIds=[instance.id for instance in instances])
        except Refused as error:
            if not error.code.startswith("InvalidInstanceID"):
                raise
        # One id that this API does not know yet, or any more, can fail its whole call.
        return self._all_records

    @cached_property
    def _all_records(self) -> Mapping[str, Record]:
        return self._records(MaxResults=_PAGE)

    def _records(self, **request: Any) -> Mapping[str, Record]:
        answers = self._pages("DescribeInstanceTopology", "Instances", **request)
        return {record["InstanceId"]: record for answer in answers for record in answer}

    def _pages(self, action: str, key: str, **request: Any) -> Iterator[list[Any]]:
        call = getattr(self._ec2, xform_name(action))
        what = f"ec2:{action} in {self._name}"

        def fetch(token: str) -> tuple[list[Any], str]:
            unsupported = "this region does not offer it"
            try:
                with calling(f"ec2:{action}", self._name, UnsupportedOperation=unsupported):
                    answer = call(**request, **({"NextToken": token} if token else {}))
            except OutOfTime:
                raise OutOfTime(f"{what}: the step ran past its deadline") from None
            # The SDK reads any XML, a proxy's page too, and that must not pass for "no instances".
            if key not in answer and not answer["ResponseMetadata"].get("RequestId"):
                raise Transient(f"{what}: the answer is not AWS's; is a proxy in the way?")
            return answer.get(key, []), answer.get("NextToken") or ""

        return pages(what, fetch)
