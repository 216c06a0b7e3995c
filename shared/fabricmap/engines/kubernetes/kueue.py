"""The `kueue` engine: a Topology for Kueue's topology-aware scheduling."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from fabricmap.engines.kubernetes.levels import (
    NEW_NAME,
    LevelsEngine,
    LevelsOutput,
    LevelsParams,
    LevelsState,
    Referrer,
)
from fabricmap.engines.kubernetes.startup_taint import KARPENTER_POOL
from fabricmap.plugin import Check, Finding, Needs, Permanent
from fabricmap.plugin.kubernetes import (
    HOSTNAME_LABEL,
    Forbidden,
    Labels,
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
ADMISSION_CHECKS = Resource("kueue.x-k8s.io", "v1beta2", "admissionchecks", "AdmissionCheck")

_PROVISIONING = "kueue.x-k8s.io/provisioning-request"
_PROVISION = (
    "keep enough nodes running for the largest job, or, with the Cluster Autoscaler, give the "
    "ClusterQueue a ProvisioningRequest admission check"
)
_IMMUTABLE = "this version of Kueue cannot change a Topology's levels"


class KueueParams(LevelsParams):
    resource = TOPOLOGIES
    referrers = (Referrer(FLAVORS, "topologyName"),)

    def needs(self) -> Needs:
        yield from super().needs()
        for resource in (CLUSTER_QUEUES, LOCAL_QUEUES, ADMISSION_CHECKS):
            yield from resource.needs("list")  # for `doctor`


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
        keys = {KARPENTER_POOL, *(key for labels in flavors.values() for key in labels)}
        nodes = read_nodes(self.cluster, self.context, selector, keys.__contains__).values()
        members = [
            node.labels
            for node in nodes
            if any(has_labels(node.labels, wanted) for wanted in flavors.values())
        ]
        named = f"ResourceFlavor {', '.join(flavors)}"
        cluster_queues = [
            cluster_queue
            for cluster_queue in listed(CLUSTER_QUEUES)
            for group in cluster_queue["spec"].get("resourceGroups") or ()
            if any(flavor["name"] in flavors for flavor in group["flavors"])
        ]
        checks = _admission_checks(cluster_queues, flavors)
        provisions = bool(checks) and any(
            check["metadata"]["name"] in checks and check["spec"]["controllerName"] == _PROVISIONING
            for check in listed(ADMISSION_CHECKS)
        )
        if nodes and not members and not provisions:
            remedy = f"correct its spec.nodeLabels. If its pool is at zero nodes, {_PROVISION}"
            return fail(f"no node has the nodeLabels of {named}", remedy)
        queues = {queue["metadata"]["name"]: _why_inactive(queue) for queue in cluster_queues}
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
        return _check_scale_up(named, members, provisions=provisions) or Check(
            "policy", "ok", f"{named} uses {what}, and ClusterQueue {active[0]} takes jobs for it"
        )

    def apply(self, plan: WritePlan) -> None:
        try:
            super().apply(plan)
        except Permanent as error:
            # Only some Kueue releases that serve v1beta2 allow the change, and only the CRD's
            # refusal tells which.
            if "immutable" not in str(error):
                raise
            raise Permanent(
                f"Topology {self.params.name} needs other levels, but {_IMMUTABLE}; {NEW_NAME}"
            ) from None


def _admission_checks(queues: Sequence[Object], flavors: Collection[str]) -> set[str]:
    """Return the names of the queues' admission checks that apply to one of these flavors."""
    names: set[str] = set()
    for spec in (queue["spec"] for queue in queues):
        names.update(spec.get("admissionChecks") or ())  # only in v1beta1
        for rule in (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or ():
            if any(flavor in flavors for flavor in rule.get("onFlavors") or flavors):
                names.add(rule["name"])
    return names


def _check_scale_up(flavor: str, nodes: Sequence[Labels], *, provisions: bool) -> Check | None:
    """Warn where a job would wait for ever for nodes that an autoscaler could have started."""
    problem = (
        "Kueue admits a job only onto nodes that exist, and a job that waits has no pod for an "
        "autoscaler to see"
    )
    if any(KARPENTER_POOL in labels for labels in nodes):
        message = f"Karpenter will start no node for the jobs of {flavor}: {problem}"
        remedy = "keep enough nodes running for the largest job"
        return Check("policy", "warn", message, f"{remedy}; Karpenter ignores ProvisioningRequests")
    if nodes or provisions:
        return None
    message = f"{flavor} has no node, and its jobs will start none: {problem}"
    return Check("policy", "warn", message, _PROVISION)


def _why_inactive(queue: Object) -> str:
    for condition in (queue.get("status") or {}).get("conditions") or ():
        if condition["type"] == "Active":
            return (
                ""
                if condition["status"] == "True"
                else condition.get("message") or condition["reason"]
            )
    return "it has no status"
