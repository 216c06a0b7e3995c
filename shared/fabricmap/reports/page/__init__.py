"""Renders the fabric as one page that needs no network. Names reach it only as JSON data."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from fabricmap.reports.page.data import page_data
from fabricmap.reports.picture import Picture


def render_page(picture: Picture) -> str:
    style, script = read_asset("page.css"), read_asset("page.js")
    policy = f"default-src 'none'; style-src {hash_for_policy(style)}"
    policy += f"; script-src {hash_for_policy(script)}"
    return Template(read_asset("page.html")).substitute(
        policy=policy + "; connect-src 'self'" * picture.is_live,
        style=style,
        script=script,
        data=json.dumps(page_data(picture), separators=(",", ":")).replace("<", "\\u003c"),
    )


def read_asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def hash_for_policy(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
