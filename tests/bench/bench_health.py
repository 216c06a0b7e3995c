"""Whole refreshes of a large InfiniBand fabric with its error counters, into a folder store."""

import json
import random
import subprocess

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.rigs.error_reports import ErrorCounters
from tests.rigs.genfabric import three_tiers


def figures(folder):
    fabric, rng = three_tiers(32), random.Random(1)
    counters, adapters = ErrorCounters(fabric), [name for name in fabric.named if " " in name]
    # Every port has been congested, every host has rebooted, and one link in 100 errs slowly.
    for name, device in fabric.named.items():
        for port, (peer, _) in device.links.items():
            counters.add(name, rng.randrange(10**9), "PortXmitWait", port)
            if not peer.is_switch:
                counters.add(name, rng.randint(1, 20), "LinkDownedCounter", port)
    noisy = rng.sample(adapters, len(adapters) // 100)
    scan, errors, store, config = (folder / name for name in ("scan", "errors", "store", "c.json"))
    source = {"input": str(scan), "counters": {"input": str(errors)}}
    output = {"topologyConfigPath": str(folder / "graph.json")}
    settings = {
        "store": str(store),
        "sources": {"ib": {"provider": "infiniband", "params": source}},
        "targets": {"out": {"source": "ib", "engine": "graph", "params": output}},
    }
    config.write_text(json.dumps(settings))

    def refresh():
        for name in noisy:
            counters.add(name, 1)
        errors.write_text(counters.report())
        return measure([FABRICMAP, "apply", "-c", config], runs=1)

    def with_a_new_fault():
        counters.add(adapters.pop(), 500)
        fabric.cut(fabric.named[adapters.pop(0)])
        del adapters[:8], adapters[-8:]
        scan.write_text(fabric.capture())
        return refresh()

    def stored_files():
        return {path: path.stat().st_size for path in store.rglob("*.json*")}

    scan.write_text(fabric.capture())
    usages = {"the first": [refresh()], "with new faults": [with_a_new_fault() for _ in range(3)]}
    before = stored_files()
    usages["with growing counters"] = [refresh() for _ in range(5)]
    listed = subprocess.check_output([FABRICMAP, "cables", "--json", "-c", config])
    kinds = sorted(fault["kind"] for fault in json.loads(listed)["faults"])
    assert kinds == ["errors"] * 3 + ["missing-rail"] * 3, kinds
    for case, runs in usages.items():
        what = f"refresh, 4,096 hosts with 8 rails, {case}"
        yield Figure(f"{what}, CPU", min(run.cpu for run in runs) / yardstick(), "yardsticks", 4)
        yield Figure(f"{what}, memory", max(run.megabytes for run in runs), "MB", 200)
    after = stored_files()
    yield Figure("records added by 5 further refreshes", len(after) - len(before), "records", 0)
    yield Figure("the store after them", sum(after.values()) / 2**20, "MB")
