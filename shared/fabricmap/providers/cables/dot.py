"""Reads a `topology.dot`, as ptmd and NVIDIA Air take it.

The parser is lark, with the part of DOT's grammar that a cabling plan uses. pydot would bring its
own grammar, but it ignores what follows the first graph, gives no line numbers, and takes seconds
for each thousand edges.
"""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from fabricmap.plugin import BadInput, Lines, Text
from fabricmap.providers.cables.plan import CablePlan, Place

# Unlike in DOT, a bare name may hold `-`, `.` and `/`. A quoted one must end on its line, so that a
# stray quote cannot swallow the lines below it.
_GRAMMAR = r"""
start: _graph+
_graph: "strict"i? ("graph"i | "digraph"i) _name? _body
_body: "{" (_item ";"?)* "}"
_item: statement | setting | defaults | ("subgraph"i _name?)? _body
statement: end (("--" | "->") end)* _attributes*
defaults: ("graph"i | "node"i | "edge"i) _attributes+
_attributes: "[" (setting ("," | ";")?)* "]"
setting: _name "=" (_name | HTML)
end: _name (":" _name (":" _name)?)?
_name: BARE | QUOTED

BARE: /(?:-(?=[\d.]))?[\w.\/](?>(?:[\w.\/]|-(?=\w))*)/
QUOTED: /"(?>(?:[^"\\\n]|\\.|\\\n)*)"/
HTML: /<(?>(?:[^<>\n]|<[^<>\n]*+>)*)>/
COMMENT.2: /(?:\/\/|#)[^\n]*+/ | /\/\*(?s:.*?)\*\//
%ignore COMMENT
%ignore /\s++/
"""
_EXAMPLE = 'a cable such as "gpu01":"eth1" -- "leaf1":"swp1"'
_SWITCH_FUNCTIONS = ("tor", "leaf", "spine", "superspine", "core", "exit", "border", "switch")
_IS_HOST = {"host": True, "server": True} | dict.fromkeys(_SWITCH_FUNCTIONS, False)
_OUTSIDE_THE_FABRIC = ("fake", "oob-server", "oob-switch", "internet")


class _Setting(NamedTuple):
    line: int
    key: str
    value: str


class _End(NamedTuple):
    line: int
    device: str
    port: str


class _Statement(NamedTuple):
    """A DOT statement: a device if it has one end, and otherwise a chain of cables."""

    line: int
    ends: list[_End]
    attributes: dict[str, str]


class _Statements(Transformer[Token, list[Any]]):
    """Builds each statement as soon as it is parsed, so that no tree of the file is kept."""

    def start(self, items: list[Any]) -> list[_Statement | _Setting]:
        found = (item if isinstance(item, list) else [item] for item in items)
        return [item for group in found for item in group if not isinstance(item, Token)]

    def defaults(self, settings: list[_Setting]) -> list[_Setting]:
        return settings

    def statement(self, parts: list[_End | _Setting]) -> _Statement:
        ends = [part for part in parts if isinstance(part, _End)]
        attributes = {part.key: part.value for part in parts if isinstance(part, _Setting)}
        return _Statement(ends[0].line, ends, attributes)

    def setting(self, tokens: list[Token]) -> _Setting:
        return _Setting(tokens[0].line or 0, *(token.strip('"').lower() for token in tokens))

    def end(self, tokens: list[Token]) -> _End:
        device, port, *_ = *(token.strip('"') for token in tokens), ""
        return _End(tokens[0].line or 0, device, port)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Statements())


def read_dot(text: Text, plan: CablePlan) -> None:
    """Add the cables of every graph to the plan.

    As in ptmd, a name loses its domain unless `hostnametype` is `fqdn`.
    """
    try:
        items: Any = _parser().parse(text.content)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise _syntax_fault(text, error) from None
    lines = Lines(text, _EXAMPLE)
    lines.use_all_but()  # The parser has accepted every character.
    plan.texts.append(lines)
    statements = [item for item in items if isinstance(item, _Statement)]
    keeps_domains = any(item[1:] == ("hostnametype", "fqdn") for item in items)

    def name(end: _End) -> str:
        short = end.device.partition(".")[0]
        return end.device if keeps_domains or short.isdigit() else short

    cabled = {name(end) for _, ends, _ in statements if ends[1:] for end in ends}
    outside = set()
    for line, (end, *others), attributes in statements:
        if others:
            continue
        function = attributes.get("function", "")
        if end.port:
            raise text.fault(f"names only one end of a cable; expected {_EXAMPLE}", line)
        if function in _OUTSIDE_THE_FABRIC:
            outside.add(name(end))
        elif name(end) not in cabled:
            lines.leave_out(line, "it names a device that has no cable")
        elif function in _IS_HOST:
            plan.set_role(name(end), _IS_HOST[function], Place(lines, line))
    for statement in statements:
        for near, far in pairwise(statement.ends):
            if outside.isdisjoint((name(near), name(far))):
                plan.add(
                    (name(near), near.port), (name(far), far.port), "", Place(lines, near.line)
                )


def _syntax_fault(text: Text, error: UnexpectedCharacters | UnexpectedToken) -> BadInput:
    """Make a syntax error that names the whole unfinished statement, which may lack a `]`."""
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        last = text.line_at(len(text.content.rstrip()))
        return text.fault("ends before its closing `}`, so it may have been cut short", last)
    found = error.token if isinstance(error, UnexpectedToken) else error.char
    first = error.line
    for part in reversed(error.state.value_stack if error.state else []):
        if part in ("{", "}"):
            break
        first = min(first, getattr(part, "line", first))
    place = f"lines {first}-{error.line}" if first < error.line else f"line {first}"
    return BadInput(
        f"{text.origin}, {place}: cannot be read at {str(found)[:40]!r}; expected {_EXAMPLE}, "
        "with every quote and bracket closed"
    )
