"""Azure's InfiniBand VMs, where `ibnetdiscover` cannot run: SHARP tells who shares a switch."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmap.plugin import (
    Finding,
    Lines,
    Need,
    Needs,
    Permanent,
    Scope,
    Text,
    Transient,
    read_text,
)
from fabricmap.plugin.cables import Cable, CabledParams, CabledProvider, Wiring
from fabricmap.plugin.hosts import (
    HostLines,
    HostList,
    SshLogin,
    SweepParams,
    expand,
    lines_by_host,
    number_answers,
    open_shell,
    sweep,
)
from fabricmap.providers.infiniband.params import Adapter

_GUID = re.compile(r"0x[0-9a-f]{8,16}", re.IGNORECASE)
_IBSTAT = "output of `ibstat` after a host's name"
_PORT_GUID = re.compile(r"(?:Port GUID: *+)?(0x[0-9a-f]{8,16})", re.IGNORECASE)
_OTHER_FACT = re.compile(r"CA '[\w-]++'|(?!Port GUID)[A-Z][\w ]*+:[\w .()/-]*+")
_LINE = re.compile(
    r"SwitchName=([\w.-]++)((?>(?:\s++(?:Nodes|Switches)=[\w.,-]*+)*))", re.IGNORECASE
)
_ASK_SHARP = """set -e
for folder in /opt/mellanox/sharp/bin /opt/hpcx*/sharp/bin; do PATH=$PATH:$folder; done
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cat >"$work/guids"
SHARP_SMX_UCX_INTERFACE=$1 sharp_cmd topology --ib-dev "$1" \\
    --guids_file "$work/guids" --topology_file "$work/topology" >&2
cat "$work/topology"
"""


class SharpParams(CabledParams, SweepParams):
    guids: Annotated[str | None, Need.READ] = Field(
        None, description="With `input`: saved output of `pdsh -w HOSTS ibstat`, or of `ibstat -p`."
    )
    hosts: HostList | None = Field(
        None, description="Without `input`: the VMs to ask. The first that answers runs sharp_cmd."
    )
    adapter: Adapter = Field("mlx5_ib0:1", description="The port from which sharp_cmd asks.")

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.guids if self.input else self.hosts):
            raise ValueError("give hosts; or sharp_cmd's file as input, with the hosts' guids")
        return self

    def needs(self) -> Needs:
        yield from super().needs()
        yield from ((Need.HOST, host) for host in expand(self.hosts or ""))


class SharpProvider(CabledProvider[SharpParams]):
    """Reads the topology file of `sharp_cmd`, and each host's port GUIDs."""

    Params = SharpParams
    named = False
    absence = "SHARP shows none of its ports"

    def parse_cables(self, text: Text) -> Wiring:
        saved = read_text(self.params.guids or "")
        lines = Lines(saved, _IBSTAT, Lines.PROMPT)
        if not (host_of := _hosts_by_guid(lines, lines_by_host(lines))):
            raise saved.fault("has no host with an InfiniBand port; save `pdsh -w HOSTS ibstat`")
        return _wiring(text, host_of, lines.findings())

    def scan(self, scope: Scope) -> Wiring:
        params, deadline = self.params, self.context.deadline
        query = ["sh", "-c", "PATH=$PATH:/usr/sbin exec ibstat"]
        answers = sweep(expand(params.hosts or ""), query, params, deadline)
        said, outputs = number_answers("the output of ibstat", answers.outputs)
        lines = Lines(said, _IBSTAT)
        if not (host_of := _hosts_by_guid(lines, outputs)):
            raise Permanent("`ibstat` shows no InfiniBand port on any of the hosts")
        host = min(host_of.values())
        done = open_shell((params.ssh or SshLogin()).at(host)).run(
            ["sh", "-c", _ASK_SHARP, "sharp", params.adapter],
            stdin="".join(f"{guid:#018x}\n" for guid in host_of).encode(),
            timeout=deadline.remaining(),
        )
        if done.status:
            raise Transient(
                f"sharp_cmd failed on {host}; is SHARP enabled for this cluster? "
                f"{done.stderr[-300:]}"
            )
        text = Text(f"sharp_cmd on {host}", done.stdout.decode(errors="replace"))
        return _wiring(text, host_of, [*answers.findings("ibstat"), *lines.findings()])


def _hosts_by_guid(lines: Lines, outputs: Mapping[str, HostLines]) -> dict[int, str]:
    """Return the host of each InfiniBand port. GUIDs are numbers, since SHARP drops leading zeros.

    Ethernet ports, such as those of Azure's accelerated networking, are unknown to SHARP.
    """
    host_of = {}
    for host, output in outputs.items():
        guid = None
        for number, line in output:
            if port := _PORT_GUID.fullmatch(line.strip()):
                host_of[guid := int(port[1], 16)] = host
            elif not _OTHER_FACT.fullmatch(line.strip()):
                continue
            elif line.strip().startswith("Link layer:") and guid is not None:
                if "Ethernet" in line:
                    del host_of[guid]
                guid = None
            lines.use(number)
    return host_of


def _wiring(text: Text, host_of: Mapping[int, str], findings: list[Finding]) -> Wiring:
    """Read sharp_cmd's file. `Switches=` lists neighbours, so two switches may list each other."""
    cables, trunks, switches, unknown_guids = [], set(), set(), []
    lines = Lines(text, "`SwitchName=NAME`, with `Nodes=` or `Switches=`", f"#.*|{Lines.PROMPT}")
    for number, found in lines.matching(_LINE):
        switches.add(switch := found[1])
        for key, _, listed in (setting.partition("=") for setting in found[2].split()):
            for item in filter(None, listed.split(",")):
                if key.lower() == "switches":
                    trunks.add((min(switch, item), max(switch, item)))
                elif not _GUID.fullmatch(item):
                    problem = f"{item[:40]!r} is not a port GUID, such as 0x0c42a10300a1b2c4"
                    raise text.fault(problem, number)
                elif host := host_of.get(guid := int(item, 16)):
                    cables.append(Cable(host, f"{guid:#018x}", switch, ""))
                else:
                    unknown_guids.append(f"{guid:#018x}")
    if not switches:
        raise text.fault("has no line `SwitchName=...`; give the file that sharp_cmd wrote")
    if unknown_guids:
        problem = "SHARP shows these port GUIDs, but ibstat shows them on no host"
        advice = (
            "Jobs cannot be placed by topology on a host that has no other port. Check that "
            "`hosts` or `guids` covers every host"
        )
        findings.append(Finding.about("unnamed", problem, unknown_guids, advice))
    cables += [Cable(a, "", b, "") for a, b in sorted(trunks)]
    hosts = set(host_of.values())
    # SHARP's switch names are only counters, so `heard_from` lists the hosts alone, and only their
    # cables are compared with earlier scans.
    return Wiring(cables, switches.union(*trunks), hosts, {}, [*findings, *lines.findings()], hosts)
