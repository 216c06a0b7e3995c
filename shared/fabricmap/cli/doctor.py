"""`fabricmap doctor`: does each link hold, from the source to a placed job?"""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, stored
from fabricmap.cli.terminal import say, say_json
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.plugin.engine import Check
from fabricmap.records.schema import Question

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    options.add_targets(parser)
    options.add_site(parser)
    options.add_json(parser)
    parser.add_argument("--node", default="", metavar="NAME", help="also tell this node's story")


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    if not archive.config.targets:
        raise BadInput("doctor needs a configuration with targets; name it with -c FILE")
    checks = []
    for name in archive.targets(args.target or archive.config.targets):
        try:
            question = Question(kind="doctor", subject=args.node[:1000])
            own = stored.ask(args, archive, name, question)["checks"]
        except FabricmapError as error:
            own = [Check("access", "fail", str(error), "see `fabricmap status`")._asdict()]
        checks += [{"target": name, **each} for each in own]
        if not args.json:
            say(name, "bold")
            for each in own:
                say(
                    f"  {each['result']:<4}  {each['link']:<9}  {each['message']}",
                    _COLOURS[each["result"]],
                )
                if each["remedy"]:
                    say(f"{'':19}to mend it: {each['remedy']}")
    if args.json:
        say_json({"checks": checks})
    return 3 if any(each["result"] == "fail" for each in checks) else 0
