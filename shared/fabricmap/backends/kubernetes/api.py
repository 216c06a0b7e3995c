"""What fabricmap asks of a cluster. Objects are plain dicts, as the API server sends them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from fabricmap.errors import Permanent, Transient
from fabricmap.inputs.params import Need, Needs


class Access(NamedTuple):
    server: str
    ca_pem: str | None  # None if the certificate is publicly trusted
    token: Callable[[], str]  # called every second, so it must cache and renew the token itself


Object = dict[str, Any]


class Resource(NamedTuple):
    group: str  # empty for the core group
    version: str
    plural: str
    kind: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def full_name(self) -> str:
        """Return the resource's name as kubectl and a CRD spell it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def manifest(self, metadata: Object, spec: Object) -> Object:
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": metadata,
            "spec": spec,
        }

    def needs(self, *verbs: str, namespace: str = "") -> Needs:
        """Yield the RBAC rules for these verbs, cluster-wide unless a namespace is given."""
        scope = f"{namespace}:" if namespace else ""
        for verb in verbs:
            yield Need.RBAC, f"{scope}{self.group}/{self.plural}:{verb}"


NODES = Resource("", "v1", "nodes", "Node")
NODE_STATUS = Resource("", "v1", "nodes/status", "Node")
PODS = Resource("", "v1", "pods", "Pod")
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet")
POD_EXEC = Resource("", "v1", "pods/exec", "PodExecOptions")
EXEC_VERBS = ("get", "create")  # a WebSocket opens with GET; newer servers ask for both


class Listing(list[Object]):
    """Objects without their `managedFields`, and the resourceVersion to watch from."""

    version: str = ""


class Write(NamedTuple):
    """One write to a cluster.

    A patch is a JSON merge patch, in which null removes a key. A patch of NODE_STATUS is a
    strategic merge patch, so that other programs' conditions stay.

    A patch or a delete does nothing if the object is gone, or if `uid` is given and another object
    has taken the name. Creating an object whose name is taken raises Conflict.
    """

    verb: Literal["create", "patch", "delete"]
    resource: Resource
    name: str
    body: Object | None = None
    namespace: str = ""
    uid: str = ""


class Event(NamedTuple):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: Object  # its `metadata.resourceVersion` is where the next watch resumes


class PodOutput(NamedTuple):
    status: int
    out: str
    err: str


class Conflict(Transient):
    """The object was made or changed by somebody else meanwhile."""


class Forbidden(Permanent):
    """An RBAC permission is missing."""


class NotServed(Permanent):
    """The cluster lacks the CRD, or this version of it."""


class WatchBroken(Transient):
    """Events may have been missed: list again."""


class Cluster(Protocol):
    """A connection to a cluster, which threads may share.

    An empty namespace means all namespaces, or a cluster-scoped kind. A missing permission, CRD or
    namespace raises a Permanent error that names it. Each write first calls
    `deadline.before_write()`.
    """

    def pages(
        self, resource: Resource, namespace: str = "", *, selector: str = "", fields: str = ""
    ) -> Iterator[Listing]:
        """Yield one consistent list page by page, so that callers need not keep whole objects.

        `selector` is a label selector, and `fields` a field selector such as `spec.nodeName=n1`.
        """

    def list(self, resource: Resource, namespace: str = "", *, selector: str = "") -> Listing:
        """Return all pages of a list as one."""

    def get(self, resource: Resource, name: str, namespace: str = "") -> Object | None:
        """Return an object, or None if it does not exist."""

    def serves(self, resource: Resource) -> bool:
        """Return whether the cluster has this kind at this version. Asking needs no permission."""

    def allows(self, rule: str) -> bool:
        """Return whether the cluster grants a rule, given in the form of `Need.RBAC`."""

    def write_all(self, *stages: Sequence[Write]) -> None:
        """Run the stages in order, and the writes within a stage concurrently.

        Writes of several kinds get a dry run first, so that a missing permission writes nothing.
        A write that the server rejects, as a webhook may, does not stop the rest of its stage.
        """

    def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        since: str,
        selector: str = "",
        seconds: float = 300,
    ) -> Iterator[Event]:
        """Yield the events after resourceVersion `since` for `seconds`, or raise WatchBroken."""

    def exec(
        self,
        namespace: str,
        pod: str,
        command: Sequence[str],
        *,
        container: str = "",
        seconds: float = 60,
    ) -> PodOutput:
        """Run a program in a pod, with no shell. Raise Transient if the pod is gone or silent."""
