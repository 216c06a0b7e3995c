"""Tells a webhook when a target's state changes, or a cable fault opens or closes."""

import html
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

from fabricmap.backends.http import HttpClient
from fabricmap.backends.secrets import read_secret
from fabricmap.errors import Permanent, Transient
from fabricmap.graph.cable_counters import COUNTER_KINDS
from fabricmap.graph.cable_life import Outcome
from fabricmap.graph.model import CableFault
from fabricmap.inputs.text import printable
from fabricmap.publishing.status import Status, status_of
from fabricmap.records.lease import leased
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head, Leased
from fabricmap.records.store import Corrupt

_SECONDS = 10
_MOST_LINES = 20
_WIDTH = 500
_OTHER_WRITERS = ("file-corrected", "file-recreated")  # kinds of finding, from the Slurm engines

# The text of each state or fault, by a key that identifies it from one notice to the next.
Facts = dict[str, str]
Message = dict[str, Any]


class Told(Leased):
    facts: Facts = {}


def notify(runtime: Runtime, name: str) -> None:
    """Tell the webhook what has changed about a target or source, and about its cables."""
    config = runtime.config
    target = config.targets.get(name)
    if target:
        _tell_state(runtime, name, is_ours=runtime.runs_here(target))
        if runtime.runs_here(target):
            _tell_other_writers(runtime, name)
    for source in config.with_inputs([target.source if target else name]):
        spec = config.sources.get(source)
        if spec and not spec.inputs and runtime.monitors(spec):
            _tell_faults(runtime, source)


def _tell_state(runtime: Runtime, name: str, *, is_ours: bool) -> None:
    def status() -> Status:
        return status_of(runtime.config, runtime.records, name, runtime.clock())

    def facts(told: Facts) -> Facts:
        now = status()
        if now.paused:  # report the pause itself, and hold all other changes until it ends
            return told | {"paused": now.causes["paused"]}
        # A target that has never published is not reported as stale, since it has only just
        # started.
        return {s: why for s, why in now.causes.items() if s != "stale" or now.observed_at}

    def message(before: Facts, after: Facts) -> Message:
        was = f"before: {', '.join(before) or 'current'}"
        title = f"target {name} {'has changed its state' if after else 'is current again'} ({was})"
        lines = [title, *(f"{state}: {why}" for state, why in after.items())]
        return _message(lines, event="state", target=name, states=list(after), before=list(before))

    # A site's own copy of the configuration may differ from ours. So a target at another site is
    # reported from here only when that site has gone silent.
    if is_ours or ((seen := status()).age or 0) > (seen.max_age or 0):
        _tell(runtime, f"v1/notices/targets/{name}.json", facts, message)


def _tell_other_writers(runtime: Runtime, name: str) -> None:
    """Notify once for each time that fabricmap undid somebody else's change to a file."""

    def facts(told: Facts) -> Facts:
        try:
            state = runtime.records.state(name)
        except Corrupt:  # the notice about the target's state reports the corrupt record
            return told
        # If the target has drift, the correction was only planned, so there is nothing to report.
        found = {f.message: f.kind for f in state.findings if f.kind in _OTHER_WRITERS}
        return told if state.drift or found.keys() <= told.keys() else found

    def message(before: Facts, after: Facts) -> Message:
        new = [words for words in after if words not in before]
        return _message([f"target {name}:", *new], event="file", target=name, new=new)

    if not runtime.config.targets[name].observe_only and facts({}):
        _tell(runtime, f"v1/notices/files/{name}.json", facts, message)


def _tell_faults(runtime: Runtime, name: str) -> None:
    head = Head()

    def facts(told: Facts) -> Facts:
        nonlocal head
        head = runtime.records.head(name)
        faults = [fault for fault in head.faults if fault.key in told or _is_urgent(fault)]
        if {fault.key for fault in faults} != told.keys():
            is_paused, in_maintenance = _planned_work(runtime, name)
            if is_paused:
                return told
            faults = [
                fault
                for fault in faults
                if fault.key in told or not _is_within(fault, in_maintenance)
            ]
        return {fault.key: f"{fault.kind}: {fault.message}" for fault in faults}

    def message(before: Facts, after: Facts) -> Message:
        news: dict[str, list[str]] = defaultdict(list)
        news["new"] = [words for key, words in after.items() if key not in before]
        gone = {key: words for key, words in before.items() if key not in after}
        for key, words in gone.items():
            news[head.outcomes.get(key, "closed")].append(words)
        counts = ", ".join(f"{len(faults):,} {what}" for what, faults in news.items() if faults)
        lines = [f"{what}: {words}" for what, faults in news.items() for words in faults]
        return _message(
            [f"cable faults of source {name}: {counts}", *lines],
            event="cables",
            source=name,
            gone=list(gone.values()),
            nodes=sorted({node for fault in head.faults for node in fault.nodes}),
            **{what: news[what] for what in ("new", *get_args(Outcome))},
        )

    _tell(runtime, f"v1/notices/sources/{name}.json", facts, message)


def _is_urgent(fault: CableFault) -> bool:
    """Return whether a fault deserves a notice.

    Errors count even if they affect no node, since one bad uplink stalls the jobs that use it.
    """
    return bool(fault.nodes) or fault.kind in COUNTER_KINDS


def _is_within(fault: CableFault, hosts: set[str]) -> bool:
    affected = fault.nodes or fault.beneath
    return bool(affected) and hosts.issuperset(affected)


def _planned_work(runtime: Runtime, source: str) -> tuple[bool, set[str]]:
    """Return whether all of a source's targets are paused, and which hosts are in maintenance."""
    config, paused, hosts = runtime.config, [], set[str]()
    for name, target in config.targets.items():
        if runtime.monitors(target) and source in config.with_inputs([target.source]):
            # A target with a corrupt record silences no notice. Its own notice reports the record.
            with suppress(Corrupt):
                status = status_of(config, runtime.records, name, runtime.clock())
                paused += [] if status.suspended else [status.paused]
                # What a target saw before it went stale must not silence the notices for ever.
                hosts.update(() if status.stale else runtime.records.state(name).in_maintenance)
    return bool(paused) and all(paused), hosts


def _tell(
    runtime: Runtime,
    key: str,
    facts: Callable[[Facts], Facts],
    message: Callable[[Facts, Facts], Message],
) -> None:
    """Post a message if the facts have changed since the last one.

    `facts` takes the facts that were last posted, and returns the present ones.
    """
    told = (runtime.records.read(key, Told) or Told()).facts
    if facts(told).keys() == told.keys():
        return
    with leased(runtime, key, Told) as lease:
        # Read again: the worker that held the lease before may have told something newer.
        before = lease.record.facts
        after = facts(before)
        if before.keys() != after.keys():
            _post(runtime, message(before, after))
            lease.release(facts=after)


def _message(lines: list[str], **fields: str | list[str]) -> Message:
    """Make a message in which no name can start a line, drive a terminal or mention anybody."""
    shown = [printable(line[:_WIDTH]) for line in lines[:_MOST_LINES]]
    if lines[_MOST_LINES:]:
        shown.append(f"and {len(lines) - _MOST_LINES:,} more")
    plain = {
        key: printable(value) if isinstance(value, str) else list(map(printable, value))
        for key, value in fields.items()
    }
    # In the text of Slack and of Google Chat, `<...>` is a mention or a link.
    return {"text": html.escape("fabricmap: " + "\n".join(shown), quote=False), **plain}


def _post(runtime: Runtime, message: Message) -> None:
    """Send a message to the webhook. No error quotes the URL, which is its password."""
    settings, what = runtime.config.notify, "the webhook of `notify`"
    assert settings
    url = settings.url or read_secret(settings.url_secret or "").content.strip()
    if not url.startswith(("http://", "https://")) or len(url.split()) > 1:
        raise Permanent("notify.urlSecret should hold only the webhook's URL")
    if settings.format == "text":
        message = {"text": message["text"]}
    headers, body = {"Content-Type": "application/json"}, json.dumps(message).encode()
    status = (
        HttpClient(url, limit=2**20).exchange(what, "POST", url, headers, body, _SECONDS).status
    )
    if status >= 300:
        raise (Transient if status == 429 or status >= 500 else Permanent)(
            f"{what} answered {status}"
        )
