"""Finds the nodes that `explain` and `show` are asked about, and the map that applies to them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import replace

from pydantic import TypeAdapter

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored, terminal
from fabricmap.config import Config, Source
from fabricmap.discovery.asking import read_directly
from fabricmap.errors import BadInput
from fabricmap.graph.cable_faults import find_faults
from fabricmap.graph.hostlist import abbreviate, expand
from fabricmap.graph.join import join
from fabricmap.graph.model import nodes_named
from fabricmap.plugin.engine import HAND_PLACED, Workload
from fabricmap.records.schema import Question
from fabricmap.reports.archive import Archive, Map, NotFound, parse_moment
from fabricmap.requests.resolve import Request, resolve_source

_CLOCK_SKEW = 60
_FOLLOW_LABELS = ("kueue", "kai", "grove")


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
    parser.add_argument(
        "--target", metavar="NAME", help="the target whose map is used, if there are several"
    )
    stored.add_arguments(parser)
    options.add_source(parser)


def _discovered_map(args: Namespace, archive: Archive) -> Map:
    if args.job or args.pods or args.at or args.target:
        raise BadInput(
            "--job, --pods, --at and --target read the store, so they cannot be combined with "
            "--provider; give a host list"
        )
    return discover_map(args, archive)


def source_of_flags(args: Namespace, config: Config) -> tuple[str, Source]:
    params = options.with_flags({}, "provider", args)
    request = Request.parse({"provider": {"name": args.provider, "params": params}})
    return resolve_source(config, request)[:2]


def discover_map(args: Namespace, archive: Archive) -> Map:
    name, source = source_of_flags(args, archive.config)
    with terminal.progress("discovering"):
        graph = read_directly(archive.config, name, source, cables=True)
    if graph.cables:
        graph = replace(graph, faults=tuple(find_faults(graph.cables, graph)))
    return Map(graph, join(graph, None).matched)


def refuse_stray_flags(args: Namespace) -> None:
    if (args.input or args.set) and not args.provider:
        raise BadInput("--input and --set need --provider; without it, the store is read")
    if args.provider and args.remote:
        raise BadInput("--provider discovers from here, so it cannot be combined with --remote")


def find(args: Namespace, archive: Archive) -> tuple[Workload, Map]:
    if args.provider:
        found = _discovered_map(args, archive)
        return Workload(_known(args.nodes, found, set())), found
    kind = "job" if args.job else "pods" if args.pods else None
    target = choose_target(args, archive, f"--{kind}", [kind] if kind else [])
    workload = _workload(args, archive, target) if args.job or args.pods else None
    # Schedulers round a start down to the second.
    moment = workload.started + 1 if workload and workload.started else archive.now
    moment = parse_moment(args.at, archive.now) if args.at else min(moment, archive.now)
    if moment > archive.now + _CLOCK_SKEW:
        raise NotFound(f"{args.at[:60]!r} is in the future; it is {timestamp(archive.now)} now")
    found = archive.map_at(target, moment, or_first=not args.at)
    return workload or Workload(
        _known(args.nodes, found, set(why_unplaced(archive, target)))
    ), found


def why_unplaced(archive: Archive, target: str) -> dict[str, str]:
    """Return the reason for each of a target's nodes that has no place from the source now."""
    state = archive.records.state(target)
    by_hand = nodes_named(state.findings, HAND_PLACED)
    kept = state.guard.kept if state.guard else {}
    return (
        dict.fromkeys(kept, "the source has lost it, and the scheduler keeps its earlier place")
        | dict.fromkeys(by_hand, "only the adopted file places it")
        | state.unplaced
    )


def _known(hostlist: str | None, found: Map, unplaced: set[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(expand(hostlist or "")))
    if strangers := set(names) - found.places.keys() - unplaced:
        known = abbreviate(found.places.keys() | unplaced)
        raise NotFound(f"unknown node {abbreviate(strangers)}. Known: {known}")
    return names


def choose_target(args: Namespace, archive: Archive, what: str, kinds: Collection[str]) -> str:
    """Choose the one target whose scheduler has jobs or pods, as `kinds` asks.

    `what` is the flag or verb to name in an error.
    """
    names = archive.targets([args.target] if args.target else [])
    specs = {name: archive.target(name) for name in names}
    fitting = [
        n for n, t in specs.items() if not kinds or (t and t.engine_class.workloads in kinds)
    ]
    if source := getattr(args, "source", None):
        archive.source(source)  # refuses an unknown one
        if fitting and not (fitting := [n for n in fitting if archive.source_of(n) == source]):
            raise BadInput(f"source {source} feeds no such target")
    if not fitting:
        raise BadInput(
            f"{what} needs the configuration (-c) of a target whose scheduler can look that up. "
            f"Targets: {', '.join(names)}"
        )
    fitting = [name for name in fitting if archive.records.publications(name)] or fitting
    # Targets that follow a cluster's labels have the map of the one that writes them.
    labelling = [n for n in fitting if (spec := specs[n]) and spec.engine == "k8s"]
    followers = [n for n in fitting if (spec := specs[n]) and spec.engine in _FOLLOW_LABELS]
    if len(labelling) == 1 and len(followers) == len(fitting) - 1:
        return labelling[0]
    if len(fitting) > 1:
        raise BadInput(f"choose one with --target: {', '.join(fitting)}")
    return fitting[0]


def _workload(args: Namespace, archive: Archive, name: str) -> Workload:
    asked = Question(kind="workload", subject=(args.job or args.pods)[:1000])
    return TypeAdapter(Workload).validate_python(stored.ask(args, archive, name, asked))


def add_pool(parser: ArgumentParser, selects: str) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--partition", metavar="NAME", help="only this Slurm partition")
    which.add_argument("--selector", metavar="SELECTOR", help=selects)
    parser.add_argument(
        "--target", metavar="NAME", help="the target whose scheduler is asked, if there are several"
    )


def choose_pool(args: Namespace, archive: Archive, verb: str) -> tuple[str, str]:
    """Return the target, and the partition or selector, that the flags choose."""
    kinds = ["job"] if args.partition else ["pods"] if args.selector else ["job", "pods"]
    what = "--partition" if args.partition else "--selector" if args.selector else f"`{verb}`"
    return choose_target(args, archive, what, kinds), (args.partition or args.selector or "")[:1000]
