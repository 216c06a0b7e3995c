"""`fabricmap apply`: the same steps as the functions, once, or a call to a deployed API."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fabricmap.cli import options, remote, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.foreground import discover_now, force_elsewhere, runtime_for, tend_now
from fabricmap.pipeline import overrides
from fabricmap.pipeline.records import target_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.requests.records import RequestedTarget
from fabricmap.requests.resolve import refuse_conflicts
from fabricmap.requests.submit import request_origin


def add_arguments(parser: ArgumentParser) -> None:
    options.add_work(parser)
    options.add_site(parser)
    options.add_json(parser)
    remote.add_arguments(parser)
    parser.add_argument(
        "--force",
        action="store_true",
        help="publish a change that the guard holds, and accept a scan that lacks most switches",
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
        targets = {name: each for name, each in work.targets.items() if each.source == source}
        with report.attempt(list(targets)):
            try:
                with terminal.progress(f"discovering {source}"):
                    report.warn_of(discover_now(runtime, source, args.force))
            except FabricmapError:
                tend_now(runtime, [name for name in targets if name in config.targets])
                raise
            for each in runtime.config.with_inputs([source]) if args.force else ():
                _force_scan_elsewhere(runtime, each, list(targets))
            terminal.tell_findings(runtime.records.head(source).findings)
            for name, target in targets.items():
                with report.attempt([name]):
                    if name not in config.targets:  # so that `rollback` and the rest can find it
                        spec = RequestedTarget(
                            asked=asked,
                            target=target,
                            folder=str(Path.cwd()),
                            origin=request_origin(runtime, target),
                        )
                        runtime.records.put(target_key(name, "spec"), spec)
                    if args.force:
                        here = target.run_on == runtime.site
                        overrides.address(
                            runtime.records, runtime.config, name, published_here=here
                        )
                        overrides.force(runtime.records, name, asked)
                    if target.run_on == runtime.site:
                        report.publish(runtime, name)
                    else:
                        report.note(
                            name, "published by its own site or function, not by this command"
                        )
    if config.notify:
        _notify(runtime, [name for name in work.targets if name in config.targets])
    return report.close()


def _notify(runtime: Runtime, targets: list[str]) -> None:
    """After every publication, so that a webhook that is down delays none."""
    from fabricmap.pipeline.notices import notify

    try:
        for name in targets:
            notify(runtime, name)
    except FabricmapError as error:
        terminal.tell(f"warning: {error}; the next run tries again")


def _force_scan_elsewhere(runtime: Runtime, name: str, targets: list[str]) -> None:
    source = runtime.config.sources[name]
    if source.run_on == runtime.site or not source.provider_class.cabled:
        return
    try:
        force_elsewhere(runtime, name, targets)
    except Permanent as error:  # a site may not write requests, but may force its own targets
        terminal.tell(
            f"warning: --force cannot reach source {name}, which is scanned elsewhere ({error}). "
            "To accept a partial scan, run `fabricmap apply --force` there, or with --remote"
        )
    else:
        terminal.tell(f"source {name} is scanned elsewhere; its next scan will be accepted")
