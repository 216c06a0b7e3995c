"""Lays a scheduler's nodes out in Slurm's topologies. The `slinky` engine uses it too."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter

from fabricmap.engines.slurm.adoption import left_as_adopted, listed_by_site_alone
from fabricmap.engines.slurm.alignment import straddling
from fabricmap.engines.slurm.blocks import (
    Positions,
    Row,
    Style,
    build_blocks,
    counts_of,
    fabric_positions,
    paths_of,
)
from fabricmap.engines.slurm.depths import with_spacers, without_spacers
from fabricmap.engines.slurm.names import is_plain, name_after_nodes, name_switches
from fabricmap.engines.slurm.ownership import all_alike
from fabricmap.engines.slurm.params import LayoutParams, Shape, TopologyParams
from fabricmap.engines.slurm.roots import RootRules, root_findings, with_roots
from fabricmap.engines.slurm.site_tree import (
    mend_fabrics,
    paths_given_by_name,
    unknown_switch_findings,
    with_named_paths,
)
from fabricmap.engines.slurm.sizes import smallest_refused_job
from fabricmap.engines.slurm.topology import (
    BLOCK,
    CONF_NAME,
    FLAT,
    TREE,
    Place,
    Topologies,
    Topology,
    is_common_root,
)
from fabricmap.engines.slurm.tree import build_tree
from fabricmap.plugin import (
    HAND_PLACED,
    PARTLY_PLACED,
    BadInput,
    Finding,
    Graph,
    Instance,
    Join,
    unknown,
)
from fabricmap.plugin.hosts import expand

NO_SWITCH = "the source knows no switch for it"
NO_DOMAIN = "it has no accelerator domain"
POWERED_DOWN = "it is powered down"
BAD_NAME = "its name has a character that Slurm cannot carry"


@dataclass(frozen=True)
class Site:
    """What the layout needs to know of a scheduler. All names are Slurm's."""

    nodes: Join
    previous: Topologies = field(default_factory=dict)
    loaded: Topologies = field(default_factory=dict)  # as Slurm shows them, with "" for the default
    held: Collection[str] = frozenset()  # nodes that keep their place, whatever the graph says
    absent: Collection[str] = frozenset()  # nodes that keep their place if the graph has none
    powered_down: bool = False
    partitions: Mapping[str, Collection[str]] | None = None  # None: there is no Slurm to ask
    topology_of: Mapping[str, str] = field(default_factory=dict)  # of partitions that name one
    read_original: Callable[[], Topologies] = dict  # the file as it was adopted
    selected: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by topology name
    full_blocks: bool = False
    installed: bool = False  # text that is only returned keeps Topograph's sizes and names
    chosen_sizes: Collection[tuple[int, ...]] = ()  # by somebody else, in a file that we took over
    machines: Mapping[str, str] = field(default_factory=dict)  # the scheduler's instance ids
    sourced: Collection[str] = frozenset()  # placed by the source since the file was adopted
    nodes_name_roots: bool = False  # in their `Topology=`, so Slurm cannot start if one goes
    fixed_roots: bool = False  # somebody else writes the file, so we can add no root to it
    forbidden: str = ""  # characters that a switch's or block's name may not have


class Layout:
    """The topologies, and what became of each node."""

    def __init__(self, graph: Graph, params: LayoutParams, site: Site) -> None:
        self._graph, self._params, self._site = graph, params, site
        self.placed: dict[str, Instance] = {}
        self.unplaced: dict[str, str] = {}
        self.findings: list[Finding] = []
        self.topologies = self._named() if params.topologies else self._cluster_wide()

    def _cluster_wide(self) -> Topologies:
        plugin = self._params.plugin or TREE
        nodes = [*self._site.nodes.matched, *self._site.nodes.unmatched]
        topology, self.unplaced = self._build(CONF_NAME, plugin, self._params, nodes)
        if topology.plugin == FLAT:
            if plugin == BLOCK and nodes and self._may_go_without_blocks():
                return all_alike(BLOCK, nodes)
            lack = "an accelerator domain" if plugin == BLOCK and nodes else "a place"
            raise BadInput(f"no node has {lack}, and Slurm cannot load an empty {plugin} file")
        return {CONF_NAME: topology}

    def _may_go_without_blocks(self) -> bool:
        """Allow an empty block list if no node has a place, or if the old file had blocks.

        In the second case the guard judges the loss. A source that has switches and never had a
        domain is more likely to be set up wrongly.
        """
        site = self._site
        had_blocks = site.previous.get(CONF_NAME, Topology()).plugin == BLOCK
        none_placed = not any(instance.path for instance in site.nodes.matched.values())
        return site.partitions is not None and (had_blocks or none_placed)

    def _named(self) -> Topologies:
        topologies, left_out = {}, {}
        for name, spec in sorted(self._params.topologies.items()):
            topology = Topology(name)
            if spec.plugin != FLAT:
                members = self._members(name, spec)
                topology, left_out[name] = self._build(name, spec.plugin, spec, members)
            topologies[name] = replace(topology, default=spec.cluster_default)
        for name, reasons in left_out.items():
            self.unplaced |= {node: why for node, why in reasons.items() if node not in self.placed}
            if partly := reasons.keys() & self.placed.keys():
                problem = f"these nodes have a place in another topology, but no place in {name}"
                advice = (
                    f"A partition that uses {name} does not place jobs on them by topology. "
                    "`fabricmap doctor --node NAME` shows what the source knows of a node"
                )
                self.findings.append(Finding.about(PARTLY_PLACED, problem, partly, advice))
        return topologies

    def _members(self, name: str, spec: TopologyParams) -> list[str]:
        site = self._site
        wanted: Collection[str]
        if name in site.selected:
            wanted = site.selected[name]
        elif spec.nodes is not None:
            wanted = expand(",".join(spec.nodes))
        elif spec.has_all_nodes():
            wanted = [*site.nodes.matched, *site.nodes.unmatched]
        elif site.partitions is None or not spec.partition:
            raise BadInput(
                f"topologies.{name}: only the scheduler knows its nodes, and `render` asks none; "
                "give nodes, or use `plan`"
            )
        elif spec.partition in site.partitions:
            wanted = sorted(site.partitions[spec.partition])
        else:
            problem = unknown("partition", spec.partition, site.partitions)
            raise BadInput(f"topologies.{name}: {problem}")
        unknown_nodes = set(wanted).difference(site.nodes.matched, site.nodes.unmatched)
        if unknown_nodes:
            problem = f"topology {name} skips these names, which are not known nodes"
            advice = (
                "Jobs on its other nodes are not affected. Correct or remove the names in its "
                "`nodes`"
            )
            self.findings.append(Finding.about("unknown-node", problem, unknown_nodes, advice))
        return [node for node in dict.fromkeys(wanted) if node not in unknown_nodes]

    def _build(
        self, name: str, plugin: str, shape: Shape, nodes: list[str]
    ) -> tuple[Topology, dict[str, str]]:
        """Return one topology, and the reason for each node that has no place in it.

        A topology that would be empty is flat.
        """
        site = self._site
        previous = site.previous.get(name)
        if previous is None or previous.plugin != plugin or previous.is_one_filler_block:
            previous = Topology(name)
        as_written, previous = previous, without_spacers(previous)
        by_leaf = plugin == BLOCK and shape.blocks_from == "leaf"
        live, lost = self._sort_out(nodes, plugin, by_leaf)
        unit_of = attrgetter("domain" if plugin == BLOCK and not by_leaf else "path")
        if len(previous.units) == 1 and len(set(map(unit_of, live.values()))) > 1:
            previous = replace(previous, adopted=False)  # a flat file has nothing to keep
            shares = Counter(unit_of(live[node]) for node in previous.places if node in live)
            if 0 < 2 * max(shares.values(), default=0) <= shares.total():
                previous = replace(previous, sizes=())  # they were for a block of all nodes
        by_hand = left_as_adopted(previous, lost.keys() - site.sourced, site.machines)
        beyond = listed_by_site_alone(previous, nodes)
        staying = [*site.held, *by_hand, *beyond, *(node for node in lost if node in site.absent)]
        kept = {node: previous.places[node] for node in staying if previous.has_place(node)}
        for node in kept:
            live.pop(node, None)
            lost.pop(node, None)
        self.placed |= live
        if not (live or kept) and (plugin == BLOCK or self._params.topologies):
            return Topology(name), lost
        if unsourced := [node for node in by_hand if node in kept]:
            problem = (
                "the source has never placed these nodes, so they keep their places in your file"
            )
            advice = "Jobs are placed on them as your file says"
            self.findings.append(Finding.about(HAND_PLACED, problem, unsourced, advice))
        if plugin == BLOCK:
            topology = self._blocks(previous, shape, live, kept)
        else:
            # A running node that the site left out of its file stays out.
            left_out = (by_hand.keys() - previous.places.keys()).difference(site.absent)
            nowhere = [n for n, why in lost.items() if why != BAD_NAME and n not in left_out]
            topology = self._evened(self._tree(previous, live, kept, nowhere), as_written)
        return replace(topology, adopted=previous.adopted, hand_placed=by_hand | beyond), lost

    def _tree(
        self,
        previous: Topology,
        live: Mapping[str, Instance],
        kept: Mapping[str, Place],
        nowhere: Collection[str],
    ) -> Topology:
        graph, site, setting = self._graph, self._site, self._params.switch_names
        display = {} if self._params.topologies else graph.switch_names
        if setting == "readable" or (setting is None and site.installed):
            display = graph.readable
        rules, by_name = self._root_rules(previous.name), paths_given_by_name(graph, live)
        if previous.adopted:
            switches, findings = mend_fabrics(
                with_named_paths(previous, by_name),
                {node: instance for node, instance in live.items() if node not in by_name},
                {*kept, *by_name},
                display,
                site.forbidden,
                may_join=bool(rules.common_root),
            )
            self.findings += findings
        else:
            names = name_switches(graph.parents, display, previous.switches, site.forbidden)
            switches = build_tree(graph, names, live, kept, previous)
        tree = Topology(
            previous.name, switches=with_roots(switches, nowhere, live, previous, rules)
        )
        self.findings += root_findings(
            tree, rules, site.absent, lambda: site.read_original().get(previous.name)
        )
        self.findings += unknown_switch_findings(tree, by_name, rules.partitions)
        return tree

    def _evened(self, tree: Topology, previous: Topology) -> Topology:
        """Add spacers, but not to text that is only returned and has just the source's switches."""
        if self._params.even_depth:
            return with_spacers(tree)
        if self._site.installed or any(map(is_common_root, tree.units)):
            partitions, loaded = self._root_rules(tree.name).partitions, self._site.loaded
            in_force = loaded.get(tree.name) or loaded.get("")
            return with_spacers(tree, previous, partitions.values(), in_force)
        return tree

    def _root_rules(self, name: str) -> RootRules:
        """Gather the rules for one tree. Where partitions are not known, all nodes count as one."""
        site = self._site
        partitions = {
            partition: frozenset(nodes)
            for partition, nodes in (site.partitions or {}).items()
            if site.topology_of.get(partition, name) == name
        }
        if not partitions:
            partitions = {"": frozenset((*site.nodes.matched, *site.nodes.unmatched))}
        return RootRules(
            partitions,
            self._params.common_root,
            starts_flat=site.installed or site.powered_down,
            nodes_name_roots=site.nodes_name_roots,
            may_add_roots=not site.fixed_roots,
        )

    def _sort_out(
        self, nodes: list[str], plugin: str, by_leaf: bool
    ) -> tuple[dict[str, Instance], dict[str, str]]:
        """Return the nodes that the graph can place, and the reason for each other node."""
        matched, unmatched = self._site.nodes.matched, self._site.nodes.unmatched
        tree, all_plain = plugin == TREE or by_leaf, is_plain("".join(nodes)) and all(nodes)
        everyone = all_plain and not unmatched and len(nodes) == len(matched)
        if everyone and all(map(attrgetter("path" if tree else "domain"), matched.values())):
            return dict(matched), {}
        live, lost = {}, {}
        for node in nodes:
            instance = matched.get(node)
            if not (all_plain or (node and is_plain(node))):
                lost[node] = BAD_NAME
            elif instance and (instance.path if tree else instance.domain):
                live[node] = instance
            elif instance:
                lost[node] = self._graph.why_unplaced(instance, NO_SWITCH if tree else NO_DOMAIN)
            elif self._site.powered_down and node in self._site.absent:
                lost[node] = POWERED_DOWN
            else:
                lost[node] = unmatched[node]
        return live, lost

    def _blocks(
        self, previous: Topology, shape: Shape, live: dict[str, Instance], kept: Collection[str]
    ) -> Topology:
        site = self._site
        if shape.blocks_from == "leaf":
            live = {
                n: instance._replace(domain=instance.path[0], subdomain="")
                for n, instance in live.items()
            }
            positions = fabric_positions(live.values())
        else:
            positions = self._positions
        style = Style(
            bool(self._params.topologies),
            site.full_blocks,
            site.forbidden,
            site.installed,
            site.installed and not previous.adopted and previous.sizes not in site.chosen_sizes,
            shape.align_blocks,
        )
        row = build_blocks(live, kept, previous, shape.block_sizes, positions, style)
        blocks = row.blocks
        if rule := shape.block_name:
            blocks, findings = name_after_nodes(
                blocks, rule.node_name_regexp, rule.format, style.forbidden, previous
            )
            self.findings += findings
        if previous.keeps_positions and not (row.keeps_positions or shape.align_blocks):
            message = (
                f"topology {previous.name} loses the padding (the empty blocks) of the adopted "
                f"file, which was made for blocks of {previous.sizes[0]}. A job that needs "
                "several blocks may therefore get a different combination of them than before. To "
                f"keep the padding, set `blockSizes: {list(previous.sizes)}`"
            )
            self.findings.append(Finding("padding-lost", message))
        topology = Topology(
            previous.name, blocks=blocks, sizes=row.sizes, keeps_positions=row.keeps_positions
        )
        if previous.adopted and not (previous.sizes or shape.block_sizes or shape.align_blocks):
            return replace(topology, sizes=())  # the site leaves them to Slurm
        self.findings += _about_sizes(previous.name, row, shape.align_blocks)
        self.findings += straddling(topology, paths_of(positions), self._graph.readable)
        return topology

    @cached_property
    def _positions(self) -> Positions:
        return fabric_positions(self._site.nodes.matched.values())


def _about_sizes(name: str, row: Row, padded: bool) -> list[Finding]:
    sizes, inferred, problems = row.sizes, row.inferred, []
    if inferred and (inferred[0], inferred[-1]) > (sizes[0], sizes[-1]):
        problems.append(
            f"keeps its block sizes {list(sizes)}, and jobs are still placed by those, though the "
            f"domains now suggest others. To change them, set `blockSizes: {list(inferred)}`"
        )
    if (problems or padded) and (job := smallest_refused_job(counts_of(row.blocks), sizes)):
        problems.append(
            f"has block sizes with which Slurm will refuse a job of {job:,} nodes, unless the job "
            "uses --segment"
        )
    return [Finding("block-sizes", f"topology {name} {problem}") for problem in problems]
