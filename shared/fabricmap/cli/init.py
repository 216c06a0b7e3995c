"""`fabricmap init`: prints a configuration for this machine that only observes."""

import os
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from fabricmap.cli import terminal
from fabricmap.engines.slurm.proposal import Proposal, propose
from fabricmap.errors import FabricmapError, Permanent

_HEAD = """\
# Written by `fabricmap init`. To see where Slurm's topology and the fabric disagree, run
# `fabricmap plan`, with this file's path in FABRICMAP_CONFIG or after -c.
# Nothing is changed in Slurm while `observeOnly` is true.
#"""
_TARGET = """\
targets:
  slurm:
    source: fabric
    engine: slurm
    observeOnly: true  # remove this line when you trust the plan
    params:"""


def add_arguments(parser: ArgumentParser) -> None:
    """Add no argument, since `init` learns all that it needs from this machine."""


def run(args: Namespace) -> int:
    try:
        with terminal.progress("asking Slurm"):
            proposal = propose()
    except FabricmapError as error:
        raise Permanent(
            f"{error}. Run `fabricmap init` on the Slurm controller. For Kubernetes or a cloud, "
            "start from the chart or a Terraform module"
        ) from None
    lines = [
        *_HEAD.splitlines(),
        *(f"# {fact}" for fact in proposal.facts),
        "",
        "sources:",
        "  fabric:",
        *(f"    {line}" for line in _source(proposal)),
        *_TARGET.splitlines(),
        *(f"      {line}" for line in proposal.params),
    ]
    for line in lines:
        terminal.say(line)
    return 0


def _source(proposal: Proposal) -> Iterator[str]:
    """Yield the lines of the source that this machine has the tools for."""
    params = []
    has_lldp = _has_program("lldpctl")
    if _has_program("ibnetdiscover"):
        yield "provider: infiniband  # ibnetdiscover is installed here"
        if has_lldp:
            yield "# lldpctl is installed too. For an Ethernet fabric, use `provider: lldp`."
        if os.geteuid():
            params.append("sudo: true  # ibnetdiscover needs root")
    elif has_lldp:
        yield "provider: lldp  # lldpctl is installed here; each of Slurm's nodes is asked by pdsh"
        if not _has_program("pdsh"):
            params.append("ssh: {}  # pdsh is not installed here, so ssh is used in its place")
    else:
        yield "# Neither ibnetdiscover nor lldpctl is installed here. On a host of the fabric, run"
        yield "#   ibnetdiscover > ibnetdiscover.txt"
        yield "# and copy that file here. In a cloud, use the provider aws, gcp or oci instead."
        yield "provider: infiniband"
        params.append("input: ibnetdiscover.txt")
    if proposal.needs_domains:
        params += [
            "accelerator:  # asks the hosts for their NVLink domains",
            "  source: nvidia-smi",
            *([] if _has_program("pdsh") else ["  ssh: {}  # pdsh is not installed here"]),
        ]
    if params:
        yield "params:"
        yield from (f"  {line}" for line in params)


def _has_program(name: str) -> bool:
    """Look in the sbin folders too, which are not on an ordinary user's PATH."""
    return bool(shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin:/sbin"))
