"""What befalls the site.

An event is a generator. It acts and yields what it did, and fabricmap then applies. If it goes on,
that is some events later, and puts things right. One that does not fit the moment yields nothing.
"""

import re

from tests.judge.operating import Lie
from tests.rigs.site import RACKS, UNITS, Host

DAY = 24 * 3600


def pick_host(season, *partitions):
    """A host that is in order. What happens to one that the source hides, nobody could know."""
    lie = season.operator.lie
    hosts = [
        host
        for partition in partitions
        for host in season.judge.usable(partition)
        if not (host.dynamic or (lie and host.name in lie.hidden))
    ]
    return season.rng.choice(hosts) if hosts else None


def replace_host(season):
    if host := pick_host(season, "train"):
        host.machine += 1
        host.group = season.rng.choice(UNITS)
        yield f"{host.name} is replaced by a machine in {host.group}"


def move_host(season):
    if host := pick_host(season, "train"):
        host.group = season.rng.choice([unit for unit in UNITS if unit != host.group])
        yield f"{host.name} moves to {host.group}"


def swap_trays(season):
    one, other = pick_host(season, "nvl"), pick_host(season, "nvl")
    if one and one.group != other.group:
        one.group, other.group = other.group, one.group
        yield f"{one.name} and {other.name} change racks"


def power_off(season):
    if host := pick_host(season, "train", "nvl"):
        host.on = False
        season.operator.reconfigure()
        season.operator.scontrol(f"update NodeName={host.name} State=DOWN Reason=off")
        yield f"{host.name} is powered off"
        host.on = True
        season.operator.reconfigure()
        yield f"{host.name} is back"


def tray_leaves_clique(season):
    if host := pick_host(season, "nvl"):
        host.in_clique = False
        yield f"{host.name} drops out of its rack's clique"
        host.in_clique = True
        yield f"{host.name} is in its clique again"


def dead_leaf(season):
    if not season.site.dead_switches:
        group, rail = season.rng.choice(UNITS + RACKS), season.rng.randrange(season.site.rails)
        season.site.dead_switches.add(leaf := f"{group}-leaf{rail}")
        yield f"{leaf} dies"
        season.site.dead_switches.clear()
        yield f"{leaf} works again"


def _join(season):
    host = Host(f"dyn{next(season.serial)}", "train", season.rng.choice(UNITS), dynamic=True)
    season.site.hosts[host.name] = host
    season.operator.scontrol(f"create {season.site.node_lines([host])[0]}")
    return host


def _leave(season, name):
    if season.site.hosts.pop(name, None):
        season.own_place.discard(name)
        season.operator.scontrol(f"delete NodeName={name}")
        season.operator.reconfigure()  # so that the saved state has lost it too


def dynamic_node(season):
    host = _join(season)
    yield f"{host.name} joins {host.group}"
    _leave(season, host.name)
    yield f"{host.name} is deleted"


def node_names_its_switch(season):
    neighbour = pick_host(season, "train")
    shown = season.slurm.run("scontrol", "show", "topology")
    if neighbour and "SwitchName=" in shown:
        shown = season.slurm.run("scontrol", "show", "topology", f"node={neighbour.name}")
        if not (found := re.search(r"SwitchName=(\S+) Level=0", shown)):
            return
        leaf = found[1]
        name = "fabric" if (season.slurm.folder / "topology.yaml").exists() else "default"
        host = _join(season)
        host.group = neighbour.group
        season.own_place.add(host.name)
        season.operator.scontrol(f"update NodeName={host.name} Topology={name}:{leaf}")
        season.operator.reconfigure()  # so that the saved state has it
        yield f"{host.name} joins with Topology={name}:{leaf}"
        _leave(season, host.name)
        yield f"{host.name} is deleted"


def _lie(season, story, lie, lasting=0):
    if not season.operator.lie:
        season.operator.lie = lie
        if lasting:
            season.apply()
            season.clock.skip(lasting)
        yield story
        season.operator.lie = None
        yield "the source tells the truth again"


def partial_scan(season):
    leaf = f"{season.rng.choice(UNITS + RACKS)}-leaf{season.rng.randrange(season.site.rails)}"
    if not season.site.dead_switches:
        text = season.site.partial_capture(leaf)
        yield from _lie(season, f"the scan sees only {leaf}", Lie(lambda: text))


def empty_scan(season):
    yield from _lie(season, "the scan is empty", Lie(lambda: ""))


def failed_scan(season):
    whole = season.site.capture()
    text = season.rng.choice([None, whole[: len(whole) // 2], "ibwarn: can't open UMAD port\n"])
    yield from _lie(season, "the scan fails", Lie(lambda: text))


def _some(season, count):
    names = [host.name for name in ("train", "nvl") for host in season.judge.usable(name)]
    return frozenset(season.rng.sample(names, count if count > 0 else len(names) + count))


def scan_misses_hosts(season):
    lie = Lie(absent=_some(season, season.rng.randint(1, 30)))
    yield from _lie(season, f"the scan misses {len(lie.absent)} running hosts", lie)


def scan_misses_most_hosts(season):
    lie = Lie(absent=_some(season, -season.rng.choice([1, 10, 40])))
    story = f"the scan has missed {len(lie.absent)} running hosts for 8 days"
    yield from _lie(season, story, lie, lasting=8 * DAY)


def cliques_unanswered(season):
    lie = Lie(silent=_some(season, season.rng.choice([1, 20, -1])))
    yield from _lie(season, f"nvidia-smi does not answer on {len(lie.silent)} hosts", lie)


def cliques_lost(season):
    racks = season.rng.choice([RACKS, RACKS[:1], RACKS[1:]])
    lie = Lie(blank=frozenset(h.name for h in season.judge.usable("nvl") if h.group in racks))
    yield from _lie(season, f"nvidia-smi says N/A in {', '.join(racks)}", lie, lasting=300)


def _in_memory(season, command, undo):
    operator = season.operator
    if not operator.in_memory:
        operator.in_memory.append(command)
        operator.scontrol(command)
        # Nothing is at stake until fabricmap has a reason to reconfigure.
        yield ", and ".join([f"`scontrol {command}`", *move_host(season)])
        operator.in_memory.clear()
        operator.scontrol(undo)
        yield f"`scontrol {undo}`"


def close_partition(season):
    update = f"update PartitionName={season.rng.choice(['train', 'nvl', 'cpu'])}"
    yield from _in_memory(season, f"{update} State=DOWN", f"{update} State=UP")


def partition_by_hand(season):
    commands = [
        "create PartitionName=urgent Nodes=cpu[001-004]",
        "update PartitionName=eth Nodes+=dyn1",
    ]
    yield from _in_memory(season, season.rng.choice(commands), "reconfigure")


def force(season):
    season.apply(force=True)
    yield "the operator applies with --force"


def _order(season, verb, release):
    if not season.order:
        season.order = verb
        season.operator.fabricmap(verb)
        yield verb
        season.order = None
        release()
        yield f"{verb} --release"


def rollback(season):
    yield from _order(
        season, "rollback", lambda: season.operator.fabricmap("rollback", "--release")
    )


def unpublish(season):
    yield from _order(season, "unpublish", season.operator.hand_back)


def change_format(season):
    """Half the time the operator takes the old file away first. slurm.conf follows later."""
    if season.order or season.changing_format:
        return
    season.changing_format = True
    operator, tidy = season.operator, season.rng.random() < 0.5
    if tidy:
        season.order = "unpublish"
        operator.fabricmap("unpublish")
        season.verdict()
        season.order = None
    operator.file = "topology.conf" if operator.file == "topology.yaml" else "topology.yaml"
    if tidy:
        operator.hand_back()
    yield f"the target changes to {operator.file}{' after unpublish' * tidy}"

    yaml = season.slurm.folder / "topology.yaml"
    if operator.file == "topology.conf":
        for name in sorted(season.own_place):
            _leave(season, name)
        yaml.unlink(missing_ok=True)
    has_blocks = yaml.exists() and "nvlink" in yaml.read_text()
    season.site.partition_topologies = {"nvl": "nvlink"} if has_blocks else {}
    operator.reconfigure()
    season.judge.note_jobs()
    season.changing_format = False
    yield f"the operator fits slurm.conf and its folder to {operator.file}"


DECK = [
    *(replace_host, move_host, swap_trays) * 2,
    *(power_off, tray_leaves_clique, dead_leaf, dynamic_node, node_names_its_switch),
    *(partial_scan, empty_scan, failed_scan, scan_misses_hosts, scan_misses_most_hosts),
    *(cliques_unanswered, cliques_lost),
    *(close_partition, partition_by_hand, force, rollback, unpublish),
    *(change_format,) * 2,
]
