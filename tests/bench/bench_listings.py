"""Saved lists of the GPU clouds, and of labelled nodes: how their cost grows."""

import json

from tests.bench.harness import FABRICMAP, Figure, measure

SIZES = (5_000, 50_000)


def _nebius(name, path):
    status = {"state": "RUNNING", "infiniband_topology_path": {"path": path[::-1]}}
    return {"metadata": {"id": f"computeinstance-{name}", "name": name}, "status": status}


def _nscale(name, path):
    return {"server_id": name, "network_node_path": path[::-1], "block_id": path[0]}


def _lambdai(name, path):
    return {"id": name, "networkPath": [{"id": switch} for switch in path]}


def _coreweave(name, path):
    keys = [f"ib.coreweave.cloud/{tier}" for tier in ("leafgroup", "superpod", "fabric")]
    return {"metadata": {"name": name, "labels": dict(zip(keys, path, strict=True))}}


RECORDS = {"nebius": _nebius, "nscale": _nscale, "lambdai": _lambdai, "coreweave": _coreweave}


def figures(folder):
    for provider, record in RECORDS.items():
        usages = []
        for size in SIZES:
            rows = [record(f"n{i}", [f"l{i // 18}", f"s{i // 288}", "core"]) for i in range(size)]
            saved = folder / f"{provider}-{size}.json"
            saved.write_text(json.dumps(rows))
            command = ["render", "--provider", provider, "--input", saved, "--engine", "slurm"]
            usages.append(measure([FABRICMAP, *command], runs=2))
        small, large = usages
        what = f"{provider}: {SIZES[1]:,} saved nodes to a tree"
        yield Figure(what, large.cpu, "s")
        yield Figure(what, large.megabytes, "MB")
        yield Figure(f"{provider}: time for ten times the input", large.cpu / small.cpu, "x", 12)
        growth = large.megabytes / small.megabytes
        yield Figure(f"{provider}: memory for ten times the input", growth, "x", 12)
