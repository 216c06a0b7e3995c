"""What a controller's report means: whose file it is, and whether Slurm reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from fabricmap.engines.slurm.controller import Report
from fabricmap.engines.slurm.overrides import Overrides, broken_overrides, read_overrides
from fabricmap.engines.slurm.ownership import PLACEHOLDER, Keeper, keeper_of
from fabricmap.engines.slurm.reading import host_names, read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.slurm_conf import SlurmConf, read_slurm_conf
from fabricmap.engines.slurm.topology import BLOCK, CONF_NAME, TREE, Topologies


@dataclass(frozen=True)
class Situation:
    report: Report
    yaml: bool  # whether our file is a topology.yaml

    @cached_property
    def text(self) -> str:
        return (self.report.content or b"").decode(errors="replace")

    @cached_property
    def keeper(self) -> Keeper:
        return "other" if self.report.is_link else keeper_of(self.text)

    @cached_property
    def written(self) -> Topologies:
        return {} if self.keeper == "nobody" else read_file(self.text, yaml=self.yaml)

    @cached_property
    def previous(self) -> Topologies:
        """The names and places in use: the file's, or if that is lost, what Slurm still has."""
        if self.written or self.yaml or self.unread or self.text.startswith(PLACEHOLDER):
            return self.written
        return self.loaded

    @cached_property
    def loaded(self) -> Topologies:
        shown = self.report.loaded
        if self.yaml:
            return {name: topology for name, topology in shown.items() if name}
        return {CONF_NAME: shown[""]} if "" in shown else {}

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(node.name for node in self.report.nodes)

    @cached_property
    def running(self) -> frozenset[str]:
        return frozenset(node.name for node in self.report.nodes if node.running)

    @cached_property
    def members(self) -> Mapping[str, frozenset[str]]:
        """The nodes of each partition."""
        partitions = self.report.partitions.items()
        return {name: frozenset(host_names(keys.get("Nodes"))) for name, keys in partitions}

    @cached_property
    def slurm_conf(self) -> SlurmConf | None:
        """None from the first release's script, which does not report it."""
        return read_slurm_conf(self.report.slurm_conf) if self.report.revision > 1 else None

    @cached_property
    def overrides(self) -> Overrides:
        return read_overrides(self.report)

    @property
    def selects_linearly(self) -> bool:
        return self.report.settings.get("SelectType") == "select/linear"

    @cached_property
    def unread(self) -> str:
        """Why Slurm would not read our file, or ""."""
        report = self.report
        if not report.role:
            return f"Slurm reads only topology.yaml or topology.conf in {report.folder}"
        if report.role == "topology.yaml":
            return "Slurm reads it only from 25.05 on" if report.version < RELAXED else ""
        if report.has_yaml and report.version >= RELAXED:
            return f"{report.folder}/topology.yaml exists, so Slurm ignores topology.conf"
        if report.plugin not in (TREE, BLOCK):
            return "slurm.conf sets TopologyPlugin to neither topology/tree nor topology/block"
        return ""

    def refusal(self, topologies: Topologies) -> str:
        """Why these must not be written, or ""."""
        report = self.report
        if report.role == "topology.conf" and self.yaml:
            return "`topologies` go in topology.yaml; change topologyConfigPath"
        if report.role == "topology.yaml" and not self.yaml:
            return "topology.yaml needs `topologies`; give them, or change topologyConfigPath"
        if self.yaml and report.version < RELAXED:
            return "`topologies` need Slurm 25.05 or later"
        if problem := flaw(topologies, report.version, self.known):
            return problem
        if self.unread:
            return ""
        if not self.yaml and (plugin := topologies[CONF_NAME].plugin) != report.plugin:
            return f"it is for {plugin}, but slurm.conf has TopologyPlugin={report.plugin}"
        on_disk = self.slurm_conf.partitions if self.slurm_conf else {}
        for partition, keys in (*report.partitions.items(), *on_disk.items()):
            if (name := keys.get("Topology") or keys.get("topology")) and name not in topologies:
                return f"partition {partition} uses topology {name}, which is not in `topologies`"
        return broken_overrides(topologies, self.overrides)

    def how_to_be_read(self, plugin: str) -> str:
        """What mends `unread`. `plugin` is the one that a topology.conf of ours needs."""
        report = self.report
        if not report.role:
            name = "topology.yaml" if self.yaml else "topology.conf"
            return f"set `topologyConfigPath: {report.folder}/{name}`"
        if report.role == "topology.yaml":
            return "upgrade Slurm, or publish a topology.conf"
        if report.has_yaml and report.version >= RELAXED:
            return "remove topology.yaml, or publish `topologies` to it"
        select = " and `SelectType=select/cons_tres`" if self.selects_linearly else ""
        return f"set `TopologyPlugin={plugin}`{select} there, and restart slurmctld"
