"""The nodes that `explain` and `show` are asked about, and the map that applies to them."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from fabricmap.cli import options, stored, terminal
from fabricmap.engines.base import Workload
from fabricmap.errors import BadInput, unknown
from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import abbreviate, expand
from fabricmap.graph.join import join
from fabricmap.pipeline.records import Publication
from fabricmap.pipeline.sources import read_directly
from fabricmap.pipeline.status import timestamp
from fabricmap.reports.archive import Archive, NotFound, parse_moment
from fabricmap.requests.resolve import Request, resolve_source

_CLOCK_SKEW = 60


@dataclass(frozen=True)
class Map:
    graph: Graph
    places: dict[str, Instance]  # by node name
    target: str = ""
    publication: Publication | None = None  # None: straight from a provider
    moment: float | None = None


def add_arguments(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("nodes", nargs="?", help="a host list, such as 'gpu[1-8]'")
    which.add_argument("--job", metavar="ID", help="a Slurm job")
    which.add_argument("--pods", metavar="[NAMESPACE:]SELECTOR", help="Kubernetes pods")
    parser.add_argument(
        "--at",
        metavar="TIME",
        help="use the map of this time, such as 2026-03-01T14:00 or 2h (default: the job's start)",
    )
    parser.add_argument("--target", metavar="NAME", help="whose map to use, if there are several")
    options.add_config(parser)
    options.add_source(parser)


def _discovered_map(args: Namespace, archive: Archive) -> Map:
    if args.job or args.pods or args.at or args.target:
        raise BadInput(
            "--job, --pods, --at and --target read the store, so they cannot be combined with "
            "--provider; give a host list"
        )
    params = options.with_flags({}, "provider", args)
    request = Request.parse({"provider": {"name": args.provider, "params": params}})
    name, source, _ = resolve_source(archive.config, request)
    with terminal.progress("discovering"):
        graph = read_directly(archive.config, name, source)
    return Map(graph, join(graph, None).matched)


def refuse_stray_flags(args: Namespace) -> None:
    if (args.input or args.set) and not args.provider:
        raise BadInput("--input and --set need --provider; without it, the store is read")


def find(args: Namespace, archive: Archive) -> tuple[Workload, Map]:
    if args.provider:
        found = _discovered_map(args, archive)
        return Workload(_known(args.nodes, found, set())), found
    target = _target(args, archive)
    workload = _workload(args, archive, target) if args.job or args.pods else None
    # Schedulers round a start down to the second.
    moment = workload.started + 1 if workload and workload.started else archive.now
    moment = parse_moment(args.at, archive.now) if args.at else min(moment, archive.now)
    if moment > archive.now + _CLOCK_SKEW:
        raise NotFound(f"{args.at[:60]!r} is in the future; it is {timestamp(archive.now)} now")
    publication = archive.publication(target, moment)
    if publication.version is None:
        raise NotFound(f"target {target} was unpublished at {timestamp(publication.at)}")
    graph = archive.records.graph_or_equal(publication.source, publication.version)
    places = {n: graph.by_id[id_] for n, id_ in publication.nodes.items() if id_ in graph.by_id}
    found = Map(graph, places, target, publication, moment)
    unplaced = set(archive.records.state(target).unplaced)
    return workload or Workload(_known(args.nodes, found, unplaced)), found


def _known(hostlist: str | None, found: Map, unplaced: set[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(expand(hostlist or "")))
    if strangers := set(names) - found.places.keys() - unplaced:
        known = abbreviate(found.places.keys() | unplaced)
        raise NotFound(f"unknown node {abbreviate(strangers)}. Known: {known}")
    return names


def _target(args: Namespace, archive: Archive) -> str:
    names = archive.targets([args.target] if args.target else [])
    kind = "job" if args.job else "pods" if args.pods else None
    specs = {name: archive.target(name) for name in names}
    fitting = [n for n, t in specs.items() if not kind or (t and t.engine_class.workloads == kind)]
    if source := getattr(args, "source", None):
        archive.source(source)  # refuses an unknown one
        if fitting and not (fitting := [n for n in fitting if archive.source_of(n) == source]):
            raise BadInput(f"source {source} feeds no such target")
    if not fitting:
        raise BadInput(
            f"--{kind} needs the configuration (-c) of a target whose scheduler can look that up. "
            f"Targets: {', '.join(names)}"
        )
    fitting = [name for name in fitting if archive.records.publications(name)] or fitting
    if len(fitting) > 1:
        raise BadInput(f"choose one with --target: {', '.join(fitting)}")
    return fitting[0]


def _workload(args: Namespace, archive: Archive, name: str) -> Workload:
    with stored.target_spec(archive, name) as target:
        if target is None:
            raise BadInput(unknown("target", name, archive.config.targets))
        engine = target.engine_class(target.settings, archive.config.context(name))
        return engine.find_workload(args.job or args.pods)
