"""Converts `DescribeInstanceTopology` records, live or saved, to instances."""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from fabricmap.plugin import (
    MAX_NAME_LENGTH,
    MAX_NODES,
    BadInput,
    Finding,
    Instance,
    Text,
    parse_json,
)
from fabricmap.plugin.listings import Page, Placeholders

INSTANCE_ID = r"i-(?:[0-9a-f]{8}|[0-9a-f]{17})"
REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]{1,16}){1,3}-[0-9]{1,2}")
COMMAND = "`aws ec2 describe-instance-topology --output json`"

Record = Mapping[str, Any]


def page_of(listed: Iterable[tuple[Instance, Record]], placeholders: Placeholders) -> Page:
    """Place each instance by its record, which is empty if EC2 gave none.

    An instance without a domain is reported if another of the same type has one.
    """
    instances, types_with_domain = [], set()
    lacking: list[tuple[str, str]] = []  # the type and the name of each instance without a domain
    for instance, record in listed:
        path = tuple(sys.intern(node.strip()) for node in record.get("NetworkNodes") or ())[::-1]
        domain = (record.get("CapacityBlockId") or "").strip()
        instances.append(instance._replace(path=path, domain=domain))
        if (kind := record.get("InstanceType")) and domain in placeholders:
            lacking.append((kind, instance.names[0] if instance.names else instance.id))
        else:
            types_with_domain.add(kind)
    without_domain = [name for kind, name in lacking if kind in types_with_domain]
    problem = (
        "EC2 names no UltraServer for these instances, though it does for others of the same type"
    )
    advice = (
        "That is usual just after a launch, and then needs no action. Jobs are not placed by "
        "NVLink domain on an instance without one"
    )
    findings = (
        [Finding.about("no-domain", problem, without_domain, advice)] if without_domain else []
    )
    return Page(instances, findings)


def read_saved(text: Text) -> tuple[list[tuple[Instance, Record]], str]:
    """Return each saved instance with its record, and the key that shows later pages, or ""."""
    try:
        document = parse_json(text)
    except BadInput as error:
        raise BadInput(f"{error}; save the output of {COMMAND}") from None
    # `--query Instances` leaves only the list.
    answer = document if isinstance(document, dict) else {"Instances": document}
    records = answer.get("Instances")
    if not isinstance(records, list):
        raise text.fault(f"has no list `Instances`; save the output of {COMMAND}")
    if not records:
        raise text.fault("lists no instances; check the region and the filters")
    if len(records) > MAX_NODES:
        raise text.fault(f"{len(records):,} instances are over the limit of {MAX_NODES:,}")
    for number, record in enumerate(records):
        if problem := _problem(record):
            raise text.fault(f"Instances[{number}]: {problem}; save the output of {COMMAND}")
    more = "NextToken" if answer.get("NextToken") else ""
    return [(_identify(record), record) for record in records], more


def _identify(record: Record) -> Instance:
    region = REGION.match(record.get("AvailabilityZone") or "")
    return Instance(record["InstanceId"].strip(), sys.intern(region[0]) if region else "")


def _problem(record: object) -> str | None:
    if not isinstance(record, dict) or not _is_id(record.get("InstanceId")):
        return "has no InstanceId"
    if "NetworkNodes" not in record and ("State" in record or "ImageId" in record):
        return "describes an instance, not its topology"
    nodes = record.get("NetworkNodes")
    if nodes is not None and not (isinstance(nodes, list) and all(map(_is_id, nodes))):
        return "NetworkNodes should be a list of ids"
    for key in ("AvailabilityZone", "CapacityBlockId", "InstanceType"):
        if record.get(key) not in (None, "") and not _is_id(record[key]):
            return f"{key} should be one line of text"
    return None


def _is_id(value: object) -> bool:
    text = value.strip() if isinstance(value, str) else ""
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()
