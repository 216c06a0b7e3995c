"""The parsers that we wrote. Any text may be refused, and none may raise anything else."""

import base64
import json
from contextlib import suppress

from fabricmap.backends.context import Context
from fabricmap.engines.slurm import SlurmEngine, SlurmState
from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.engines.slurm.controller import read_report
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.reading import read_file
from fabricmap.errors import FabricmapError
from fabricmap.graph import Graph, Instance
from fabricmap.graph.cable_faults import find_faults
from fabricmap.graph.cable_plan import with_plan
from fabricmap.graph.hostlist import compress, expand
from fabricmap.inputs.documents import line_of, parse_yaml
from fabricmap.inputs.durations import parse_duration
from fabricmap.inputs.text import Text
from fabricmap.plugin.accelerator.nvidia_smi import clique_of, saved_rows
from fabricmap.providers.infiniband import InfinibandProvider
from fabricmap.providers.infiniband.names import parse_name_map
from fabricmap.providers.infiniband.sharp import _wiring as sharp_wiring
from fabricmap.providers.model import parse_model
from fabricmap.registry import load
from tests.inputs.line_readers import READERS
from tests.providers.infiniband.test_ufm_and_sharp import PORTS as UFM_PORTS
from tests.providers.infiniband.test_ufm_and_sharp import SHARP
from tests.providers.test_cable_plans import FORMS
from tests.providers.test_minerva import EAST_WEST
from tests.rigs import PROJECT

GRAPH = Graph.of(Instance(f"n{n}", path=(f"s{n % 2}", "top"), domain=f"d{n % 2}") for n in range(4))
TREE = (
    "SwitchName=top Switches=s[0-1]\n# a=s0\nSwitchName=s0 Nodes=n[0,2]\nSwitchName=s1 Nodes=n1\n"
)
BLOCKS = "# block001=d0\nBlockName=block001 Nodes=n[0,2]\nBlockName=block002\nBlockSizes=2,4\n"
YAML = "- topology: t\n  block: {block_sizes: [2], blocks: [{block: b, nodes: n1}]}\n"
REPORT = """@facts
version=26.05.5
plugin=topology/{plugin}
role=topology.conf
@nodes
NodeName=n0 NodeAddr=10.0.0.1 NodeHostName=h State=IDLE+CLOUD InstanceId=i-1
NodeName=n1 State=POWERED_DOWN Topology=t:b
NodeName=n2 State=IDLE
@partitions
PartitionName=all Nodes=n[0-2] Topology=t
@topology \nSwitchName=top Level=1 Nodes=n[0-2] Switches=s[0-1]
SwitchName=s0 Level=0 Nodes=n[0,2]
BlockName=b1 BlockIndex=0 Nodes=n[1-4] BlockSize=4
AggregatedBlock=b[1-2] BlockIndex=3 Nodes=n[1-8] BlockSize=8
"""


def ibnetdiscover(text):
    provider = InfinibandProvider(InfinibandProvider.Params.parse({}), Context())
    provider.parse(Text("capture", text))


def name_map(text):
    parse_name_map(Text("map", text))


def nvidia_smi(text):
    for output in saved_rows(Text("rows", text))[0].values():
        clique_of(output)


def host_list(text):
    names = expand(text, 2000)
    assert sorted(expand(compress(names))) == sorted(set(names))


def scontrol(text):
    """What a controller answers goes all the way to a plan."""
    report = read_report(text)
    for plugin in ("topology/tree", "topology/block"):
        settings = {"topologyConfigPath": "/t/topology.conf", "plugin": plugin, "adopt": True}
        engine = SlurmEngine(SlurmEngine.Params.parse(settings), Context())
        state = SlurmState(nodes=report.nodes, controller=ControllerState(report, yaml=False))
        with suppress(FabricmapError):
            engine.plan(engine.render(GRAPH, state), state)
        engine.withdraw(state)


def topology_file(text):
    read_file(text, yaml=True)
    file = f"@file\n{base64.b64encode(text.encode()).decode()}\n"
    scontrol(REPORT.format(plugin="block" if "Block" in text else "tree") + file)


def job(text):
    list(read_jobs(Text("jobs", text), 0, "").jobs)


def duration(text):
    with suppress(ValueError):
        assert parse_duration(text) >= 0


def model(text):
    parse_yaml(Text("model", text))
    line_of(Text("model", text), ["blocks", 0, "nodes"])
    parse_model(Text("model", text))


def _saved(name, **params):
    """A provider's saved input, all the way to its cables' faults."""
    kind = load("provider", name)
    provider = kind(kind.Params.parse({"input": "x", **params}), Context(keeps_cables=True))

    def read(text):
        graph = provider.parse(Text("saved", text))
        if graph.cables:
            with_plan(graph.cables, find_faults(graph.cables, graph), graph.cables.cables[1:])

    read.__name__ = f"saved_{name}"
    return read


def sharp(text):
    sharp_wiring(Text("sharp", text), {0x155DFFFD340001: "n1"}, [])


def _replies(name):
    lines = _sample(f"tests/providers/inventories/{name}.jsonl").splitlines()
    return [json.dumps([json.loads(line)["reply"] for line in lines[:3]])]


def good_files(prefix):
    return [reader.good for name, reader in READERS.items() if name.startswith(prefix)]


def _sample(path):
    return (PROJECT / path).read_text()


PORTS = (
    "CA 2 1 0x0000000000000011 4x HDR - SW 1 4 0x0000000000000020 ( 'n1 mlx5_0' - 'leaf' )\n"
    "SW 1 4 0x0000000000000020 4x HDR - CA 2 1 0x0000000000000011 ( 'leaf' - 'n1 mlx5_0' )\n"
    "SW 1 5 0x0000000000000020 4x ??? 'leaf'\n"
)
LLDP = [
    "n1: lldp.e0.via=LLDP\nn1: lldp.e0.chassis.mac=02:00\nn1: lldp.e0.chassis.name=sw\n"
    "n1: lldp.e0.port.ifname=p1\n",
    "----------------\nn[1-2]\n----------------\nLLDP neighbors:\nInterface:    e0, via: LLDP\n"
    "    ChassisID:    mac 02:00\n    SysName:      sw\n    PortID:       ifname p1\n",
    'n1: {"lldp": {"interface": {"e0": {"chassis": {"sw": {"id": {"value": "02:00"}}}, '
    '"port": {"id": {"type": "ifname", "value": "p1"}}}}}}',
    'n1: {"lldp": [{"interface": [{"name": "e0", "chassis": [{"id": [{"value": "02:00"}]}], '
    '"port": [{"id": [{"type": "mac", "value": "02:01"}], "descr": [{"value": "p1"}]}]}]}]}',
]
SEEDS = {
    _saved("cables", switches="leaf|spine"): [
        each for each in FORMS.values() if isinstance(each, str)
    ],
    _saved("lldp", switches="sw|leaf|spine|02"): [*LLDP, *good_files("LLDP, nv")],
    _saved("ufm"): [json.dumps(UFM_PORTS)],
    _saved("netbox", switches="leaf|spine"): _replies("netbox"),
    _saved("nautobot", deviceRole=["gpu"], switchRoles=["leaf", "spine"]): _replies("nautobot"),
    _saved("http"): ['{"items": [{"instance_id": "n1", "network_path": ["a", "b"]}]}'],
    _saved("minerva"): [json.dumps({"complete": True, "eastWest": {"records": EAST_WEST}})],
    _saved("firebird"): ['{"nodes": [{"nodeId": "n1", "networkPath": ["a", null, "b"]}]}'],
    _saved("slurm"): [TREE, BLOCKS, YAML, *good_files("scontrol show topology")],
    sharp: [SHARP],
    ibnetdiscover: [_sample("examples/fabric.ibnet"), PORTS, *good_files("iblinkinfo")],
    name_map: ['# site\n0x0002c90300080e84 "n1 HCA-1"\nH-003048c74e4a0000 n2\n'],
    nvidia_smi: [_sample("examples/cliques.txt"), *good_files("nvidia-smi -q")],
    host_list: ["r[1-2]n[08-11,3]-ib,login a1", "n[9-10],n09,n,18446744073709551616"],
    scontrol: [REPORT.format(plugin=plugin) for plugin in ("tree", "block")],
    topology_file: [TREE, BLOCKS, YAML],
    job: [
        "JobID|JobName|State|Start|End|NodeList\n6_1|a|b|COMPLETED|1700000005|2026-01-01T10:00:00|n[1-2]\n"
    ],
    duration: ["1h30m15.5s", "250ms"],
    model: [
        _sample("shared/fabricmap/providers/model/examples/small-tree.yaml"),
        "a: &a {b: 1}\nc: {<<: *a}",
    ],
}


def feed(target, data):
    with suppress(FabricmapError):
        target(data.decode(errors="replace"))
