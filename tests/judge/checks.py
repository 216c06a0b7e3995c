"""The four checks. They ask Slurm's own programs and the site's truth, and never fabricmap."""

import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict
from contextlib import suppress

from tests.rigs import free_port, wait_for

JOBS, START, PARTITIONS, PLACEMENT = "(a) jobs", "(b) start", "(c) partitions", "(d) placement"
SEGMENT = 8
_ON_THE_FABRIC = ("train", "nvl")


class Broken(Exception):
    def __init__(self, check, how):
        super().__init__(f"{check}: {how}")
        self.check = check


def by_group(hosts):
    groups = defaultdict(list)
    for host in hosts:
        groups[host.group].append(host.name)
    return groups


# A shape gives the options of the largest such job that these hosts truly have room for.


def everything(hosts):
    return hosts and [f"-N{len(hosts)}"]


def one_group(hosts):
    return hosts and [f"-N{max(map(len, by_group(hosts).values()))}"]


def segments(hosts):
    count = sum(len(names) // SEGMENT for names in by_group(hosts).values())
    return count and [f"-N{count * SEGMENT}", f"--segment={SEGMENT}"]


def one_of_each_partition(hosts):
    names = {host.partition: host.name for host in hosts}.values()
    return names and [f"-N{len(names)}", f"--nodelist={','.join(names)}"]


SHAPES = [
    *((partition, everything) for partition in ("all", "train", "nvl", "eth", "cpu")),
    ("all", one_of_each_partition),
    ("nvl", one_group),
    ("nvl", segments),
]


class Judge:
    def __init__(self, slurm, site):
        self.slurm, self.site = slurm, site
        self._owed = {}  # by shape, the nodes of the last such job that Slurm accepted
        self._started_on = None
        self.note_partitions()
        self.note_jobs()

    def usable(self, partition):
        """A host that is off is gone, and so is a tray out of its clique from its partition."""
        return [
            host
            for host in self.site.members(partition)
            if (host.on or host.group == "cloud") and (host.in_clique or partition != "nvl")
        ]

    def note_jobs(self):
        """After a change that the operator answers for, only what still runs is owed."""
        with suppress(Broken):
            self.check_jobs()

    def check_jobs(self, excused=()):
        """Each shape still runs on as many of its last nodes as are neither gone nor `excused`."""
        refused = []
        for partition, shape in SHAPES:
            usable, before = self.usable(partition), self._owed.get((partition, shape), ())
            owed = shape([h for h in usable if h.name in before and h.name not in excused])
            nodes = self._try(partition, shape(usable))
            if not nodes and owed:
                nodes = self._try(partition, owed)
                if not nodes:
                    refused.append(f"`sbatch -p {partition} {' '.join(owed)}`")
            self._owed[partition, shape] = nodes
        if refused:
            raise Broken(JOBS, f"Slurm now refuses {', '.join(refused)}")

    def check_start(self):
        """A second slurmctld starts on a copy of the files and of the saved state."""
        folder = self.slurm.folder
        names = ("slurm.conf", "gres.conf", "topology.conf", "topology.yaml")
        files = {name: (folder / name).read_text() for name in names if (folder / name).exists()}
        own_places = re.findall(r"Topology=\S+", self.slurm.run("scontrol", "-o", "show", "node"))
        if (files, own_places) == self._started_on:
            return
        twin = folder.with_name("twin")
        shutil.rmtree(twin, ignore_errors=True)
        wait_for(lambda: _copied(folder / "state", twin / "state"), "a copy of Slurm's state")
        conf = files["slurm.conf"].replace(str(folder), str(twin))
        conf = re.sub(r"SlurmctldPort=\d+", f"SlurmctldPort={free_port()}", conf)
        for name, text in (files | {"slurm.conf": conf}).items():
            (twin / name).write_text(text)
        if problem := _why_it_stops(twin, self.slurm.env):
            raise Broken(START, f"slurmctld does not start: {problem}")
        self._started_on = files, own_places

    def note_partitions(self):
        self._partitions = self._shown_partitions()

    def check_partitions(self):
        shown = self._shown_partitions()
        for name, left in self._partitions.items():
            if name not in shown:
                raise Broken(PARTITIONS, f"{name} is gone")
            if left != shown[name]:
                was, now = (" ".join(sorted(s)) for s in (left - shown[name], shown[name] - left))
                raise Broken(PARTITIONS, f"{name} had {was}, and now has {now}")
        if added := shown.keys() - self._partitions.keys():
            raise Broken(PARTITIONS, f"{', '.join(added)} appeared")

    def check_placement(self, rng, excused=()):
        """For each unit and rack, a job of its size, while every other one is a node short.

        Only a map that is right for all of its nodes leads Slurm to the one answer.
        """
        for partition in _ON_THE_FABRIC:
            groups = by_group(h for h in self.usable(partition) if h.name not in excused)
            members = {host.name for host in self.site.members(partition)}
            for group, names in groups.items():
                free = set(names)
                for others in groups.values():
                    free.update(rng.sample(others, min(len(others), len(names) - 1)))
                options = [f"-N{len(names)}", f"--exclude={','.join(sorted(members - free))}"]
                nodes = self._try(partition, options if members - free else options[:1])
                if nodes != set(names):
                    spread = by_group(self.site.hosts[name] for name in sorted(nodes))
                    fate = f"lands on {dict(spread)}" if nodes else "is refused"
                    raise Broken(PLACEMENT, f"a job of {len(names)} that fits {group} {fate}")

    def _try(self, partition, options):
        """The nodes that Slurm would give the job; none if it refuses."""
        if not options:
            return set()
        command = ["sbatch", "--test-only", "--wrap=true", "-p", partition, *options]
        done = subprocess.run(
            command, env=os.environ | self.slurm.env, text=True, capture_output=True, timeout=60
        )
        if done.returncode:
            assert "allocation failure" in done.stderr, done.stderr
            return set()
        return _expanded(re.search(r"on nodes (\S+)", done.stderr)[1])

    def _shown_partitions(self):
        lines = self.slurm.run("scontrol", "--all", "-o", "show", "partition").splitlines()
        return {line.split()[0]: set(line.split()) for line in lines}


def _expanded(host_list):
    """Enough for this site's names, and cheaper than asking `scontrol`."""
    names = set()
    for prefix, ranges in re.findall(r"([^,\[]+)(?:\[(.*?)\])?", host_list):
        if not ranges:
            names.add(prefix)
        for low, high in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            names.update(f"{prefix}{n:0{len(low)}}" for n in range(int(low), int(high or low) + 1))
    return names


def _copied(state, copy):
    """False if slurmctld replaced a file meanwhile."""
    with suppress(shutil.Error):
        shutil.copytree(state, copy, dirs_exist_ok=True)
        return (copy / "node_state").exists()
    return False


def _why_it_stops(folder, env):
    env = os.environ | env | {"SLURM_CONF": str(folder / "slurm.conf")}
    output = folder / "output"
    with output.open("w") as file:
        process = subprocess.Popen(
            ["slurmctld", "-D"], env=env, stdout=file, stderr=file, start_new_session=True
        )
    try:
        wait_for(
            lambda: process.poll() is not None or "Running as primary" in output.read_text(),
            "the second slurmctld",
        )
        if process.poll() is None:
            subprocess.run(["scontrol", "ping"], env=env, capture_output=True, check=True)
            return ""
        return "; ".join(re.findall(r"(?:error|fatal): .*", output.read_text())[-2:]) or "it exits"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
