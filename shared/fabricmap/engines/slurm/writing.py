"""Writes topologies as the text of topology.conf or topology.yaml."""

import json
from collections.abc import Iterator, Sequence

from fabricmap.engines.slurm.names import comment_text
from fabricmap.engines.slurm.topology import (
    CONF_NAME,
    Block,
    Group,
    Topologies,
    Topology,
)
from fabricmap.plugin.hosts import compress

_PAGE = 4096


def write_file(topologies: Topologies, *, yaml: bool, banner: str = "") -> str:
    if not yaml:
        return banner + "".join(_conf(topologies[CONF_NAME]))
    lines = (line for topology in topologies.values() for line in _yaml(topology))
    return off_page_boundary(banner + "".join(lines))


def off_page_boundary(text: str) -> str:
    """Lengthen a YAML file that exactly fills its memory pages, since Slurm dies reading one."""
    return text if len(text.encode()) % _PAGE else text + "\n"


def _conf(topology: Topology) -> Iterator[str]:
    for switch in topology.switches:
        if switch.label:
            yield f"# {switch.name}={comment_text(switch.label)}\n"
        members = _setting("Switches", switch.children) + _setting("Nodes", switch.nodes)
        yield f"SwitchName={switch.name}{members}\n"
    for block in topology.blocks:
        if block.group and block.group != Group(block.label):
            yield _group_note(block)
        if block.label:
            yield f"# {block.name}={comment_text(block.label)}\n"
        yield f"BlockName={block.name}{_setting('Nodes', block.nodes)}\n"
    if topology.sizes:
        yield f"BlockSizes={','.join(map(str, topology.sizes))}\n"


def _setting(key: str, names: Sequence[str]) -> str:
    return f" {key}={compress(names)}" if names else ""


def _group_note(block: Block) -> str:
    """Return the comment by which a later run finds a block's domain if none of its nodes runs."""
    return f"# {block.name} holds {json.dumps([part for part in block.group or () if part])}\n"


def _yaml(topology: Topology) -> Iterator[str]:
    # No name holds a quote or a backslash, and quoting keeps `no` and `010` text.
    yield f'- topology: "{topology.name}"\n  cluster_default: {json.dumps(topology.default)}\n'
    if topology.switches:
        yield "  tree:\n    switches:\n"
        for switch in topology.switches:
            if switch.label:
                yield f"      # {switch.name} is {json.dumps(switch.label)}\n"
            yield f'      - switch: "{switch.name}"\n'
            yield _entry("children", switch.children) + _entry("nodes", switch.nodes)
    elif topology.blocks:
        sizes = f"    block_sizes: {list(topology.sizes)}\n" if topology.sizes else ""
        yield f"  block:\n{sizes}    blocks:\n"
        for block in topology.blocks:
            if block.group:
                yield f"      {_group_note(block)}"
            yield f'      - block: "{block.name}"\n{_entry("nodes", block.nodes)}'
    else:
        yield "  flat: true\n"


def _entry(key: str, names: Sequence[str]) -> str:
    return f'        {key}: "{compress(names)}"\n' if names else ""
