"""DescribeInstanceTopology, for moto's instances, with the documented limits."""

import re
import time
from xml.etree import ElementTree

from werkzeug import Response

from tests.standins.aws.calls import refusal


def ec2_answer(action, content, token=None):
    token = f"<nextToken>{token}</nextToken>" if token else ""
    return Response(
        f'<{action}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
        f"<requestId>1</requestId>{content}{token}</{action}Response>"
    )


class Ec2:
    """`records` is region -> instance id -> (network nodes, root first; capacity block; type)."""

    def __init__(self, aws):
        self._aws = aws
        self.records = {}
        self.refuses_unknown_ids = False  # AWS does not say which it does
        self.ids_to_a_page = 20
        self.seconds_between_calls = 0  # of DescribeInstanceTopology; AWS's may be 1
        self.managed = set()  # ids, such as EKS Auto Mode's, that a plain listing leaves out
        self.throttled = 0
        self._next_call = 0

    def launch(
        self,
        nodes,
        count=1,
        *,
        block="",
        tags=None,
        region="us-east-1",
        kind="p5.48xlarge",
        key="admin",
    ):
        """Returns moto's descriptions. With `nodes` None, the topology API has no record."""
        tag_list = [{"Key": key, "Value": value} for key, value in (tags or {}).items()]
        instances = self._aws.client("ec2", region, key).run_instances(
            ImageId="ami-12345678",
            InstanceType=kind,
            MinCount=count,
            MaxCount=count,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tag_list}] if tags else [],
        )["Instances"]
        for instance in instances if nodes is not None else ():
            self.records.setdefault(region, {})[instance["InstanceId"]] = nodes, block, kind
        return instances

    def terminate(self, id_, region="us-east-1"):
        self._aws.client("ec2", region).terminate_instances(InstanceIds=[id_])
        self.records[region].pop(id_)

    def check_listing(self, call):
        """Limits of DescribeInstances that moto does not keep."""
        values = [key for key in call.params if re.fullmatch(r"Filter\.\d+\.Value\.\d+", key)]
        if len(values) > 200:
            return refusal("ec2", "FilterLimitExceeded")
        if not 5 <= int(call.params.get("MaxResults", 5)) <= 1000:
            return refusal("ec2", "InvalidParameterValue")
        return None

    def mark_managed(self, call, listing):
        """moto's answer to DescribeInstances, with managed instances marked, or else hidden."""
        answer = ElementTree.fromstring(listing)
        for instances in answer.iterfind("{*}reservationSet/*/{*}instancesSet"):
            space = instances.tag.removesuffix("instancesSet")
            for each in [it for it in instances if it.findtext("{*}instanceId") in self.managed]:
                operator = ElementTree.SubElement(each, f"{space}operator")
                ElementTree.SubElement(operator, f"{space}managed").text = "true"
                if call.params.get("IncludeManagedResources") != "true":
                    instances.remove(each)
        return ElementTree.tostring(answer)

    def describe_topology(self, call):
        if time.monotonic() < self._next_call:
            self.throttled += 1
            return refusal("ec2", "RequestLimitExceeded", 503)
        self._next_call = time.monotonic() + self.seconds_between_calls
        records = self.records.get(call.region, {})
        ids = [value for key, value in call.params.items() if key.startswith("InstanceId.")]
        size = int(call.params.get("MaxResults", self.ids_to_a_page if ids else 20))
        if ids and "MaxResults" in call.params:
            return refusal("ec2", "InvalidParameterCombination")
        if len(ids) > 100 or not 1 <= size <= 100 or "Filter.1.Name" in call.params:
            return refusal("ec2", "InvalidParameterValue")
        if self.refuses_unknown_ids and not records.keys() >= set(ids):
            return refusal("ec2", "InvalidInstanceID.NotFound")
        found = [id_ for id_ in ids or records if id_ in records]
        found = [id_ for id_ in found if ids or id_ not in self.managed]
        start = int(call.params.get("NextToken", 0))
        items = "".join(_item(id_, *records[id_]) for id_ in found[start : start + size])
        token = start + size if start + size < len(found) else None
        return ec2_answer("DescribeInstanceTopology", f"<instanceSet>{items}</instanceSet>", token)


def _item(id_, nodes, block, kind):
    return (
        f"<item><instanceId>{id_}</instanceId><instanceType>{kind}</instanceType>"
        f"<networkNodeSet>{''.join(f'<item>{node}</item>' for node in nodes)}</networkNodeSet>"
        f"{f'<capacityBlockId>{block}</capacityBlockId>' if block else ''}</item>"
    )
