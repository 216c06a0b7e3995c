"""A Slurm map as a source: a topology.conf or topology.yaml, or what Slurm has loaded."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fabricmap.backends.controller.params import ControllerParams
from fabricmap.engines.slurm import (
    COMMON_ROOT,
    NO_TOPOLOGY,
    RELAXED,
    Script,
    SlurmParams,
    Topologies,
    Topology,
    flaw,
    nodes_below,
    parse_file,
)
from fabricmap.plugin import (
    Finding,
    Graph,
    Instance,
    Need,
    Needs,
    Permanent,
    Provider,
    ProviderParams,
    Scope,
    Text,
    read_text,
    unknown,
)
from fabricmap.plugin.listings import Fault, one_or_more, values_of

_YAML = re.compile(r"^(?:---|[ \t]*-\s+\w+:)", re.MULTILINE)
_FILLERS = (COMMON_ROOT, NO_TOPOLOGY)


class SlurmSourceParams(ProviderParams):
    topology: Annotated[str | list[str] | None, one_or_more(str)] = Field(
        None,
        description="Which of a topology.yaml's topologies to read. A list can give a tree and "
        "blocks together.",
    )
    controller: ControllerParams = Field(
        default_factory=ControllerParams,
        description="Without `input`: whose loaded topology to read; by default this machine's.",
    )
    topology_config_path: Annotated[str, Need.READ] = Field(
        "/etc/slurm/topology.conf",
        pattern=r"^/[^\x00-\x1f]*$",
        description="Without `input`: the controller's file. Give its topology.yaml if it has one.",
    )

    def needs(self) -> Needs:
        if self.input:
            yield Need.READ, self.input
        else:
            yield from super().needs()

    def reads_back(self, destination: str) -> bool:
        return not self.input and destination.startswith(f"file {self.controller.identity}:")


class SlurmProvider(Provider[SlurmSourceParams]):
    """Switches become paths, and blocks become accelerator domains."""

    Params = SlurmSourceParams
    input_is_kept = True

    def discover(self, scope: Scope) -> Graph:
        params = SlurmParams.model_construct(
            controller=self.params.controller, topology_config_path=self.params.topology_config_path
        )
        loaded = Script(params, self.context).observe().loaded
        named = {name: topology for name, topology in loaded.items() if name}
        where = f"Slurm controller {self.params.controller.identity}"
        return self._graph(named or loaded, lambda problem: Permanent(f"{where}: {problem}"))

    def parse(self, text: Text) -> Graph:
        includes = partial(_included, Path(self.params.input or "").expanduser().parent)
        topologies = parse_file(text, yaml=bool(_YAML.search(text.content)), includes=includes)
        if problem := flaw(topologies, RELAXED, (), site_wrote=True):
            raise text.fault(f"Slurm would not load it: {problem}")
        return self._graph(topologies, text.fault)

    def _graph(self, topologies: Topologies, fault: Fault) -> Graph:
        paths: dict[str, tuple[str, ...]] = {}
        domains: dict[str, str] = {}
        findings = []
        for topology in self._chosen(topologies, fault):
            above = _paths(topology)
            units = defaultdict(list)
            for name, nodes in (
                *((switch.name, switch.nodes) for switch in topology.switches),
                *((block.name, block.nodes) for block in topology.blocks),
            ):
                for node in dict.fromkeys(nodes) if name not in _FILLERS else ():
                    units[node].append(name)
            if topology.blocks:
                domains = {node: names[0] for node, names in units.items()} | domains
            else:
                paths = {node: above[names[0]] for node, names in units.items()} | paths
            if twice := [node for node, names in units.items() if names[1:]]:
                problem = "listed in more than one place, and kept in the first"
                findings.append(Finding.about("two-places", problem, twice))
        if not (paths or domains):
            raise fault("its topology gives no node a switch or a block")
        graph = Graph.of(
            (Instance(n, "", paths.get(n, ()), domains.get(n, "")) for n in {*paths, *domains}),
            findings,
        )
        absence = "the Slurm topology that the source reads does not list it"
        return replace(graph, legend=replace(graph.legend, absence=absence))

    def _chosen(self, topologies: Topologies, fault: Fault) -> list[Topology]:
        if not self.params.topology:
            useful = [topology for topology in topologies.values() if topology.units]
            if len(useful) > 1:
                names = ", ".join(topology.name for topology in useful)
                raise fault(
                    f"has several topologies; choose with the parameter `topology`: {names}"
                )
            return useful
        for name in values_of(self.params.topology):
            if name not in topologies:
                raise fault(unknown("topology", name, filter(None, topologies)))
        return [topologies[name] for name in values_of(self.params.topology)]


def _paths(topology: Topology) -> dict[str, tuple[str, ...]]:
    """Of a switch's several parents, such as parallel spines, the one with most nodes counts."""
    uppers = [
        switch for switch in topology.switches if switch.children and switch.name not in _FILLERS
    ]
    below = nodes_below(topology.switches, (switch.name for switch in uppers))
    parents: dict[str, str] = {}
    for upper in sorted(uppers, key=lambda switch: -len(set(below[switch.name]))):
        for child in upper.children:
            parents.setdefault(child, upper.name)
    paths = {}
    for switch in topology.switches:
        path = [switch.name]
        while path[-1] in parents:
            path.append(parents[path[-1]])
        paths[switch.name] = tuple(path)
    return paths


def _included(folder: Path, name: str) -> Text | None:
    """A copy of /etc/slurm has its included files beside it."""
    found = (path for path in (folder / name, folder / Path(name).name) if path.is_file())
    return next((read_text(str(path)) for path in found), None)
