"""Marks each test with the rigs that it needs, so that `pytest -m` can pick tests by rig.

A test gets a rig's marker if it, one of its fixtures, or a helper that they name calls `require`
or `check_marked` with that rig's name. A test that reaches a rig in another way fails until it is
marked by hand.

PYTEST_DONT_REWRITE, because conftest.py imports this module before pytest loads it as a plugin.
"""

import inspect
from functools import cache
from types import CodeType

import pytest

RIG_MARKERS = {
    "browser": "Chromium",
    "curl": "curl",
    "ibsim": "ibsim and infiniband-diags",
    "kube": "etcd, kube-apiserver, kube-scheduler and kube-controller-manager",
    "lldpd": "lldpd",
    "minio": "MinIO",
    "packaging": "the package index, or the tools that build packages and images",
    "prometheus": "Prometheus and promtool",
    "shellcheck": "shellcheck",
    "slurm": "Slurm's daemons, and MariaDB for slurmdbd",
    "sshd": "OpenSSH or pdsh",
    "terraform": "Terraform, OpenTofu, tflint or helm",
}

_running_test = None  # stays None in the benchmarks and the judge, which start rigs without pytest


def check_marked(rig):
    """Fails the running test unless it has the marker of `rig`."""
    assert rig in RIG_MARKERS, f"{rig!r} is not one of the rigs {', '.join(RIG_MARKERS)}"
    if _running_test and not _running_test.get_closest_marker(rig):
        pytest.fail(f"this test uses the {rig} rig, so mark it with @pytest.mark.{rig}")


def pytest_configure(config):
    for rig, programs in RIG_MARKERS.items():
        config.addinivalue_line("markers", f"{rig}: needs {programs}")
    config.addinivalue_line("markers", "rig: has the marker of at least one rig")


def pytest_itemcollected(item):
    fixtures = item._fixtureinfo.name2fixturedefs.values()
    functions = [item.function, *(fixture.func for overrides in fixtures for fixture in overrides)]
    for rig in set().union(*map(_rigs_reached_from, functions)):
        item.add_marker(rig)
    if any(marker.name in RIG_MARKERS for marker in item.iter_markers()):
        item.add_marker("rig")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    global _running_test
    _running_test = item
    try:
        return (yield)
    finally:
        _running_test = None


@cache
def _rigs_reached_from(start):
    """Follows the global names in a function's code through the tests' own helpers."""
    rigs, seen, waiting = set(), set(), [start]
    while waiting:
        helper = waiting.pop()
        if inspect.isclass(helper) and _belongs_to_tests(helper) and helper not in seen:
            seen.add(helper)
            waiting += [*vars(helper).values(), *helper.__bases__]
        elif inspect.isroutine(helper) and _belongs_to_tests(helper) and helper not in seen:
            seen.add(helper)
            function = inspect.unwrap(helper)
            names, constants = _names_and_constants(function.__code__)
            if names & {"require", "check_marked"}:
                rigs |= constants & RIG_MARKERS.keys()
            named = [function.__globals__.get(name) for name in names]
            modules = [value for value in named if inspect.ismodule(value)]
            waiting += named + [vars(module).get(name) for module in modules for name in names]
    return rigs


def _belongs_to_tests(helper):
    return str(getattr(helper, "__module__", "")).startswith("tests.")


def _names_and_constants(code):
    """Collects them from a function's code, and from the functions that are nested in it."""
    names, constants = set(code.co_names), set(code.co_consts)
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            nested_names, nested_constants = _names_and_constants(nested)
            names |= nested_names
            constants |= nested_constants
    return names, constants
