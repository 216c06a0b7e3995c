"""Turns one of Topograph's requests into the sources and targets that carry it out."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from fabricmap import registry
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.config.model import Config
from fabricmap.config.names import source_name, target_name
from fabricmap.config.specs import RegionNodes, Source, Target, check_part, fingerprint
from fabricmap.errors import BadInput
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import Need, Params, fault_at
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES


class SharedDestination(BadInput):
    """A request would overwrite a configured target's destination with something else."""


class EnginePart(Params):
    name: str | None = Field(
        None, description="Its name. The default is the one in the configuration."
    )
    params: dict[str, Any] = Field({}, description="Its parameters.")


class ProviderPart(EnginePart):
    creds: dict[str, Any] = Field(
        {}, repr=False, description="Credentials, which are kept in memory and never stored."
    )


class Request(Params):
    """Every part is optional."""

    provider: ProviderPart = Field(
        default_factory=ProviderPart, description="Where the topology comes from."
    )
    engine: EnginePart = Field(
        default_factory=EnginePart, description="Which scheduler or format it is published to."
    )
    nodes: list[RegionNodes] = Field(
        [], description="Use only these instances, and give them these node names."
    )


@dataclass(frozen=True)
class Work:
    """Targets to publish, and their sources. Configured ones keep their configured names."""

    sources: dict[str, Source]
    targets: dict[str, Target]
    inline: Params | None = field(default=None, repr=False)  # the request's own credentials

    @property
    def key(self) -> str:
        targets = sorted((name, t.source, t.identity) for name, t in self.targets.items())
        return fingerprint(targets, sorted(self.sources))

    @classmethod
    def configured(cls, config: Config, names: list[str]) -> "Work":
        targets = {name: config.targets[name] for name in names}
        return cls({t.source: config.sources[t.source] for t in targets.values()}, targets)


def parse_request(text: Text) -> Request:
    return Request.parse(parse_yaml(text), text=text)


def resolve(
    config: Config, request: Request, text: Text | None = None, site: str | None = None
) -> Work:
    """Return the sources and targets for a request. An empty one means every configured target."""
    provider, engine = request.provider, request.engine
    no_provider = not (provider.name or provider.params or provider.creds or request.nodes)
    no_engine = not (engine.name or engine.params)
    if config.targets and no_provider and no_engine:
        return Work.configured(config, list(config.targets))
    source_name, source, inline = resolve_source(config, request, text, site)
    fed = [name for name, target in config.targets.items() if target.source == source_name]
    if fed and no_engine:
        return Work.configured(config, fed)
    name, params = _with_defaults("engine", engine, config.engine, config.engine_params)
    alike = [fed_name for fed_name in fed if config.targets[fed_name].engine == name]
    # A request without parameters would mean the default cluster, which a function does not have.
    # So it is taken to mean the one configured target with this engine.
    if (
        len(alike) == 1
        and not params
        and any(config.targets[alike[0]].settings.parts(ClusterParams))
    ):
        return Work.configured(config, alike)
    check_part("engine", name, params, ["engine"], text)
    target = Target.parse({"source": source_name, "engine": name, "params": params, "runOn": site})
    for each in fed:
        if config.targets[each].identity == target.identity:
            return Work.configured(config, [each])
    return Work({source_name: source}, {target_name(target): target}, inline)


def refuse_conflicts(config: Config, work: Work) -> None:
    for name, target in work.targets.items():
        if name in config.targets or not target.destination:
            continue
        for other, configured in config.targets.items():
            if configured.destination == target.destination:
                raise SharedDestination(
                    f"the configured target {other} writes to {target.destination} with other "
                    "parameters or another source; send an empty request to refresh it"
                )
            writes = None if configured.observe_only else configured.destination
            if writes and writes == target.rival_destination:
                raise SharedDestination(
                    f"the configured target {other} writes to {writes}, and the scheduler reads "
                    f"only one of that and {target.destination}; change that target, or send an "
                    "empty request to refresh it"
                )


def resolve_source(
    config: Config, request: Request, text: Text | None = None, site: str | None = None
) -> tuple[str, Source, Params | None]:
    """Return the name of a request's source, the source, and the request's own credentials."""
    part, nodes = request.provider, request.nodes
    alike = [s for s in config.sources.values() if part.name in (None, s.provider)]
    if len(alike) == 1 and not (part.params or config.provider or config.provider_params):
        name, params, nodes = alike[0].provider, alike[0].params, nodes or alike[0].nodes
    else:
        name, params = _with_defaults("provider", part, config.provider, config.provider_params)
    check_part("provider", name, params, ["provider"], text)
    _check_nodes(request.nodes, text)
    source = Source.parse({"provider": name, "params": params, "nodes": nodes})
    source = source.model_copy(update={"run_on": site})
    if part.creds and (model := source.provider_class.Credentials):
        inline = model.parse(part.creds, ["provider", "creds"], text)
        return source_name(source, inline), source, inline
    for configured_name, configured in config.sources.items():
        if configured.provider == name and configured.identity == source.identity:
            return configured_name, configured, None
    if source.inputs:
        raise BadInput(
            "a request cannot make a merge; list it under `sources` in the configuration"
        )
    source = source.model_copy(update={"credentials": stored_credentials(config, source)})
    return source_name(source), source, None


def stored_credentials(config: Config, source: Source) -> str | None:
    """Return the configured credentials for this provider, if they are for the same endpoints."""
    holders = [other for other in config.sources.values() if other.run_on == source.run_on]
    if config.provider in (None, source.provider):
        defaults = {"params": config.provider_params, "credentials": config.credentials_path}
        holders.append(Source.parse({"provider": source.provider, **defaults}))
    for holder in holders:
        if holder.provider == source.provider and holder.credentials:
            # the defaults may lack a required endpoint, or be for another provider
            with suppress(BadInput):
                if _endpoints(holder) == _endpoints(source):
                    return holder.credentials
    return None


def _endpoints(source: Source) -> tuple[object, ...]:
    """Return a source's hosts, and the parameter that names each.

    The parameter matters, because not every host is sent the credentials.
    """
    settings = source.settings
    hosts = {value for need, value in settings.needs() if need is Need.HOST}
    return list(settings.marked(Need.HOST)), hosts


def _with_defaults(
    kind: registry.Kind, part: EnginePart, default: str | None, default_params: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    name = part.name or default
    if not name:
        known = ", ".join(sorted(registry.installed(kind)))
        raise BadInput(f"no {kind} is named, and the configuration has no default. Known: {known}")
    # Another provider's defaults would only be refused as unknown keys.
    return name, (default_params if default in (None, name) else {}) | part.params


def _check_nodes(nodes: list[RegionNodes], text: Text | None) -> None:
    if sum(len(group.instances) for group in nodes) > MAX_NODES:
        raise BadInput(f"nodes: over the limit of {MAX_NODES:,}")
    id_of: dict[str, str] = {}
    for index, group in enumerate(nodes):
        for id_, name in group.instances.items():
            if id_of.setdefault(name, id_) != id_:
                problem = f"node {name!r} is also instance {id_of[name]!r}"
                raise fault_at(["nodes", index, "instances", id_], problem, text)
