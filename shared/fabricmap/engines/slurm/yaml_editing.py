"""Edits a topology.yaml in place, so that only the values whose meaning changes are rewritten.

The YAML parser says where each value is, and new text is spliced in there. Loading and dumping the
document would not do: even a round-trip library re-indents and respells lines that it was not asked
to change.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from fabricmap.engines.slurm.editing import (
    Arrangement,
    Unit,
    arrange,
    line_end_of,
    members_of,
    respell,
    units_of,
)
from fabricmap.engines.slurm.reading import is_true
from fabricmap.engines.slurm.topology import Topologies, Topology
from fabricmap.engines.slurm.writing import off_page_boundary
from fabricmap.plugin.hosts import compress

Node = Any  # one of PyYAML's, with the positions at which it starts and ends
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_NEEDS_NO_QUOTES = re.compile(
    r"(?!(?i:[ynft]|yes|no|true|false|on|off|null|nan|inf|infinity)$)[A-Za-z][\w.,\[\]-]*", re.ASCII
)


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def edit_yaml(text: str, present: Topologies, wanted: Topologies) -> str:
    """Return the text changed to mean `wanted`. `present` is what it means now."""
    mark = "\ufeff" * text.startswith("\ufeff")
    missing_end = "" if text.endswith("\n") else line_end_of(text)
    edited = _Document(text.removeprefix(mark) + missing_end).edited(present, wanted)
    return off_page_boundary(mark + edited.removesuffix(missing_end))


class _Document:
    def __init__(self, text: str) -> None:
        self._text, self._line_end = text, line_end_of(text)
        self._line_starts = [0, *(found.end() for found in _LINE_BREAK.finditer(text))]
        roots = yaml.compose_all(text, Loader=yaml.CSafeLoader)
        self._root: Node = next(root for root in roots if isinstance(root, yaml.SequenceNode))
        self._quotes_names = bool(_value_of(self._root.value[0], "topology").style)

    def edited(self, present: Topologies, wanted: Topologies) -> str:
        entries = self._root.value
        # Of two entries with one name, Slurm loads one. The other has no name here, and stays.
        names = [""] * len(entries)
        for index in sorted(range(len(entries)), key=lambda at: not _is_default(entries[at])):
            if (name := _value_of(entries[index], "topology").value.strip()) not in names:
                names[index] = name
        added = [name for name in wanted if name not in present]
        edits = self._rearranged(
            self._root,
            names,
            Arrangement({"", *wanted}, {len(entries) - 1: added}),
            lambda entry, name: self._entry_edits(entry, present[name], wanted[name]),
            lambda name: _entry_data(wanted[name]),
        )
        return self._spliced(edits, 0, len(self._text))

    def _entry_edits(self, entry: Node, present: Topology, wanted: Topology) -> list[_Edit]:
        edits = []
        if present.default != wanted.default:
            edits += self._set(entry, "cluster_default", wanted.default)
        if present.plugin != wanted.plugin:
            for key, _ in entry.value:
                if key.value not in ("topology", "cluster_default"):
                    edits += self._set(entry, key.value, None)
            return [*edits, self._append(entry, _body_data(wanted))]
        if not wanted.units:
            return edits
        kind, plural = ("switch", "switches") if wanted.switches else ("block", "blocks")
        body = _value_of(entry, "tree" if wanted.switches else "block")
        items, units = _value_of(body, plural), units_of(wanted)
        names = [_value_of(item, kind).value.strip() for item in items.value]
        edits += self._rearranged(
            items,
            names,
            arrange(names, wanted),
            lambda item, name: self._unit_edits(item, units[name]),
            lambda name: _unit_data(kind, units[name]),
        )
        if present.sizes != wanted.sizes:
            edits += self._set(body, "block_sizes", wanted.sizes or None)
        return edits

    def _unit_edits(self, item: Node, unit: Unit) -> list[_Edit]:
        edits = []
        for key, names in members_of(unit).items():
            value = _value_of(item, key)
            old = "" if value is None or value.tag.endswith(":null") else value.value
            if (new := respell(old, names)) != old:
                edits += self._set(item, key, new or None)
        return edits

    def _rearranged(
        self,
        sequence: Node,
        names: Sequence[str],
        arrangement: Arrangement,
        edits_of: Callable[[Node, str], list[_Edit]],
        data_of: Callable[[str], Mapping[str, Any]],
    ) -> list[_Edit]:
        """Edit the items of a list that stay, and move, remove and add the others."""
        (staying, inserted), items = arrangement, sequence.value
        old = dict(zip(names, items, strict=True))
        moved = {name for group in inserted.values() for name in group if name in old}

        def text_of(name: str, item: Node) -> str:
            edits = edits_of(item, name) if name else []
            return self._spliced(edits, *self._span(item, sequence))

        def additions(index: int) -> Iterator[str]:
            for name in inserted.get(index, ()):
                if name in old:
                    yield text_of(name, old[name])
                else:
                    yield self._new_item(data_of(name), items[max(index, 0)], sequence)

        edits, texts = [], list(additions(-1))
        for index, (name, item) in enumerate(zip(names, items, strict=True)):
            start, end = self._span(item, sequence)
            if name in staying:
                texts.append(text_of(name, item))
            elif name not in moved and not sequence.flow_style:
                texts.append(self._comments(start, end))
            texts += additions(index)
            if not sequence.flow_style:
                edits.append(_Edit(start, end, "".join(texts)))
                texts = []
        if not sequence.flow_style:
            return edits
        if not any(inserted.values()) and staying.issuperset(names):
            spans = (self._span(item, sequence) for item in items)
            return [_Edit(*span, text) for span, text in zip(spans, texts, strict=True)]
        gap = self._text[self._end(items[0]) : self._start(items[1])] if items[1:] else ", "
        joined = _COMMENT.sub("", gap).join(texts)
        return [_Edit(self._start(items[0]), self._end(items[-1]), joined)]

    def _new_item(self, data: Mapping[str, Any], neighbour: Node, sequence: Node) -> str:
        """Spell a new item of a list with the indentation and the style of its neighbour."""
        if sequence.flow_style:
            return json.dumps(data)
        dash: str = " " * sequence.start_mark.column + "-"
        column = max(neighbour.start_mark.column, len(dash) + 1)
        if neighbour.flow_style:
            return dash.ljust(column) + json.dumps(data) + self._line_end
        return dash.ljust(column) + self._indented(data, column)[column:]

    def _set(self, mapping: Node, name: str, data: object) -> list[_Edit]:
        """Give a key of a mapping a new value, or with None remove the key."""
        pairs = mapping.value
        index = next((at for at, (key, _) in enumerate(pairs) if key.value == name), None)
        if index is None:
            return [self._append(mapping, {name: data})]
        key, value = pairs[index]
        start, end = self._start(value), self._end(value)
        if data is not None:
            style = getattr(value, "style", None)
            text = _scalar(data, quoted=bool(style or mapping.flow_style))
            if style == "'" and isinstance(data, str) and "'" not in data:
                text = f"'{data}'"
            if start == end or value.start_mark.line != key.start_mark.line:
                return [_Edit(self._end(key), end, f": {text}")]
            return [_Edit(start, end, text)]
        if index == 0:  # it shares its line with the dash or the brace
            start, end = self._start(key), self._start(pairs[1][0])
            indent = self._line_end + " " * key.start_mark.column
            comments = _COMMENT.findall(self._text[start:end])
            return [_Edit(start, end, "".join(comment + indent for comment in comments))]
        if mapping.flow_style:
            return [_Edit(self._end(pairs[index - 1][1]), end, "")]
        start, end = self._line_starts[key.start_mark.line], self._next_line(end)
        return [_Edit(start, end, self._comments(start, end))]

    def _append(self, mapping: Node, data: Mapping[str, Any]) -> _Edit:
        end = self._end(mapping.value[-1][1])
        if mapping.flow_style:
            return _Edit(end, end, f", {json.dumps(data)[1:-1]}")
        end = self._next_line(end)
        return _Edit(end, end, self._indented(data, mapping.start_mark.column))

    def _indented(self, data: Mapping[str, Any], column: int) -> str:
        lines = _block_lines(data, quoted=self._quotes_names)
        return "".join(" " * column + line + self._line_end for line in lines)

    def _comments(self, start: int, end: int) -> str:
        """Return the site's comments in some lines, which stay when the lines are removed."""
        lines = self._text[start:end]
        indent = lines[: len(lines) - len(lines.lstrip(" "))]
        return "".join(indent + comment + self._line_end for comment in _COMMENT.findall(lines))

    def _span(self, item: Node, sequence: Node) -> tuple[int, int]:
        """Return where an item of a list is: its whole lines, unless the list is in brackets."""
        start, end = self._start(item), self._end(item)
        if sequence.flow_style:
            return start, end
        line, column = item.start_mark.line, sequence.start_mark.column
        while not self._text.startswith(" " * column + "-", self._line_starts[line]):
            line -= 1
        return self._line_starts[line], self._next_line(end)

    def _start(self, node: Node) -> int:
        return int(self._line_starts[node.start_mark.line] + node.start_mark.column)

    def _end(self, node: Node) -> int:
        """Return where a node's own text ends. The parser's mark is after any comments below it."""
        while isinstance(node, yaml.CollectionNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        start, end = self._start(node), self._line_starts[node.end_mark.line] + node.end_mark.column
        return start + len(self._text[start:end].rstrip())

    def _next_line(self, offset: int) -> int:
        return self._line_starts[bisect_right(self._line_starts, offset)]

    def _spliced(self, edits: list[_Edit], start: int, end: int) -> str:
        pieces = []
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            pieces += [self._text[start : edit.start], edit.text]
            start = edit.end
        return "".join([*pieces, self._text[start:end]])


def _value_of(mapping: Node, name: str) -> Node:
    return next((value for key, value in mapping.value if key.value == name), None)


def _is_default(entry: Node) -> bool:
    value = _value_of(entry, "cluster_default")
    return value is not None and is_true(value.value)


def _entry_data(topology: Topology) -> dict[str, Any]:
    return {"topology": topology.name, "cluster_default": topology.default, **_body_data(topology)}


def _body_data(topology: Topology) -> dict[str, Any]:
    if topology.switches:
        return {"tree": {"switches": [_unit_data("switch", unit) for unit in topology.switches]}}
    if topology.blocks:
        sizes = {"block_sizes": topology.sizes} if topology.sizes else {}
        return {"block": {**sizes, "blocks": [_unit_data("block", b) for b in topology.blocks]}}
    return {"flat": True}


def _unit_data(kind: str, unit: Unit) -> dict[str, Any]:
    lists = {key: compress(names) for key, names in members_of(unit).items() if names}
    return {kind: unit.name, **lists}


def _block_lines(data: Mapping[str, Any], *, quoted: bool) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _block_lines(value, quoted=quoted))
        elif isinstance(value, list):
            yield f"{key}:"
            for item in value:
                for number, line in enumerate(_block_lines(item, quoted=quoted)):
                    yield f"    {line}" if number else f"  - {line}"
        else:
            yield f"{key}: {_scalar(value, quoted=quoted)}"


def _scalar(data: object, *, quoted: bool) -> str:
    if isinstance(data, str) and not quoted and _NEEDS_NO_QUOTES.fullmatch(data):
        return data
    return json.dumps(data, ensure_ascii=False)
