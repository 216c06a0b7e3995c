"""Works out which configuration discovered each of a source's stored graphs.

This matters after a rename, and when several configurations share a store. The source's name does
not identify a configuration. Nor does the configuration's file, which is edited, moved and copied
to sites. So each graph is marked with its origin: a fingerprint of the settings with which it was
discovered. The stored head belongs to the configuration that discovered last, and keeps the heads
of other configurations in `others`.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from fabricmap.config import Config, Source, Target
from fabricmap.config.names import REQUEST_SOURCE
from fabricmap.config.specs import CABLED_GRACE, fingerprint
from fabricmap.errors import BadInput, Permanent
from fabricmap.graph import Finding, Graph
from fabricmap.graph.place import without_hand_places
from fabricmap.inputs.params import Need
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head, RequestedTarget, TargetState, Version
from fabricmap.records.store import RecordStore

MOST_OTHERS = 8  # other configurations whose records are kept under one name


def origin_of(config: Config, name: str) -> str:
    """Return a source's origin: a fingerprint of its settings, credentials and input paths."""
    source = config.sources.get(name)
    if source is None:
        return ""  # a request's source is already named after its settings
    try:
        needs = list(source.settings.needs())
    except BadInput:  # its provider is installed only where it runs
        return ""
    paths = (Path(path) for need, path in needs if need is Need.READ)
    files = sorted(str(path.absolute()) for path in paths)
    inputs = (origin_of(config, merged) for merged in source.inputs)
    return fingerprint(source.identity, files, source.credentials, config.env, *inputs)[:16]


def read_head(config: Config, records: RecordStore, name: str) -> Head:
    """Read a source's head as this configuration's last discovery left it."""
    return _own_head(config, name, records.head(name))


def trusted_head(runtime: Runtime, name: str, stored: Head) -> Head:
    """Return this configuration's head, without graphs that were discovered with other settings."""
    head, source = _own_head(runtime.config, name, stored), runtime.config.sources.get(name)
    is_checkable = source and runtime.runs_in_this_process(source)
    if is_checkable and not _is_own_discovery(runtime.config, name, head):
        return Head(failure=head.failure)
    return head


def handled_head(runtime: Runtime, name: str, stored: Head) -> Head:
    """Return the head that tells which messages this configuration has already handled.

    Another configuration's discovery handles none of them. A cloud's functions are the exception:
    they all use the stored head, so that a function that still has the previous configuration
    cannot undo a new graph.
    """
    if runtime.deployed:
        return stored
    own = _own_head(runtime.config, name, stored)
    return own if _is_own_discovery(runtime.config, name, own) else Head()


class Baseline:
    """Finds the source's last graph, even under a former name, to compare a discovery with."""

    def __init__(self, runtime: Runtime, name: str, stored: Head) -> None:
        self._runtime, self._name, self._stored = runtime, name, stored
        self._stored_as, self.head, self.warnings = _latest_under_any_name(
            runtime, name, _own_head(runtime.config, name, stored)
        )
        self.is_stored_head = self.head is stored

    @cached_property
    def graph_as_stored(self) -> Graph | None:
        return self._runtime.records.graph_if_intact(self._stored_as, self.head.current)

    @cached_property
    def graph(self) -> Graph | None:
        """Return the last graph as the provider gave it, before the `place` setting was applied."""
        return self.graph_as_stored and without_hand_places(self.graph_as_stored)

    @cached_property
    def newest_graph(self) -> Graph | None:
        """Return the stored head's graph, whoever discovered it, or None if it is unreadable."""
        if self.is_stored_head:
            return self.graph
        newest = self._runtime.records.graph_if_intact(self._name, self._stored.current)
        return newest and without_hand_places(newest)

    def last_scan(self) -> tuple[Head, Graph | None]:
        """Return the last good scan of the fabric, by which a partial scan is recognised."""
        head, graph, newest = self.head, self.graph, self.newest_graph
        if self._stored_as == self._name and graph and newest and _is_same_cluster(graph, newest):
            head, graph = self._stored, newest  # this happens when an edit is reverted
        if not _is_own_discovery(self._runtime.config, self._name, head):
            head = head.model_copy(update={"identity": ""})  # it may be of another fabric
        return head, graph

    def is_continued_by(self, found: Graph) -> bool:
        """Return whether `found` is of the same cluster as the last graph.

        If it is not, the last graph's instances must not be kept for a grace period.
        """
        is_own = _is_own_discovery(self._runtime.config, self._name, self.head)
        return self.graph is not None and (is_own or _is_same_cluster(self.graph, found))


def with_others_graphs(
    runtime: Runtime, name: str, head: Head, history: list[Version]
) -> list[Version]:
    """Add each other configuration's latest graph to a pruned history, so that it is kept."""
    others = _other_heads(runtime, name, head).values()
    theirs = {version for other in others for version in other.history if version in head.history}
    return sorted({*history, *theirs}, key=lambda version: version.seq)


def origin_fields(
    runtime: Runtime, name: str, head: Head, history: list[Version]
) -> dict[str, Any]:
    """Return the head's fields that record this configuration as the origin of a discovery."""
    origin = origin_of(runtime.config, name)
    if not origin:
        return {}
    published_elsewhere = (
        _feed_name(target_name, target)
        for target_name, target in runtime.config.targets.items()
        if target.source == name and not runtime.runs_in_this_process(target)
    )
    origins = head.origins | ({} if history[-1] == head.current else {history[-1].seq: origin})
    return {
        "origin": origin,
        "origins": {kept.seq: origins[kept.seq] for kept in history if kept.seq in origins},
        "feeds": head.feeds | dict.fromkeys(published_elsewhere, origin),
        "site": runtime.site or "",
        "others": _other_heads(runtime, name, head),
    }


def head_to_follow(
    runtime: Runtime, name: str, target: Target, head: Head, state: TargetState, destination: str
) -> Head | None:
    """Return the head that a target may publish.

    Return None if only other configurations' graphs are stored.
    """
    config, source = runtime.config, runtime.config.sources.get(target.source)
    if source is None or head.current is None:
        return head
    if runtime.runs_in_this_process(source):
        if _is_own_discovery(config, target.source, head):
            return head
        own = _own_head(config, target.source, head)
    else:
        listed_by = head.feeds.get(_feed_name(name, target), "")
        if _is_meant_for(runtime, source, listed_by, head, state):
            return head
        own = _as_left_by(listed_by, head)
    is_published = (state.digest, state.destination) == (head.current.digest, destination)
    if own is not head and not (is_published and own.observed_at < (state.observed_at or 0)):
        return own
    return head if is_published else None  # after an edit, the published graph still repairs drift


def is_own_graph(
    config: Config, name: str, head: Head, seq: int, had_any: Callable[[Collection[int]], bool]
) -> bool | None:
    """Return whether graph `seq` has this source's origin, or that of a graph the target once had.

    `had_any` tells whether the target had any of the given graphs. The result is None if the
    graph's origin was not recorded.
    """
    origin = head.origins.get(seq)
    if not origin:
        return None
    alike = {other for other, its_origin in head.origins.items() if its_origin == origin}
    return origin == origin_of(config, name) or had_any(alike)


def request_origin(runtime: Runtime, target: Target) -> str:
    """Return the origin to store with a request.

    It is empty unless this process discovers the source, since no other process knows it.
    """
    source = runtime.config.sources.get(target.source)
    is_known = source and runtime.runs_in_this_process(source)
    is_configured = not target.source.startswith(REQUEST_SOURCE)
    return origin_of(runtime.config, target.source) if is_known and is_configured else ""


def is_anothers_request(runtime: Runtime, request: RequestedTarget) -> bool:
    """Return whether a request was sent to a configuration whose source may be another cluster."""
    config, records, name = runtime.config, runtime.records, request.target.source
    if request.origin in ("", origin_of(config, name)):
        return False
    head = records.head(name)
    ours, theirs = _own_head(config, name, head), _as_left_by(request.origin, head)
    if theirs.origin != request.origin or not _is_own_discovery(config, name, ours):
        return True  # nothing shows that the two are one cluster
    if ours.current is None or theirs.current is None or ours is theirs:
        return False
    return not _is_same_cluster(
        records.graph(name, theirs.current), records.graph(name, ours.current)
    )


def unreadable_former_name(kind: str, former: str, name: str, loss: str) -> Finding:
    return Finding(
        "renamed",
        f"{kind} {former} is not in this configuration, and cannot be read from here. If {name} "
        f"is its new name, {loss}: copy v1/{kind}s/{former}/ over v1/{kind}s/{name}/ in the store",
    )


def _latest_under_any_name(
    runtime: Runtime, name: str, head: Head
) -> tuple[str, Head, list[Finding]]:
    """Find the newest head that was discovered with this source's settings, and its name.

    That is the source's own head, unless the source was renamed.
    """
    config, warnings = runtime.config, []
    if name.startswith(REQUEST_SOURCE) or runtime.clock() - head.observed_at < config.max_age:
        return name, head, []
    latest_name, latest = name, head
    for other in runtime.records.names("sources"):
        if other in config.sources or other.startswith(REQUEST_SOURCE):
            continue
        try:
            theirs = runtime.records.head(other)
        except Permanent:  # a site may read only what its configuration names
            if head.current is None:
                loss = "its grace period has ended"
                warnings.append(unreadable_former_name("source", other, name, loss))
            continue
        if theirs.observed_at > latest.observed_at and _is_own_discovery(config, name, theirs):
            latest_name, latest = other, theirs
    return latest_name, latest, warnings


def _own_head(config: Config, name: str, head: Head) -> Head:
    return _as_left_by(origin_of(config, name), head) if head.others else head


def _is_own_discovery(config: Config, name: str, head: Head) -> bool:
    """Return whether the head's last discovery used this configuration's settings."""
    source = config.sources.get(name)
    if source is None or head.current is None:
        return True
    return head.origin == origin_of(config, name) if head.origin else _asks_the_same(source, head)


def _is_same_cluster(previous: Graph, found: Graph) -> bool:
    """Return whether most instances have the same leaf switch in both graphs.

    Host names would prove nothing, since two clusters may use the same ones.
    """
    in_place = sum(
        instance.path[:1] == previous.by_id[instance.id].path[:1]
        for instance in found.instances
        if instance.id in previous.by_id
    )
    return 2 * in_place > min(len(previous.instances), len(found.instances))


def _other_heads(runtime: Runtime, name: str, head: Head) -> dict[str, Head]:
    """Return the other configurations' heads to keep when this configuration writes the head."""
    heads = dict(head.others)
    if head.origin:
        common: dict[str, Any] = {"origins": {}, "feeds": {}, "failure": None, "arrived": {}}
        heads[head.origin] = head.model_copy(
            update=common | {"others": {}, "lease": None, "history": head.history[-1:]}
        )
    heads.pop(origin_of(runtime.config, name), None)
    since = runtime.clock() - max(CABLED_GRACE, runtime.config.retention.history)
    recent = [(origin, other) for origin, other in heads.items() if other.observed_at > since]
    return dict(recent[-MOST_OTHERS:])


def _is_meant_for(
    runtime: Runtime, source: Source, listed_by: str, head: Head, state: TargetState
) -> bool:
    """Return whether a target may follow a head that another process wrote.

    That process may have an older or a newer configuration.
    """
    if head.origin in ("", listed_by):
        return True
    if head.site != (source.run_on or ""):
        return False
    if source.run_on:
        return True  # the site's own copy defines its source
    if runtime.deployed:
        return _asks_the_same(source, head)
    # No discovering configuration lists this target, so the site has a copy of its own.
    return not listed_by and (_asks_the_same(source, head) or _has_followed(head, state))


def _has_followed(head: Head, state: TargetState) -> bool:
    """Return whether a target has been following the configuration that wrote this head.

    It has if its last graph has the head's origin, or an origin that has discovered nothing since
    the head's origin first appeared.
    """
    before = head.others.get(head.origins.get(state.seq, ""))
    times = (kept.at for kept in head.history if head.origins.get(kept.seq) == head.origin)
    return state.publication > 0 and (before is None or before.observed_at <= min(times, default=0))


def _as_left_by(origin: str, head: Head) -> Head:
    left = head.others.get(origin)
    if left is None or left.current is None:
        return head
    history = [version for version in head.history if version.seq < left.current.seq] + left.history
    return left.model_copy(
        update={"history": history, "origins": head.origins, "failure": head.failure}
    )


def _feed_name(name: str, target: Target) -> str:
    return f"{name}@{target.run_on}" if target.run_on else name


def _asks_the_same(source: Source, head: Head) -> bool:
    try:
        return source.identity == head.identity
    except BadInput:  # its provider is installed only where it runs
        return source.provider == head.provider
