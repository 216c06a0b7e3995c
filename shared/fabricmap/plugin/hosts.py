"""Host lists such as `gpu[1-8]`, and helpers that run one program on many hosts."""

from fabricmap.backends.shell import Ssh, SshLogin, open_shell
from fabricmap.backends.shell.sweep import Answers, SweepParams, hosts_to_ask, sweep
from fabricmap.graph.hostlist import abbreviate, compress, count_hosts, expand, natural_key
from fabricmap.inputs.host_output import HostLines, lines_by_host, number_answers
from fabricmap.inputs.params import HostList, check_host_list

__all__ = [
    "Answers",
    "HostLines",
    "HostList",
    "Ssh",
    "SshLogin",
    "SweepParams",
    "abbreviate",
    "check_host_list",
    "compress",
    "count_hosts",
    "expand",
    "hosts_to_ask",
    "lines_by_host",
    "natural_key",
    "number_answers",
    "open_shell",
    "sweep",
]
