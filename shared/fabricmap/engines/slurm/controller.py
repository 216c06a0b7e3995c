"""Calls the verbs of the controller script, and parses their answers."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from fabricmap.backends.controller import open_controller
from fabricmap.engines.slurm.accounting import one_job
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.reading import read_loaded, read_partitions, settings
from fabricmap.engines.slurm.topology import Topologies, Version
from fabricmap.plugin import BadInput, Context, Node, Permanent, Text, Transient, Workload

_USUAL_PATH = "/etc/slurm/topology.conf"
_GREETING = re.compile(r"@fabricmap-slurm ([0-9]+)\n")
_PROTOCOL = "2"  # the number in the greeting of the script that ships with this code
_FILES = ("file", "adopted", "conf")
_TRY_AGAIN = 75
_LONGEST_WAIT = 120
_JOB_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")
# The script prints these keys in this order, and leaves out those that a node lacks.
_NODE_KEYS = "AvailableFeatures Gres NodeAddr NodeHostName State Weight InstanceId Topology"
_NODE = re.compile(
    r"^NodeName=(\S+)" + "".join(rf"(?: {key}=(\S*))?" for key in _NODE_KEYS.split()), re.MULTILINE
)
_NO_MACHINE = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP", "FUTURE"}
_GPU = re.compile(r"(?:^|,)(gpu(?::(?!no_consume)[^:,(]+(?=:))?)(?=[:,(]|$)")
_OUT_OF_TOUCH = {"DOWN", "DOWN*", "NOT_RESPONDING"}
_HARMLESS = {"CLOUD", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "EXTERNAL"}
_SCRIPT_PATH = (
    "$(python -c 'from fabricmap.backends.controller.shell import SCRIPT; print(SCRIPT)')"
)

Action = Literal["install", "adopt", "restore", "remove", "recreate"]


class DownWithoutFile(Transient):
    """slurmctld does not answer, and the topology file that it needs to start is gone."""


class NodeSettings(NamedTuple):
    """What Slurm knows of a node besides its identity."""

    dynamic: bool = False  # it was created at run time, and is not in slurm.conf
    features: str = ""
    weight: str = ""
    topology: str = ""  # its own `Topology=`
    state: str = ""

    @property
    def is_free(self) -> bool:
        """Return whether the node is idle, with no flag such as DRAIN, RESERVED or PLANNED."""
        return set(self.state.split("+")) - _HARMLESS == {"IDLE"}


@dataclass(frozen=True)
class Report:
    """What the controller has."""

    version: Version
    plugin: str  # TopologyPlugin, as the next reconfigure will find it
    folder: str  # of slurm.conf
    role: str  # the name under which Slurm reads our file, or "" if Slurm does not read it
    has_yaml: bool
    is_link: bool
    content: bytes | None
    adopted: bytes | None  # the file that we replaced
    nodes: tuple[Node, ...]
    overridden: frozenset[str]  # nodes with a `Topology=` of their own
    partitions: Mapping[str, Mapping[str, str]]
    loaded: Topologies  # the default one is also under ""
    slurm_conf: str = ""  # the lines of slurm.conf and its includes that the script passes on
    settings: Mapping[str, str] = field(default_factory=dict)  # from `scontrol show config`
    node_settings: Mapping[str, NodeSettings] = field(default_factory=dict)
    has_our_yaml: bool = False
    conf: bytes | None = None  # the topology.conf beside our topology.yaml; empty if unreadable
    # A missing included file, for each of "file", "adopted" and "conf".
    missing_includes: Mapping[str, str] = field(default_factory=dict)
    may_not_write: str = ""  # the script's user, if that user cannot write in the file's folder


class Script:
    def __init__(self, params: SlurmParams, context: Context) -> None:
        self._params = params
        self._context = context

    def observe(self) -> Report:
        try:
            return read_report(self._call("observe"))
        except Transient as error:
            if f"{self._params.path()} is missing or empty" in str(error):
                raise DownWithoutFile(str(error)) from None
            raise

    def change(self, action: Action, old: bytes | None, new: bytes, load: bool) -> None:
        """Change the file if it still holds `old`, and with `load` have Slurm read it."""
        wait = max(1, int(self._context.deadline.remaining(2 * _LONGEST_WAIT) / 2))
        words = [_checksum(old), _checksum(new), str(wait if load else 0)]
        self._call(action, [_checksum(new)] if action == "recreate" else words, new)

    def post_status(self, status: bytes | None) -> None:
        self._call("status", [_checksum(status)], status or b"")

    def reservation(self) -> str:
        """Return the line that Slurm shows for the quarantine's reservation, or "" without one."""
        return self._call("reserved")

    def reserve(self, nodes: str, ours: str) -> None:
        """Give that reservation a host list, of which we added `ours`. An empty list deletes it."""
        self._context.deadline.before_write()
        self._call("reserve", stdin=f"{nodes}\n{ours}\n".encode())

    def job(self, job_id: str) -> Workload:
        if not _JOB_ID.fullmatch(job_id):
            raise BadInput(f"{job_id[:40]!r} is not a job id; write it as 1234, 1234_5 or 1234+0")
        return one_job(job_id, Text("Slurm's answer", self._call("trace", [job_id])))

    def history(self, since: float) -> Text:
        return Text("Slurm's accounting", self._call("history", [str(max(1, int(since)))]))

    def canary(self, partition: str, excluded: str) -> str:
        """Return what `sbatch --test-only` says about a job of two nodes."""
        return self._call("canary", [partition], f"{excluded}\n".encode())

    def _call(self, verb: str, words: Sequence[str] = (), stdin: bytes = b"") -> str:
        controller = open_controller(self._params.controller, self._context)
        done = controller.call(verb, self._params.path() or _USUAL_PATH, words, stdin)
        where = f"Slurm controller {self._params.controller.identity}"
        output = done.stdout.decode(errors="replace")
        greeting = _GREETING.search(output)  # a login script may have printed something first
        # The script checks its verb before it greets.
        if greeting[1] != _PROTOCOL if greeting else "has no such verb" in done.stderr:
            raise Permanent(
                f"{where} has the fabricmap-slurm script of another release, so Slurm keeps the "
                f"topology that it has. To update the script, {self._how_to_update()}"
            )
        if done.status:
            kind = Transient if done.status == _TRY_AGAIN or done.status < 0 else Permanent
            raise kind(f"{where}: {done.stderr[-1500:] or f'exit status {done.status}'}")
        if not greeting:
            raise Permanent(f"{where}: the answer is not from the fabricmap-slurm script")
        answer = output[greeting.end() :]
        if not answer.endswith("@end\n"):
            raise Transient(f"{where}: the answer was cut short")
        return answer.removesuffix("@end\n")

    def _how_to_update(self) -> str:
        if self._params.controller.ssm:
            return "run `terraform apply` with this release's module, which holds the script"
        return (
            "install this release on the controller and run "
            f'`install -m 755 "{_SCRIPT_PATH}" /usr/local/bin/fabricmap-slurm` there, or copy that '
            "file from another machine. If `command=` in its authorized_keys names another path, "
            "use that"
        )


def read_report(answer: str) -> Report:
    parts = re.split(r"^@(.*)\n", answer, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    facts = dict(line.partition("=")[::2] for line in sections.get("facts", "").splitlines())
    version = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", facts.get("version", ""))
    if not version:
        raise Permanent("`scontrol show config` gave no SLURM_VERSION")
    try:
        files = {key: base64.b64decode(sections[key]) for key in _FILES if key in sections}
    except ValueError:
        raise Transient("the controller's answer was damaged") from None
    nodes, node_settings = _read_nodes(sections.get("nodes", ""))
    shown = {
        key.removeprefix("topology "): text
        for key, text in sections.items()
        if key.startswith("topology ")
    }
    return Report(
        version=(int(version[1]), int(version[2])),
        plugin=facts.get("plugin", ""),
        folder=facts.get("folder", ""),
        role=facts.get("role", ""),
        has_yaml="yaml" in facts,
        is_link="link" in facts,
        content=files.get("file"),
        adopted=files.get("adopted"),
        nodes=nodes,
        overridden=frozenset(name for name, own in node_settings.items() if own.topology),
        partitions=read_partitions(sections.get("partitions", "")),
        loaded={name: read_loaded(name, text) for name, text in shown.items()},
        slurm_conf=sections.get("slurm.conf", ""),
        settings=settings(sections.get("settings", "")),
        node_settings=node_settings,
        has_our_yaml="our-yaml" in facts,
        conf=files.get("conf"),
        missing_includes={key: facts.get(f"{key}-lacks", "") for key in _FILES},
        may_not_write=facts.get("read-only", ""),
    )


def _read_nodes(text: str) -> tuple[tuple[Node, ...], dict[str, NodeSettings]]:
    """Read the script's line for each node. Nodes that are alike share the work and the memory."""
    nodes, node_settings, kind_of = [], {}, cache(_node_kind)
    for found in _NODE.finditer(text):
        name, features, gres, address, host, state, weight, id_, topology = found.groups("")
        node_settings[name], running, gpu_type, down, in_maintenance = kind_of(
            features, gres, state, weight, topology
        )
        # NodeAddr is a name or an address. A powered-down node's are left from its last machine.
        is_address = ":" in address or address.replace(".", "").isdigit()
        others = {host, "" if is_address else address} - {"", name} if running else ()
        nodes.append(
            Node(
                name,
                id_.replace("(null)", ""),
                tuple(sorted(others)) if others else (),
                (address,) if is_address else (),
                running,
                gpu_type,
                down=down,
                in_maintenance=in_maintenance,
            )
        )
    return tuple(nodes), node_settings


def _node_kind(
    features: str, gres: str, state: str, weight: str, topology: str
) -> tuple[NodeSettings, bool, str, bool, bool]:
    """Return a node's settings, whether it runs, its GPU type, `down` and `in_maintenance`."""
    states = state.rstrip("*~#%$@^!-").split("+")
    return (
        NodeSettings("DYNAMIC_NORM" in state, features, weight, topology, state),
        _NO_MACHINE.isdisjoint(states),
        ",".join(sorted(set(_GPU.findall(gres)))),
        not _OUT_OF_TOUCH.isdisjoint(states),
        "MAINTENANCE" in states,
    )


def _checksum(content: bytes | None) -> str:
    return "none" if content is None else hashlib.sha256(content).hexdigest()
