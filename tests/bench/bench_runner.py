"""The chart's runner on a real kube-apiserver: how soon a new node is labelled, and idle memory."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.harness import Figure
from tests.infra.chart.release import Release
from tests.rigs import wait_for
from tests.rigs.kube import running_kube

NODES = 1000
DELAY = 15  # the chart's default requestAggregationDelay


def _megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def figures(folder):
    with running_kube(folder / "kube") as kube:

        def add(number):
            labels = {"rack": f"r{number // 18}", "row": f"w{number // 288}"}
            return kube.add_node(f"n{number}", labels=labels)

        def is_labelled(number):
            labels = kube.call("GET", f"/api/v1/nodes/n{number}")["metadata"]["labels"]
            return "fabric.topograph.run/tier-0" in labels

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, range(NODES)))
        release = Release(kube, "maps", folder)
        provider = {"name": "kubernetes", "params": {"topologyLabels": ["rack", "row"]}}
        release.install({"provider": provider})
        with release.runner() as server:
            wait_for(lambda: server.logged("published"), "the first publication", 300)
            time.sleep(DELAY - time.time() % DELAY)  # the worst moment: a slot has just begun
            began = time.monotonic()
            add(NODES)
            wait_for(lambda: is_labelled(NODES), "the new node's label")
            what = f"runner, {NODES:,} nodes"
            yield Figure(f"{what}: new node to label", time.monotonic() - began, "s", DELAY + 5)
            time.sleep(2)
            yield Figure(f"{what}: idle memory", _megabytes(server.process, "VmRSS"), "MB", 150)
            yield Figure(f"{what}: peak memory", _megabytes(server.process, "VmHWM"), "MB")
