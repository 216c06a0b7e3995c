"""What the tests of the cabled providers share."""

from fabricmap.backends.context import Context
from fabricmap.inputs.text import decode_text
from fabricmap.plugin.provider import Scope
from fabricmap.registry import load

# How each tool labels a host's output.
RULE = "-" * 16
TOOLS = {
    "pdsh": lambda host, text: "".join(f"{host}: {line}\n" for line in text.splitlines()),
    "dshbak": lambda host, text: f"{RULE}\n{host}\n{RULE}\n{text}",
    "clush -b": lambda host, text: f"{RULE[1:]}\n{host}\n{RULE[1:]}\n{text}",
}


def provider(name, creds=None, **params):
    kind = load("provider", name)
    return kind(
        kind.Params.parse(params),
        Context(keeps_cables=True),
        creds and kind.Credentials.parse(creds),
    )


def parsed(name, content, **params):
    data = content if isinstance(content, bytes) else content.encode()
    return provider(name, input="saved", **params).parse(decode_text("saved", data))


def discovered(name, creds=None, page_size=None, **params):
    return provider(name, creds, **params).discover(Scope({}, page_size))
