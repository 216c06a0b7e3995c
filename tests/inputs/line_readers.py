"""The table of readers that test_damaged_lines.py damages. Add a row for each form that is read."""

from collections.abc import Callable
from typing import NamedTuple

from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.engines.slurm.saved_partitions import read_saved_partitions
from fabricmap.providers.infiniband.counters import parse_error_report
from fabricmap.providers.infiniband.names import parse_name_map
from fabricmap.providers.lldp.counters import parse_host_counters


class Reader(NamedTuple):
    """One form of input.

    Attributes:
        good: A small file that is read without a message. Every line of it gets damaged.
        read: Takes a `Text`, and returns the result and the messages for the user, or raises
            BadInput. Results are compared with `==`.
        cannot_notice: For each kind of damage that leaves a valid file in this form, why it does.
    """

    good: str
    read: Callable
    cannot_notice: dict[str, str] = {}


def with_findings(read):
    """Adapts a function that returns its result and a list of findings."""

    def adapted(text):
        result, findings = read(text)
        return result, [finding.message for finding in findings]

    return adapted


def read_sacct(text):
    """Leaves out the jobs' names, since any text is a valid name."""
    jobs, findings = read_jobs(text, 0, "")
    return [job._replace(series="") for job in jobs], findings


ERROR_REPORT = """\
Errors for "n2 mlx5_1"
   GUID 0xe09d730300000041 port 1: [SymbolErrorCounter == 65535 (65.535K)]
Errors for 0x2c5eab0300000100 "MF0;su1-leaf1:MQM9700/U1"
   GUID 0x2c5eab0300000100 port ALL: [LinkDownedCounter == 255] [PortXmitWait == 3]
   GUID 0x2c5eab0300000100 port 2: [LinkDownedCounter == 255] [PortXmitWait == 3]
       Link info:  2  2[  ] ==( 4X 53.125 Gbps Active/  LinkUp)==>  0xe09d730300000041  8  1[  ]
ibwarn: [13886] print_errors: IB_GSI_PORT_COUNTERS query failed on n3 mlx5_1, Lid 8 port 1

## Summary: 28 nodes checked, 2 bad nodes found
##          412 ports checked, 2 ports have errors beyond threshold
## Thresholds:
##          1 PMA query failures
## Suppressed:
"""
HOST_COUNTERS = """\
gpu1: /proc/sys/kernel/random/boot_id:7c0de1a4-52b9-4e36-8f10-3a9b6d2c4e71
gpu1: /sys/class/net/rail0/ifindex:4
gpu1: /sys/class/net/rail0/carrier_down_count:2
gpu1: /sys/class/net/rail0/statistics/rx_crc_errors:17
gpu2: /sys/class/net/rail0/carrier_down_count:1
"""

READERS = {
    "ibqueryerrors": Reader(ERROR_REPORT, with_findings(parse_error_report)),
    "hosts' counters": Reader(HOST_COUNTERS, with_findings(parse_host_counters)),
    "sacct -P": Reader(
        "JobID|JobName|Partition|State|Start|End|NodeList|AllocTRES\n"
        "101|a|b|gpu|COMPLETED|1700000000|1700000060|n[01-02]|cpu=2,gres/gpu=16\n"
        "101.batch|batch||COMPLETED|1700000000|1700000060|n01|cpu=1\n"
        "102_1|train|gpu|CANCELLED by 0|2026-01-01T10:00:00|2026-01-01T11:00:00|n[03,05]|cpu=2\n",
        with_findings(read_sacct),
    ),
    "sacct in fixed width": Reader(
        "JobID         Partition      State    Elapsed        NodeList \n"
        "------------ ---------- ---------- ---------- --------------- \n"
        "101                 gpu  COMPLETED   00:10:00        n[01-02] \n"
        "102                 gpu CANCELLED+ 1-00:10:00 n[02,06,10,14,+ \n",
        with_findings(read_sacct),
    ),
    "scontrol show partition": Reader(
        "PartitionName=gpu\n   AllocNodes=ALL Default=YES\n   Nodes=n[01-08]\n\n"
        "PartitionName=cpu MaxNodes=2 Nodes=c[1-4] State=UP\n",
        with_findings(read_saved_partitions),
    ),
    "node name map": Reader(
        '# GUID name\n0x0002c90300080e84 "node1"\n0x0002c90300080e88 "node2 mlx5_0"\n',
        with_findings(parse_name_map),
    ),
}
