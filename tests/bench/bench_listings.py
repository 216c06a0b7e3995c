"""Each provider's saved output to a Slurm tree: how the cost grows with ten times the input."""

import json
from itertools import pairwise

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.standins.netq import topology
from tests.standins.oci import ocid

SIZES = (10_000, 100_000)


def _aws(name, path):
    return {"InstanceId": f"i-{int(name[1:]):017x}", "NetworkNodes": path[::-1]}


def _gcp(name, path):
    place = dict(zip(("subblock", "block", "cluster"), path, strict=True))
    return {"id": name[1:], "name": name, "resourceStatus": {"physicalHostTopology": place}}


def _oci(name, path):
    kinds = ("instance", "local-block", "network-block", "hpc-island")
    return {f"{kind}-id": ocid(kind, id_) for kind, id_ in zip(kinds, [name, *path], strict=True)}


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


RECORDS = {
    "aws": _aws,
    "gcp": _gcp,
    "oci": _oci,
    "nebius": _nebius,
    "nscale": _nscale,
    "lambdai": _lambdai,
    "coreweave": _coreweave,
}


def _listing(provider, size):
    paths = {f"n{i}": [f"l{i // 18}", f"s{i // 288}", "core"] for i in range(size)}
    if provider != "netq":
        return [RECORDS[provider](name, path) for name, path in paths.items()]
    links = {link for name, path in paths.items() for link in pairwise([name, *path])}
    return topology(sorted(links))


def figures(folder):
    saved = folder / "saved.json"
    for provider in (*RECORDS, "netq"):
        usages = []
        for size in SIZES:
            saved.write_text(json.dumps(_listing(provider, size)))
            command = ["render", "--provider", provider, "--input", saved, "--engine", "slurm"]
            usages.append(measure([FABRICMAP, *command], runs=2))
        small, large = usages
        what = f"{provider}: {SIZES[1]:,} nodes"
        yield Figure(f"{what}, CPU", large.cpu / yardstick(), "yardsticks")
        yield Figure(f"{what}, memory", large.megabytes, "MB")
        what += f" against {SIZES[0]:,}"
        yield Figure(f"{what}, CPU", large.cpu / small.cpu, "times", 12)
        yield Figure(f"{what}, memory", large.megabytes / small.megabytes, "times", 12)
