"""Publishing to the real kube-apiserver as the pipeline does, without a store."""

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.config.model import Guard
from fabricmap.graph import Graph, Instance
from fabricmap.publishing.reconcile import assess, assess_withdrawal, converge, render_alone
from fabricmap.registry import load

TIER0, TIER1, TIER2, TIER3 = (f"fabric.topograph.run/tier-{tier}" for tier in range(4))
DOMAIN = "accelerator.topograph.run/domain"
SUBDOMAIN = "accelerator.topograph.run/sub-domain"
HOST = "kubernetes.io/hostname"
CLIQUE = "nvidia.com/gpu.clique"


def graph_of(**places):
    """`n1="leaf spine / domain sub-domain"`; the instance's id is `i-n1`, and it has no name."""
    instances = []
    for name, place in places.items():
        switches, _, accelerator = place.partition("/")
        instances.append(Instance(f"i-{name}", "", tuple(switches.split()), *accelerator.split()))
    return Graph.of(instances)


def add_nodes(kube, *names, labels=None):
    for name in names:
        kube.add_node(name, provider_id=f"aws:///z/i-{name}", labels={HOST: name, **(labels or {})})


def set_labels(kube, name, labels):
    kube.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})


def versions(kube, *paths):
    """Changes whenever an object at one of these paths is written."""
    items = [item["metadata"] for path in paths for item in kube.call("GET", path)["items"]]
    return {item["name"]: item["resourceVersion"] for item in items}


def changed(before, after):
    return {name for name in {*before, *after} if before.get(name) != after.get(name)}


class Target:
    """`params` may be changed between runs, as a configuration is."""

    def __init__(self, engine, **params):
        self._class = load("engine", engine)
        self.params = params
        self.owned = {}

    def engine(self, deadline=None):
        context = Context(deadline or Deadline(120), name="labels")
        return self._class(self._class.Params.parse(self.params), context)

    def needs(self):
        return set(self.engine().params.needs())

    def render(self, graph):
        return render_alone(self.engine(), graph).output

    def plan(self, graph):
        return assess(self.engine(), graph, self.owned, Guard()).plan

    def apply(self, graph, *, force=False, deadline=None):
        engine, guard = self.engine(deadline), None if force else Guard()
        return self._converge(engine, lambda owned: assess(engine, graph, owned, guard))

    def unpublish(self):
        engine = self.engine()
        return self._converge(engine, lambda owned: assess_withdrawal(engine, owned))

    def _converge(self, engine, look):
        assessment, self.changes = converge(engine, look, self.owned, self._remember)
        self._remember(assessment.plan.owned)
        return assessment

    def _remember(self, owned):
        self.owned = owned


def losing(plan):
    return {
        name for each in plan.groupings.values() for name in each.before if not each.after[name]
    }
