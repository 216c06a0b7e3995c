"""The one place where a file's bytes become text."""

import codecs
import io
import json
import re
import sys
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fabricmap.errors import BadInput
from fabricmap.limits import MAX_INPUT_BYTES

_CHUNK = 2**18
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Text(NamedTuple):
    """Decoded input with `\\n` line ends, and what to call it in a message."""

    origin: str
    content: str

    def fault(self, problem: str, line: int | None = None) -> BadInput:
        """Return the error for a problem in this text, naming its origin and the line."""
        return BadInput(f"{self.origin}{f', line {line}' if line else ''}: {problem}")

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds the character at `offset`."""
        return self.content.count("\n", 0, offset) + 1


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot control a terminal or start a new line."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def decode_text(origin: str, data: bytes) -> Text:
    return _decode(origin, io.BytesIO(data), len(data))


def read_text(path: str, limit: int = MAX_INPUT_BYTES) -> Text:
    """Read and decode a file, or standard input if `path` is `-`."""
    try:
        if path == "-":
            return _decode("standard input", sys.stdin.buffer, limit)
        file = Path(path).expanduser()
        if file.stat().st_size > limit:
            raise _too_large(path, limit)
        with file.open("rb") as stream:
            return _decode(path, stream, limit)
    except (OSError, ValueError, RuntimeError) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', error)}") from None


def _decode(origin: str, stream: BinaryIO, limit: int) -> Text:
    """Decode a stream as UTF-8 or UTF-16, in chunks so that a large file is not in memory twice."""
    first = stream.read(_CHUNK)
    if first.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadInput(
            f"{origin}: is a workbook or an archive, and not text; save it as CSV. A cabling plan "
            "may also be a file whose name ends in .xlsx"
        )
    chunks = chain([first], iter(partial(stream.read, _CHUNK), b""))
    content = ""
    try:
        for piece in codecs.iterdecode(chunks, json.detect_encoding(first)):
            content += piece
            if len(content) > limit:
                raise _too_large(origin, limit)
    except UnicodeDecodeError as error:
        line = content.count("\n") + error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{origin}, line {line}: not UTF-8 or UTF-16; save it as UTF-8") from None
    if "\r" in content:
        content = content.replace("\r\n", "\n").replace("\r", "\n")
    return Text(origin, content)


def _too_large(origin: str, limit: int) -> BadInput:
    return BadInput(f"{origin}: over the limit of {limit // 2**20} MB")
