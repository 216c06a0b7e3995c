"""Rendering and planning alone, on a graph that is already in memory."""

import gc
import time

from fabricmap.backends.context import Context
from fabricmap.engines.slurm import SlurmEngine
from fabricmap.engines.slurm.controller import Report
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.reading import read_file
from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import Node
from tests.bench.harness import Figure, yardstick


def _graph(count):
    return Graph.of(
        Instance(f"n{i:06}", "", (f"l{i // 18}", f"s{i // 288}", "core"), f"d{i // 18}")
        for i in range(count)
    )


def _cost(work):
    times = []
    for _ in range(5):
        gc.collect()
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def _costs(plugin, count):
    """Of a first rendering, and of finding that a loaded file is still right."""
    params = SlurmEngine.Params.parse({"plugin": plugin, "topologyConfigPath": "/topology.conf"})
    engine, graph = SlurmEngine(params, Context()), _graph(count)
    text = BANNER + engine.render(graph, SlurmEngine.State()).text
    nodes = tuple(Node(instance.id) for instance in graph.instances)

    def check():
        report = Report(
            version=(26, 5),
            plugin=plugin,
            folder="/",
            role="topology.conf",
            has_yaml=False,
            is_link=False,
            content=text.encode(),
            adopted=None,
            nodes=nodes,
            overridden=frozenset(),
            partitions={},
            loaded={"": read_file(text, yaml=False)["default"]},
        )
        state = SlurmEngine.State(nodes=nodes, controller=ControllerState(report, yaml=False))
        assert not engine.plan(engine.render(graph, state), state).changes

    return _cost(lambda: engine.render(graph, SlurmEngine.State())), _cost(check)


def figures(folder):
    gc.set_threshold(100_000)  # as the functions and `serve` do; the command collects less still
    for plugin in "topology/tree", "topology/block":
        costs = zip(_costs(plugin, 10_000), _costs(plugin, 100_000), strict=True)
        for step, (small, large) in zip(("rendering", "an empty plan"), costs, strict=True):
            what = f"{plugin}, {step}"
            yield Figure(f"{what}, 100,000 nodes", large / yardstick(), "yardsticks")
            yield Figure(f"{what}, ten times the nodes, CPU", large / small, "times", 12)
