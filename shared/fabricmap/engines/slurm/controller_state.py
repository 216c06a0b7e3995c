"""Interprets a controller's report: who owns the topology file, and whether Slurm reads it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fabricmap.engines.slurm.adoption import as_kept_by_site
from fabricmap.engines.slurm.conf_syntax import SlurmConf, included_names, read_slurm_conf
from fabricmap.engines.slurm.controller import Report
from fabricmap.engines.slurm.handover import carried_over, is_stand_in, with_renamed
from fabricmap.engines.slurm.memory import Memory, as_text
from fabricmap.engines.slurm.node_topology import Overrides, broken_overrides, read_overrides
from fabricmap.engines.slurm.ownership import PLACEHOLDER, Owner, has_content, owner_of
from fabricmap.engines.slurm.params import LayoutParams
from fabricmap.engines.slurm.reading import host_names, parse_file, read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.site_file import SiteFile
from fabricmap.engines.slurm.topology import (
    BLOCK,
    CONF_NAME,
    NO_TOPOLOGY,
    TREE,
    Topologies,
    Topology,
)
from fabricmap.plugin import BadInput, Text
from fabricmap.plugin.hosts import compress


@dataclass(frozen=True)
class ControllerState:
    report: Report
    yaml: bool  # whether our file is a topology.yaml
    params: LayoutParams | None = None  # of a target that writes the file
    path: str = ""
    owned: Mapping[str, Any] = field(default_factory=dict)
    time: float = 0

    @cached_property
    def file(self) -> SiteFile:
        report = self.report
        found = as_text(report.content or b"")
        owner: Owner = "other" if report.is_link else owner_of(found)
        conf = self.without_yaml if found.startswith(PLACEHOLDER) else None
        if conf and is_stand_in(found, conf.written):
            owner = "nobody"
        return SiteFile(
            found=found,
            found_owner=owner,
            yaml=self.yaml,
            stored=Memory.recall(self.owned, self.path),
            read=self._read,
            original=None if report.adopted is None else as_text(report.adopted),
            machines={node.name: node.instance_id for node in report.nodes if node.instance_id},
            now=self.time,
        )

    @property
    def text(self) -> str:
        return self.file.text

    @property
    def owner(self) -> Owner:
        return self.file.owner

    @property
    def written(self) -> Topologies:
        return self.file.topologies

    @property
    def can_recreate_file(self) -> bool:
        """Return whether the file is lost, and Slurm could still load its last text."""
        return self.file.is_lost and not self.refusal(self.written, site_wrote=True)

    @property
    def original_topologies(self) -> Topologies:
        """Return what the file that was adopted holds, or nothing if that cannot be told.

        What it includes is known only while the present file includes the same.
        """
        original = self.file.original or ""
        if self.yaml or included_names(original) in ([], included_names(self.text)):
            with suppress(BadInput):
                return self._read(Text(self.path, original))
        return {}

    def _read(self, text: Text) -> Topologies:
        """Read a version of the file. What it includes is taken from what Slurm has loaded."""
        names = [] if self.yaml else included_names(text.content)
        if not names:
            return parse_file(text, yaml=self.yaml)
        if missing := self.report.missing_includes.get("file"):
            raise text.fault(f"it includes {missing}, which is missing")
        own = _own_lines(text)
        loaded = self.loaded.get(CONF_NAME)
        if self.unread or not loaded or not (loaded.switches or loaded.sizes or own.sizes):
            raise text.fault(
                f"it includes {names[0]}, and Slurm does not show all that it took from there; "
                "put the included lines in place of each `Include`"
            )
        # What this version has dropped from the file itself did not come from an include.
        dropped = set[str]()
        for version in (self.file.text, self.file.memory.text):
            with suppress(BadInput):
                dropped |= _own_lines(text._replace(content=version)).units - own.units
        switches = {s.name: s for s in (*loaded.switches, *own.switches) if s.name not in dropped}
        blocks = {b.name: b for b in (*loaded.blocks, *own.blocks) if b.name not in dropped}
        whole = Topology(
            switches=list(switches.values()),
            blocks=list(blocks.values()),
            sizes=own.sizes or loaded.sizes,
        )
        return {CONF_NAME: whole}

    @cached_property
    def previous(self) -> Topologies:
        """Return the names and places in use: the file's, or if it is lost, what Slurm has
        loaded."""
        if not self.params:
            return self.written
        specs = self.params.topologies.items()
        members = {name: self.members.get(spec.partition or "", ()) for name, spec in specs}
        if carried := carried_over(self._in_other_file(), self.params, members):
            return carried
        is_blank = self.owner == "nobody" and has_content(self.text)
        if self.written or self.yaml or self.unread or is_blank:
            return with_renamed(self.file.in_use, self.params, members)
        shown = {name: _as_shown(topology) for name, topology in self.loaded.items()}
        is_sites = self.owner == "other" or owner_of(self.file.original or "") == "other"
        return as_kept_by_site(shown) if is_sites else shown

    @property
    def chosen_sizes(self) -> set[tuple[int, ...]]:
        """Return the block sizes of Topograph's file, or of the copy saved at adoption."""
        if self.params and BLOCK not in self.params.plugins().values():
            return set()
        adopted = read_file(self.file.original or "", yaml=self.yaml)
        theirs = self.written if self.owner == "topograph" else {}
        return {topology.sizes for topology in (*adopted.values(), *theirs.values())}

    def _in_other_file(self) -> Topologies:
        """Return the topology in use from the other file, if our file is about to take its place.

        The other file is topology.conf for a topology.yaml, and the reverse.
        """
        report, conf = self.report, self.without_yaml
        if self.yaml and conf and self.owner == "nobody" and conf.written and not conf.unread:
            return conf.written
        if self.yaml:
            taking_over = report.role == "topology.yaml" and not report.has_yaml
        else:
            hidden = report.role == "topology.conf" and report.has_yaml
            taking_over = hidden and (report.has_our_yaml or not self.written)
        shown = report.loaded.get("", Topology())
        if not (taking_over and shown.units - {NO_TOPOLOGY}):
            return {}
        # Slurm does not show who chose each place. A map that began as the site's own stays marked
        # as adopted.
        is_sites = any(topology.adopted for topology in self.written.values())
        # A node that our own map lacks is new, and was not left out by the site.
        by_hand = dict.fromkeys(shown.places, "") if is_sites and report.has_our_yaml else None
        return {CONF_NAME: replace(_as_shown(shown), adopted=is_sites, hand_placed=by_hand)}

    @cached_property
    def without_yaml(self) -> "ControllerState | None":
        """Return the state if our topology.yaml were gone, or None if our file is another."""
        report = self.report
        if report.role != "topology.yaml":
            return None
        uncovered = replace(
            report,
            role="topology.conf",
            has_yaml=False,
            is_link=False,
            content=report.conf,
            adopted=None,
            loaded={} if report.has_yaml else report.loaded,
        )
        path = str(Path(self.path).parent / "topology.conf")
        return ControllerState(uncovered, False, path=path, owned=self.owned, time=self.time)

    @property
    def would_hide_sites_conf(self) -> bool:
        """Return whether a first topology.yaml would hide a topology.conf that is not ours."""
        conf = self.without_yaml
        if conf is None or self.report.has_yaml or conf.report.content is None:
            return False
        if conf.report.content:
            return conf.owner == "other" and not (conf.unread or conf.file.memory.is_adopted)
        # Of a file that we cannot read, we know only that Slurm has loaded it.
        return bool(self.report.loaded.get("", Topology()).units - {NO_TOPOLOGY})

    @cached_property
    def topology_of_partition(self) -> list[tuple[str, str]]:
        """List each partition that names a topology, in the running Slurm or in slurm.conf."""
        on_disk = self.slurm_conf.partitions
        return [
            (partition, name)
            for partition, keys in (*self.report.partitions.items(), *on_disk.items())
            if (name := keys.get("Topology") or keys.get("topology"))
        ]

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
        """Return the nodes of each partition."""
        partitions = self.report.partitions.items()
        return {name: frozenset(host_names(keys.get("Nodes"))) for name, keys in partitions}

    @cached_property
    def slurm_conf(self) -> SlurmConf:
        return read_slurm_conf(self.report.slurm_conf)

    @cached_property
    def overrides(self) -> Overrides:
        return read_overrides(self.report)

    @property
    def has_staged_edits(self) -> bool:
        """Return whether slurm.conf or an include differs from what slurmctld has loaded."""
        return self.report.settings.get("HASH_VAL") == "Different"

    @property
    def selects_linearly(self) -> bool:
        return self.report.settings.get("SelectType") == "select/linear"

    @cached_property
    def unread(self) -> str:
        """Return why Slurm would not read our file, or ""."""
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

    @property
    def wrong_form(self) -> str:
        """Return why the target's settings do not fit the file's name or this Slurm, or ""."""
        report = self.report
        if report.role == "topology.conf" and self.yaml:
            return "`topologies` go in topology.yaml; change topologyConfigPath"
        if report.role == "topology.yaml" and not self.yaml:
            return "topology.yaml needs `topologies`; give them, or change topologyConfigPath"
        if self.yaml and report.version < RELAXED:
            return "`topologies` need Slurm 25.05 or later"
        return ""

    def refusal(self, topologies: Topologies, *, site_wrote: bool = False) -> str:
        """Return why these topologies must not be written, or ""."""
        report = self.report
        if self.wrong_form:
            return self.wrong_form
        if problem := flaw(topologies, report.version, self.known, site_wrote=site_wrote):
            return problem
        if self.unread:
            return ""
        if not self.yaml and (plugin := topologies[CONF_NAME].plugin) != report.plugin:
            return f"it is for {plugin}, but slurm.conf has TopologyPlugin={report.plugin}"
        for partition, name in self.topology_of_partition:
            if name not in topologies:
                return f"partition {partition} uses topology {name}, which is not in `topologies`"
        return broken_overrides(topologies, self.overrides)

    def how_to_be_read(self, plugin: str) -> str:
        """Return the remedy for `unread`. `plugin` is the one that our topology.conf needs."""
        report = self.report
        if not report.role:
            name = "topology.yaml" if self.yaml else "topology.conf"
            return f"set `topologyConfigPath: {report.folder}/{name}`"
        if report.role == "topology.yaml":
            return "upgrade Slurm, or publish a topology.conf"
        if report.has_yaml and report.version >= RELAXED:
            return f"publish `topologies` to it, or {self._how_to_leave_yaml(plugin)}"
        select = " and `SelectType=select/cons_tres`" if self.selects_linearly else ""
        return f"set `TopologyPlugin={plugin}`{select} there, and restart slurmctld"

    def _how_to_leave_yaml(self, plugin: str) -> str:
        """Return the steps for removing topology.yaml, which done alone would stop slurmctld."""
        named = {
            f"`Topology={name}` off partition {partition}"
            for partition, name in self.topology_of_partition
            if name != CONF_NAME
        }
        steps = [f"take {' and '.join(sorted(named))} in slurm.conf"] if named else []
        if self.report.plugin != plugin:
            steps.append(f"set `TopologyPlugin={plugin}` in slurm.conf")
        if nodes := {
            n for key, nodes in self.overrides.items() if key.topology != CONF_NAME for n in nodes
        }:
            steps.append(f"run `scontrol update NodeName={compress(nodes)} Topology=`")
        yaml = f"{self.report.folder}/topology.yaml"
        steps.append(f"run `mv {yaml} {yaml}.old` and `fabricmap apply`")
        return ", then ".join(steps)


def _own_lines(text: Text) -> Topology:
    """Return what a topology.conf says itself, without the files that it includes."""
    topologies = parse_file(text, yaml=False, includes=lambda name: Text(name, ""))
    return topologies.get(CONF_NAME, Topology())


def _as_shown(topology: Topology) -> Topology:
    """Mark a loaded topology as padded by the site, if an empty block has a name unlike ours.

    Slurm shows no comments, so only the name can tell.
    """
    if all(block.nodes or re.fullmatch("block[0-9]+", block.name) for block in topology.blocks):
        return topology
    return replace(topology, keeps_positions=True)
