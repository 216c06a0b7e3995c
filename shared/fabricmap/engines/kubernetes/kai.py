"""The `kai` engine: a Topology for KAI Scheduler."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from fabricmap.engines.kubernetes.grove import BINDINGS
from fabricmap.engines.kubernetes.levels import LevelsEngine, LevelsParams, LevelsState, Referrer
from fabricmap.plugin import Finding
from fabricmap.plugin.kubernetes import Labels, Resource

TOPOLOGIES = Resource("kai.scheduler", "v1alpha1", "topologies", "Topology")
POD_GROUPS = Resource("scheduling.run.ai", "v2alpha2", "podgroups", "PodGroup")


class KaiParams(LevelsParams):
    resource = TOPOLOGIES
    referrers = (Referrer(POD_GROUPS, "topology"), Referrer(BINDINGS, "topologyReference"))


class KaiEngine(LevelsEngine[KaiParams]):
    Params = KaiParams

    def why_frozen(self, state: LevelsState) -> str:
        return "KAI cannot change a Topology's levels"

    def check(self, keys: list[str], labels: Mapping[str, Labels]) -> Iterator[Finding]:
        """Report separate groups that KAI would take for one.

        KAI names a group by joining its path with dots, so `a.b`, `c` collides with `a`, `b.c`.
        """
        for depth in range(2, len(keys) + 1):
            paths: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)
            for node, pairs in labels.items():
                path = tuple(pairs[key] for key in keys[:depth])
                paths[".".join(path)].setdefault(path, []).append(node)
            for joined, nodes_of in sorted(paths.items()):
                if len(nodes_of) > 1:
                    problem = (
                        f"KAI joins label values with dots, so it will mistake {len(nodes_of)} "
                        f"separate groups for one, named {joined}, with these nodes"
                    )
                    advice = (
                        "A job that asks for one group may be spread over them. Rename one of the "
                        "switches or domains"
                    )
                    nodes = (node for nodes in nodes_of.values() for node in nodes)
                    yield Finding.about("level", problem, nodes, advice)
