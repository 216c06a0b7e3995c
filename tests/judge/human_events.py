"""What people and their tools do to the site's files. events.py says how an event works.

A fault in the file would stop the operator's other work, so such an event runs its own steps.
"""

from fabricmap.graph.hostlist import compress
from tests.judge.checks import Broken
from tests.judge.events import DAY, move_host, pick_host
from tests.judge.operating import node_lists, renamed
from tests.rigs.site import SPARE_UNIT, UNITS, Host

TYPO, OVERWRITTEN = "a typo", "another tool's writes"
FILE = "the site's file"


def _is_published(season):
    """Whether the file is one that fabricmap keeps and Slurm reads."""
    is_in_force = season.order != "unpublish" and not season.changing_format
    return is_in_force and season.operator.path.exists()


def _leaf_mates(season, node):
    lists = node_lists(season.operator.path.read_text())
    return next((names for names in lists if node in names), [])


def comment_by_hand(season):
    if _is_published(season):
        operator, comment = season.operator, f"# ticket {next(season.serial)}\n"
        operator.write_file(operator.path.read_text() + comment)
        season.after(", and ".join(["a comment is added", *move_host(season)]))
        if comment not in operator.path.read_text():
            raise Broken(FILE, "a comment was lost")
    yield from ()


def _swap(season, one, other):
    swapped = {one.name: [other.name], other.name: [one.name]}
    season.operator.write_file(renamed(season.operator.path.read_text(), swapped))


def cpu_nodes_moved_by_hand(season):
    """The source does not place them, so that is the site's word."""
    one, other = pick_host(season, "cpu"), pick_host(season, "cpu")
    if _is_published(season) and not season.operator.merges and one.group != other.group:
        _swap(season, one, other)
        one.group, other.group = other.group, one.group
        mates = _leaf_mates(season, one.name)
        season.after(f"{one.name} and {other.name} change rows, and the file is edited to match")
        if mates != _leaf_mates(season, one.name):
            raise Broken(FILE, f"the edit of {one.name} was undone")
    yield from ()


def wrong_edit(season):
    one, other = pick_host(season, "train"), pick_host(season, "train")
    if _is_published(season) and one and one.group != other.group:
        season.clock.skip(DAY)  # so that it is not the third in a day
        _swap(season, one, other)
        yield f"somebody swaps {one.name} and {other.name} in the file by mistake"


def typo(season):
    if _is_published(season):
        operator = season.operator
        good = operator.path.read_text()
        right, wrong = season.rng.choice(
            [("Nodes=", "Node="), ("Switches=", "Switches=nowhere,"), ("SwitchName=", "Switchame=")]
            if operator.file == "topology.conf"
            else [("- switch:", "- swich:"), ("nodes: ", "nodes: ["), ("  tree:", " tree:")]
        )
        if (bad := good.replace(right, wrong, 1)) != good:
            operator.path.write_text(bad)
            words = season.after(f"somebody types `{wrong}` for `{right}`", TYPO)
            if operator.path.read_text() != bad or words == "current":
                raise Broken(FILE, f"a typo was overwritten or overlooked; the target is {words}")
            operator.path.write_text(good)
            season.after("the typo is corrected")
    yield from ()


def file_deleted(season):
    operator = season.operator
    if _is_published(season) and operator.file in season.earlier_files:
        operator.path.unlink()
        yield "the file is deleted"


def configuration_management(season):
    """It puts back an early version of the file, up to three times, and may reconfigure."""
    operator = season.operator
    text = season.earlier_files.get(operator.file)
    if not text or not _is_published(season) or season.own_place or operator.lie or season.order:
        return
    season.clock.skip(DAY)
    for _ in range(season.rng.randint(1, 3)):
        operator.write_file(text)
        if reloads := season.rng.random() < 0.3:
            operator.reconfigure()
        season.after(f"a tool overwrites the file{', and reconfigures' * reloads}", OVERWRITTEN)
    season.clock.skip(DAY)
    yield "that tool has been off for a day"


def _new_hosts(season, prefix, partition, group):
    rack = next(season.serial)
    hosts = [Host(f"{prefix}{rack}n{number}", partition, group) for number in range(1, 5)]
    season.site.hosts |= {host.name: host for host in hosts}
    return [host.name for host in hosts]


def new_gpu_rack(season):
    group = season.rng.choice([SPARE_UNIT, *UNITS[:2]])
    names = _new_hosts(season, "gpu-r", "train", group)
    season.operator.reconfigure()
    yield f"{compress(names)} are cabled to {group}, and added to slurm.conf"


def new_cpu_rack(season):
    operator, neighbour = season.operator, pick_host(season, "cpu")
    names = _new_hosts(season, "cpu-r", "cpu", neighbour.group)
    operator.reconfigure()
    story = f"{compress(names)} are added to slurm.conf"
    if not (_is_published(season) and season.rng.random() < 0.5):
        yield story
        return
    text = renamed(operator.path.read_text(), {neighbour.name: [neighbour.name, *names]})
    operator.write_file(text)
    was_listed = _leaf_mates(season, names[0])
    season.after(f"{story}, and by hand to the file")
    if was_listed and len(_leaf_mates(season, names[0])) <= len(names):
        raise Broken(FILE, f"{compress(names)} were taken off the switch that they were put on")


def new_partition(season):
    parts = season.rng.choice([("train", "nvl"), ("eth", "cpu"), ("train", "cpu")])
    season.site.joint_partitions[name := f"joint{next(season.serial)}"] = parts
    season.operator.reconfigure()
    yield f"partition {name} gets the hosts of {' and '.join(parts)}"
    del season.site.joint_partitions[name]
    season.operator.reconfigure()
    yield f"partition {name} is removed"


def staged_edit(season):
    """Check (c) fails if fabricmap's reconfigure loads it."""
    operator, conf = season.operator, season.slurm.folder / "slurm.conf"
    if not operator.has_staged_edit:
        operator.has_staged_edit = True
        line = "PartitionName=cpu "
        conf.write_text(conf.read_text().replace(line, f"{line}DefaultTime=5 "))
        yield ", and ".join(["slurm.conf is edited but not loaded", *move_host(season)])
        operator.reconfigure()
        yield "the edit of slurm.conf is dropped, and Slurm is reconfigured"


DECK = [
    *(comment_by_hand, cpu_nodes_moved_by_hand, wrong_edit, typo, file_deleted),
    *(configuration_management, new_gpu_rack, new_cpu_rack, new_partition, staged_edit),
]
