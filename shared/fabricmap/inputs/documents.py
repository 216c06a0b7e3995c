"""Parses YAML and JSON into plain values, within size limits. Errors name their line."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_DOCUMENT_DEPTH, MAX_DOCUMENT_VALUES

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FRACTION = re.compile(r"-?[0-9]{1,18}\.[0-9]+")
_JSON_START = re.compile(r"^[ \t]*(\{|\[\s*[\[\]{\"])", re.MULTILINE)
_SURROGATE_PAIR = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_ONLY_JSON = re.compile(_SURROGATE_PAIR.pattern + r"|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_MOST_DIRECTIVES = 100  # limited, because the parser compares each %TAG with every other
_NESTING = {
    yaml.MappingStartEvent: 1,
    yaml.SequenceStartEvent: 1,
    yaml.MappingEndEvent: -1,
    yaml.SequenceEndEvent: -1,
}
_SLIPS = {
    r"^ *```": "; remove the ``` lines",
    r"^ *//": "; a comment starts with #, not //",
    "\u00a0": "; there is a no-break space, as pasting from a page leaves: type a space",
    "[\u2018\u2019\u201c\u201d]": "; there are curly quotes: type straight ones",
    r"^ *\t": "; YAML is indented with spaces, not tabs",
}


def parse_json(text: Text) -> Any:
    """Parse a tool's saved JSON output, ignoring a prompt or a title above it."""
    start = _JSON_START.search(text.content)
    if not start:
        raise text.fault("holds no JSON" if text.content.strip() else "is empty")
    try:
        value, end = json.JSONDecoder().raw_decode(text.content, start.start(1))
    except json.JSONDecodeError as error:
        raise text.fault(f"bad JSON at column {error.colno}: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError):
        raise text.fault("bad JSON: nested too deeply, or a number is too long") from None
    if second := _JSON_START.search(text.content[end:]):
        raise text.fault("holds more than one JSON document", text.line_at(end + second.start(1)))
    return value


def parse_yaml(text: Text, *, as_typed: bool = False, aliases: bool = True) -> Any:
    """Parse YAML or JSON, and return None if it is empty. Keys are always strings.

    With `as_typed`, every scalar but null stays the text that was typed (`010`, `no`). If `aliases`
    is false, an alias is an error, as it is to some programs whose files fabricmap reads.
    """
    if text.content.count("%TAG") > _MOST_DIRECTIVES:
        raise text.fault(f"holds more than {_MOST_DIRECTIVES} %TAG directives")
    try:
        try:
            return _Builder(text, as_typed, aliases).document()
        # Respell only after a failure, because outside double quotes an escape is plain text.
        except yaml.YAMLError:
            if (respelt := _json_as_yaml(text.content)) == text.content:
                raise
        return _Builder(Text(text.origin, respelt), as_typed, aliases).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise text.fault(f"bad YAML or JSON: {problem}{_slip(text, line)}", line) from None
    except (yaml.YAMLError, UnicodeError):
        raise text.fault("bad YAML or JSON: it holds a control character") from None


def _slip(text: Text, line: int) -> str:
    """Return a hint about a common typing mistake near a parse error, or "".

    The line before is searched too, because the parser often stops one line after the cause.
    """
    nearby = "\n".join(text.content.split("\n", line)[max(0, line - 2) : line])
    found = (cause for sign, cause in _SLIPS.items() if re.search(sign, nearby, re.MULTILINE))
    return next(found, "")


def line_of(text: Text, place: Sequence[str | int]) -> int | None:
    """Return the line of the value at `place`, or of its nearest ancestor if it is absent.

    `text` must be a document that `parse_yaml` has accepted.
    """
    events, line = _events(_json_as_yaml(text.content)), None
    try:
        value = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        for step in place:
            if not (found := _child(events, value, step)):
                break
            line, value = found[0].start_mark.line + 1, found[1]
    except yaml.YAMLError:
        return None
    return line


def _child(events: Iterator[Any], parent: Any, step: str | int) -> tuple[Any, Any] | None:
    """Advance to the child `step` of `parent`, and return the first events of its key and value.

    This streams events, because a tree of YAML nodes takes 150 times more memory.
    """
    is_mapping = type(parent) is yaml.MappingStartEvent
    if not is_mapping and type(parent) is not yaml.SequenceStartEvent:
        return None
    for index, first in enumerate(events):
        if isinstance(first, yaml.CollectionEndEvent):
            break
        value = next(events) if is_mapping else first
        if (first.value if is_mapping else index) == step:
            return first, value
        depth = _NESTING.get(type(value), 0)
        while depth:
            depth += _NESTING.get(type(next(events)), 0)
    return None


def _events(content: str) -> Iterator[Any]:
    return iter(yaml.CSafeLoader(content).get_event, None)


def _json_as_yaml(content: str) -> str:
    """Respell the characters that JSON allows in a form that the YAML parser refuses."""

    def respell(found: re.Match[str]) -> str:
        if found[0] == "\\\\":
            return found[0]
        character = json.loads(f'"{found[0]}"')
        return f"\\U{ord(character):08x}"

    is_json = _JSON_START.match(content.lstrip())
    return (_ONLY_JSON if is_json else _SURROGATE_PAIR).sub(respell, content)


class _Builder:
    """Builds values from the parser's events, so that limits apply before memory is spent."""

    def __init__(self, text: Text, as_typed: bool, aliases: bool) -> None:
        self._text = text
        self._as_typed, self._aliases = as_typed, aliases
        self._events = _events(text.content)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0  # values so far, with each alias counted as all that it stands for

    def document(self) -> Any:
        found = None
        for event in self._events:
            if type(event) is yaml.DocumentStartEvent:
                first = next(self._events)
                value = self._value(first, 0)
                if found is not None and value is not None:
                    raise self._fault("holds more than one YAML document", first)
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        kind, size_before = type(event), self._size
        self._size += 1
        value: Any
        if kind is yaml.ScalarEvent:
            self._size += len(event.value) // 64
            value = self._plain(event.value) if event.implicit[0] else event.value
        elif kind is yaml.AliasEvent:
            if not self._aliases:
                raise self._fault("an alias (*) is not allowed here; write its value out", event)
            if event.anchor not in self._anchors:
                raise self._fault("an alias (*) names no anchor; quote the value", event)
            value, size = self._anchors[event.anchor]
            self._size += size
        elif depth >= MAX_DOCUMENT_DEPTH:
            raise self._fault(f"nested past the limit of {MAX_DOCUMENT_DEPTH} levels", event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := next(self._events)) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if self._size > MAX_DOCUMENT_VALUES:
            raise self._fault(f"expands past the limit of {MAX_DOCUMENT_VALUES:,} values", event)
        if event.anchor and kind is not yaml.AliasEvent:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(key := next(self._events)) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise self._fault("a key must be text", key)
            if key.value in mapping:
                raise self._fault(f"key {key.value[:100]!r} appears twice", key)
            self._size += len(key.value) // 64
            mapping[key.value] = self._value(next(self._events), depth)
        if "<<" in mapping:
            merged, own, mapping = mapping.pop("<<"), mapping, {}
            for defaults in [*reversed(merged if isinstance(merged, list) else [merged]), own]:
                if not isinstance(defaults, dict):
                    raise self._fault("'<<' takes a mapping", key)
                mapping |= defaults
        return mapping

    def _plain(self, scalar: str) -> Any:
        if scalar in _NULLS:
            return None
        if self._as_typed:
            return scalar
        if _INTEGER.fullmatch(scalar):
            return int(scalar)
        if _FRACTION.fullmatch(scalar):
            return float(scalar)
        return _BOOLEANS.get(scalar.lower(), scalar)

    def _fault(self, problem: str, event: Any) -> Exception:
        return self._text.fault(problem, event.start_mark.line + 1)
