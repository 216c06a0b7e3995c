"""`fabricmap apply`: discovers and publishes once, or asks a deployed API to do so."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fabricmap.cli import options, remote, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.foreground import discover_now, publish_what_cannot_wait, runtime_for
from fabricmap.operations.overriding import force_latest_graph
from fabricmap.records import overrides
from fabricmap.records.origins import request_origin
from fabricmap.records.ownership import prepare_override
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import RequestedTarget
from fabricmap.records.store import target_key
from fabricmap.requests.resolve import Work, refuse_conflicts
from fabricmap.requests.submit import leave_request


def add_arguments(parser: ArgumentParser) -> None:
    options.add_work(parser)
    options.add_site(parser)
    options.add_json(parser)
    remote.add_arguments(parser)
    parser.add_argument(
        "--force",
        action="store_true",
        help="publish a held change, and accept a scan that lacks most switches. Nodes may lose "
        "their place and jobs may not start; `plan` says what would break",
    )


def run(args: Namespace) -> int:
    if args.remote:
        return remote.apply(args)
    config = options.config_of(args)
    work = options.work_of(args, config)
    refuse_conflicts(config, work)
    runtime = runtime_for(config, work, options.site_of(args, config))
    report, asked = Outcomes(args.json), runtime.clock()
    for source in work.sources:
        targets = [name for name, target in work.targets.items() if target.source == source]
        with report.attempt(targets):
            try:
                with terminal.progress(f"discovering {source}"):
                    report.warn_of(discover_now(runtime, source, args.force))
            except FabricmapError:
                configured = [name for name in targets if name in config.targets]
                publish_what_cannot_wait(runtime, configured)
                raise
            for scanned in runtime.config.with_inputs([source]) if args.force else ():
                _force_scan_elsewhere(runtime, scanned, targets)
            terminal.tell_findings(runtime.records.head(source).findings)
            for name in targets:
                with report.attempt([name]):
                    if name not in config.targets:
                        _remember_request(runtime, name, asked)
                    if args.force:
                        _force(runtime, name, asked)
                    report.publish(runtime, name)
    if config.notify:
        _notify(runtime, [name for name in work.targets if name in config.targets])
    return report.close()


def _remember_request(runtime: Runtime, name: str, asked: float) -> None:
    """Store a target that only the command line names, so that `rollback` can find it."""
    target = runtime.config.targets[name]
    origin = request_origin(runtime, target)
    request = RequestedTarget(asked=asked, target=target, folder=str(Path.cwd()), origin=origin)
    runtime.records.put(target_key(name, "spec"), request)


def _force(runtime: Runtime, name: str, asked: float) -> None:
    """Force the graph that was just discovered, or the next one that another site discovers."""
    config, target = runtime.config, runtime.config.targets[name]
    prepare_override(runtime, name, published_here=runtime.runs_here(target))
    if runtime.sources_here.keys() >= set(config.with_inputs([target.source])):
        force = force_latest_graph(runtime, target.source)
    else:
        force = overrides.Force.for_next_discovery(asked)
    overrides.force(runtime.records, name, force)


def _notify(runtime: Runtime, targets: list[str]) -> None:
    """Tell the webhook only after all publications, so that one that is down delays none."""
    from fabricmap.publishing.notices import notify

    try:
        for name in targets:
            notify(runtime, name)
    except FabricmapError as error:
        terminal.tell(f"warning: {error}; the next run tries again")


def _force_scan_elsewhere(runtime: Runtime, name: str, targets: list[str]) -> None:
    """Have the site that scans a source accept its next scan, as a request with force does."""
    source = runtime.config.sources[name]
    if runtime.runs_here(source) or not source.provider_class.cabled:
        return
    try:
        work = Work.configured(runtime.config, targets)
        leave_request(runtime, work, runtime.slot_after(runtime.clock()), force=True)
    except Permanent as error:  # a site may not write requests, but may force its own targets
        terminal.tell(
            f"warning: --force cannot reach source {name}, which is scanned elsewhere ({error}). "
            "To accept a partial scan, and drop the switches that it lacks from the map, run "
            "`fabricmap apply --force` there, or with --remote"
        )
    else:
        terminal.tell(f"source {name} is scanned elsewhere; its next scan will be accepted")
