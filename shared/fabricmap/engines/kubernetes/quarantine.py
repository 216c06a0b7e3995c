"""Keeps new pods off faulty nodes with a taint, and says why in a Node condition and an Event.

Only the taint affects scheduling, so it is written first. Its value marks it as fabricmap's,
whatever its key is, so that a changed or deleted `key` leaves no taint behind.
"""

import logging
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field

from fabricmap.engines.kubernetes.startup_taint import EVENT_NAMESPACE, EVENTS
from fabricmap.plugin import Cause, Context, Marks, Needs, Quarantine, QuarantineParams
from fabricmap.plugin.hosts import abbreviate
from fabricmap.plugin.kubernetes import (
    NODE_STATUS,
    NODES,
    Cluster,
    ClusterNode,
    Conflict,
    Forbidden,
    LabelKey,
    NodeSelector,
    Object,
    Write,
    has_labels,
    read_nodes,
)

log = logging.getLogger(__name__)

CONDITION = "FabricFault"
_TAINT = {"value": "fabricmap", "effect": "NoSchedule"}
_ATTEMPTS = 5
_LONGEST_MESSAGE = 1000


class TaintParams(QuarantineParams):
    """A quarantine on Kubernetes."""

    key: LabelKey = Field("fabricmap/quarantine", description="The key of the NoSchedule taint.")

    def needs(self) -> Needs:
        yield from NODE_STATUS.needs("patch")
        yield from EVENTS.needs("create", namespace=EVENT_NAMESPACE)


class _Marked(NamedTuple):
    """The parts of a Node that the quarantine reads."""

    version: str
    our_taints: list[Object]
    other_taints: list[Object]
    condition: Object | None

    @classmethod
    def of(cls, item: Object) -> "_Marked":
        taints = (item.get("spec") or {}).get("taints") or []
        ours = [taint for taint in taints if _TAINT.items() <= taint.items()]
        conditions = (item.get("status") or {}).get("conditions") or []
        return cls(
            item["metadata"]["resourceVersion"],
            ours,
            [taint for taint in taints if taint not in ours],
            next((entry for entry in conditions if entry["type"] == CONDITION), None),
        )


class TaintQuarantine(Quarantine):
    """A quarantine by taints. If `params` is None, it only removes its earlier marks."""

    def __init__(
        self, cluster: Cluster, context: Context, selector: NodeSelector, params: TaintParams | None
    ) -> None:
        self._cluster, self._context, self._selector = cluster, context, selector
        self._key = params.key if params else ""
        self._nodes: dict[str, ClusterNode] = {}

    def read(self, recorded: Collection[str]) -> Marks:
        peers = [peer.node_selector for peer in self._context.peers.values()]
        keys = {key for selector in (self._selector, *peers) for key in selector}
        everything = read_nodes(self._cluster, self._context, "", keys.__contains__, _Marked.of)
        # A node that two targets select belongs to neither, as with its labels.
        own = {
            name: entry
            for name, entry in everything.items()
            if has_labels(entry.labels, self._selector)
            and not any(has_labels(entry.labels, selector) for selector in peers)
        }
        self._nodes = own | {name: everything[name] for name in recorded if name in everything}
        return Marks(
            nodes=tuple(entry.node for entry in own.values()),
            taken=frozenset(name for name, entry in self._nodes.items() if entry.extra.our_taints),
            foreign=frozenset(
                name
                for name, entry in own.items()
                for taint in entry.extra.other_taints
                if (taint["key"], taint["effect"]) == (self._key, _TAINT["effect"])
            ),
        )

    def write(self, causes: Mapping[str, Cause]) -> None:
        self._write_taints(causes)
        conditions, events = [], []
        for name, entry in self._nodes.items():
            present, wanted = entry.extra.condition, _condition(causes.get(name))
            if (present or {}).get("message") != wanted.get("message"):
                body = {"status": {"conditions": [wanted]}}
                conditions.append(Write("patch", NODE_STATUS, name, body, uid=entry.uid))
                events.append(_event(name, entry.uid, causes.get(name)))
        try:
            self._cluster.write_all(conditions)
            self._cluster.write_all(events)
        except Forbidden as error:
            if self._key:
                raise
            # The chart and the modules take these rights away together with the parameter.
            log.warning(
                "%s take pods again, but may still show the condition %s: %s",
                abbreviate(write.name for write in conditions),
                CONDITION,
                error,
            )

    def _write_taints(self, tainted: Collection[str]) -> None:
        """Patch the taints, and read the nodes again if their kubelets wrote them meanwhile."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(Conflict):
                return self._cluster.write_all(self._taint_patches(tainted))
            self.read(self._nodes)
        return self._cluster.write_all(self._taint_patches(tainted))

    def _taint_patches(self, tainted: Collection[str]) -> Sequence[Write]:
        """Return the patches that set the taints.

        A patch replaces the whole list, so it names the resourceVersion that was read.
        """
        writes = []
        for name, entry in self._nodes.items():
            marked: _Marked = entry.extra
            wanted = [self._key] if name in tainted else []
            if [taint["key"] for taint in marked.our_taints] != wanted:
                taints = [*marked.other_taints, *({"key": key, **_TAINT} for key in wanted)]
                body = {
                    "metadata": {"resourceVersion": marked.version},
                    "spec": {"taints": taints or None},
                }
                writes.append(Write("patch", NODES, name, body, uid=entry.uid))
        return writes


def _condition(cause: Cause | None) -> Object:
    """Return the entry of a strategic merge patch that sets the condition, or deletes it."""
    if cause is None:
        return {"type": CONDITION, "$patch": "delete"}
    return {
        "type": CONDITION,
        "status": "True",
        "reason": cause.kind.title().replace("-", "") or "Unknown",
        "message": cause.message[:_LONGEST_MESSAGE],
        "lastTransitionTime": _timestamp(),
        "lastHeartbeatTime": _timestamp(),
    }


def _event(node: str, uid: str, cause: Cause | None) -> Write:
    name = f"{node[:200].rstrip('.-')}.fabricmap-{secrets.token_hex(6)}"
    message = (
        f"No new pod starts here, and running pods go on: {cause.message}"
        if cause
        else "The quarantine has ended, and new pods can start here again"
    )
    body = {
        "metadata": {"name": name, "namespace": EVENT_NAMESPACE},
        "involvedObject": {"kind": "Node", "name": node, "uid": uid},
        "type": "Warning" if cause else "Normal",
        "reason": "Quarantined" if cause else "QuarantineEnded",
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "fabricmap"},
        "firstTimestamp": _timestamp(),
        "lastTimestamp": _timestamp(),
        "count": 1,
    }
    return Write("create", EVENTS, name, body, EVENT_NAMESPACE)


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
