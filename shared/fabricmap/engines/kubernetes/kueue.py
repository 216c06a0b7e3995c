"""The `kueue` engine: a Topology for Kueue's topology-aware scheduling."""

from dataclasses import replace

from fabricmap.engines.kubernetes.levels import (
    NEW_NAME,
    LevelsEngine,
    LevelsOutput,
    LevelsParams,
    LevelsState,
    Referrer,
)
from fabricmap.plugin import Finding, Permanent
from fabricmap.plugin.kubernetes import HOSTNAME_LABEL, Resource, WritePlan

TOPOLOGIES = Resource("kueue.x-k8s.io", "v1beta2", "topologies", "Topology")
FLAVORS = Resource("kueue.x-k8s.io", "v1beta2", "resourceflavors", "ResourceFlavor")

_IMMUTABLE = "this version of Kueue cannot change a Topology's levels"


class KueueParams(LevelsParams):
    resource = TOPOLOGIES
    referrers = (Referrer(FLAVORS, "topologyName"),)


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
