"""Prints results to standard output and all else to standard error, escaping control codes."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from fabricmap.errors import BadInput, Permanent
from fabricmap.graph import Finding
from fabricmap.inputs.text import printable

_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_MOST_FINDINGS = 50


def say(text: str = "", colour: str | None = None) -> None:
    """Print one line of the result, in colour only on a terminal."""
    text = printable(text)
    if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
    _write(text + "\n")


def say_json(value: object) -> None:
    _write(json.dumps(value, indent=2) + "\n")


def say_verbatim(text: str) -> None:
    """Print an engine's output. A pipe or a file gets it byte for byte."""
    if sys.stdout.isatty():
        for line in text.removesuffix("\n").split("\n") if text else ():
            say(line)
    else:
        with _reporting_lost_output():  # a site's file may have bytes that are not UTF-8
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def save(path: str, text: str) -> None:
    try:
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def flush() -> None:
    with _reporting_lost_output():
        sys.stdout.flush()


def _write(text: str) -> None:
    with _reporting_lost_output():
        sys.stdout.write(text)


@contextmanager
def _reporting_lost_output() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has closed the pipe
            raise
        raise Permanent(f"cannot write to standard output: {error.strerror}") from None


def _discard(stream: TextIO) -> None:
    """Point a broken stream at /dev/null, or flushing its buffer would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(text: str) -> None:
    """Print a message to standard error.

    Its further lines are indented, so that none looks like another message.
    """
    try:
        print("\n  ".join(map(printable, text.split("\n"))), file=sys.stderr)
    except OSError:  # a message that cannot be shown must not stop the work halfway
        _discard(sys.stderr)


def tell_findings(findings: Iterable[Finding]) -> None:
    tell_messages(finding.message for finding in findings)


def tell_messages(findings: Iterable[str]) -> None:
    messages = list(dict.fromkeys(findings))
    for message in messages[:_MOST_FINDINGS]:
        tell(f"finding: {printable(message)}")
    if len(messages) > _MOST_FINDINGS:
        tell(f"... and {len(messages) - _MOST_FINDINGS} more findings")


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show what is going on and for how long, after a second and only on a terminal."""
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
        tell(f"warning: {printable(record.getMessage())}")


def show_warnings() -> None:
    logging.getLogger("fabricmap").handlers = [_Warnings(logging.WARNING)]
