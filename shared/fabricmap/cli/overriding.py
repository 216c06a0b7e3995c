"""What `rollback` and `unpublish` share: an override in the store, then its publisher's turn."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fabricmap.cli import options, stored, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.errors import BadInput
from fabricmap.foreground import runtime_for
from fabricmap.pipeline.provenance import destination_of
from fabricmap.pipeline.records import target_key
from fabricmap.pipeline.takeover import prepare_override
from fabricmap.reports.archive import Archive
from fabricmap.requests.records import RequestedTarget, is_anothers_request
from fabricmap.requests.resolve import Work

_LEFT = "requested. Its publisher will apply it shortly; check with `fabricmap status`"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_targets(parser)
    options.add_site(parser)
    options.add_json(parser)
    parser.add_argument(
        "--release", action="store_true", help="undo this, and follow the source again"
    )
    parser.add_argument("--force", action="store_true", help="go ahead with a change that is held")


def prepare(args: Namespace, archive: Archive, names: list[str]) -> dict[str, str]:
    """Makes this configuration's targets ready for an override, and returns their destinations."""
    config, site = archive.config, options.site_of(args, archive.config)
    runtime, destinations = runtime_for(config, Work({}, {}), site), {}
    for name in names:
        target = config.targets.get(name)
        spec = None if target else archive.records.read(target_key(name, "spec"), RequestedTarget)
        if spec and is_anothers_request(runtime, spec):
            problem = (
                f"target {name} was asked of a configuration whose source {spec.target.source} may "
                "be another cluster: use that configuration, or send its request again"
            )
            if args.target:
                raise BadInput(problem)
            terminal.tell(problem)
            continue
        here = target is not None and _is_ours(args, archive, name, site)
        prepare_override(runtime, name, published_here=here)
        destinations[name] = (
            destination_of(config, target)
            if target and here
            else archive.records.state(name).destination
        )
    if not destinations:
        raise BadInput("the store knows no target of this configuration")
    return destinations


def carry_out(args: Namespace, archive: Archive, names: list[str]) -> int:
    """At once where this command is the target's publisher."""
    config = archive.config
    if "://" not in config.store_url:  # a target may be carried out in another folder
        config = config.model_copy(
            update={"store": str(Path(config.store_url).expanduser().absolute())}
        )
    site, report = options.site_of(args, config), Outcomes(args.json)
    for name in names:
        with report.attempt([name]):
            if not _is_ours(args, archive, name, site):
                report.note(name, _LEFT)
                continue
            with stored.target_spec(archive, name) as target:
                work = Work({}, {name: target} if target else {})
                report.publish(runtime_for(config, work, site), name)
    return report.close()


def _is_ours(args: Namespace, archive: Archive, name: str, site: str | None) -> bool:
    if target := archive.config.targets.get(name):
        deployed = site is None and "://" in (options.config_location(args) or "")
        return target.run_on == site and not deployed
    spec = archive.records.read(target_key(name, "spec"), RequestedTarget)
    local = "://" not in archive.config.store_url
    return spec is not None and spec.target.run_on == site and (local or bool(spec.folder))
