"""Names that Slurm can carry, which depend on an id alone and never on a position."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fabricmap.engines.slurm.topology import COMMON_ROOT, NO_TOPOLOGY, Block, Switch
from fabricmap.errors import BadInput
from fabricmap.inputs.patterns import compile_pattern

_LONGEST = 64
_RESERVED = (COMMON_ROOT, NO_TOPOLOGY)
_SYNTAX = re.compile(r'[ ,\[\]#\\"]')
_OVERFLOWS = re.compile(r"[0-9]{20}\Z")  # Slurm reads a trailing number into 64 bits
_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})", re.ASCII)


def is_plain(text: str) -> bool:
    """Whether it has no character that means something in a host list or a line of the file."""
    return text.isprintable() and not _SYNTAX.search(text)


def is_safe(name: str, forbidden: str = "") -> bool:
    """Whether a switch or a block can have this name."""
    return (
        is_plain(name)
        and 0 < len(name.encode()) <= _LONGEST
        and not _OVERFLOWS.search(name)
        and not any(character in name for character in forbidden)
    )


def derived_name(wish: str, identity: str) -> str:
    """As much of `wish` as is safe, and a hash of `identity`."""
    digest = hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', wish)[: _LONGEST - len(digest) - 1]}-{digest}"


def comment_text(text: str) -> str:
    """`text` as it can stand in a comment: as it is, or else as a JSON string."""
    plain = text.isprintable() and text == text.strip() and not re.search(r'["\\]', text)
    return text if plain else json.dumps(text)


def name_switches(
    ids: Iterable[str], display: Mapping[str, str], in_use: Sequence[Switch], forbidden: str
) -> dict[str, str]:
    """A distinct name for each id: the one in use, else its display name, else the id."""
    known = {each.label or each.name: each.name for each in in_use if each.name not in _RESERVED}
    taken = {*_RESERVED, *known.values()}
    names: dict[str, str] = {}
    # Ids go first, so that no display name takes another switch's only name.
    for id_ in sorted(ids, key=lambda id_: (id_ in display, id_)):
        name = known.pop(id_, "")
        if not is_safe(name, forbidden):
            name = display.get(id_) or id_
            if name in taken or not is_safe(name, forbidden):
                name = derived_name(name, id_)
        names[id_] = name
        taken.add(name)
    return names


def name_after_nodes(
    blocks: Sequence[Block], pattern: str, template: str, forbidden: str
) -> list[Block]:
    """Applies `blockName`. Padding keeps its name."""
    search = compile_pattern(pattern).search
    owners = {block.name: "a padding block" for block in blocks if not block.nodes}
    named = []
    for block in blocks:
        this = f"block {block.name} ({block.label})"
        first, name = "", block.name
        for node in sorted(block.nodes):
            found = search(node)
            result = _fill(template, found) if found else ""
            if not found:
                problem = f"does not match {pattern!r}"
            elif not is_safe(result, forbidden):
                problem = f"gives the name {result[:80]!r}, which Slurm cannot carry"
            elif first and result != name:
                problem = f"gives the name {result!r}, but {first} gives {name!r}"
            elif result in owners:
                problem = f"gives the name {result!r}, which {owners[result]} has already"
            else:
                first, name = first or node, result
                continue
            raise BadInput(f"blockName: in {this}, node {node} {problem}")
        owners[name] = this
        named.append(block._replace(name=name))
    return named


def _fill(template: str, found: Any) -> str:
    groups = {str(number): text for number, text in enumerate((found[0], *found.groups()))}
    groups |= found.groupdict()
    return _REFERENCE.sub(lambda ref: ref[1] or groups.get(ref[2] or ref[3]) or "", template)
