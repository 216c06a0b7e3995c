"""Tells a webhook when a target's state changes, or a cable fault comes or goes."""

import html
import json
from collections.abc import Callable
from typing import Any

from fabricmap.backends.http import HttpClient
from fabricmap.backends.secrets import read_secret
from fabricmap.errors import Permanent, Transient
from fabricmap.graph.model import CableFault
from fabricmap.publishing.status import Status, status_of
from fabricmap.records.lease import leased
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Leased

_SECONDS = 10
_MOST_LINES = 20
_WIDTH = 500

Facts = dict[str, str]  # words, by what makes a state or a fault the same one later
Message = dict[str, Any]


class Told(Leased):
    facts: Facts = {}


def notify(runtime: Runtime, name: str) -> None:
    """Post the news of the target or source with this name, and of the cables that feed it."""
    config = runtime.config
    target = config.targets.get(name)
    if target:
        _tell_state(runtime, name, is_ours=runtime.runs_here(target))
    for source in config.with_inputs([target.source if target else name]):
        spec = config.sources.get(source)
        if spec and not spec.inputs and runtime.monitors(spec):
            _tell_faults(runtime, source)


def _tell_state(runtime: Runtime, name: str, *, is_ours: bool) -> None:
    def status() -> Status:
        return status_of(runtime.config, runtime.records, name, runtime.clock())

    def facts() -> Facts:
        now = status()
        # Before its first publication a target is only on its way.
        return {s: why for s, why in now.causes.items() if s != "stale" or now.observed_at}

    def message(before: Facts, after: Facts) -> Message:
        was, now = (", ".join(each) or "current" for each in (before, after))
        lines = [f"target {name} is {now} (it was {was})", *(f"{s}: {w}" for s, w in after.items())]
        return _message(lines, event="state", target=name, states=list(after), before=list(before))

    # A site's own copy of the configuration may differ, so only its silence is judged here.
    if is_ours or ((seen := status()).age or 0) > (seen.max_age or 0):
        _tell(runtime, f"v1/notices/targets/{name}.json", facts, message)


def _tell_faults(runtime: Runtime, name: str) -> None:
    faults: dict[str, CableFault] = {}

    def facts() -> Facts:
        faults.clear()
        faults.update(
            {f"{e.kind} {e.subject}": e for e in runtime.records.head(name).faults if e.nodes}
        )
        return {key: f"{each.kind}: {each.message}" for key, each in faults.items()}

    def message(before: Facts, after: Facts) -> Message:
        new = [words for key, words in after.items() if key not in before]
        mended = [words for key, words in before.items() if key not in after]
        title = f"cable faults of source {name}: {len(new):,} new, {len(mended):,} gone"
        lines = [title, *new, *(f"gone: {words}" for words in mended)]
        nodes = sorted({node for each in faults.values() for node in each.nodes})
        return _message(lines, event="cables", source=name, new=new, gone=mended, nodes=nodes)

    _tell(runtime, f"v1/notices/sources/{name}.json", facts, message)


def _tell(
    runtime: Runtime,
    key: str,
    facts: Callable[[], Facts],
    message: Callable[[Facts, Facts], Message],
) -> None:
    if facts().keys() == (runtime.records.read(key, Told) or Told()).facts.keys():
        return
    with leased(runtime, key, Told) as lease:
        # Read again: the worker that held the lease before may have told something newer.
        before, after = lease.record.facts, facts()
        if before.keys() != after.keys():
            _post(runtime, message(before, after))
            lease.release(facts=after)


def _message(lines: list[str], **fields: object) -> Message:
    shown = [line[:_WIDTH] for line in lines[:_MOST_LINES]] + ["..."] * (len(lines) > _MOST_LINES)
    # In Slack's text, `<...>` is a mention or a link.
    return {"text": html.escape("fabricmap: " + "\n".join(shown), quote=False), **fields}


def _post(runtime: Runtime, message: Message) -> None:
    """No error quotes the URL."""
    settings, what = runtime.config.notify, "the webhook of `notify`"
    assert settings
    url = settings.url or read_secret(settings.url_secret or "").content.strip()
    if not url.startswith(("http://", "https://")) or len(url.split()) > 1:
        raise Permanent("notify.urlSecret should hold only the webhook's URL")
    headers, body = {"Content-Type": "application/json"}, json.dumps(message).encode()
    status = (
        HttpClient(url, limit=2**20).exchange(what, "POST", url, headers, body, _SECONDS).status
    )
    if status >= 300:
        raise (Transient if status == 429 or status >= 500 else Permanent)(
            f"{what} answered {status}"
        )
