"""Checks that pyproject.toml declares every library that the code imports.

A library that arrives only as another's dependency can vanish when that other one is upgraded.
"""

import ast
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import distributions

import pytest

from tests.rigs import PROJECT

SETTINGS = tomllib.loads((PROJECT / "pyproject.toml").read_text())
OWN_PACKAGES = {"fabricmap", "functions"}


def distribution_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


@cache
def distributions_by_module():
    """Maps whole module names, because Google's distributions share the package `google`."""
    owners = {}
    for distribution in distributions():
        name = distribution_name(distribution.name)
        for path in re.findall(r"^([\w/]+)\.py,", distribution.read_text("RECORD") or "", re.M):
            owners[path.removesuffix("/__init__").replace("/", ".")] = name
    return owners


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def distribution_of(module):
    owners = distributions_by_module()
    while module not in owners and "." in module:
        module = module.rpartition(".")[0]
    return owners.get(module, module)


@pytest.mark.parametrize("folder", ["shared", "functions"])
def test_every_imported_library_is_declared(folder):
    lists = [SETTINGS["project"]["dependencies"]]
    lists += SETTINGS["project"]["optional-dependencies"].values()
    if folder == "functions":
        groups = SETTINGS["dependency-groups"]
        lists += [groups[name] for name in groups if name.endswith("-runtime")]
    declared = {distribution_name(line) for requirements in lists for line in requirements}
    imported = {
        distribution_of(module)
        for path in (PROJECT / folder).rglob("*.py")
        for module in imported_modules(path)
        if module.partition(".")[0] not in sys.stdlib_module_names | OWN_PACKAGES
    }
    assert "werkzeug" in imported
    assert imported - declared == set()
