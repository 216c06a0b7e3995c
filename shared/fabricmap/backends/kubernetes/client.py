"""Implements `Cluster` with the `kubernetes` client."""

import json
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from urllib3.exceptions import HTTPError

from fabricmap.backends.clock import Deadline
from fabricmap.backends.kubernetes.api import (
    Conflict,
    Event,
    Listing,
    NotServed,
    Object,
    PodOutput,
    Resource,
    WatchBroken,
    Write,
)
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.backends.kubernetes.podexec import run_in_pod
from fabricmap.backends.kubernetes.refusals import Call, Gone, Rejected, Remedies
from fabricmap.backends.kubernetes.signin import configure, signing_in
from fabricmap.backends.kubernetes.transport import CONNECTIONS, Transport
from fabricmap.errors import FabricmapError, Permanent, Transient

PAGE_SIZE = 500
_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview"
)
# Asks for metadata only, in answers that nobody reads: a whole Node is costly to send back.
_LITTLE = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class KubernetesCluster:
    def __init__(self, params: ClusterParams, deadline: Deadline) -> None:
        self._deadline = deadline
        settings = signing_in(deadline, lambda: configure(params))
        self._transport = Transport(settings, deadline, _remedies(params))

    def pages(
        self, resource: Resource, namespace: str = "", *, selector: str = "", fields: str = ""
    ) -> Iterator[Listing]:
        call, token, seen = Call("list", resource, namespace), "", set()
        while token not in seen:
            seen.add(token)
            page = self._read(
                call,
                {
                    "labelSelector": selector,
                    "fieldSelector": fields,
                    "limit": PAGE_SIZE,
                    "continue": token,
                },
            )
            listing = Listing(page.get("items") or ())
            listing.version = page["metadata"].get("resourceVersion", "")
            for item in listing:
                item["metadata"].pop("managedFields", None)
            yield listing
            if not (token := page["metadata"].get("continue")):
                return
        raise Transient(f"cannot {call}: the server sent the same page token twice")

    def list(self, resource: Resource, namespace: str = "", *, selector: str = "") -> Listing:
        listing = Listing()
        for page in self.pages(resource, namespace, selector=selector):
            listing += page
            listing.version = page.version
        return listing

    def get(self, resource: Resource, name: str, namespace: str = "") -> Object | None:
        try:
            return self._read(Call("get", resource, namespace, name), {})
        except Gone:
            return None

    def serves(self, resource: Resource) -> bool:
        try:
            answer = self._transport.send(Call("get", resource._replace(plural="")), {})
        except NotServed:
            return False
        return any(kind["name"] == resource.plural for kind in json.loads(answer.data)["resources"])

    def allows(self, rule: str) -> bool:
        *namespace, target, verb = rule.split(":")
        group, resource, *part = target.split("/")
        asked = {"group": group, "resource": resource, "subresource": "".join(part), "verb": verb}
        spec = {"resourceAttributes": asked | {"namespace": "".join(namespace)}}
        answer = self._transport.send(Call("create", _REVIEWS), {}, _REVIEWS.manifest({}, spec))
        return bool(json.loads(answer.data)["status"]["allowed"])

    def write_all(self, *stages: Sequence[Write]) -> None:
        writes = [write for stage in stages for write in stage]
        if len(set(map(_kind, writes))) > 1:
            self._rehearse(writes)
        for stage in filter(None, stages):
            self._write_concurrently(stage)

    def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        since: str,
        selector: str = "",
        seconds: float = 300,
    ) -> Iterator[Event]:
        call = Call("watch", resource, namespace)
        lasting = math.ceil(self._deadline.remaining(seconds))
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "labelSelector": selector,
            "timeoutSeconds": lasting,
        }
        try:
            with closing(self._transport.send(call, query, seconds=lasting + 15)) as answer:
                for line in answer:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise Transient(f"cannot {call}: {event['object'].get('message')}")
                    yield Event(event["type"], event["object"])
        except Transient as error:
            raise WatchBroken(str(error)) from None
        except (HTTPError, ValueError, KeyError, TypeError):
            raise WatchBroken(f"cannot {call}: the connection broke") from None

    def exec(
        self,
        namespace: str,
        pod: str,
        command: Sequence[str],
        *,
        container: str = "",
        seconds: float = 60,
    ) -> PodOutput:
        limit = self._deadline.remaining(seconds)
        return run_in_pod(self._transport, namespace, pod, container, command, limit)

    def _read(self, call: Call, query: dict[str, Any]) -> Object:
        try:
            answer = json.loads(self._transport.send(call, query).data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or not isinstance(answer.get("metadata"), dict):
            host = self._transport.settings.host
            raise Transient(f"cannot {call}: {host} does not answer like a Kubernetes API server")
        return answer

    def _rehearse(self, writes: Sequence[Write]) -> None:
        """Dry-run the first write of each kind, so that a refusal comes before any change."""
        for write in {_kind(write): write for write in reversed(writes)}.values():
            try:
                self._write(write, dry_run=True)
            except Conflict:  # the write is permitted, and an earlier stage may remove the conflict
                continue

    def _write(self, write: Write, dry_run: bool = False) -> None:
        body = write.body or {}
        # If a delete has a body, the server ignores the options in the query.
        if write.verb == "delete":
            body = {"preconditions": {"uid": write.uid or None}, "dryRun": ["All"] * dry_run}
        elif write.uid:
            body = body | {"metadata": body.get("metadata", {}) | {"uid": write.uid}}
        call = Call(write.verb, write.resource, write.namespace, write.name)
        try:
            self._transport.send(call, {"dryRun": "All" * dry_run}, body, accept=_LITTLE)
        except Gone:
            return

    def _write_concurrently(self, writes: Sequence[Write]) -> None:
        waiting, stop = iter(writes), threading.Event()
        refused: list[FabricmapError] = []

        def work() -> None:
            try:
                while not stop.is_set() and (write := next(waiting, None)):
                    try:
                        self._write(write)
                    except (Rejected, Conflict) as error:
                        refused.append(error)
            except BaseException:
                stop.set()
                raise

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            workers = [pool.submit(work) for _ in range(min(CONNECTIONS, len(writes)))]
            try:
                for worker in workers:
                    worker.result()
            finally:
                stop.set()
        if refused:
            first = min(refused, key=str)
            more = f" (and {len(refused) - 1} more were refused)" if refused[1:] else ""
            raise (Conflict if isinstance(first, Conflict) else Permanent)(f"{first}{more}")


def _kind(write: Write) -> tuple[str, Resource, str]:
    return write.verb, write.resource, write.namespace


def _remedies(params: ClusterParams) -> Remedies:
    private = "; a function reaches a private endpoint only with the module's `{}`"
    if params.eks:
        denied = f"; give this role an access entry in the EKS cluster {params.eks}"
        return Remedies(denied, private.format("vpc"))
    return Remedies(
        "", private.format("vpc" if params.gke else "vcn") * bool(params.gke or params.oke)
    )
