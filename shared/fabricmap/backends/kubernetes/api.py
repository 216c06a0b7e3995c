"""What fabricmap asks of a cluster. Objects are plain dicts, as the API server sends them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from fabricmap.errors import Permanent, Transient
from fabricmap.inputs.params import Need, Needs


class Access(NamedTuple):
    server: str
    ca_pem: str | None  # None: the certificate is publicly trusted
    token: Callable[[], str]  # called every second, so it caches and renews by itself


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
        """As kubectl and a CRD spell it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def manifest(self, metadata: Object, spec: Object) -> Object:
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": metadata,
            "spec": spec,
        }

    def needs(self, *verbs: str, namespace: str = "") -> Needs:
        """The RBAC rules for these verbs; across the cluster unless a namespace is given."""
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
    """A patch is a JSON merge patch, in which null removes a key.

    One of NODE_STATUS is a strategic merge patch, so that the conditions of others stay.

    A patch or delete passes over an object that is gone, and with a `uid`, over another that has
    taken its name. Creating a name that is taken raises Conflict.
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
    """Safe to share between threads. An empty namespace means all, or a cluster-scoped kind.

    A missing permission, CRD or namespace is Permanent, and is named. Each write first calls
    `deadline.before_write()`.
    """

    def pages(
        self, resource: Resource, namespace: str = "", *, selector: str = "", fields: str = ""
    ) -> Iterator[Listing]:
        """One consistent list, a page at a time, for callers that keep little of each object.

        `selector` is by labels, and `fields` such as `spec.nodeName=n1`.
        """

    def list(self, resource: Resource, namespace: str = "", *, selector: str = "") -> Listing:
        """All the pages."""

    def get(self, resource: Resource, name: str, namespace: str = "") -> Object | None:
        """None if there is no such object."""

    def serves(self, resource: Resource) -> bool:
        """Return whether the cluster has this kind at this version. Asking needs no permission."""

    def allows(self, rule: str) -> bool:
        """Whether we have a right, given in the form of `Need.RBAC`."""

    def write_all(self, *stages: Sequence[Write]) -> None:
        """The writes of a stage run concurrently, and the stages in order.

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
        """Events after resourceVersion `since`. Ends after `seconds`, or raises WatchBroken."""

    def exec(
        self,
        namespace: str,
        pod: str,
        command: Sequence[str],
        *,
        container: str = "",
        seconds: float = 60,
    ) -> PodOutput:
        """Runs a program, with no shell. Transient if the pod is gone or does not answer."""
