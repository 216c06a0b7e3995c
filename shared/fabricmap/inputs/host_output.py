"""Saved output of one command on many hosts, as pdsh, clush and dshbak label it."""

import re
from collections import defaultdict

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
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
