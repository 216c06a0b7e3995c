"""A mixed site that knows its own truth, and tells it as its tools and its operator would.

| Nodes          | Are                                     | Partition | Groups               |
|----------------|-----------------------------------------|-----------|----------------------|
| `gpu[001-032]` | H100, on rail-optimised InfiniBand      | `train`   | `su01` to `su04`     |
| `nvl[001-054]` | trays of NVL72 racks, on the same cores | `nvl`     | `rack1` to `rack3`   |
| `dyn[1-2]`     | H100, made by `scontrol create`         | `train`   | `su01`, `su02`       |
| `l40s[01-08]`  | L40S, on Ethernet                       | `eth`     | `tor1`, `tor2`       |
| `cpu[001-200]` | without GPUs, on Ethernet               | `cpu`     | `row1` to `row4`     |
| `login[1-2]`   | in no partition                         |           | `mgmt`               |
| `burst[1-4]`   | cloud nodes, powered down               | `burst`   | `cloud`              |

Names are dealt round the groups, so that their order says nothing of the wiring.
"""

import itertools
import re
import zlib
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from fabricmap.graph.hostlist import compress
from tests.rigs.genfabric import Fabric
from tests.rigs.slurm import running_slurm

PODS = {"pod1": ("su01", "su02"), "pod2": ("su03", "su04"), "pod3": ("rack1", "rack2", "rack3")}
UNITS, RACKS = PODS["pod1"] + PODS["pod2"], PODS["pod3"]
SPARE_UNIT = "su05"  # in the second pod; it is cabled only once it has hosts
ETHERNET = ("tor1", "tor2", "row1", "row2", "row3", "row4", "mgmt", "cloud")
SWAPPED = ("gpu006", "gpu011")  # the hand-kept file has each in the other's unit
GRES = {"train": "gpu:h100:8", "nvl": "gpu:gb200:4", "eth": "gpu:l40s:4", "burst": "gpu:a10:1"}
CLUSTER_UUID = "7c0de1a4-52b9-4e36-8f10-3a9b6d2c4e71"
SPINES, CORES = 2, 2  # in each pod; for each of a pod's spines


@dataclass
class Host:
    name: str
    partition: str
    group: str  # its unit, rack or Ethernet switch
    on: bool = True
    dynamic: bool = False
    in_clique: bool = True  # for a tray: whether NVLink joins it to its rack
    machine: int = 0  # counts replacements, each of which brings new adapters

    @property
    def on_infiniband(self):
        return self.group in (*UNITS, *RACKS, SPARE_UNIT)


class Site:
    """Change `hosts`, `dead_switches` and `cut`, and everything that it yields follows."""

    def __init__(self, rails=4, cpus=200, cloud_nodes=4, apart=False):
        self.rails = rails
        self.apart = apart  # whether the hand-kept file has no root above InfiniBand and Ethernet
        self.is_even = apart  # whether that file has the leaves below each root at one depth
        self.joint_partitions = {}  # further ones, each with the partitions whose hosts it has
        self.hosts = {}
        self.dead_switches = set()  # by name, as `su02-leaf1`
        self.cut = set()  # (host, rail)
        self.partition_topologies = {}  # what slurm.conf gives a partition as `Topology=`
        self._deal("gpu{:03}", 32, "train", UNITS)
        self._deal("nvl{:03}", 54, "nvl", RACKS)
        self._deal("dyn{}", 2, "train", UNITS, dynamic=True)
        self._deal("l40s{:02}", 8, "eth", ETHERNET[:2])
        self._deal("cpu{:03}", cpus, "cpu", ETHERNET[2:6])
        self._deal("login{}", 2, "", ["mgmt"])
        self._deal("burst{}", cloud_nodes, "burst", ["cloud"], on=False)

    def _deal(self, pattern, count, partition, groups, **facts):
        for number, group in zip(range(1, count + 1), itertools.cycle(groups)):
            name = pattern.format(number)
            self.hosts[name] = Host(name, partition, group, **facts)

    def members(self, partition):
        """The partition `all` has every host that is in another."""
        wanted, hosts = self.joint_partitions.get(partition, [partition]), self.hosts.values()
        return [h for h in hosts if h.partition and (partition == "all" or h.partition in wanted)]

    def fabric(self, without=()):
        """Three tiers. A leaf is `GROUP-leafRAIL`, and an adapter `HOST mlx5_RAIL`.

        Break it further with its own `cut` and `move`. The hosts `without` have no cables.
        """
        fabric = Fabric()
        planes = [
            [fabric.switch(f"core{s + 1}-{c + 1}") for c in range(CORES)] for s in range(SPINES)
        ]
        spare = tuple({host.group for host in self.hosts.values()} & {SPARE_UNIT})
        for pod, groups in (PODS | {"pod2": PODS["pod2"] + spare}).items():
            spines = [fabric.switch(f"{pod}-spine{s + 1}") for s in range(SPINES)]
            for spine, cores in zip(spines, planes, strict=True):
                for core in cores:
                    fabric.cable(spine, core)
            for group, rail in itertools.product(groups, range(self.rails)):
                leaf = fabric.switch(f"{group}-leaf{rail}")
                for spine in spines:
                    fabric.cable(leaf, spine)
        cabled = [host for host in self.hosts.values() if host.on_infiniband]
        for host, rail in itertools.product(cabled, range(self.rails)):
            leaf = fabric.named[f"{host.group}-leaf{rail}"]
            adapter = fabric.adapter(f"{host.name} mlx5_{rail}", leaf)
            serial = zlib.crc32(f"{host.name} {host.machine}".encode())
            adapter.guid = 0xE09D730000000000 + (serial << 8) + rail * 8
        # Cut only now, so that the other hosts keep their ports.
        for host, rail in itertools.product(cabled, range(self.rails)):
            if not host.on or host.name in without or (host.name, rail) in self.cut:
                fabric.cut(fabric.named[f"{host.name} mlx5_{rail}"])
        for name in self.dead_switches:
            fabric.remove(name)
        return fabric

    def capture(self, without=()):
        """What `ibnetdiscover` prints."""
        return self.fabric(without).capture()

    def partial_capture(self, leaf):
        """What it prints from a port on that leaf, once the leaf has lost its uplinks."""
        fabric = self.fabric()
        switch = fabric.named[leaf]
        for port, (peer, _) in list(switch.links.items()):
            if peer.is_switch:
                fabric.cut(switch, port)
        fabric.devices = [switch, *(peer for peer, _ in switch.links.values())]
        return fabric.capture()

    def cliques(self, silent=(), blank=()):
        """What pdsh prints of `nvidia-smi`. `silent` hosts do not answer; `blank` ones say N/A."""
        lines = []
        for host in self.hosts.values():
            if host.on and host.on_infiniband and host.name not in silent:
                joined = host.group in RACKS and host.in_clique and host.name not in blank
                answer = f"{CLUSTER_UUID}, {RACKS.index(host.group) + 1}" if joined else "N/A, N/A"
                lines.append(f"{host.name}: {answer}\n")
        return "".join(lines)

    def node_lines(self, hosts):
        """For slurm.conf, or for `scontrol create`. Few lines, since every client parses them.

        A reconfigure brings an EXTERNAL node back up, so a host that is off is written as DOWN.
        """
        alike = defaultdict(list)
        for host in hosts:
            state = "EXTERNAL" if host.on else "CLOUD" if host.group == "cloud" else "DOWN"
            gres = f" Gres={GRES[host.partition]}" if host.partition in GRES else ""
            alike[f"State={state} Features={host.partition or 'login'}{gres}"].append(host.name)
        return [
            f"NodeName={compress(names)} NodeAddr={','.join(['127.0.0.1'] * len(names))} {facts}"
            for facts, names in alike.items()
        ]

    def slurm_conf(self):
        """The site's own lines. Partitions go by features, so that dynamic nodes join them."""
        partitions = list(dict.fromkeys(h.partition for h in self.members("all")))
        lines = [
            "GresTypes=gpu",
            f"MaxNodeCount={len(self.hosts) + 100}",
            "SuspendProgram=/bin/true",
            "ResumeProgram=/bin/true",
            *self.node_lines(host for host in self.hosts.values() if not host.dynamic),
            *(f"NodeSet={name}-nodes Feature={name}" for name in partitions),
        ]
        for name in [*partitions, "all", *self.joint_partitions]:
            parts = dict.fromkeys(host.partition for host in self.members(name))
            sets = ",".join(f"{part}-nodes" for part in parts)
            line = f"PartitionName={name} Nodes={sets}"
            line += {"all": " Default=YES", "burst": " SuspendTime=600"}.get(name, "")
            topology = self.partition_topologies.get(name)
            lines.append(line + (f" Topology={topology}" if topology else ""))
        return "\n".join(lines) + "\n"

    def ethernet(self):
        """A topology.conf of the nodes that are not on InfiniBand."""
        groups = {
            name: [h.name for h in self.hosts.values() if h.group == name] for name in ETHERNET
        }
        leaves = {name: compress(nodes) for name, nodes in groups.items() if nodes}
        lines = [f"SwitchName={name} Nodes={nodes}" for name, nodes in leaves.items()]
        return "\n".join([*lines, f"SwitchName=ethernet Switches={','.join(leaves)}", ""])

    def hand_kept(self, swapped=SWAPPED):
        """The operator's topology.conf: readable names, and two nodes mixed up."""
        listed_as = dict(zip(swapped, reversed(swapped), strict=True))
        groups = defaultdict(list)
        for host in self.hosts.values():
            groups[host.group].append(listed_as.get(host.name, host.name))

        def leaves(names):
            return [f"SwitchName={n} Nodes={compress(groups[n])}" for n in names if groups[n]]

        lines = [
            "# Kept by hand. Update it whenever a node is recabled.",
            "",
            "# InfiniBand",
            *leaves(UNITS + RACKS),
            *(f"SwitchName={pod} Switches={','.join(units)}" for pod, units in PODS.items()),
            f"SwitchName=ib Switches={','.join(PODS)}",
            "",
            "# Ethernet",
            *leaves(ETHERNET),
            f"SwitchName=ethernet Switches={','.join(n for n in ETHERNET if groups[n])}",
        ]
        if self.is_even and not self.apart:
            lines += ["SwitchName=campus Switches=ethernet", "SwitchName=site Switches=ib,campus"]
        elif not self.apart:
            lines += ["", "SwitchName=site Switches=ib,ethernet"]
        return "\n".join(lines) + "\n"


def write_slurm_conf(slurm, site):
    """Puts the site's lines in place of the rig's nodes and partition, or of its earlier lines."""
    conf = slurm.folder / "slurm.conf"
    rigs_own = re.split(r"^(?:Include |GresTypes=)", conf.read_text(), flags=re.MULTILINE)[0]
    accounting = "".join(re.findall(r"^Accounting.*\n", conf.read_text(), flags=re.MULTILINE))
    conf.write_text(rigs_own + site.slurm_conf() + accounting)


@contextmanager
def running_site(folder, site, **options):
    """A real slurmctld with the site's nodes and partitions, on its hand-kept file."""
    static = ",".join(host.name for host in site.hosts.values() if host.on and not host.dynamic)
    with running_slurm(folder, static, site.hand_kept(), **options) as slurm:
        write_slurm_conf(slurm, site)
        # Slurm creates no node whose GPUs have no device files, though it never opens them.
        (folder / "gres.conf").write_text(
            "NodeName=dyn[1-99] Name=gpu Type=h100 File=/dev/nvidia[0-7]\n"
        )
        slurm.run("scontrol", "reconfigure")
        for line in site.node_lines(host for host in site.hosts.values() if host.dynamic):
            slurm.run("scontrol", "create", *line.split())
        slurm.run("scontrol", "reconfigure")  # only now does the file place the dynamic nodes
        yield slurm


def site_config(write, site, slurm):
    """Adopts the hand-kept file, from a saved scan that `write` puts in `fabric.txt`."""
    accelerator = {"source": "nvidia-smi", "input": write("cliques.txt", site.cliques())}
    source = {"input": write("fabric.txt", site.capture()), "accelerator": accelerator}
    target = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    return {
        "sources": {"ib": {"provider": "infiniband", "params": source}},
        "targets": {"slurm": {"source": "ib", "engine": "slurm", "params": target}},
    }
