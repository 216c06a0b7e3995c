"""The fabric as one page that needs no network. Names reach it only as JSON data."""

import base64
import hashlib
import html
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

from fabricmap.reports.page.data import page_data
from fabricmap.reports.picture import Picture


def render_page(picture: Picture) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    return Template(_asset("page.html")).substitute(
        policy=policy + "; connect-src 'self'" * picture.is_live,
        style=style,
        script=script,
        data=json.dumps(page_data(picture), separators=(",", ":")).replace("<", "\\u003c"),
    )


def render_table(title: str, rows: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """A page with no script. The first row is the header."""

    def tagged(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    style = _asset("page.css")
    return Template(_asset("table.html")).substitute(
        policy=f"default-src 'none'; style-src {_hash(style)}",
        style=style,
        title=html.escape(title),
        rows="".join(f"<tr>{tagged('td' if n else 'th', row)}</tr>" for n, row in enumerate(rows)),
        notes=tagged("p", notes),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
