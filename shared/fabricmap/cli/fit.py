"""`fabricmap fit`: where would a job of whole nodes fit best now?"""

from argparse import ArgumentParser, Namespace
from typing import Any

from fabricmap.cli import options, stored, subject, terminal
from fabricmap.cli.outcomes import count
from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import abbreviate, compress
from fabricmap.limits import MAX_NODES
from fabricmap.records.schema import Question


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "size",
        nargs="?",
        type=int,
        metavar="N",
        help="the job's number of nodes (default: show the largest jobs that fit)",
    )
    subject.add_pool(parser, "only Kubernetes nodes with these labels, such as pool=h100")
    stored.add_arguments(parser)
    options.add_json(parser)
    add("--check", action="store_true", help="exit 3 if the job does not fit")


def run(args: Namespace) -> int:
    if args.size is not None and not 0 < args.size <= MAX_NODES:
        raise BadInput(f"N should be from 1 to {MAX_NODES:,}")
    archive = stored.archive_of(args)
    target, pool = subject.choose_pool(args, archive, "fit")
    found = stored.ask(args, archive, target, Question(kind="fit", subject=pool, number=args.size))
    if args.json:
        terminal.say_json(found)
    elif args.size is None:
        terminal.say(f"{count(found['free'], 'node')} free in {found['pool']}", "bold")
        for level, unit in found["largest"].items():
            size, hosts = len(unit["nodes"]), compress(unit["nodes"])
            noun = level if level == "domain" else f"{level} group"
            terminal.say(f"  in one {noun:<11} {size:>5}  {unit['name']}: {hosts}")
    else:
        _say_choice(found, args.size)
    if found["fits"] and not args.json:
        _tell_of_faults(found)
    return 3 if args.check and not found["fits"] else 0


def _tell_of_faults(found: dict[str, Any]) -> None:
    faulty = set(found.get("faulty", ()))
    if chosen := faulty.intersection(found["nodes"]):
        terminal.tell(
            f"warning: too few healthy nodes are free, so this includes {abbreviate(chosen)}, "
            "whose cable faults may slow the job; `fabricmap cables` lists the faults"
        )
    elif faulty:
        terminal.tell(f"free, but passed over because of a cable fault: {abbreviate(faulty)}")


def _say_choice(found: dict[str, Any], size: int) -> None:
    """Print the chosen nodes. Only their host list goes to standard output, for `sbatch -w`."""
    free = f"{count(found['free'], 'node')} free in {found['pool']}"
    if not found["fits"]:
        terminal.tell(f"a job of {size:,} does not fit now: {free}")
        return
    terminal.say(compress(found["nodes"]))
    where = f"within {found['within']}" if found["within"] else "with no switch in common"
    leaves = count(found["leaves"], "leaf group")
    terminal.tell(f"on {leaves} {where}; the fewest possible is {found['fewest_leaves']:,}; {free}")
    if found["unplaced"]:
        terminal.tell(f"warning: the map has no place for {abbreviate(found['unplaced'])}")
