"""What the tests of the cabled providers share."""

from fabricmap.backends.context import Context
from fabricmap.inputs.text import decode_text
from fabricmap.plugin.provider import Scope
from fabricmap.registry import load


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
