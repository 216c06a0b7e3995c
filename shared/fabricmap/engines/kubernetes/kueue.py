"""The `kueue` engine: a Topology for Kueue's topology-aware scheduling."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fabricmap.engines.kubernetes.levels import (
    NEW_NAME,
    LevelsEngine,
    LevelsOutput,
    LevelsParams,
    LevelsState,
    Referrer,
)
from fabricmap.plugin import Check, Finding, Needs, Permanent
from fabricmap.plugin.kubernetes import (
    HOSTNAME_LABEL,
    Forbidden,
    NotServed,
    Object,
    Resource,
    WritePlan,
    has_labels,
    read_nodes,
    selector_text,
)

TOPOLOGIES = Resource("kueue.x-k8s.io", "v1beta2", "topologies", "Topology")
FLAVORS = Resource("kueue.x-k8s.io", "v1beta2", "resourceflavors", "ResourceFlavor")
CLUSTER_QUEUES = Resource("kueue.x-k8s.io", "v1beta2", "clusterqueues", "ClusterQueue")
LOCAL_QUEUES = Resource("kueue.x-k8s.io", "v1beta2", "localqueues", "LocalQueue")

_IMMUTABLE = "this version of Kueue cannot change a Topology's levels"


class KueueParams(LevelsParams):
    resource = TOPOLOGIES
    referrers = (Referrer(FLAVORS, "topologyName"),)

    def needs(self) -> Needs:
        yield from super().needs()
        yield from (*CLUSTER_QUEUES.needs("list"), *LOCAL_QUEUES.needs("list"))  # for `doctor`


class KueueEngine(LevelsEngine[KueueParams]):
    Params = KueueParams
    older_versions = ("v1beta1",)

    def why_frozen(self, state: LevelsState) -> str:
        if state.resource != TOPOLOGIES:
            return _IMMUTABLE
        if self.keys_of(state.objects[self.params.name])[-1:] != [HOSTNAME_LABEL]:
            return f"Kueue cannot change levels that do not end in {HOSTNAME_LABEL}"
        return ""

    def plan(self, output: LevelsOutput, state: LevelsState) -> WritePlan:
        plan, name = super().plan(output, state), self.params.name
        if name not in state.objects or state.users.get(name):
            return plan
        message = (
            f"no ResourceFlavor uses Topology {name} yet, so Kueue places nothing by it; add "
            f"`topologyName: {name}` to the spec of the flavor for these nodes"
        )
        return replace(plan, findings=(*plan.findings, Finding("no-flavor", message)))

    def check_policy(self, what: str, state: LevelsState) -> Iterator[Check]:
        version = (state.resource or TOPOLOGIES).version

        def listed(resource: Resource) -> list[Object]:
            return self.cluster.list(resource._replace(version=version))

        try:
            yield self._follow_to_a_queue(what, listed)
        except (Forbidden, NotServed) as error:
            yield Check.unknown("policy", f"Kueue's queues: {error}")

    def _follow_to_a_queue(self, what: str, listed: Callable[[Resource], list[Object]]) -> Check:
        def fail(problem: str, remedy: str) -> Check:
            return Check("policy", "fail", problem, remedy)

        name = self.params.name
        flavors = {
            flavor["metadata"]["name"]: flavor["spec"].get("nodeLabels") or {}
            for flavor in listed(FLAVORS)
            if flavor.get("spec", {}).get("topologyName") == name
        }
        if not flavors:
            return fail(f"no ResourceFlavor uses {what}", f"add `topologyName: {name}` to its spec")
        selector = selector_text(self.params.node_selector)
        keys = {key for labels in flavors.values() for key in labels}
        nodes = read_nodes(self.cluster, self.context, selector, keys.__contains__).values()
        named = f"ResourceFlavor {', '.join(flavors)}"
        if nodes and not any(has_labels(n.labels, own) for n in nodes for own in flavors.values()):
            return fail(f"no node has the nodeLabels of {named}", "correct its spec.nodeLabels")
        queues = {
            cluster_queue["metadata"]["name"]: _why_inactive(cluster_queue)
            for cluster_queue in listed(CLUSTER_QUEUES)
            for group in cluster_queue["spec"].get("resourceGroups") or ()
            if any(flavor["name"] in flavors for flavor in group["flavors"])
        }
        if not queues:
            return fail(f"no ClusterQueue lists {named}", "add it to a queue's resourceGroups")
        if not (active := sorted(queue for queue, why in queues.items() if not why)):
            queue, why = min(queues.items())
            return fail(
                f"ClusterQueue {queue} is not active: {why}",
                "check that Kueue runs, and the queue's status",
            )
        if not any(
            local_queue["spec"].get("clusterQueue") in active
            for local_queue in listed(LOCAL_QUEUES)
        ):
            remedy = f"create one with `clusterQueue: {active[0]}` in the jobs' namespace"
            return fail(f"no LocalQueue points at ClusterQueue {active[0]}", remedy)
        return Check(
            "policy", "ok", f"{named} uses {what}, and ClusterQueue {active[0]} takes jobs for it"
        )

    def apply(self, plan: WritePlan) -> None:
        try:
            super().apply(plan)
        except Permanent as error:
            # Only the CRD's own rule tells which releases of v1beta2 allow the change.
            if "immutable" not in str(error):
                raise
            raise Permanent(
                f"Topology {self.params.name} needs other levels, but {_IMMUTABLE}; {NEW_NAME}"
            ) from None


def _why_inactive(queue: Object) -> str:
    for condition in (queue.get("status") or {}).get("conditions") or ():
        if condition["type"] == "Active":
            return (
                ""
                if condition["status"] == "True"
                else condition.get("message") or condition["reason"]
            )
    return "it has no status"
