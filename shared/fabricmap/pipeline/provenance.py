"""Whose a record is, on a store that several configurations may share.

A name does not tell, and nor does the configuration's file, which is edited, moved and copied to
sites. A graph is known by its origin, what was asked to get it, and a target by its destination.
The record of whoever wrote last has the place that the first release reads; others are `aside`.
"""

import os
from pathlib import Path
from typing import Any, TypeVar

from fabricmap.config import Config, Source, Target
from fabricmap.config.specs import CABLED_GRACE, fingerprint
from fabricmap.errors import BadInput, Transient
from fabricmap.graph import Graph
from fabricmap.inputs.params import Need
from fabricmap.pipeline.records import Head, Override, TargetState, Version
from fabricmap.pipeline.runtime import Runtime

Signed = TypeVar("Signed", Override, TargetState)
_LOCAL_FILE = "file localhost:"
_MOST_ASIDE = 8


class Foreign(Transient):
    """The source has no graph that is meant for this target."""

    def __init__(self, source: str, target: str, head: Head) -> None:
        super().__init__(
            f"the latest graph of source {source} was discovered with other settings, and may be "
            f"of another cluster, so {target} keeps its topology. After an edit, the next "
            "discovery fixes that. Otherwise give each configuration a `store` of its own, or "
            f"list {target} in the configuration that discovers {source}"
        )
        self.source, self.discovery_fails = source, head.failure is not None


def origin_of(config: Config, name: str) -> str:
    """Equal where a source asks the same, of the same files, as the same user."""
    source = config.sources.get(name)
    if source is None:
        return ""  # a request's source is named by what it asks
    try:
        needs = list(source.settings.needs())
    except BadInput:  # its provider is installed only where it runs
        return ""
    paths = (Path(path) for need, path in needs if need is Need.READ)
    files = sorted(str(path.absolute()) for path in paths)
    inputs = (origin_of(config, each) for each in source.inputs)
    return fingerprint(source.identity, files, source.credentials, config.env, *inputs)[:16]


def destination_of(config: Config, target: Target) -> str:
    """With the file that `env` names, which decides what the default cluster is."""
    destination, kubeconfig = target.destination or "", config.env.get("KUBECONFIG")
    by_default = kubeconfig and "cluster default" in destination
    return f"{destination} in {kubeconfig}" if by_default else destination


def is_same_destination(stored: str, present: str) -> bool:
    """The first release stored none. A file whose folder is gone was moved with it."""
    if not stored or stored == present:
        return True
    if not (stored.startswith(_LOCAL_FILE) and present.startswith(_LOCAL_FILE)):
        return False
    before, after = (Path(each.removeprefix(_LOCAL_FILE)) for each in (stored, present))
    return before.name == after.name and not os.path.isdir(before.parent)  # noqa: PTH112


def signature(config: Config, target: Target) -> dict[str, str]:
    origin = origin_of(config, target.source)
    return {"destination": destination_of(config, target), "origin": origin}


def own_record(record: Signed, config: Config, target: Target) -> Signed:
    """This target's, with the others' aside; `record` itself unless that is another's.

    An edit changes the source or the destination. Another configuration differs in both.
    """
    destination = destination_of(config, target)
    if is_same_destination(record.destination, destination):
        return record
    if destination not in record.aside and record.origin == origin_of(config, target.source):
        return record
    aside = record.aside | {record.destination: _alone(record)}
    own = aside.pop(destination, None) or type(record)(**signature(config, target))
    return own.model_copy(update={"aside": dict(list(aside.items())[-_MOST_ASIDE:])})


def own_records(
    state: TargetState, override: Override, config: Config, target: Target
) -> tuple[TargetState, Override]:
    """For a reader, which may be on another machine and so see another destination."""
    if state.aside and destination_of(config, target) in state.aside:
        state = own_record(state, config, target)
    if state.aside and override.destination not in ("", state.destination):
        override = override.aside.get(state.destination, Override())
    return state, override


def own_head(config: Config, name: str, head: Head) -> Head:
    """As this configuration's last discovery left it, if another's has come since."""
    return _as_left_by(origin_of(config, name), head) if head.aside else head


def is_own_discovery(config: Config, name: str, head: Head) -> bool:
    """Whether the head was moved by asking what this configuration asks."""
    source = config.sources.get(name)
    if source is None or head.current is None:
        return True
    return head.origin == origin_of(config, name) if head.origin else _asks_the_same(source, head)


def is_same_cluster(previous: Graph, found: Graph) -> bool:
    """For graphs of two origins. Host names do not tell, since two clusters may use the same."""
    shared = [
        (each, previous.by_id[each.id]) for each in found.instances if each.id in previous.by_id
    ]
    in_place = sum(now.path[:1] == before.path[:1] for now, before in shared)
    return 2 * in_place > min(len(previous.instances), len(found.instances))


def is_other_cluster(runtime: Runtime, name: str, origin: str) -> bool:
    """Whether the source of that name and origin is another cluster than this configuration's."""
    config, records = runtime.config, runtime.records
    if origin == origin_of(config, name):
        return False
    head = records.head(name)
    ours, theirs = own_head(config, name, head), _as_left_by(origin, head)
    if theirs.origin != origin or not is_own_discovery(config, name, ours):
        return True  # nothing shows that the two are one
    if ours.current is None or theirs.current is None or ours is theirs:
        return False
    return not is_same_cluster(
        records.graph(name, theirs.current), records.graph(name, ours.current)
    )


def heads_aside(runtime: Runtime, name: str, head: Head) -> dict[str, Head]:
    """Those that stay when this configuration moves the head."""
    origin, aside = origin_of(runtime.config, name), dict(head.aside)
    if head.origin:
        shared: dict[str, Any] = {"origins": {}, "feeds": {}, "failure": None, "arrived": {}}
        aside[head.origin] = _alone(head).model_copy(update=shared | {"history": head.history[-1:]})
    since = runtime.clock() - max(CABLED_GRACE, runtime.config.retention.history)
    kept = [
        (key, each) for key, each in aside.items() if key != origin and each.observed_at > since
    ]
    return dict(kept[-_MOST_ASIDE:])


def stamps(runtime: Runtime, name: str, head: Head, history: list[Version]) -> dict[str, Any]:
    """What a discovery notes in the head as it moves it to `history`."""
    origin = origin_of(runtime.config, name)
    if not origin:
        return {}
    fed = (
        _claim(each, target)
        for each, target in runtime.config.targets.items()
        if target.source == name and (runtime.deployed or target.run_on != runtime.site)
    )
    origins = head.origins | ({} if history[-1] == head.current else {history[-1].seq: origin})
    own = own_head(runtime.config, name, head)
    return {
        "origin": origin,
        "origins": {each.seq: origins[each.seq] for each in history if each.seq in origins},
        "feeds": head.feeds | dict.fromkeys(fed, origin),
        "site": runtime.site or "",
        "aside": heads_aside(runtime, name, head),
        "covered": own.covered if own.origin in ("", origin) else 0,
    }


def head_for(
    runtime: Runtime, name: str, target: Target, head: Head, state: TargetState
) -> Head | None:
    """The head that this target may follow; None if only others' graphs are there."""
    config, source = runtime.config, runtime.config.sources.get(target.source)
    if source is None or head.current is None:
        return head
    if source.run_on == runtime.site and not runtime.deployed:
        if is_own_discovery(config, target.source, head):
            return head
        own = own_head(config, target.source, head)
    else:
        claim = head.feeds.get(_claim(name, target), "")
        if _is_meant_for(runtime, source, claim, head, state):
            return head
        own = _as_left_by(claim, head)
    has_it = (state.digest, state.destination) == (
        head.current.digest,
        destination_of(config, target),
    )
    if own is not head and not (has_it and own.observed_at < (state.observed_at or 0)):
        return own
    return head if has_it else None  # after an edit, what it has still repairs drift


def _is_meant_for(
    runtime: Runtime, source: Source, claim: str, head: Head, state: TargetState
) -> bool:
    """Another process discovers, from a copy of the configuration that may be older or newer."""
    if not head.origin or claim == head.origin:
        return True
    if head.site != (source.run_on or ""):
        return False
    if source.run_on:
        return True  # the site's own copy defines its source
    if runtime.deployed:
        return _asks_the_same(source, head)
    # No discovering configuration lists this target: the site has a copy of its own.
    return not claim and (_asks_the_same(source, head) or _has_followed(head, state))


def _has_followed(head: Head, state: TargetState) -> bool:
    """Its last graph is of this origin, or no other configuration is still discovering."""
    before = head.aside.get(head.origins.get(state.seq, ""))
    began = min(
        (each.at for each in head.history if head.origins.get(each.seq) == head.origin), default=0
    )
    return state.publication > 0 and (before is None or before.observed_at <= began)


def _as_left_by(origin: str, head: Head) -> Head:
    left = head.aside.get(origin)
    if left is None or left.current is None:
        return head
    history = [each for each in head.history if each.seq < left.current.seq] + left.history
    return left.model_copy(
        update={"history": history, "origins": head.origins, "failure": head.failure}
    )


def _alone(record: Any) -> Any:
    lease = {"lease": None} if hasattr(record, "lease") else {}
    return record.model_copy(update={"aside": {}, **lease})


def _claim(name: str, target: Target) -> str:
    return f"{name}@{target.run_on}" if target.run_on else name


def _asks_the_same(source: Source, head: Head) -> bool:
    try:
        return source.identity == head.identity
    except BadInput:  # its provider is installed only where it runs
        return source.provider == head.provider
