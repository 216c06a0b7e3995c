"""Parameters for Kubernetes: which cluster, and its names, labels and selectors."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from fabricmap.backends.clouds import RoleArn, aws_account_of
from fabricmap.graph.names import is_label_key, is_label_value, is_object_name
from fabricmap.inputs.params import Need, Needs, Params, one_or_more, values_of


def _must(legal: Callable[[str], object], rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not legal(text):
            raise ValueError(f"should be {rule}")
        return text

    return AfterValidator(check)


def is_namespace(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text))


_WORD = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_KEY_PATTERN = "^([a-z0-9.-]+/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$"

LabelKey = Annotated[
    str,
    _must(is_label_key, f"a label key: an optional DOMAIN/, then {_WORD}"),
    WithJsonSchema({"type": "string", "pattern": _KEY_PATTERN}),
]
LabelValue = Annotated[str, _must(is_label_value, f"a label value: {_WORD}")]
ObjectName = Annotated[
    str, _must(is_object_name, "a Kubernetes name: lower-case letters, digits, '-' and '.'")
]
Namespace = Annotated[
    str, _must(is_namespace, "a namespace: at most 63 lower-case letters, digits and '-'")
]
NodeSelector = dict[LabelKey, Annotated[str | list[str], one_or_more(LabelValue)]]
WantedLabels = Mapping[str, str | list[str]]  # a list means any of its values


def selector_text(wanted: WantedLabels | None) -> str:
    """Return a `nodeSelector` in the API's label selector syntax."""
    return ",".join(
        f"{key}={given}" if isinstance(given, str) else f"{key} in ({','.join(given)})"
        for key, given in sorted((wanted or {}).items())
    )


def has_labels(labels: Mapping[str, str], wanted: WantedLabels | None) -> bool:
    return not wanted or all(labels.get(key) in values_of(given) for key, given in wanted.items())


class Requirement(Params):
    key: LabelKey = Field(description="Label key.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="The test.")
    values: list[LabelValue] = Field(default_factory=list, description="For `In` and `NotIn`.")

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values; Exists and DoesNotExist take none")
        return self

    @property
    def text(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class PodSelector(Params):
    """A Kubernetes label selector. Every part must hold; an empty one selects all."""

    match_labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="Labels that a pod must have."
    )
    match_expressions: list[Requirement] = Field(
        default_factory=list, description="Further tests of its labels."
    )

    @property
    def text(self) -> str:
        parts = (selector_text(self.match_labels), *(each.text for each in self.match_expressions))
        return ",".join(filter(None, parts))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return has_labels(labels, self.match_labels) and all(
            each.matches(labels) for each in self.match_expressions
        )


class ClusterParams(Params):
    """The cluster to use.

    The default is `KUBECONFIG`, then the cluster that fabricmap runs in, and then `~/.kube/config`.
    """

    eks: Annotated[str | None, Need.CLUSTER] = Field(None, description="EKS cluster name or ARN.")
    role_arn: Annotated[RoleArn | None, Need.ROLE] = Field(
        None, description="With `eks`: a role to assume, for a cluster in another account."
    )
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
        if self.role_arn and not self.eks:
            raise ValueError(
                "roleArn is used only with eks; name the cluster in eks, or remove roleArn"
            )
        if self.role_arn and aws_account_of(self.eks) not in (None, aws_account_of(self.role_arn)):
            raise ValueError("roleArn should be a role of the cluster's own account")
        return self

    @property
    def identity(self) -> str:
        if self.eks and self.role_arn:  # the role identifies only the cluster's account
            account = aws_account_of(self.role_arn)
            return self.eks if aws_account_of(self.eks) else f"{account}:{self.eks}"
        return ":".join(self.model_dump(exclude_none=True).values()) or "default"

    def needs(self) -> Needs:
        yield from super().needs()
        yield Need.EXTRA, "k8s"
        if self.eks:
            yield Need.EXTRA, "aws"
            yield Need.AWS, "sts:AssumeRole" if self.role_arn else "eks:DescribeCluster"
        if self.gke:
            yield from ((Need.EXTRA, "gcp"), (Need.GCP, "container.clusters.get"))
            yield Need.GCP, "container.clusters.connect"
        if self.oke:
            yield from ((Need.EXTRA, "oci"), (Need.OCI, "use clusters"))


class MetadataSource(Params):
    type: Literal["label", "annotation"] = Field(
        description="Whether a label or an annotation of each node holds the value."
    )
    key: LabelKey = Field(
        description="The key of that label or annotation. The usual places are then ignored."
    )


class NodeMetadata(Params):
    """Where Kubernetes nodes carry their instance id and region, if not in the usual places."""

    instance_id: MetadataSource | None = Field(None, alias="instanceID", description="Instance id.")
    region: MetadataSource | None = Field(None, description="Region.")
