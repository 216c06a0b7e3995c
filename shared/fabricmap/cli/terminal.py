"""Results go to standard output, and all else to standard error. Names stay text in both."""

import json
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fabricmap.graph import Finding

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_MOST_FINDINGS = 50


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", colour: str | None = None) -> None:
    """One line of the result, coloured only on a terminal."""
    text = printable(text)
    if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
    print(text)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say_verbatim(text: str) -> None:
    """An engine's own text: byte for byte into a pipe."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.write(text)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def tell_findings(findings: Iterable[Finding]) -> None:
    messages = list(dict.fromkeys(finding.message for finding in findings))
    for message in messages[:_MOST_FINDINGS]:
        tell(f"finding: {message}")
    if len(messages) > _MOST_FINDINGS:
        tell(f"... and {len(messages) - _MOST_FINDINGS} more findings")


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """After a second, and only on a terminal, shows what is going on and for how long."""
    if not sys.stderr.isatty():
        yield
        return
    done, began = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(1):
            line = f"\r{printable(doing)}... {time.monotonic() - began:.0f} s"
            print(line, end="", file=sys.stderr, flush=True)
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"warning: {record.getMessage()}")


def show_warnings() -> None:
    logging.getLogger("fabricmap").handlers = [_Warnings(logging.WARNING)]
