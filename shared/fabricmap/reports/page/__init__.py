"""The fabric as one page that needs no network. Names reach it only as JSON data."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

from fabricmap.graph.diff import describe_differences
from fabricmap.reports.picture import Branch, Picture

_MOST_NOTES = 200


def render_page(picture: Picture) -> str:
    graph = picture.graph
    aliases = {n: picture.name(each) for each in graph.instances for n in (each.id, *each.names)}
    changes = describe_differences(picture.changes, graph.switch_names)
    data = {
        "title": picture.title,
        "caption": picture.caption,
        "roots": [_branch(root) for root in picture.roots()],
        "selected": sorted(picture.highlighted),
        "findings": [
            [each.message, [aliases.get(node, node) for node in each.nodes]]
            for each in graph.findings
        ],
        "changes": [[line.text, line.nodes] for line in changes],
        "mostNotes": _MOST_NOTES,
    }
    style, script = _asset("page.css"), _asset("page.js")
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        style=style,
        script=script,
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _branch(branch: Branch) -> dict[str, Any]:
    return {
        "name": branch.name,
        "size": branch.size,
        "branches": [_branch(each) for each in branch.branches],
        "nodes": [[name, each.id, each.domain, each.subdomain] for name, each in branch.nodes],
    }


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
