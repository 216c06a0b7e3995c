"""Azure's InfiniBand VMs, where `ibnetdiscover` cannot run: SHARP tells who shares a switch."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmap.plugin import Finding, Need, Needs, Permanent, Scope, Text, Transient, read_text
from fabricmap.plugin.cables import Cable, CabledParams, CabledProvider, Wiring
from fabricmap.plugin.hosts import (
    HostList,
    SshLogin,
    SweepParams,
    expand,
    open_shell,
    split_by_host,
    sweep,
)
from fabricmap.providers.infiniband.params import Adapter

_GUID = re.compile(r"\b0x([0-9a-f]{8,16})\b", re.IGNORECASE)
_LINE = re.compile(r"\s*+SwitchName=(\S++)(.*)", re.IGNORECASE)
_LIST = re.compile(r"\b(Nodes|Switches)=(\S*+)", re.IGNORECASE)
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
        None, description="With `input`: saved output of `pdsh -w HOSTS ibstat -p`."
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
        if not (host_of := _hosts_by_guid(split_by_host(saved))):
            raise saved.fault("has no line `HOST: 0xGUID`; save `pdsh -w HOSTS ibstat -p`")
        return _wiring(text, host_of, [])

    def scan(self, scope: Scope) -> Wiring:
        params, deadline = self.params, self.context.deadline
        query = ["sh", "-c", "PATH=$PATH:/usr/sbin exec ibstat -p"]
        answers = sweep(expand(params.hosts or ""), query, params, deadline)
        if not (host_of := _hosts_by_guid(answers.outputs)):
            raise Permanent("`ibstat -p` shows no InfiniBand port on any of the hosts")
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
        return _wiring(text, host_of, answers.findings("ibstat"))


def _hosts_by_guid(outputs: Mapping[str, str]) -> dict[int, str]:
    """As numbers, since SHARP drops leading zeros."""
    return {int(guid, 16): host for host, text in outputs.items() for guid in _GUID.findall(text)}


def _wiring(text: Text, host_of: Mapping[int, str], findings: list[Finding]) -> Wiring:
    """`Switches=` lists neighbours, not children, so two switches may list each other."""
    cables, trunks, switches, unknown_guids = [], set(), set(), []
    for number, line in enumerate(text.content.split("\n"), 1):
        if not (found := _LINE.match(line)):
            continue
        switches.add(switch := found[1])
        for key, listed in _LIST.findall(found[2]):
            for item in filter(None, listed.split(",")):
                if key.lower() == "switches":
                    trunks.add((min(switch, item), max(switch, item)))
                elif not _GUID.fullmatch(item):
                    raise text.fault(f"{item[:40]!r} is no port GUID", number)
                elif host := host_of.get(guid := int(item, 16)):
                    cables.append(Cable(host, f"{guid:#018x}", switch, ""))
                else:
                    unknown_guids.append(f"{guid:#018x}")
    if not switches:
        raise text.fault("has no line `SwitchName=...`; give the file that sharp_cmd wrote")
    if unknown_guids:
        findings.append(Finding.about("unnamed", "no host has these port GUIDs", unknown_guids))
    cables += [Cable(a, "", b, "") for a, b in sorted(trunks)]
    hosts = set(host_of.values())
    # Switch names are mere counters, so only what is at a host is compared with its past.
    return Wiring(cables, switches.union(*trunks), hosts, {}, findings, hosts)
