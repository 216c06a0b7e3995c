"""Which cluster, and how its nodes tell their instance."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fabricmap.backends.cluster.selectors import LabelKey
from fabricmap.inputs.params import Need, Needs, Params


class ClusterParams(Params):
    """By default `KUBECONFIG`, else the cluster that fabricmap runs in, else `~/.kube/config`."""

    eks: Annotated[str | None, Need.CLUSTER] = Field(None, description="EKS cluster name or ARN.")
    gke: Annotated[str | None, Need.CLUSTER] = Field(
        None, description="GKE cluster, as `projects/P/locations/L/clusters/C`."
    )
    oke: Annotated[str | None, Need.CLUSTER] = Field(None, description="OKE cluster OCID.")
    kubeconfig: Annotated[str | None, Need.CLUSTER] = Field(None, description="A kubeconfig file.")
    context: Annotated[str | None, Need.CLUSTER] = Field(None, description="Its context.")

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if sum(map(bool, (self.eks, self.gke, self.oke, self.kubeconfig or self.context))) > 1:
            raise ValueError("give one of eks, gke, oke and kubeconfig")
        return self

    @property
    def identity(self) -> str:
        return ":".join(self.model_dump(exclude_none=True).values()) or "default"

    def needs(self) -> Needs:
        yield from super().needs()
        yield Need.EXTRA, "k8s"
        if self.eks:
            yield from ((Need.EXTRA, "aws"), (Need.AWS, "eks:DescribeCluster"))
        if self.gke:
            yield from ((Need.EXTRA, "gcp"), (Need.GCP, "container.clusters.get"))
            yield Need.GCP, "container.clusters.connect"
        if self.oke:
            yield from ((Need.EXTRA, "oci"), (Need.OCI, "use clusters"))


class MetadataSource(Params):
    type: Literal["label", "annotation"] = Field(description="What holds it on each node.")
    key: LabelKey = Field(description="Its key. No other place is then looked at.")


class NodeMetadata(Params):
    """Where Kubernetes nodes carry their instance id and region, if not in the usual places."""

    instance_id: MetadataSource | None = Field(None, alias="instanceID", description="Instance id.")
    region: MetadataSource | None = Field(None, description="Region.")
