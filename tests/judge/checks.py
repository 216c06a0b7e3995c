"""The six checks. They ask Slurm's own programs and the site's truth, and never fabricmap."""

import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager, suppress

from tests.rigs import free_port, wait_for
from tests.rigs.slurm import Crashed, Slurm

JOBS, START, PARTITIONS, PLACEMENT = "(a) jobs", "(b) start", "(c) partitions", "(d) placement"
APART, SURVIVAL = "(e) fabrics", "(f) survival"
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


def one_of_each_on_infiniband(hosts):
    return one_of_each_partition([host for host in hosts if host.on_infiniband])


def one_of_each_on_ethernet(hosts):
    return one_of_each_partition([host for host in hosts if not host.on_infiniband])


SHAPES = [
    *((partition, everything) for partition in ("all", "train", "nvl", "eth", "cpu")),
    ("all", one_of_each_partition),
    ("all", one_of_each_on_infiniband),
    ("all", one_of_each_on_ethernet),
    ("nvl", one_group),
    ("nvl", segments),
]


class Judge:
    def __init__(self, slurm, site):
        self.slurm, self.site = slurm, site
        self._owed = {}  # by shape, the nodes of the last such job that Slurm accepted
        self._started_on = None
        self._answers, self._asked_after = {}, None
        self._placed_right = None
        self.commands = 0  # how often the operator has run `scontrol`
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

    def check_jobs(self):
        """Each shape still runs on as many of its last nodes as are not gone."""
        refused = []
        for partition, shape, owed in list(self._owed_jobs()):
            nodes = self._try(partition, shape(self.usable(partition)))
            if not nodes and owed:
                nodes = self._try(partition, owed)
                if not nodes:
                    refused.append(f"`sbatch -p {partition} {' '.join(owed)}`")
            self._owed[partition, shape] = nodes
        if refused:
            raise Broken(JOBS, f"Slurm now refuses {', '.join(refused)}")

    def would_refuse_jobs(self, files):
        """Return whether a second slurmctld, given these files, refuses a job that is owed."""
        with self._twin(self._files() | files) as (twin, problem):
            jobs = [("-p", name, *owed) for name, _, owed in self._owed_jobs() if owed]
            return bool(problem) or not all(twin.test_job(*job) for job in jobs)

    def would_crash(self, files):
        """Return whether a job crashes a second slurmctld that is given these files."""
        with self._twin(self._files() | files) as (twin, problem):
            try:
                if not problem:
                    twin.test_job("-p", "all", "-N2-999")
            except Crashed:
                return True
        return False

    def _owed_jobs(self):
        joint = [(partition, everything) for partition in self.site.joint_partitions]
        for partition, shape in (*SHAPES, *joint):
            before = self._owed.get((partition, shape), ())
            yield partition, shape, shape([h for h in self.usable(partition) if h.name in before])

    def check_apart(self):
        """No job has hosts of both networks, be they the oldest of each or the newest."""
        hosts = self.usable("all")
        one, other = ([h.name for h in hosts if h.on_infiniband == side] for side in (True, False))
        jobs = [["-N2", f"--nodelist={one[at]},{other[at]}"] for at in (0, -1)]
        for options in [*jobs, [f"-N{max(len(one), len(other)) + 1}"]]:
            nodes = self._try("all", options)
            if not (nodes.isdisjoint(one) or nodes.isdisjoint(other)):
                raise Broken(APART, f"`sbatch -p all {' '.join(options)}` spans both networks")

    def check_survival(self):
        """No job that asks for more nodes than there are crashes slurmctld.

        One does if its partition has leaves at different depths, so it is not tried where the
        site's own file has those.
        """
        for partition in ("train", "cpu", *("eth", "all") * self.site.is_even):
            try:
                self._try(partition, ["-N2-999"])
            except Crashed as crash:
                raise Broken(SURVIVAL, str(crash)) from None

    def check_start(self):
        """A second slurmctld starts on a copy of the files and of the saved state."""
        if (now := (self._files(), self.commands)) != self._started_on:
            with self._twin(now[0]) as (_, problem):
                if problem:
                    raise Broken(START, f"slurmctld does not start: {problem}")
            self._started_on = now

    def _files(self):
        names = ("slurm.conf", "gres.conf", "topology.conf", "topology.yaml")
        paths = (self.slurm.folder / name for name in names)
        return {path.name: path.read_text() for path in paths if path.exists()}

    @contextmanager
    def _twin(self, files):
        """Yield a second Slurm on these files and a copy of the state, and why it did not start."""
        folder = self.slurm.folder
        twin = Slurm(folder.with_name("twin"), self.slurm.env["PATH"].partition(":")[0], "")
        shutil.rmtree(twin.folder, ignore_errors=True)
        wait_for(lambda: _copied(folder / "state", twin.folder / "state"), "a copy of the state")
        conf = files["slurm.conf"].replace(str(folder), str(twin.folder))
        conf = re.sub(r"SlurmctldPort=\d+", f"SlurmctldPort={free_port()}", conf)
        for name, text in (files | {"slurm.conf": conf}).items():
            if text is not None:
                (twin.folder / name).write_text(text)
        with _started(twin) as problem:
            yield twin, problem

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

        Only a map that is right for all of its nodes leads Slurm to the one answer. And each
        partition of one network must take a job of all its hosts, the new ones too.
        """
        truth = repr(self.site.hosts), self._generation(), set(excused)
        if truth == self._placed_right:
            return
        for partition in ("train", "eth", "cpu"):
            options = everything(self.usable(partition))
            if not self._try(partition, options):
                raise Broken(PLACEMENT, f"`sbatch -p {partition} {options[0]}` is refused")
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
        self._placed_right = truth

    def _generation(self):
        """Return a value that changes whenever Slurm's answers can."""
        return self.slurm.reconfigures(), self.commands

    def _try(self, partition, options):
        """The nodes that Slurm would give the job; none if it refuses."""
        if not options:
            return set()
        if (generation := self._generation()) != self._asked_after:
            self._answers, self._asked_after = {}, generation
        if (job := ("-p", partition, *options)) not in self._answers:
            self._answers[job] = _expanded(self.slurm.test_job(*job))
        return self._answers[job]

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


@contextmanager
def _started(slurm):
    """Run slurmctld, and yield "" or why it stopped."""
    env, output = os.environ | slurm.env, slurm.folder / "output"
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
            yield ""
        else:
            errors = re.findall(r"(?:error|fatal): .*", output.read_text())
            yield "; ".join(errors[-2:]) or "it exits"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
