"""Checks each link of the chain from a source to a placed job. It changes no scheduler."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from fabricmap import logs
from fabricmap.backends.clock import timestamp
from fabricmap.backends.clouds import CLOUD_NAMES
from fabricmap.config import Target
from fabricmap.config.model import Guard
from fabricmap.discovery.grace import ARRIVAL_SECONDS, BLANK, MISSING
from fabricmap.discovery.preview import SourcePreview, preview_source
from fabricmap.errors import FabricmapError
from fabricmap.graph import Graph, Instance
from fabricmap.graph.diff import place_of
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import Node, join
from fabricmap.graph.model import HELD_BACK
from fabricmap.inputs.durations import format_duration
from fabricmap.operations.first_refresh import Examination, examination_key
from fabricmap.plugin.engine import RELOAD, Check, count_changes
from fabricmap.publishing.gaps import find_gaps
from fabricmap.publishing.preview import preview_target
from fabricmap.publishing.reconcile import Assessment
from fabricmap.publishing.result import PublishResult
from fabricmap.publishing.status import Status, status_of
from fabricmap.records.instance_events import read_events
from fabricmap.records.runtime import Runtime

_CHECK_SOURCE = "correct the source's `params` and `credentials`, or grant what is denied"
_RELEASE = "follow the source again with `fabricmap rollback --release`"


def examine(runtime: Runtime, name: str, node: str = "") -> list[Check]:
    """Check each link of a target's chain. With a `node`, add what is known of that node."""
    target, checks = runtime.config.targets[name], list[Check]()
    try:
        source = _source(runtime, target.source, checks)
        checks += _instance_events(runtime, target.source)
    except FabricmapError as error:
        failed = Check("source", "fail", str(error), _CHECK_SOURCE)
        return [*checks, failed, Check.unknown("join", "the later links need the source's graph")]
    if not target.destination:
        return [*checks, Check.unknown("published", "this target only returns its text")]
    if not runtime.runs_here(target):
        remedy = f"run it with --site {target.run_on} there" if target.run_on else "use --remote"
        return [*checks, Check.unknown("access", "the target runs elsewhere", remedy)]
    try:
        checks += _at_the_scheduler(
            runtime, preview_target(runtime, name, source), source.graph, node
        )
    except FabricmapError as error:
        remedy = "correct the target's `params`, or grant what is denied"
        checks.append(Check("access", "fail", str(error), remedy))
    return checks


def store_examination(runtime: Runtime, name: str) -> None:
    """Examine a target for the first refresh, which reads the result from the store."""
    if name not in runtime.targets_here:
        return
    began, records, source = runtime.clock(), runtime.records, runtime.config.targets[name].source
    try:
        graph = records.current_graph(source, records.head(source))
        is_empty = graph is not None and not graph.has_topology
        found = Examination(at=began, checks=examine(runtime, name), is_fleet_empty=is_empty)
    except Exception as caught:
        found = Examination(at=began, checks=[Check("access", "fail", str(logs.expected(caught)))])
    records.put(examination_key(name), found)


def _instance_events(runtime: Runtime, source: str) -> Iterator[Check]:
    """Say when a cloud's functions last got an instance event, and warn if one was missed."""
    # A site may not read this record, and only a cloud's functions write it.
    events = None if runtime.site else read_events(runtime)
    sources = runtime.config.sources
    in_a_cloud = [
        name
        for name in runtime.config.with_inputs([source])
        if sources[name].provider in CLOUD_NAMES
    ]
    if events is None or not in_a_cloud:
        return
    if last := events.last_event_at:
        age = format_duration(runtime.clock() - last)
        message = f"the last instance event arrived at {timestamp(last)}, {age} ago"
    else:
        message = "no instance event has arrived yet"
    for name in in_a_cloud:
        for before, after in pairwise(runtime.records.head(name).history[-2:]):
            # New instances need no explaining for a while after an event, since a cloud may list
            # them late, or after a deployment, whose configuration may cover more.
            explained_until = max(last, events.deployed_at) + ARRIVAL_SECONDS
            if after.instances > before.instances and after.previous_attempt_at > explained_until:
                problem = (
                    f"{message}, but {name} listed new instances at {timestamp(after.at)}. "
                    "Without events, a new node waits for the schedule to get its place"
                )
                remedy = "check the event rule, and forward the events of other accounts or regions"
                yield Check("events", "warn", problem, remedy)
                return
    yield Check("events", "ok", message)


def _source(runtime: Runtime, name: str, checks: list[Check]) -> SourcePreview:
    """Check the source. One that this process cannot ask is judged by its last discovery."""
    config = runtime.config
    for source_name in config.with_inputs([name]):
        is_remote = not runtime.runs_in_this_process(config.sources[source_name])
        failure = (
            is_remote
            and not config.sources[source_name].inputs
            and runtime.records.head(source_name).failure
        )
        if failure:
            message = f"the last discovery of {source_name} failed: {failure.message}"
            checks.append(Check("source", "fail", message, _CHECK_SOURCE))
    preview = preview_source(runtime, name)
    graph = preview.graph
    placed = sum(bool(instance.path or instance.domain) for instance in graph.instances)
    what = "hosts it found" if config.sources[name].provider_class.cabled else "instances it lists"
    listed = f"{name} has a place for {placed:,} of the {len(graph.instances):,} {what}"
    if not checks:
        checks.append(
            Check("source", "ok", listed)
            if placed
            else Check("source", "warn", listed, config.sources[name].advice_on_missing_nodes)
        )
    checks += (Check("source", "warn", finding.message) for finding in graph.findings[:5])
    if affected := {node for fault in graph.faults for node in fault.nodes}:
        message = f"cable faults affect {abbreviate(affected)}"
        checks.append(Check("source", "warn", message, "`fabricmap cables` lists them"))
    return preview


def _at_the_scheduler(
    runtime: Runtime, planned: PublishResult, graph: Graph, node: str
) -> Iterator[Check]:
    name, target, assessment = planned.view.name, planned.view.target, planned.assessment
    status = status_of(runtime.config, runtime.records, name, runtime.clock())
    if assessment is None or status.suspended:
        yield Check(
            "published", "fail", "the target is suspended", "run `fabricmap unpublish --release`"
        )
        return
    engine, owned = runtime.config.open_engine(name, target), planned.view.state.owned
    own = list(engine.diagnose(assessment.output, replace(engine.observe(owned), owned=owned)))
    denied = [check for check in own if check.link == "access"]
    yield from denied or [Check("access", "ok", f"reached {target.destination}")]
    advice = runtime.config.sources[target.source].advice_on_missing_nodes
    if assessment.has_scheduler:
        yield _join(graph, assessment, target, runtime.config.guard, advice)
    yield from _published(assessment, status)
    yield from (check for check in own if check.link != "access")
    if node:
        yield from _story(graph, assessment, node, advice, is_pinned=status.pinned is not None)


def _join(
    graph: Graph, assessment: Assessment, target: Target, bounds: Guard, advice: str
) -> Check:
    placed, unplaced = assessment.output.placed, assessment.unplaced
    running = [node.name for node in assessment.nodes if node.running]
    gaps = find_gaps(graph, assessment, target.ignored, bounds).nodes
    held_back = {node for node in running if unplaced.get(node) == HELD_BACK}
    if gaps := [node for node in gaps if node not in held_back]:
        message = f"the source has no place for these running GPU nodes: {abbreviate(gaps)}"
        return Check(
            "join", "fail", message, f"{advice}. If they need no place, add them to `ignore`"
        )
    if running and not placed and graph.has_topology:
        theirs = abbreviate(map(graph.node_name, graph.instances), 100)
        message = (
            f"no node is placed: the scheduler has {abbreviate(running, 100)}, the source {theirs}"
        )
        return Check("join", "fail", message, advice)
    message = f"{len(placed):,} of {len(assessment.nodes):,} nodes have a place from the source"
    if held_back:
        message += f", but a rollback holds back the places of {abbreviate(held_back)}"
        return Check("join", "warn", message, _RELEASE)
    without_gpus = unplaced.keys() & _nodes_without_gpus(assessment)
    if lacking := (unplaced.keys() & running) - without_gpus:
        remedy = "`--node NAME` tells why; add those that need none to the target's `ignore`"
        return Check("join", "warn", f"{message}, but not {abbreviate(lacking)}", remedy)
    if without_gpus:
        message += f". Nodes without GPUs need none ({len(without_gpus):,} here)"
    return Check("join", "ok", message)


def _nodes_without_gpus(assessment: Assessment) -> set[str]:
    """Return the nodes without GPUs. If no node shows any, the two kinds cannot be told apart."""
    names = {node.name for node in assessment.nodes if not node.gpu_type}
    return names if len(names) < len(assessment.nodes) else set()


def _published(assessment: Assessment, status: Status) -> Iterator[Check]:
    changes, causes = assessment.plan.changes, status.causes
    if assessment.hold:
        reason = assessment.hold_reason
        problem, _, remedy = reason.rpartition("; " if "; " in reason else ". ")
        message = ". ".join(filter(None, (problem or remedy, assessment.hold_effect)))
        yield Check("published", "fail", f"held: {message}", remedy)
    elif changes and changes[0].kind != RELOAD:
        message = f"{count_changes(changes).total():,} changes are not published"
        how = "remove `observeOnly`" if status.observe_only else "run `fabricmap apply`"
        remedy = f"`fabricmap plan` lists them; to publish them, {how}"
        error = f": {status.error}" if status.error else ""
        yield Check("published", "warn" if status.paused else "fail", message + error, remedy)
    elif assessment.plan.unused and not assessment.output.text:
        yield Check("published", "fail", *assessment.plan.unused.split(". ", 1))
    else:
        origin = "the source" if status.pinned is None else f"graph {status.pinned}"
        yield Check("published", "ok", f"the scheduler has what {origin} says")
    for state in causes.keys() & {"pinned", "paused"}:
        yield Check("published", "warn", f"the target is {state}: {causes[state]}")
    if status.stale and status.observed_at:
        yield Check("schedule", "fail", *status.stale_cause.split("; ", 1))


def _story(
    graph: Graph, assessment: Assessment, name: str, advice: str, *, is_pinned: bool
) -> Iterator[Check]:
    known = next((node for node in assessment.nodes if node.name == name), None)
    instance = assessment.output.placed.get(name) or join(graph, [known or Node(name)]).matched.get(
        name
    )
    if assessment.has_scheduler and known is None:
        remedy = (
            "check its spelling, and that it is in slurm.conf or matches the target's "
            "`nodeSelector`"
        )
        yield Check(
            "node",
            "fail",
            f"{name} is not among the nodes that this target reads from its scheduler",
            remedy,
        )
    if instance and (instance.path or instance.domain):
        yield _origin(graph, name, instance, is_pinned and name in assessment.output.placed)
    if why := assessment.output.unplaced.get(name):
        if why == HELD_BACK:
            yield Check("node", "fail", f"{name} has no place, because of a rollback", _RELEASE)
        elif name in assessment.ignored:
            yield Check("node", "ok", f"{name} has no place, and is in the target's `ignore`")
        elif name in _nodes_without_gpus(assessment):
            yield Check("node", "ok", f"{name} has no GPUs, so it needs no place, and has none")
        else:
            yield Check("node", "fail", f"{name} has no place, because {why}", advice)
    for change in assessment.plan.changes:
        if change.name == name:
            now, due = (place or "no place" for place in (change.before, change.after))
            message = f"the scheduler has {name} at {now}, not {due}"
            yield Check("node", "fail", message, "run `fabricmap apply`")
    aliases = {name, *((instance.id, *instance.names) if instance else ())}
    for finding in (*graph.findings, *assessment.output.findings, *assessment.plan.findings):
        if not aliases.isdisjoint(finding.nodes):
            yield Check("node", "warn", finding.message)
    for fault in graph.faults:
        if not aliases.isdisjoint(fault.nodes):
            yield Check("node", "warn", f"{fault.kind}: {fault.message}", "have the cable checked")


def _origin(graph: Graph, name: str, instance: Instance, is_pinned: bool) -> Check:
    """Say what a node's place is, and where it comes from."""
    place = f"{place_of(instance, graph.readable)} (instance {instance.id})"
    if is_pinned:
        return Check("node", "ok", f"a rollback keeps {name} at {place}")
    if override := graph.legend.overrides.get(instance.id):
        return Check("node", "ok", f"`place` puts {name} {override}: {place}")
    source = graph.legend.sources.get(instance.id, "")
    if any(
        finding.kind in (MISSING, BLANK)
        and finding.message.startswith(source and f"{source}: ")  # as a merge marks its findings
        and not {name, instance.id, *instance.names}.isdisjoint(finding.nodes)
        for finding in graph.findings
    ):
        return Check("node", "warn", f"{name} only keeps the place that it last had: {place}")
    return Check("node", "ok", f"{source or 'the source'} has {name} at {place}")
