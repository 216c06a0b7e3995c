"""Splits the output of one command on many hosts, as pdsh, clush and dshbak label it."""

import re
from collections.abc import Iterable, Mapping

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.lines import Lines
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_INPUT_BYTES

# A banner is a host list between two lines of 15 or 16 dashes. Longer lines of dashes, such as
# lldpctl's, are part of a host's output.
_BANNER = re.compile(
    r"^[ \t]*+-{10,40}+ *+\n[ \t]*+([\w.,\[\]-]++)(?: \(\d++\))? *+\n[ \t]*+-{10,40}+ *+$",
    re.MULTILINE,
)
_RULE = re.compile(r"\s*+-{10,40}+\s*+")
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
            raise lines.text.fault(
                "with the output repeated for each host, it is over the limit of "
                f"{MAX_INPUT_BYTES // 2**20} MB"
            )
        for host in hosts:
            if host in outputs:
                outputs[host].extend(output)
            else:
                outputs[host] = output.copy()
    return outputs


def number_answers(origin: str, outputs: Mapping[str, str]) -> tuple[Text, dict[str, HostLines]]:
    """Return live answers as pdsh would have saved them, and as `lines_by_host` would split that.

    One reader then serves both a live sweep and a saved one.
    """
    labelled: list[str] = []
    numbered: dict[str, HostLines] = {}
    for host, output in sorted(outputs.items()):
        printed = [line for line in output.splitlines() if line.strip()]
        numbered[host] = list(enumerate(printed, len(labelled) + 1))
        labelled += (f"{host}: {line}" for line in printed)
    return Text(origin, "\n".join(labelled)), numbered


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
    """Group the lines below each banner of `clush -b` or dshbak, which names their hosts."""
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
