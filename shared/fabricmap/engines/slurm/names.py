"""Makes names that Slurm accepts. A name depends on an id alone, and never on a position."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from fabricmap.engines.slurm.topology import Block, Switch, Topology, is_reserved, is_spacer
from fabricmap.plugin import BadInput, Finding, compile_pattern

_LONGEST = 64
_SYNTAX = re.compile(r'[ ,\[\]#\\"]')
_OVERFLOWS = re.compile(r"[0-9]{20}\Z")  # Slurm reads a trailing number into 64 bits
_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})", re.ASCII)


def is_plain(text: str) -> bool:
    """Return whether the text has no character that is special in a host list or in the file."""
    return text.isprintable() and not _SYNTAX.search(text)


def is_safe(name: str, forbidden: str = "") -> bool:
    """Return whether a switch or a block can have this name."""
    return (
        is_plain(name)
        and 0 < len(name.encode()) <= _LONGEST
        and not _OVERFLOWS.search(name)
        and not any(character in name for character in forbidden)
    )


def derived_name(preferred: str, identity: str) -> str:
    """Return a safe name, made of as much of `preferred` as fits and a hash of `identity`."""
    digest = hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:12]
    preferred = f"_{preferred}" if is_spacer(preferred) else preferred  # or it would pass for one
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', preferred)[: _LONGEST - len(digest) - 1]}-{digest}"


def comment_text(text: str) -> str:
    """Return the text for use in a comment, quoted as a JSON string if it needs that."""
    plain = text.isprintable() and text == text.strip() and not re.search(r'["\\]', text)
    return text if plain else json.dumps(text)


def name_switches(
    ids: Iterable[str], display: Mapping[str, str], in_use: Sequence[Switch], forbidden: str
) -> dict[str, str]:
    """Give each switch id a distinct name: the one in use, else its display name, else the id."""
    known = {
        switch.label or switch.name: switch.name
        for switch in in_use
        if not is_reserved(switch.name)
    }
    taken = set(known.values())
    names: dict[str, str] = {}
    # Switches without a display name go first, so that no display name takes another switch's id.
    for id_ in sorted(ids, key=lambda id_: (id_ in display, id_)):
        name = known.pop(id_, "")
        if not is_safe(name, forbidden):
            name = display.get(id_) or id_
            if name in taken or is_reserved(name) or not is_safe(name, forbidden):
                name = derived_name(name, id_)
        names[id_] = name
        taken.add(name)
    return names


def name_after_nodes(
    blocks: Sequence[Block], pattern: str, template: str, forbidden: str, previous: Topology
) -> tuple[list[Block], list[Finding]]:
    """Name blocks by the `blockName` rule.

    If two blocks get a name that is already published, the published block keeps it.
    """
    search = compile_pattern(pattern).search
    claims = defaultdict(list)
    for index, block in enumerate(blocks):
        if block.nodes:
            claims[_name_by_nodes(block, search, pattern, template, forbidden)].append(index)
    padding = {block.name: index for index, block in enumerate(blocks) if not block.nodes}
    published = {block.name: block for block in previous.blocks}

    named, findings = list(blocks), []
    for name, rivals in claims.items():
        if name not in published and (name in padding or len(rivals) > 1):
            owner = "a padding block" if name in padding else _described(blocks[rivals[0]])
            block = blocks[rivals[0 if name in padding else 1]]
            raise BadInput(
                f"blockName: in {_described(block)}, node {min(block.nodes)} gives the name "
                f"{name!r}, which {owner} has already"
            )
        if name in padding:
            named[padding[name]] = Block(derived_name("padding", f"{name} {padding[name]}"))
        had = set(published[name].nodes) if name in published else set()
        winner = max(
            rivals, key=lambda i: (blocks[i].name == name, len(had.intersection(blocks[i].nodes)))
        )
        taken = {blocks[index].name for index in rivals}
        for index in rivals:
            block = blocks[index]
            own = name if index == winner else _second_name(name, block, taken)
            taken.add(own)
            named[index] = block._replace(name=own)
            if index != winner:
                problem = (
                    f"blockName gives {name} to two blocks, so the newer one is called {own}, and "
                    "has these nodes"
                )
                advice = (
                    "Slurm places jobs on them as on a separate block. Check why they are not in "
                    f"the domain of {name}"
                )
                findings.append(Finding.about("block-name", problem, block.nodes, advice))
    return named, findings


def _second_name(name: str, block: Block, taken: Container[str]) -> str:
    """Name a block whose wanted name is taken.

    The block keeps this name for as long as it exists, even if its nodes or its domain's id change.
    """
    stem = derived_name(name, "").rpartition("-")[0]
    if re.fullmatch(rf"{re.escape(stem)}-[0-9a-f]{{12}}", block.name):
        return block.name
    names = (derived_name(name, f"{block.group} {number}") for number in count())
    return next(candidate for candidate in names if candidate not in taken)


def _name_by_nodes(
    block: Block, search: Callable[[str], Any], pattern: str, template: str, forbidden: str
) -> str:
    first = name = ""
    for node in sorted(block.nodes):
        found = search(node)
        result = _fill(template, found) if found else ""
        if not found:
            problem = f"does not match {pattern!r}"
        elif not is_safe(result, forbidden):
            problem = f"gives the name {result[:80]!r}, which Slurm cannot carry"
        elif first and result != name:
            problem = f"gives the name {result!r}, but {first} gives {name!r}"
        else:
            first, name = first or node, result
            continue
        raise BadInput(f"blockName: in {_described(block)}, node {node} {problem}")
    return name


def _described(block: Block) -> str:
    return f"block {block.name} ({block.label})"


def _fill(template: str, found: Any) -> str:
    groups = {str(number): text for number, text in enumerate((found[0], *found.groups()))}
    groups |= found.groupdict()
    return _REFERENCE.sub(lambda ref: ref[1] or groups.get(ref[2] or ref[3]) or "", template)
