"""Asks a source for its graph. Touches no store."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import SecretStr

from fabricmap.backends.context import Context
from fabricmap.backends.secrets import read_secret
from fabricmap.config import Config, Source
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.cables import Wiring
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.merge import Part
from fabricmap.graph.model import nodes_named
from fabricmap.graph.place import with_hand_places
from fabricmap.graph.reach import KnownFabric
from fabricmap.graph.tiers import pad_bottom, trim_top
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import Params
from fabricmap.plugin.provider import Scope
from fabricmap.records.schema import SavedScan

_BLANK = "no-topology-at-all"


def read_directly(
    config: Config, name: str, source: Source, inline: Params | None = None, *, cables: bool = False
) -> Graph:
    """Ask a source for its graph without using a store. A merge asks all of its sources here."""
    parts = [
        Part(input_name, read_directly(config, input_name, config.sources[input_name]))
        for input_name in source.inputs
    ]
    context = replace(config.context(name), keeps_cables=cables)
    return placed_by_hand(
        read_source(source, context, config.page_size, inline, None, parts), source
    )


def read_plan(config: Config, name: str, source: Source) -> Wiring:
    """Read a source as a cabling plan: its cables as listed, and findings about what was left out.

    Unlike a graph, a plan does not need the roles of its switches.
    """
    from fabricmap.plugin.cables.provider import (
        CabledProvider,  # imported late, since a cloud's function never needs it
    )

    kind = source.provider_class
    if not issubclass(kind, CabledProvider):
        if fabric := read_directly(config, name, source, cables=True).cables:
            return Wiring(fabric.cables)
        raise BadInput(f"source {name} cannot be a plan: provider {source.provider} has no cables")
    params, credentials = source.settings, _stored_credentials(source)
    provider = kind(params, config.context(name), credentials)
    with _hiding(credentials):
        scope = Scope(page_size=config.page_size)
        wiring = provider.cables_in_file(params.input) if params.input else provider.scan(scope)
    names = wiring.distinct_names()
    cables = [c._replace(a=names.get(c.a, c.a), b=names.get(c.b, c.b)) for c in wiring.cables]
    return Wiring(cables, findings=wiring.findings)


def oldest_saved_scan(source: Source, now: float) -> SavedScan | None:
    """Find the oldest file of saved output that a source reads, since its graph is no newer."""
    params = source.settings
    paths = (
        None if source.provider_class.input_is_kept else params.input,
        params.accelerator and params.accelerator.input,
    )
    scans = []
    for path in paths:
        if path and path != "-" and (file := Path(path).expanduser()).is_file():
            scans.append(SavedScan(path, now - (time.time() - file.stat().st_mtime)))
    return min(scans, key=lambda scan: scan.written_at, default=None)


def placed_by_hand(graph: Graph, source: Source) -> Graph:
    return with_hand_places(graph, source.hand_places) if source.place else graph


def read_source(
    source: Source,
    context: Context,
    page_size: int | None = None,
    inline: Params | None = None,
    known: KnownFabric | None = None,
    parts: Sequence[Part] = (),
) -> Graph:
    """Ask a source's provider for its graph, and hide the credentials in any error.

    The source's `place` setting is not applied here, because it comes after the grace period.
    """
    credentials = inline or _stored_credentials(source)
    scope = Scope(source.node_map, page_size, known or KnownFabric(), parts)
    with _hiding(credentials):
        return _read_source(source, context, scope, credentials)


@contextmanager
def _hiding(credentials: Params | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if credentials is None:
            raise
        raise _without_secrets(error, credentials) from None


def _read_source(
    source: Source, context: Context, scope: Scope, credentials: Params | None
) -> Graph:
    params = source.settings
    provider = source.provider_class(params, context, credentials)
    graph = provider.parse_file(params.input) if params.input else provider.discover(scope)
    if params.accelerator:
        from fabricmap.plugin.accelerator import add_domains

        graph = add_domains(graph, params.accelerator, context, params.ignore_values)
    if scope.nodes:
        graph = provider.narrow(graph, scope)
    if not graph.has_topology:
        graph = _judge_blank(graph, source)
    if params.trim_tiers:
        graph = trim_top(graph, params.trim_tiers)
    return pad_bottom(graph, params.depth) if params.depth else graph


def _judge_blank(graph: Graph, source: Source) -> Graph:
    """Accept a graph without topology from a cloud, and refuse one from a file or a fabric.

    A cloud may run no instance, or only a head node. A file or a fabric without topology is a
    mistake.
    """
    params = source.settings
    origin = params.input or f"provider {source.provider}"
    if not graph.instances:
        if params.reads_a_file:
            raise BadInput(f"{origin}: lists no instances")
        return graph
    names = abbreviate(map(graph.node_name, graph.instances))
    problem = f"{origin}: no instance has any topology ({names})"
    unknown = nodes_named(graph.findings, "unknown")
    knows_none = unknown.issuperset(map(graph.node_name, graph.instances))
    if params.reads_a_file or source.provider_class.cabled or knows_none:
        raise (BadInput if params.reads_a_file else Permanent)(problem + _causes(graph))
    advice = (
        "Jobs are not placed by topology. That is normal while no GPU instance runs; if one does, "
        "check the source's parameters"
    )
    return replace(graph, findings=(*graph.findings, Finding(_BLANK, f"{problem}. {advice}")))


def refuse_lost_topology(found: Graph, previous: Graph) -> None:
    """Raise if a graph has no topology at all, although some of its instances had a place."""
    if found.has_topology or not found.instances:
        return
    silent = nodes_named(found.findings, "unanswered")
    lost = [
        previous.node_name(instance)
        for instance in previous.instances
        if (instance.path or instance.domain)
        and (instance.id in found.by_id or silent & set(instance.names))
    ]
    if lost:
        raise Permanent(
            f"no instance has any topology, though these had it: {abbreviate(lost)}. The last "
            f"good graph stays; check the source's parameters and permissions{_causes(found)}"
        )


def _causes(graph: Graph) -> str:
    return "".join(
        f"\n{finding.without_advice}" for finding in graph.findings[:5] if finding.kind != _BLANK
    )


def _stored_credentials(source: Source) -> Params | None:
    model = source.provider_class.Credentials
    if model is None or source.credentials is None or source.settings.input:
        return None
    text = read_secret(source.credentials)
    # No message may quote this file: a secret typed in the wrong place looks like a key.
    try:
        document = parse_yaml(text, as_typed=True)
    except BadInput:
        raise text.fault("is not valid YAML") from None
    keys = sorted(field.alias or name for name, field in model.model_fields.items())
    if not isinstance(document, dict) or not document or (keys and document.keys() - keys):
        among = f" with keys among: {', '.join(keys)}" if keys else ""
        raise text.fault(f"should be a YAML mapping{among}")
    return model.parse(document, text=text)


def _without_secrets(error: Exception, credentials: Params) -> FabricmapError:
    """Return the error with each secret masked, since a server or an SDK may echo its input."""
    ours = isinstance(error, FabricmapError)
    message = str(error) if ours else f"unexpected {type(error).__name__}: {error}"
    for _, value in credentials:
        if isinstance(value, SecretStr) and value.get_secret_value():
            message = message.replace(value.get_secret_value(), "[secret]")
    kind = next(
        (error_type for error_type in (BadInput, Transient) if isinstance(error, error_type)),
        Permanent,
    )
    return kind(message)
