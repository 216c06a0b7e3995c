"""The table of readers that test_damaged_lines.py damages. Add a row for each form that is read."""

from collections.abc import Callable
from typing import NamedTuple

from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.engines.slurm.saved_partitions import read_saved_partitions
from fabricmap.plugin import Lines
from fabricmap.plugin.accelerator.nvidia_smi import clique_of, saved_rows
from fabricmap.plugin.hosts import lines_by_host
from fabricmap.providers.infiniband import sharp
from fabricmap.providers.infiniband.counters import parse_error_report
from fabricmap.providers.infiniband.names import parse_name_map
from fabricmap.providers.lldp.counters import parse_host_counters
from tests.providers import test_cable_plans as plans
from tests.providers import test_lldp_saved as lldp
from tests.providers.accelerator.test_accelerator import REPORTS, UUID
from tests.providers.cabling import TOOLS, provider
from tests.providers.infiniband.test_ufm_and_sharp import SHARP, ibstat
from tests.rigs.genfabric import two_tiers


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


def saved(name, **params):
    """Adapts a provider. Its result is the nodes' places, and every cable."""

    def read(text):
        graph = provider(name, input="saved", **params).parse(text)
        cables = graph.cables and sorted(graph.cables.cables)
        return (graph.instances, cables), [finding.message for finding in graph.findings]

    return read


def cliques(text):
    rows, findings = saved_rows(text)
    return {host: clique_of(host_rows) for host, host_rows in rows.items()}, findings


def sharp_cables(text):
    wiring = sharp._wiring(text, {0x155DFFFD340000 + n: f"n{n}" for n in range(1, 5)}, [])
    return wiring.cables, wiring.findings


def port_guids(text):
    lines = Lines(text, "ibstat")
    return sharp._hosts_by_guid(lines, lines_by_host(lines)), lines.findings()


LINK_INFO = """\
Switch: 0x2c5eab0300000040 spine:
           4    1[  ] ==( 4X        53.125 Gbps Active/  LinkUp)==>       2    2[  ] "leaf" ( )
           4    2[  ] ==(                Down/ Polling)==>             [  ] "" ( )
Switch: 0x2c5eab0300000080 leaf:
           2    1[  ] ==( 4X        53.125 Gbps Active/  LinkUp)==>       1    1[  ] "n1 mlx5_0" ( )
           2    2[  ] ==( 4X        53.125 Gbps Active/  LinkUp)==>       4    1[  ] "spine" ( )
CA: n1 mlx5_0:
      0xe09d730300000011  1  1[  ] ==( 4X  53.125 Gbps Active/  LinkUp)==>  2  1[  ] "leaf" ( )
"""
PORT_LIST = """\
CA 2 1 0x0000000000000011 4x HDR - SW 1 4 0x0000000000000020 ( 'n1 mlx5_0' - 'leaf' )
SW 1 4 0x0000000000000020 4x HDR - CA 2 1 0x0000000000000011 ( 'leaf' - 'n1 mlx5_0' )
SW 1 5 0x0000000000000020 4x ??? 'leaf'
"""
TREE = """\
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[1-2]
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[3-4]
"""
BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4
"""
BANNERS = {"cut in its first word": "the start of a name in a banner is a valid name"}
FREE_TEXT = {"stray quote": "a node's description may hold quotes"}
PLAN = saved("cables", switches="leaf|spine")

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
    **{
        f"LLDP, {form.__name__} by {tool}": Reader(
            lldp.saved(form, tool),
            saved("lldp", switches="leaf|spine"),
            BANNERS if tool == "dshbak" else {},
        )
        for form in (lldp.keyvalue, lldp.nv_detail, lldp.nv_table, lldp.nv_json)
        for tool in ("pdsh", "dshbak")
    },
    "ibnetdiscover": Reader(
        two_tiers(hosts=1, rails=1, spines=1).capture(), saved("infiniband"), FREE_TEXT
    ),
    "ibnetdiscover -p": Reader(PORT_LIST, saved("infiniband"), FREE_TEXT),
    "iblinkinfo": Reader(LINK_INFO, saved("infiniband"), FREE_TEXT),
    "sharp_cmd": Reader(SHARP, with_findings(sharp_cables)),
    "ibstat": Reader(TOOLS["pdsh"]("n1", ibstat(1)), with_findings(port_guids)),
    "nvidia-smi --query-gpu": Reader(f"n1: {UUID}, 1\nn2: {UUID}, 2\n", with_findings(cliques)),
    **{
        f"nvidia-smi -q by {tool}": Reader(
            "".join(TOOLS[tool](host, REPORTS[host]) for host in ("n1", "n2")),
            with_findings(cliques),
        )
        for tool in ("pdsh", "dshbak")
    },
    "scontrol show topology, a tree": Reader(TREE, saved("slurm")),
    "scontrol show topology, blocks": Reader(BLOCKS, saved("slurm")),
    "topology.conf": Reader(
        "# ours\nSwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n",
        saved("slurm"),
    ),
    **{
        f"cabling plan, {form}": Reader(plans.FORMS[form], PLAN)
        for form in ("ours", "CVT InfiniBand", "CVT links", "NDT", "NetBox export", "dot", "topo")
    },
    "cabling plan, dot with roles": Reader(
        plans.dot().replace("}", plans.ROLES + "}"), saved("cables")
    ),
    "node name map": Reader(
        '# GUID name\n0x0002c90300080e84 "node1"\n0x0002c90300080e88 "node2 mlx5_0"\n',
        with_findings(parse_name_map),
    ),
}
