"""What the site's operator can do: run fabricmap, edit its configuration, and tend Slurm."""

import io
import json
import os
import re
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from fabricmap.graph.hostlist import compress, expand
from tests.judge.checks import START, Broken
from tests.rigs.site import write_slurm_conf

TOPOLOGIES = {
    "fabric": {"plugin": "topology/tree", "clusterDefault": True},
    "nvlink": {"plugin": "topology/block", "partition": "nvl"},
}
_NODE_LIST = re.compile(r'(Nodes=|nodes: "?)([^\s"]+)')


def node_lists(text):
    """Return the nodes of each leaf or block, in a file of either format."""
    return [expand(found[2]) for found in _NODE_LIST.finditer(text)]


def renamed(text, new_names):
    """Rewrite each node list of either format that has one of these names."""

    def rewrite(found):
        names = expand(found[2])
        if new_names.keys().isdisjoint(names):
            return found[0]
        return found[1] + compress(new for name in names for new in new_names.get(name, [name]))

    return _NODE_LIST.sub(rewrite, text)


@dataclass
class Lie:
    """How the scan or the cliques differ from the truth."""

    scan: object = None  # gives the scan's text, or None for no file
    absent: frozenset = frozenset()  # from the scan
    silent: frozenset = frozenset()
    blank: frozenset = frozenset()
    believed: bool = False  # the operator forced it through

    @property
    def hidden(self):
        return self.absent | self.silent | self.blank


class Operator:
    def __init__(self, folder, slurm, site, judge):
        self.folder, self.slurm, self.site, self.judge = folder, slurm, site, judge
        self.file = "topology.conf"
        self.foreign_text = None  # what a person or a tool last wrote into the file
        self.has_staged_edit = False  # slurm.conf on disk differs from what Slurm has loaded
        self.merges = False  # a second source tells of the Ethernet switches
        self.lie = None
        self.in_memory = []  # scontrol commands whose effect is not in slurm.conf
        self.transcript = []

    @property
    def path(self):
        return self.slurm.folder / self.file

    def write_file(self, text):
        self.foreign_text = text
        self.path.write_text(text)

    def fabricmap(self, *args):
        """Runs the command in this process, on the site as it is now. Returns its output."""
        from fabricmap.cli import main  # not before the clock is in place

        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.dict(os.environ, self.slurm.env),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            status = main([*args, "-c", str(self._configuration())])
        if status == 130:  # the command caught the signal that was to stop the judge
            raise KeyboardInterrupt
        if "--json" not in args:
            said = out.getvalue() + err.getvalue()
            self.transcript.append(f"$ fabricmap {' '.join(args)}  # exit {status}\n{said}")
        return out.getvalue()

    def apply(self, *args):
        lie, scan = self.lie or Lie(), self.folder / "scan.txt"
        text = lie.scan() if lie.scan else self.site.capture(lie.absent)
        scan.unlink(missing_ok=True)
        if text is not None:
            scan.write_text(text)
        (self.folder / "cliques.txt").write_text(self.site.cliques(lie.silent, lie.blank))
        for path in self.folder.glob("*.txt"):  # a saved scan is as old as its file
            os.utime(path, (time.time(), time.time()))
        self.fabricmap("apply", *args)

    def hand_back(self):
        """End an `unpublish`. The files were the operator's meanwhile, so it lists its new hosts.

        fabricmap adds those that the scan shows. Any other that a site's file lacks is taken to be
        left out on purpose, and is only reported.
        """
        hosts = [host for host in self.site.members("cpu") if host.on]
        for path in map(self.slurm.folder.joinpath, ("topology.conf", "topology.yaml")):
            text = path.read_text() if path.exists() else ""
            listed = set().union(*node_lists(text))
            for host in hosts if listed else ():
                if host.name not in listed:
                    mate = next(h.name for h in hosts if h.group == host.group and h.name in listed)
                    is_foreign = text == self.foreign_text
                    text = renamed(text, {mate: [mate, host.name]})
                    self.foreign_text = text if is_foreign else self.foreign_text
                    path.write_text(text)
        self.fabricmap("unpublish", "--release")

    def status(self):
        """The target's states in words, and its whole status as data."""
        [data] = json.loads(self.fabricmap("status", "--target=slurm", "--json"))["targets"]
        return ", ".join(data["states"]) or "current", data

    def files_if_forced(self):
        """The files that `--force` would leave, by name; None for one that would go."""
        answer = self.fabricmap("plan", "--force", "--diff", "--json")
        plan = json.loads(answer)["targets"]["slurm"]
        assert "changes" in plan, plan
        if "files" in plan:
            return {self.file: plan["files"][str(self.path)]["after"]}
        result = {change["after"] or change["action"] for change in plan["changes"]}
        if "as adopted" in result:
            return {self.file: self.path.with_name(f"{self.file}.fabricmap-adopted").read_text()}
        if result & {"remove", "as topology.conf"}:  # either way, jobs get topology.conf
            conf = re.sub(r" Topology=\S+", "", (self.slurm.folder / "slurm.conf").read_text())
            return {self.file: None, "slurm.conf": conf}
        return {}

    def scontrol(self, command):
        self.transcript.append(f"$ scontrol {command}\n")
        self.judge.check_partitions()
        self.slurm.run("scontrol", *command.split())
        self.judge.commands += 1
        self.judge.note_partitions()

    def reconfigure(self):
        """Brings slurm.conf up to date, and repeats what a reconfigure undoes."""
        write_slurm_conf(self.slurm, self.site)
        self.has_staged_edit = False
        try:
            self.scontrol("reconfigure")
        except AssertionError as error:
            self.judge.check_start()
            raise Broken(START, f"the operator's reconfigure fails: {error}") from None
        for command in self.in_memory:
            self.scontrol(command)
        if self.path.exists() and self.path.read_text() == self.foreign_text:
            self.judge.note_jobs()  # the operator has loaded what fabricmap did not write

    def _configuration(self):
        target = {"topologyConfigPath": str(self.path)}
        target |= {"reconfigure": True, "adopt": True}
        if self.file == "topology.yaml":
            target["topologies"] = TOPOLOGIES
        cliques = {"source": "nvidia-smi", "input": str(self.folder / "cliques.txt")}
        source = {"input": str(self.folder / "scan.txt"), "accelerator": cliques}
        config = {
            "store": str(self.folder / "store"),
            "sources": {"fabric": {"provider": "infiniband", "params": source}},
            "targets": {"slurm": {"source": "fabric", "engine": "slurm", "params": target}},
        }
        if self.merges:
            ethernet = self.folder / "ethernet.conf"
            ethernet.write_text(self.site.ethernet())
            config["sources"] |= {
                "ethernet": {"provider": "slurm", "params": {"input": str(ethernet)}},
                "site": {"provider": "merge", "params": {"sources": ["fabric", "ethernet"]}},
            }
            config["targets"]["slurm"]["source"] = "site"
        path = self.folder / "fabricmap.yaml"
        path.write_text(json.dumps(config, indent=1))
        return path
