"""Runs `rollback`, `unpublish` and `pause`: stores an override, and has it published."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from fabricmap.cli import options, remote, stored, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.errors import FabricmapError
from fabricmap.foreground import discover_now
from fabricmap.operations.overriding import OverrideRequest, store_overrides
from fabricmap.operations.summary import Summary
from fabricmap.records.runtime import Runtime
from fabricmap.reports.archive import Archive

_LEFT = "requested. Its publisher will apply it shortly; check with `fabricmap status`"


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    options.add_targets(parser)
    options.add_site(parser)
    options.add_json(parser)
    parser.add_argument(
        "--release", action="store_true", help="undo this, and follow the source again"
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="make a held change, although jobs may be placed badly or not start; run without it "
        "first, to see what would break",
    )


def carry_out(args: Namespace, verb: str, details: dict[str, str | None]) -> int:
    flags = {"targets": args.target, "release": args.release, "force": args.force}
    request = OverrideRequest.parse({"verb": verb, **flags, **details})
    archive, report = stored.archive_of(args), Outcomes(args.json)
    if request.release:
        _discover_before_release(args, archive, request)
    (_remotely if args.remote else _from_here)(args, archive, request, report)
    return report.close()


def _discover_before_release(args: Namespace, archive: Archive, request: OverrideRequest) -> None:
    """Ask the sources again, or the release would publish what they showed before their repair."""
    config, names = archive.config, archive.targets(request.targets)
    configured = {name: config.targets[name] for name in names if name in config.targets}
    if args.remote:
        with _warning_of_failure():
            if configured:
                remote.generate(args.remote)
        return
    runtime = stored.runtime_of(args, archive)
    ours = (target for name, target in configured.items() if _is_ours(args, archive, name, runtime))
    for source in sorted({target.source for target in ours}):
        with _warning_of_failure(), terminal.progress(f"discovering {source}"):
            discover_now(runtime, source)


@contextmanager
def _warning_of_failure() -> Iterator[None]:
    try:
        yield
    except FabricmapError as error:
        terminal.tell(f"warning: {error}. The release goes ahead with the last stored graph")


def _remotely(
    args: Namespace, archive: Archive, request: OverrideRequest, report: Outcomes
) -> None:
    accepted = remote.document(
        args.remote, "/v1/overrides", {}, request.model_dump(exclude_none=True)
    )
    for note in accepted["notes"]:
        terminal.tell(note)
    for name, id_ in accepted["questions"].items():
        with report.attempt([name]):
            report.published(
                name, Summary.model_validate(remote.await_answer(args.remote, name, id_))
            )


def _from_here(
    args: Namespace, archive: Archive, request: OverrideRequest, report: Outcomes
) -> None:
    """Store the override, and carry it out at once where this command is the publisher."""
    runtime = stored.runtime_of(args, archive)
    names, notes = store_overrides(
        runtime, request, lambda name: _is_ours(args, archive, name, runtime)
    )
    for note in notes:
        terminal.tell(note)
    for name in names:
        with report.attempt([name]):
            if not _is_ours(args, archive, name, runtime):
                report.note(name, _LEFT)
                continue
            with stored.running(runtime, archive, name) as with_target:
                report.publish(with_target, name)


def _is_ours(args: Namespace, archive: Archive, name: str, runtime: Runtime) -> bool:
    if target := archive.config.targets.get(name):
        deployed = runtime.site is None and "://" in (options.config_location(args) or "")
        return runtime.runs_here(target) and not deployed
    spec = archive.records.requested_target(name)
    local = "://" not in archive.config.store_url
    return spec is not None and runtime.runs_here(spec.target) and (local or bool(spec.folder))
