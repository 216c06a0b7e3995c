"""Host lists, and running one program on many hosts."""

from fabricmap.backends.shell import Ssh, open_shell
from fabricmap.backends.shell.sweep import Answers, SweepParams, sweep
from fabricmap.graph.hostlist import abbreviate, compress, count_hosts, expand, natural_key
from fabricmap.inputs.params import HostList, check_host_list

__all__ = [
    "Answers",
    "HostList",
    "Ssh",
    "SweepParams",
    "abbreviate",
    "check_host_list",
    "compress",
    "count_hosts",
    "expand",
    "natural_key",
    "open_shell",
    "sweep",
]
