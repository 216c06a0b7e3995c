"""A Slurm map as a source: a topology.conf or topology.yaml, or `scontrol show topology`."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fabricmap.backends.controller.params import ControllerParams
from fabricmap.engines.slurm import (
    RELAXED,
    Script,
    SlurmParams,
    Topologies,
    Topology,
    flaw,
    is_reserved,
    nodes_below,
    parse_file,
    without_spacers,
)
from fabricmap.plugin import (
    MAX_TIERS,
    BadInput,
    Finding,
    Graph,
    Instance,
    Lines,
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
_LIKE_SHOWN = re.compile(r"^[ \t]*+\w++=\S++[ \t]++(?:Level|BlockIndex)=", re.MULTILINE)
_SHOWN = re.compile(
    r'(?P<unit>(?:SwitchName|BlockName|AggregatedBlock)=[^\s"]++)\s++(?:Level|BlockIndex)=\d++'
    r'(?P<settings>(?>(?:\s++\w++=[^\s"]*+)*))'
)
_OPEN_QUOTE = re.compile(r'^[^#"\n]*+(?>(?:"[^"\n]*+"[^#"\n]*+)*)"', re.MULTILINE)
_MOST_READS = 10  # the most times that one file may be included
_MOST_COMPARED = 10_000_000  # the most names to visit when choosing among parallel spines


class SlurmSourceParams(ProviderParams):
    topology: Annotated[str | list[str] | None, one_or_more(str)] = Field(
        None,
        description="Which of a topology.yaml's topologies to read. A list can give a tree and "
        "blocks together.",
    )
    controller: ControllerParams = Field(
        default_factory=ControllerParams,
        description="Without `input`: the controller whose loaded topology is read. The "
        "default is this machine's.",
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
    """Reads a Slurm topology. Switches become paths, and blocks become accelerator domains."""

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
        if _LIKE_SHOWN.search(text.content):
            text = _as_topology_conf(text)
        includes = _IncludedFiles(Path(self.params.input or "").expanduser().parent)
        is_yaml = bool(_YAML.search(text.content))
        checked = text if is_yaml else _without_open_quotes(text)
        topologies = parse_file(checked, yaml=is_yaml, includes=includes)
        if problem := flaw(topologies, RELAXED, (), site_wrote=True):
            raise text.fault(f"Slurm would not load it: {problem}")
        return self._graph(topologies, text.fault)

    def _graph(self, topologies: Topologies, fault: Fault) -> Graph:
        paths: dict[str, tuple[str, ...]] = {}
        domains: dict[str, str] = {}
        findings = []
        for topology in self._chosen(topologies, fault):
            above = _paths(without_spacers(topology), fault)
            units = defaultdict(list)
            for name, nodes in (
                *((switch.name, switch.nodes) for switch in topology.switches),
                *((block.name, block.nodes) for block in topology.blocks),
            ):
                for node in dict.fromkeys(nodes) if not is_reserved(name) else ():
                    units[node].append(name)
            if topology.blocks:
                domains = {node: names[0] for node, names in units.items()} | domains
            else:
                paths = {node: above[names[0]] for node, names in units.items()} | paths
            if twice := [node for node, names in units.items() if names[1:]]:
                problem = (
                    "these nodes are listed under more than one switch or block, and are kept in "
                    "the first"
                )
                advice = (
                    "Jobs are placed by that one. If it is the wrong one, correct the topology "
                    "that the source reads"
                )
                findings.append(Finding.about("two-places", problem, twice, advice))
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


def _without_open_quotes(conf: Text) -> Text:
    """Return the text, or raise BadInput for a stray quote, which would become part of a name."""
    if found := _OPEN_QUOTE.search(conf.content):
        raise conf.fault("a quote is not closed", conf.line_at(found.start()))
    return conf


def _as_topology_conf(shown: Text) -> Text:
    """Rewrite saved `scontrol show topology` as a topology.conf with the same line numbers."""
    lines = Lines(shown, "a whole line of `scontrol show topology`", f"#.*|{Lines.PROMPT}")
    rewritten = [""] * (shown.content.count("\n") + 1)
    for number, found in lines.matching(_SHOWN):
        settings = dict(word.partition("=")[::2] for word in found["settings"].split())
        key = "Switches" if "Switches" in settings else "Nodes"  # An upper switch shows both.
        members = "" if settings.get(key) in (None, "", "(null)") else f" {key}={settings[key]}"
        if not found["unit"].startswith("AggregatedBlock"):  # That only sums up other blocks.
            rewritten[number - 1] = found["unit"] + members
    lines.refuse_unread()
    return shown._replace(content="\n".join(rewritten))


def _paths(topology: Topology, fault: Fault) -> dict[str, tuple[str, ...]]:
    """Return the path from each switch to its root."""
    parents = _parents(topology, fault)
    paths = {}
    for switch in topology.switches:
        path = [switch.name]
        while path[-1] in parents:
            path.append(parents[path[-1]])
            if len(path) > MAX_TIERS:
                raise fault(f"the tiers above {switch.name} are over the limit of {MAX_TIERS}")
        paths[switch.name] = tuple(path)
    return paths


def _parents(topology: Topology, fault: Fault) -> dict[str, str]:
    """Return each switch's parent.

    Among several, such as parallel spines, the one with most nodes is chosen.
    """
    uppers = [
        switch for switch in topology.switches if switch.children and not is_reserved(switch.name)
    ]
    uses = Counter(child for upper in uppers for child in set(upper.children))
    rivals = {  # Spines with the same children have the same nodes, so one stands for them all.
        frozenset(upper.children): upper.name
        for upper in uppers
        if any(uses[child] > 1 for child in upper.children)
    }
    names = sum(len(switch.nodes) + len(switch.children) for switch in topology.switches)
    if len(rivals) * names > _MOST_COMPARED:
        raise fault(
            f"{len(rivals):,} switches share some of their children, and choosing each child's "
            f"parent is over the limit of {_MOST_COMPARED:,} steps; list each switch under one"
        )
    below = nodes_below(topology.switches, rivals.values())
    sizes = {children: len(set(below[name])) for children, name in rivals.items()}
    parents: dict[str, str] = {}
    for upper in sorted(uppers, key=lambda switch: -sizes.get(frozenset(switch.children), 0)):
        for child in upper.children:
            parents.setdefault(child, upper.name)
    return parents


class _IncludedFiles:
    """Finds an included file. A copy of /etc/slurm has them beside its topology.conf."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reads = Counter[Path]()

    def __call__(self, name: str) -> Text | None:
        paths = (self._folder / name, self._folder / Path(name).name)
        if not (path := next(filter(Path.is_file, paths), None)):
            return None
        self._reads[real := path.resolve()] += 1
        if self._reads[real] > _MOST_READS:
            raise BadInput(
                f"{path}: is included more often than the limit of {_MOST_READS} times; does a "
                "file include itself?"
            )
        return _without_open_quotes(read_text(str(path)))
