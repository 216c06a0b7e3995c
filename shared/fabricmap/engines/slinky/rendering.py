"""Renders the topology file and the Node annotations from the graph and the cluster's state."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from fabricmap.engines.slinky.configmap import manifest
from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.state import SlinkyState
from fabricmap.engines.slinky.workers import SPEC_ANNOTATION
from fabricmap.engines.slurm.depths import without_spacers
from fabricmap.engines.slurm.handover import carried_over, with_renamed
from fabricmap.engines.slurm.layout import Layout, Site
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.topology import (
    BLOCK,
    TREE,
    Block,
    Place,
    Switch,
    Topologies,
    Topology,
    is_common_root,
    is_filler,
    is_reserved,
    is_spacer,
)
from fabricmap.plugin import BadInput, Finding, Graph, Instance, Join, Output, join


def spec_of(topologies: Topologies, nodes: Iterable[str]) -> str:
    """Return the annotation for the Slurm nodes of one machine, or "" if they have no place.

    An example is `fabric:core:spine:leaf,nvlink:block1`.
    """
    places = {
        name: place
        for node in sorted(nodes)
        for name, topology in topologies.items()
        if (place := topology.places.get(node)) and not is_filler(place[-1])
    }
    return ",".join(":".join((name, *places[name][::-1])) for name in sorted(places))


def places_in(spec: str | None) -> dict[str, Place]:
    """Parse an annotation into the node's place in each topology, by topology name."""
    items = (item.strip().split(":") for item in (spec or "").split(","))
    return {name: tuple(path[::-1]) for name, *path in items if path and all(path)}


def lacks_unit(file: Topologies, spec: str) -> bool:
    """Return whether Slurm would refuse an annotation, because the file lacks its root or block.

    Slurm creates the lower switches that an annotation names, but no root or block.
    """
    return any(
        name not in file or place[-1] not in file[name].units
        for name, place in places_in(spec).items()
    )


def skeleton(topology: Topology, in_use: Topology) -> Topology:
    """Return only a topology's top switches or blocks, without their members.

    Such a file changes far less often than the members do.
    """
    parents = {child: switch.name for switch in topology.switches for child in switch.children}
    # Nodes may still name a former root, and Slurm cannot start without it.
    tops = set() if in_use.places else {name for name in in_use.units if not is_reserved(name)}
    joined = (s.children for s in without_spacers(topology).switches if is_common_root(s.name))
    # Slurm moves no switch that exists, so a new spacer above a real one needs a reconfigure.
    spacers = {
        parent for child, parent in parents.items() if is_spacer(parent) and not is_reserved(child)
    }
    children = defaultdict(set)
    for name in tops.intersection(chain.from_iterable(joined)) | spacers:
        while name in parents:
            children[parents[name]].add(name)
            name = parents[name]
    below = set[str]().union(*children.values())
    kept = [
        Switch(switch.name, sorted(children.get(switch.name, ())), label=switch.label)
        for switch in topology.switches
        if switch.name in below or switch.name not in parents
    ]
    return replace(
        topology,
        switches=[switch for switch in kept if not is_filler(switch.name)] or kept,
        blocks=[block._replace(nodes=()) for block in topology.blocks],
    )


def filled(
    file: Topology, plugin: str, places: Mapping[str, Place], labels: Mapping[str, str]
) -> Topology:
    """Return the topology that Slurm builds from a skeleton and the nodes' annotations.

    `labels` has each switch's id by its name.
    """
    nodes_of = defaultdict(list)
    for node, place in places.items():
        nodes_of[place[0]].append(node)
    if plugin == BLOCK and not file.switches:
        blocks = [block._replace(nodes=nodes_of.pop(block.name, ())) for block in file.blocks]
        return replace(file, blocks=blocks + [Block(*pair) for pair in sorted(nodes_of.items())])
    if plugin != TREE or file.blocks:
        return file
    parents = dict(pair for place in sorted(set(places.values())) for pair in pairwise(place))
    children = defaultdict(list)
    for child, parent in parents.items():
        children[parent].append(child)
    ids = {**labels, **{switch.name: switch.label for switch in file.switches if switch.label}}
    names = sorted({*file.units, *nodes_of, *children})
    switches = [Switch(name, children[name], nodes_of[name], ids.get(name, "")) for name in names]
    return replace(file, switches=switches)


NO_POD = "its slurmd pod is gone"
_OUR_YAML = ("fabricmap", "topology.yaml")


@dataclass(frozen=True, kw_only=True)
class SlinkyOutput(Output):
    topologies: Topologies  # with every node
    file: Topologies  # as the ConfigMap should have them
    previous: Topologies
    specs: Mapping[str, str]  # by Kubernetes Node


def render(graph: Graph, params: SlinkyParams, state: SlinkyState) -> SlinkyOutput:
    previous = _previous(graph, params, state)
    findings = []
    if state.nameless:
        problem = "these pods have no host name, so their Slurm node names are not known"
        advice = (
            "They get no place, so jobs are not placed on them by topology. Give each the label "
            "`slurm.node.name`"
        )
        findings.append(Finding.about("unnamed-pod", problem, state.nameless, advice))
    if state.nodes is not None and not state.workers:
        problem = (
            f"namespace {params.namespace} has no ready pod that matches "
            f"{params.pod_selector.text} on a selected node"
        )
        if not state.written:
            raise BadInput(f"{problem}; check namespace, podSelector and nodeSelector")
        advice = "If slurmd pods are running, check namespace, podSelector and nodeSelector"
        findings.append(Finding("no-pods", f"{problem}, so the topology stays as it is. {advice}"))
        output = SlinkyOutput(
            text="", topologies=previous, file=state.written, previous=previous, specs={}
        )
    else:
        layout = Layout(graph, params, _site(graph, params, state, previous))
        findings += layout.findings
        file = layout.topologies
        if params.config_update_mode == "skeleton-only":
            file = {
                name: skeleton(topology, state.written.get(name, Topology()))
                for name, topology in file.items()
            }
        output = SlinkyOutput(
            text="",
            placed=layout.placed,
            unplaced=layout.unplaced,
            topologies=layout.topologies,
            file=state.file.with_others(file, params) if state.file else file,
            previous=previous,
            specs={},
        )
    specs = _specs(output, state) if params.use_dynamic_nodes else {}
    # Show the annotations as comments only, since applying a Node manifest would create a Node that
    # is gone.
    shown = "".join(f"# Node {host}: {SPEC_ANNOTATION}={specs[host]}\n" for host in sorted(specs))
    text = "" if params.config_update_mode == "none" else manifest(params, output.file, state)
    return replace(output, text=text + shown, specs=specs, findings=tuple(findings))


def _site(graph: Graph, params: SlinkyParams, state: SlinkyState, previous: Topologies) -> Site:
    forbidden = ":" if params.use_dynamic_nodes else ""  # it separates an annotation's path
    if state.nodes is None:
        return Site(join(graph, None), forbidden=forbidden)
    selected = {}
    for name, spec in params.topologies.items():
        partition = (state.partitions or {}).get(spec.partition_to_ask() or "")
        if spec.pod_selector.text:
            members = [node for node, pod in state.workers.items() if name in pod.topologies]
        elif partition is not None:
            members = list(partition)
        else:
            continue
        before = previous.get(name, Topology())
        selected[name] = members + [node for node in state.missing if node in before.places]
    return Site(
        _join(graph, params, state, previous),
        previous=previous,
        held=state.held,
        absent=state.missing.keys(),
        # not None, since a Slurm exists even if it was not asked
        partitions=state.partitions or {},
        selected=selected,
        read_original=lambda: _taken_over(params, state),
        nodes_name_roots=params.use_dynamic_nodes,
        fixed_roots=params.config_update_mode == "none",
        forbidden=forbidden,
        installed=params.config_update_mode != "none",
        chosen_sizes={topology.sizes for topology in _taken_over(params, state).values()},
        machines={node.name: node.instance_id for node in state.nodes},
    )


def _taken_over(params: SlinkyParams, state: SlinkyState) -> Topologies:
    if state.owner == "topograph":
        return state.written
    return read_file(state.owned.get("adopted") or "", yaml=bool(params.topologies))


def _join(graph: Graph, params: SlinkyParams, state: SlinkyState, previous: Topologies) -> Join:
    """Match Slurm's nodes to instances through their Kubernetes Nodes.

    A pod's name says nothing about the machine that it runs on.
    """
    host_of = {name: worker.host for name, worker in state.workers.items()}
    if graph.requested:
        requested = {id_: host_of.get(name, name) for id_, name in graph.requested.items()}
        graph = replace(graph, requested=requested)
    machines = join(graph, [state.hosts[host].node for host in sorted(set(host_of.values()))])
    nodes = Join()
    for name, host in host_of.items():
        instance = machines.matched.get(host)
        if domain := state.hosts[host].domain:
            instance = (instance or Instance(host))._replace(domain=domain, subdomain="")
        if instance:
            nodes.matched[name] = instance
        else:
            nodes.unmatched[name] = machines.unmatched[host]
    for name in state.missing:
        if any(name in topology.places for topology in previous.values()):
            nodes.unmatched[name] = NO_POD
    label = params.accelerator_domain_source_label
    has_domain = any(instance.domain for instance in nodes.matched.values())
    if label and params.plugin == BLOCK and graph.has_topology and not (has_domain or previous):
        raise BadInput(f"no node with a slurmd pod has the label {label}, so there is no block")
    return nodes


def _previous(graph: Graph, params: SlinkyParams, state: SlinkyState) -> Topologies:
    """Return the topologies in use, under the target's names for them.

    They come from our key, or from the other topology file if our key is taking its place.
    """
    owner, other = state.owner, state.other
    if params.config_update_mode == "none":
        return with_annotated_nodes(state.written, graph, params, state)
    file = state.file.in_use if state.file else {}
    members = {
        name: [node for node, pod in state.workers.items() if name in pod.topologies]
        if spec.pod_selector.text
        else (state.partitions or {}).get(spec.partition or "", ())
        for name, spec in params.topologies.items()
    }
    follows = False
    if other and other.written and (owner == "nobody" or (other.owner, other.key) == _OUR_YAML):
        file, follows = other.written, True
    file = with_annotated_nodes(file, graph, params, state)
    return (carried_over if follows else with_renamed)(file, params, members)


def with_annotated_nodes(
    written: Topologies, graph: Graph, params: SlinkyParams, state: SlinkyState
) -> Topologies:
    """Fill in the nodes of each topology that lists none, from the Nodes' annotations."""
    if not params.use_dynamic_nodes:
        return written
    labels = {name: id_ for id_, name in graph.switch_names.items() if not params.topologies}
    labels |= state.owned.get("labels", {})
    specs = {name: places_in(state.hosts[host].spec) for name, host in state.host_of.items()}
    previous = dict(written)
    plugins = {name: topology.plugin for name, topology in written.items()} | params.plugins()
    for name, plugin in plugins.items():
        file = previous.get(name, Topology(name))
        places = {node: spec[name] for node, spec in specs.items() if name in spec}
        if places and not file.places:
            previous[name] = filled(file, plugin, places, labels)
    return previous


def _specs(output: SlinkyOutput, state: SlinkyState) -> dict[str, str]:
    host_of = state.host_of if state.nodes is not None else {name: name for name in output.placed}
    nodes_on = defaultdict(list)
    for name, host in host_of.items():
        nodes_on[host].append(name)
    specs = {}
    for host, nodes in nodes_on.items():
        present = [node for node in nodes if node not in state.missing]
        if spec := spec_of(output.topologies, present or nodes):
            specs[host] = spec
    return specs
