"""Discovery of 10,000 instances from an EC2 that takes 100 ms a call.

It allows one call of DescribeInstanceTopology a second, as the real one may.
"""

import os
import time
from collections import defaultdict
from types import SimpleNamespace

from werkzeug import Request

from tests.bench.harness import FABRICMAP, Figure, measure
from tests.standins.aws.calls import read_call
from tests.standins.aws.ec2 import Ec2, ec2_answer
from tests.standins.server import serving

COUNT = 10_000
INTERFACES = 32  # as a p5.48xlarge has
LATENCY = 0.1
DEADLINE = 240
CPU_SHARE = 512 / 1769  # of one processor, which Lambda gives at the module's default memory
REFILL_RATE = 20  # EC2's, for each action

_ADDRESS = "<privateIpAddress>{0}</privateIpAddress><privateDnsName>{1}</privateDnsName>"
_INTERFACE = (
    "<item><networkInterfaceId>eni-0123456789abcdef0</networkInterfaceId>"
    "<subnetId>subnet-0123456789abcdef0</subnetId><vpcId>vpc-0123456789abcdef0</vpcId>"
    "<description/><ownerId>123456789012</ownerId><status>in-use</status>"
    "<macAddress>02:00:00:00:00:01</macAddress>{address}<sourceDestCheck>true</sourceDestCheck>"
    "<groupSet><item><groupId>sg-0123456789abcdef0</groupId><groupName>efa</groupName></item>"
    "</groupSet><attachment><attachmentId>eni-attach-0123456789abcdef0</attachmentId>"
    "<deviceIndex>{device}</deviceIndex><status>attached</status>"
    "<attachTime>2026-01-01T00:00:00.000Z</attachTime><deleteOnTermination>true"
    "</deleteOnTermination><networkCardIndex>{card}</networkCardIndex></attachment>"
    "<privateIpAddressesSet><item>{address}<primary>true</primary></item></privateIpAddressesSet>"
    "<ipv6AddressesSet/><interfaceType>efa</interfaceType></item>"
)
_FURTHER = "".join(
    _INTERFACE.format(address=_ADDRESS.format("10.255.0.1", "further"), device=1, card=card)
    for card in range(1, INTERFACES)
)


def _reservation(number):
    ip = f"10.0.{number // 256}.{number % 256}"
    address = _ADDRESS.format(ip, f"ip-{ip.replace('.', '-')}.ec2.internal")
    return (
        f"<item><instancesSet><item><instanceId>i-{number:017x}</instanceId>{address}"
        "<launchTime>2026-01-01T00:00:00.000Z</launchTime><networkInterfaceSet>"
        f"{_INTERFACE.format(address=address, device=0, card=0)}{_FURTHER}"
        "</networkInterfaceSet></item></instancesSet></item>"
    )


def figures(folder):
    ec2, times = Ec2(SimpleNamespace()), defaultdict(list)
    ec2.seconds_between_calls = 1
    ec2.records["us-east-1"] = {
        f"i-{n:017x}": (["nn-core", f"nn-s{n // 256}", f"nn-l{n // 16}"], "", "p5.48xlarge")
        for n in range(COUNT)
    }

    @Request.application
    def app(request):
        call = read_call(request)
        times[call.action].append(time.monotonic())
        time.sleep(LATENCY)
        if call.action == "ec2:DescribeInstanceTopology":
            return ec2.describe_topology(call)
        start = int(call.params.get("NextToken", 0))
        end = min(COUNT, start + int(call.params["MaxResults"]))
        listing = (
            f"<reservationSet>{''.join(map(_reservation, range(start, end)))}</reservationSet>"
        )
        return ec2_answer("DescribeInstances", listing, end if end < COUNT else None)

    output = folder / "topology.conf"
    command = f'"{FABRICMAP}" render --provider aws --engine slurm >"{output}"'
    with serving(app) as url:
        usage = measure(["sh", "-c", command], runs=1, env=os.environ | {"AWS_ENDPOINT_URL": url})
    assert output.read_text().count("SwitchName=nn-l") == COUNT // 16
    busiest = max(sum(t <= u < t + 1 for u in each) for each in times.values() for t in each)
    on_lambda = usage.wall + usage.cpu / CPU_SHARE - usage.cpu
    yield Figure(f"{COUNT:,} instances with {INTERFACES} interfaces", usage.wall, "s", DEADLINE)
    yield Figure("the same with a 512 MB function's processor (computed)", on_lambda, "s", DEADLINE)
    yield Figure("peak memory", usage.megabytes, "MB", 256)
    yield Figure("calls of one action in the busiest second", busiest, "calls", REFILL_RATE)
