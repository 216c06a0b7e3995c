"""What `rollback`, `unpublish` and `pause` share: an order, then its publisher's turn."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, remote, stored, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.pipeline.records import target_key
from fabricmap.reports.archive import Archive
from fabricmap.reports.orders import Order, give
from fabricmap.reports.outcome import Summary
from fabricmap.requests.records import RequestedTarget

_LEFT = "requested. Its publisher will apply it shortly; check with `fabricmap status`"


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    options.add_targets(parser)
    options.add_site(parser)
    options.add_json(parser)
    parser.add_argument(
        "--release", action="store_true", help="undo this, and follow the source again"
    )
    parser.add_argument("--force", action="store_true", help="go ahead with a change that is held")


def carry_out(args: Namespace, verb: str, details: dict[str, str | None]) -> int:
    flags = {"targets": args.target, "release": args.release, "force": args.force}
    order = Order.parse({"verb": verb, **flags, **details})
    archive, report = stored.archive_of(args), Outcomes(args.json)
    (_remotely if args.remote else _from_here)(args, archive, order, report)
    return report.close()


def _remotely(args: Namespace, archive: Archive, order: Order, report: Outcomes) -> None:
    accepted = remote.document(
        args.remote, "/v1/overrides", {}, order.model_dump(exclude_none=True)
    )
    for note in accepted["notes"]:
        terminal.tell(note)
    for name, id_ in accepted["questions"].items():
        with report.attempt([name]):
            report.published(
                name, Summary.model_validate(remote.await_answer(args.remote, name, id_))
            )


def _from_here(args: Namespace, archive: Archive, order: Order, report: Outcomes) -> None:
    """At once where this command is the target's publisher."""
    runtime = stored.runtime_of(args, archive)
    names, notes = give(runtime, order, lambda name: _is_ours(args, archive, name, runtime.site))
    for note in notes:
        terminal.tell(note)
    for name in names:
        with report.attempt([name]):
            if not _is_ours(args, archive, name, runtime.site):
                report.note(name, _LEFT)
                continue
            with stored.running(runtime, archive, name) as with_target:
                report.publish(with_target, name)


def _is_ours(args: Namespace, archive: Archive, name: str, site: str | None) -> bool:
    if target := archive.config.targets.get(name):
        deployed = site is None and "://" in (options.config_location(args) or "")
        return target.run_on == site and not deployed
    spec = archive.records.read(target_key(name, "spec"), RequestedTarget)
    local = "://" not in archive.config.store_url
    return spec is not None and spec.target.run_on == site and (local or bool(spec.folder))
