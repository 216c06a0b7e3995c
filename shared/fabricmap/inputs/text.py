"""The one place where a file's bytes become text."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from fabricmap.errors import BadInput
from fabricmap.limits import MAX_INPUT_BYTES


class Text(NamedTuple):
    """Decoded input with `\\n` line ends, and what to call it in a message."""

    origin: str
    content: str

    def fault(self, problem: str, line: int | None = None) -> BadInput:
        return BadInput(f"{self.origin}{f', line {line}' if line else ''}: {problem}")

    def line_at(self, offset: int) -> int:
        return self.content.count("\n", 0, offset) + 1


def decode_text(origin: str, data: bytes) -> Text:
    try:
        content = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{origin}, line {line}: not UTF-8 or UTF-16; save it as UTF-8") from None
    return Text(origin, content.replace("\r\n", "\n").replace("\r", "\n"))


def read_text(path: str, limit: int = MAX_INPUT_BYTES) -> Text:
    """Reads a file, or standard input for `-`."""
    too_large = BadInput(f"{path}: over the limit of {limit // 2**20} MB")
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            file = Path(path).expanduser()
            if file.stat().st_size > limit:
                raise too_large
            with file.open("rb") as stream:
                data = stream.read(limit + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > limit:
        raise too_large
    return decode_text("standard input" if path == "-" else path, data)
