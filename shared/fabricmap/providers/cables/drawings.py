"""Plans that are written for a tool: ptmd's `topology.dot`, and ibdiagnet's `.topo`."""

import re

from fabricmap.plugin import Text
from fabricmap.plugin.cables import Wiring
from fabricmap.providers.cables.plan import CablePlan

_DOT_START = re.compile(
    r'^[ \t]*+(?:strict[ \t]++)?(?:di)?graph\b[ \t]*+(?:"[^"\n]*+"|\w*+)\s*+\{', re.M | re.I
)
_QUOTED = r'"[^"\n]*+"'
_TOKEN = re.compile(
    rf"(?P<skipped>/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*+|\[(?:{_QUOTED}|[^\]])*+\]?)"
    rf"|(?P<word>{_QUOTED}|(?:[\w./]|-(?![->]))++)|(?P<mark>--|->|\S)",
    re.DOTALL,
)
_FQDN = re.compile(r'^[^#/\n]*?hostnametype\s*+=\s*+"?fqdn', re.M | re.I)
_LINK = re.compile(r"(\S++)\s++-(?:(\S*?)-)?>\s++(\S++)\s++(\S++)\s++(\S++)")
_ARROW = re.compile(r"^[ \t]*+\S++[ \t]++-(?:[\w.-]{0,20})>[ \t]", re.MULTILINE)


def is_dot(text: Text) -> bool:
    return bool(_DOT_START.search(text.content))


def is_topo(text: Text) -> bool:
    return bool(_ARROW.search(text.content))


def read_dot(text: Text) -> Wiring:
    """Edges of the form `"a":"swp1" -- "b":swp2`. As in ptmd, domains go unless it says `fqdn`."""
    start, plan = _DOT_START.search(text.content), CablePlan(text)
    keeps_domains = _FQDN.search(text.content)
    ends: list[list[str]] = []  # of the statement that is being read
    mark, depth, line, counted = "", 1, 1, 0

    def end_statement() -> None:
        for near, far in zip(ends, ends[1:], strict=False):  # noqa: RUF007
            a, b = ((e[0] if keeps_domains else e[0].partition(".")[0], e[1]) for e in (near, far))
            plan.add(a, b, "", line)
        ends.clear()

    for token in _TOKEN.finditer(text.content, start.end() if start else 0):
        if token["skipped"]:
            continue
        word = (token["word"] or "").strip('"')
        if not (mark or token["mark"] in (":", "--", "->")):
            end_statement()
        line, counted = line + text.content.count("\n", counted, token.start()), token.start()
        if word and mark == ":":
            ends[-1][1] = ends[-1][1] or word
        elif word:
            ends.append([word, ""])
        elif mark or token["mark"] == '"' or (token["mark"] in (":", "--", "->") and not ends):
            raise text.fault('expected a cable such as "gpu01":"eth1" -- "leaf1":"swp1"', line)
        mark = token["mark"] if token["mark"] in (":", "--", "->") else ""
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return plan.wiring()
    raise text.fault("ends before its closing `}`, so it may have been cut short")


def read_topo(text: Text) -> Wiring:
    """A line `TYPE NAME`, and below it one of `PORT -4x-50G-> TYPE NAME PORT` for each cable."""
    plan, device, kind, began = CablePlan(text), "", "", 0
    for number, raw in enumerate(text.content.split("\n"), 1):
        line = raw.partition("#")[0].strip()
        if not line:
            continue
        if ">" not in line:
            kind, device, began = *[*line.split(), ""][:2], number
        elif device and (link := _LINK.fullmatch(line)):
            port, rate, far_kind, far, far_port = link.groups("")
            for name, type_, at in ((device, kind, began), (far, far_kind, number)):
                if type_.upper().startswith("HCA"):
                    plan.set_role(name, True, at)
            plan.add((device, port), (far, far_port), rate, number)
        elif _ARROW.match(line):
            raise text.fault("expected `PORT -> TYPE NAME PORT`, below a line `TYPE NAME`", number)
    return plan.wiring()
