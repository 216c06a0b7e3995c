"""What must stay flat as a cluster grows and its store ages."""

import re
import shutil
from collections import Counter
from pathlib import Path

import yaml

from fabricmap.api.metrics import Metrics
from fabricmap.runner.workers import Poller
from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.counting import aged_requests, aged_targets, counting
from tests.rigs import wait_for
from tests.samples import large_model, one_target
from tests.serving import running_serve
from tests.stepper import Stepper


def _write(folder, nodes, targets=1, **more):
    (folder / "model.yaml").write_text(large_model(nodes))
    config = one_target(f"{folder}/model.yaml", "graph", {})
    config["targets"] = {
        f"t{n}": {
            "source": "fabric",
            "engine": "graph",
            "params": {"topologyConfigPath": f"{folder}/out{n}"},
        }
        for n in range(targets)
    }
    (folder / "config.yaml").write_text(
        yaml.safe_dump(config | {"store": f"{folder}/store"} | more)
    )
    shutil.rmtree(folder / "store", ignore_errors=True)
    return str(folder / "config.yaml")


def _apply(folder):
    command = [FABRICMAP, "apply", "-c", _write(folder, 100_000)]
    firsts = []
    for _ in range(3):
        shutil.rmtree(folder / "store", ignore_errors=True)
        (folder / "out0").unlink(missing_ok=True)
        firsts.append(measure(command, runs=1))
    for what, usage, most in (("first", min(firsts), 4), ("unchanged", measure(command), 3)):
        yield Figure(
            f"apply, 100,000 nodes, {what}: CPU", usage.cpu / yardstick(), "yardsticks", most
        )
        yield Figure(f"apply, 100,000 nodes, {what}: memory", usage.megabytes, "MB", 220)


def _serve(folder):
    file = _write(
        folder, 100_000, 4, http={"port": 0}, schedule="10s", requestAggregationDelay="1s"
    )
    with running_serve("-c", file) as server:
        wait_for(lambda: len(server.logged("published")) >= 12, "three rounds", 300)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    yield Figure("serve, 4 targets of 100,000 nodes: peak memory", peak, "MB", 400)


def _calls(folder):
    steps = Stepper(_write(folder, 100), folder / "store")
    steps.tick(300)
    with counting(steps) as calls:
        steps.tick()
    for kind, most in (("lists", 1), ("reads", 8), ("writes", 4)):
        yield Figure("a tick that changes nothing", calls[kind], kind, most)

    aged_requests(steps, 5000)
    steps = Stepper(str(folder / "config.yaml"), folder / "store")
    steps.now += 1000
    with counting(steps) as calls:
        assert steps.run({"engine": {"name": "slurm"}}).status_code == 200
    yield Figure("a request, on a store that holds 5,000", calls["reads"], "reads", 60)

    steps, seen = Stepper(_write(folder, 100, 100), folder / "store"), []
    steps.tick()
    for publications in (0, 1000):
        aged_targets(steps, publications)
        metrics, both = Metrics(steps.dispatcher), Counter()
        with counting(steps) as calls:
            for _ in range(3):
                list(metrics.collect())
            Poller(steps.dispatcher).poll()
            both += calls
        seen.append(both)
    for kind in ("lists", "reads"):
        what = "three scrapes and a poll, 100 targets of 1,000 publications"
        yield Figure(what, seen[1][kind], kind, seen[0][kind])


def figures(folder):
    for part in (_apply, _serve, _calls):
        yield from part(folder)
