"""The whole command on a real slurmctld with 20,480 nodes, whose hand-kept file has two mistakes.

The CPU time is that of the command, the controller script and `scontrol`, and not slurmctld's.
"""

import json
import os
import shutil

from fabricmap.graph.hostlist import compress
from tests.bench.harness import FABRICMAP, Figure, Usage, measure, yardstick
from tests.rigs.slurm import running_slurm

NODES = [f"n{number:05}" for number in range(20_480)]
_LEAF, _POD = 32, 16


def _wiring(nodes):
    leaves = {f"su{n}": nodes[n * _LEAF : (n + 1) * _LEAF] for n in range(len(nodes) // _LEAF)}
    names = list(leaves)
    return leaves, {f"pod{n}": names[n * _POD : (n + 1) * _POD] for n in range(len(names) // _POD)}


def _hand_kept():
    swapped = [NODES[-1], *NODES[1:-1], NODES[0]]
    leaves, pods = _wiring(swapped)
    lines = [
        f"SwitchName={name} Nodes={compress(nodes)} # a rack" for name, nodes in leaves.items()
    ]
    lines += [f"SwitchName={name} Switches={compress(below)}" for name, below in pods.items()]
    return "\n".join([*lines, f"SwitchName=core Switches={compress(pods)}\n"])


def _model():
    leaves, pods = _wiring(NODES)
    switches = {f"S-{pod}": {"switches": [f"S-{leaf}" for leaf in pods[pod]]} for pod in pods}
    return {
        "switches": {"S-core": {"switches": list(switches)}, **switches},
        "blocks": [{"switch": f"S-{leaf}", "nodes": [compress(leaves[leaf])]} for leaf in leaves],
    }


def figures(folder):
    first, store = _hand_kept(), folder / "store"
    (folder / "model.json").write_text(json.dumps(_model()))
    with running_slurm(folder / "slurm", compress(NODES), first, SLURM_TIMEOUT="100") as slurm:
        params = {
            "topologyConfigPath": str(slurm.topology_file),
            "reconfigure": True,
            "adopt": True,
        }
        config = {
            "store": str(store),
            "sources": {"f": {"provider": "test", "params": {"input": str(folder / "model.json")}}},
            "targets": {"s": {"source": "f", "engine": "slurm", "params": params}},
        }
        (folder / "config.json").write_text(json.dumps(config))
        apply, env = [FABRICMAP, "apply", "-c", folder / "config.json"], os.environ | slurm.env
        adoptions = [measure(apply, runs=1, env=env)]
        slurm.topology_file.with_suffix(".conf.fabricmap-adopted").rename(slurm.topology_file)
        slurm.run("scontrol", "reconfigure")
        shutil.rmtree(store)
        adoptions.append(measure(apply, runs=1, env=env))
        lines = zip(first.split("\n"), slurm.topology_file.read_text().split("\n"), strict=True)
        assert sum(before != after for before, after in lines) == 2
        unchanged = measure(apply, runs=2, env=env)
    adoption = Usage(*map(min, zip(*adoptions, strict=True)))
    for what, usage, most in ("an adoption", adoption, 9), ("an unchanged apply", unchanged, 4):
        yield Figure(f"20,480 nodes, {what}, CPU", usage.cpu / yardstick(), "yardsticks", most)
        yield Figure(f"20,480 nodes, {what}, memory", usage.megabytes, "MB", 130)
