"""Saved output of one command on many hosts, as pdsh, clush and dshbak label it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.lines import Lines
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_INPUT_BYTES

_HEADER = re.compile(r"^-{10,}+ *+\n([\w.,\[\]-]++)(?: \(\d++\))? *+\n-{10,}+ *+$", re.MULTILINE)
_PREFIXED = re.compile(r"^(?!clush:)([A-Za-z0-9_][\w.-]{0,254}):(?:[ \t](.*))?$", re.MULTILINE)


def split_by_host(text: Text) -> dict[str, str]:
    """Return each host's own output. Lines without a host, such as a prompt, are ignored."""
    headers = list(_HEADER.finditer(text.content))
    if not headers:
        lines = defaultdict(list)
        for found in _PREFIXED.finditer(text.content):
            lines[found[1]].append(found[2] or "")
        return {host: "\n".join(host_lines) for host, host_lines in lines.items()}
    outputs: dict[str, str] = {}
    room = MAX_INPUT_BYTES
    for header, end in zip(
        headers, [*(following.start() for following in headers[1:]), None], strict=True
    ):
        output = text.content[header.end() : end]
        try:
            hosts = expand(header[1])
        except BadInput as error:
            raise text.fault(str(error), text.line_at(header.start(1))) from None
        if (room := room - len(hosts) * (len(output) + 100)) < 0:
            raise text.fault(f"unfolds to over the limit of {MAX_INPUT_BYTES // 2**20} MB")
        outputs |= dict.fromkeys(hosts, output)
    return outputs


_BANNER = re.compile(
    r"^[ \t]*+-{10,}+ *+\n[ \t]*+([\w.,\[\]-]++)(?: \(\d++\))? *+\n[ \t]*+-{10,}+ *+$", re.MULTILINE
)
_RULE = re.compile(r"\s*+-{10,17}+\s*+")
_LABELLED = re.compile(r"\s*+(?!clush:)(\w[\w.,\[\]-]*+) ?:(?:[ \t](.*))?")

HostLines = list[tuple[int, str]]  # the number of each line in the file, and what the host printed


def lines_by_host(lines: Lines) -> dict[str, HostLines]:
    """Return the lines that each host printed, without the host's label.

    The caller must still `use` each line that it understands. A line that belongs to no host, such
    as a prompt or an error of pdsh, stays unread.
    """
    outputs: dict[str, HostLines] = {}
    room = MAX_INPUT_BYTES
    split = _under_banners if _BANNER.search(lines.text.content) else _after_labels
    for label, number, output in split(lines):
        try:
            hosts = expand(label)
        except BadInput as error:
            raise lines.text.fault(str(error), number) from None
        room -= len(hosts) * (100 + sum(len(line) + 1 for _, line in output))
        if hosts[1:] and room < 0:
            raise lines.text.fault(f"unfolds to over the limit of {MAX_INPUT_BYTES // 2**20} MB")
        for host in hosts:
            if host in outputs:
                outputs[host].extend(output)
            else:
                outputs[host] = output.copy()
    return outputs


def _after_labels(lines: Lines) -> Iterable[tuple[str, int, HostLines]]:
    """Group lines of the form `HOST: TEXT`, which pdsh and clush print."""
    outputs: dict[str, tuple[str, int, HostLines]] = {}
    for number, line in lines:
        if found := _LABELLED.fullmatch(line):
            label, printed = found.groups("")
            if label not in outputs:
                outputs[label] = label, number, []
            if printed.strip():
                outputs[label][2].append((number, printed))
            else:
                lines.use(number)
    return outputs.values()


def _under_banners(lines: Lines) -> Iterable[tuple[str, int, HostLines]]:
    """Group the lines below each banner of `clush -b` or dshbak, which is hosts between rules."""
    content = lines.text.content
    sections: dict[int, tuple[str, int, HostLines]] = {}
    number, counted = 1, 0
    for banner in _BANNER.finditer(content):
        number, counted = number + content.count("\n", counted, banner.start()), banner.start()
        sections[number] = banner[1], number + 1, []
        lines.use(number + 1, number + 2)
    output: HostLines | None = None
    for number, line in lines:
        if number in sections:
            lines.use(number)
            output = sections[number][2]
        elif _RULE.fullmatch(line):
            output = None  # A banner is damaged, so what follows is not the last host's.
        elif output is not None:
            output.append((number, line))
    return sections.values()
