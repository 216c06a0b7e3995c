"""`fabricmap doctor`: does each link hold, from the source to a placed job?"""

import platform
from argparse import ArgumentParser, Namespace

from fabricmap import __version__
from fabricmap.cli import options, stored
from fabricmap.cli.terminal import say, say_json
from fabricmap.config import Config
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.operations.redaction import Redactor, texts_in
from fabricmap.plugin.engine import Check
from fabricmap.records.schema import Question
from fabricmap.reports.archive import Archive

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    options.add_targets(parser)
    options.add_site(parser)
    options.add_json(parser)
    parser.add_argument(
        "--node",
        default="",
        metavar="NAME",
        help="also explain why this node has its place, or has none",
    )
    parser.add_argument(
        "--redact", action="store_true", help="leave out names, ids and addresses, for a bug report"
    )


def run(args: Namespace) -> int:
    try:
        archive = stored.archive_of(args)
        if not archive.config.targets:
            raise BadInput("doctor needs a configuration with targets; name it with -c FILE")
        names = archive.targets(args.target or archive.config.targets)
    except FabricmapError as error:
        if args.redact:  # users paste this error into a bug report too, so redact it
            error.args = (Redactor(args.target or ()).redact(str(error)),)
        raise
    config = archive.config
    redactor = Redactor([args.node, *names, *_names_in(config)]) if args.redact else None
    versions = {"fabricmap": __version__, "Python": platform.python_version()} if redactor else {}
    if versions and not args.json:
        say(", ".join(f"{program} {version}" for program, version in versions.items()))
    results = []
    for name in names:
        title, checks = name, _examine(args, archive, name)
        if redactor:
            title = redactor.redact(name) + _kinds(config, name)
            checks = [
                Check(
                    check.link, check.result, *map(redactor.redact, (check.message, check.remedy))
                )
                for check in checks
            ]
        results += [{"target": title, **check._asdict()} for check in checks]
        if not args.json:
            _say_checks(title, checks)
    if args.json:
        say_json({"checks": results} | ({"versions": versions} if versions else {}))
    return 3 if any(result["result"] == "fail" for result in results) else 0


def _examine(args: Namespace, archive: Archive, name: str) -> list[Check]:
    try:
        answer = stored.ask(args, archive, name, Question(kind="doctor", subject=args.node[:1000]))
    except FabricmapError as error:
        return [Check("access", "fail", str(error), "see `fabricmap status`")]
    return [Check(*map(check.get, Check._fields)) for check in answer["checks"]]


def _names_in(config: Config) -> list[str]:
    """List the names in the configuration, since even an everyday word may name a cluster."""
    given = [[source.params, source.run_on] for source in config.sources.values()]
    given += [[target.params, target.run_on] for target in config.targets.values()]
    return [*config.sources, *config.targets, *texts_in(given)]


def _kinds(config: Config, name: str) -> str:
    if (target := config.targets.get(name)) is None:
        return ""
    providers = (config.sources[source].provider for source in config.with_inputs([target.source]))
    return f" (from {', '.join(providers)} to {target.engine})"


def _say_checks(title: str, checks: list[Check]) -> None:
    say(title, "bold")
    for check in checks:
        say(f"  {check.result:<4}  {check.link:<9}  {check.message}", _COLOURS[check.result])
        if check.remedy:
            say(f"{'':19}to mend it: {check.remedy}")
