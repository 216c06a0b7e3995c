"""Labelling 5,000 nodes on a real kube-apiserver, against the bare calls on the same server."""

import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.bench.harness import FABRICMAP, Figure, measure
from tests.bench.kubernetes_fleet import count_labelled, place, populate
from tests.rigs.kube import running_kube

NODES = 5_000
ROUNDS = 5
KEYS = [
    *(f"fabric.topograph.run/tier-{tier}" for tier in range(3)),
    "accelerator.topograph.run/domain",
]


def _timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _labels(number):
    return dict(zip(KEYS, place(number), strict=True))


def _patch_all(kube, labels_of):
    def patch(number):
        kube.call("PATCH", f"/api/v1/nodes/n{number}", {"metadata": {"labels": labels_of(number)}})

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(patch, range(NODES)))


def _list_all(kube):
    token = ""
    while token is not None:
        page = kube.call("GET", f"/api/v1/nodes?limit=500&continue={token}")
        token = page["metadata"].get("continue")


def _calls(kube, verb):
    lines = rf'^apiserver_request_total{{.*resource="nodes".*verb="{verb}".*}} (\d+)'
    return sum(map(int, re.findall(lines, kube.kubectl("get", "--raw", "/metrics"), re.MULTILINE)))


def figures(folder):
    with running_kube(folder / "kube") as kube:
        apply = [FABRICMAP, "apply", "-c", populate(kube, folder, NODES)]
        bare, ours = [], []
        for _ in range(ROUNDS):  # in turns, since a server's pace drifts
            _patch_all(kube, lambda _: dict.fromkeys(KEYS))
            bare.append(_timed(lambda: _patch_all(kube, _labels)))
            _patch_all(kube, lambda _: dict.fromkeys(KEYS))
            shutil.rmtree(folder / "store", ignore_errors=True)
            ours.append(measure(apply, runs=1).wall)
            assert count_labelled(kube) == NODES
        yield Figure("first labelling of 5,000 nodes", median(ours), "s")
        ratio = median(ours) / median(bare)
        yield Figure("the same against a bare PATCH loop", ratio, "times", 1.25)

        patches, lists = _calls(kube, "PATCH"), _calls(kube, "LIST")
        assert patches == 4 * ROUNDS * NODES
        again = measure(apply, runs=3)
        yield Figure("nothing to change, writes", _calls(kube, "PATCH") - patches, "calls", 0)
        yield Figure(
            "nothing to change, pages", (_calls(kube, "LIST") - lists) / 3, "calls", NODES / 500
        )
        listing = min(_timed(lambda: _list_all(kube)) for _ in range(3))
        imports = "import fabricmap.cli.apply, fabricmap.backends.kubernetes.client"
        start_up = measure([sys.executable, "-c", imports]).wall
        yield Figure("nothing to change", again.wall, "s")
        ratio = again.wall / (listing + start_up)
        yield Figure("the same against a bare list plus start-up", ratio, "times", 1.5)
