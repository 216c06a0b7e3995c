"""A source and a target: a provider or an engine, with its parameters."""

import hashlib
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fabricmap import registry
from fabricmap.backends.queue import NAME_PATTERN
from fabricmap.backends.secrets import platform_of
from fabricmap.errors import BadInput
from fabricmap.graph.codec import canonical_json
from fabricmap.graph.hostlist import expand
from fabricmap.graph.place import HandPlace
from fabricmap.inputs.params import Duration, HostList, Need, Needs, Params, Place, fault_at
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NAME_LENGTH, MAX_TIERS
from fabricmap.plugin.engine import Engine, EngineParams
from fabricmap.plugin.provider import Provider, ProviderParams

MERGE = "merge"
CLOUD_GRACE = 120
CABLED_GRACE = 7 * 86400

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Word = Annotated[str, Field(pattern=r"^[^\s\x00-\x1f\x7f-\x9f]+$", max_length=MAX_NAME_LENGTH)]
AnyEngine = Engine[Any, Any, Any, Any]


def fingerprint(*values: object) -> str:
    return hashlib.sha256(canonical_json(values)).hexdigest()[:32]


class RegionNodes(Params):
    region: str = Field("", description="Where these instances are.")
    instances: dict[Word, Word] = Field({}, description="Instance id to node name.")


class PlaceEntry(Params):
    """The place of some nodes, which overrides what the source reports."""

    like: Word | None = Field(
        None, description="A node whose switches and domain these nodes share."
    )
    path: list[Word] = Field(
        [],
        max_length=MAX_TIERS,
        description="Instead of `like`: their switches, leaf first, which may be known or new.",
    )
    domain: Word | None = Field(
        None, description="Instead of `like`: their accelerator domain, with or without `path`."
    )
    reason: str = Field("", max_length=500, description="Shown by `explain` and `show`.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.like) == bool(self.path or self.domain):
            raise ValueError("give either `like`, or `path` or `domain`")
        return self


class Source(Params):
    provider: str = Field(
        description="Where the topology comes from, such as `aws` or `infiniband`."
    )
    params: dict[str, Any] = Field({}, description="The provider's parameters.")
    nodes: list[RegionNodes] = Field(
        [], description="Use only these instances, and give them these node names."
    )
    credentials: Annotated[str | None, Need.SECRET] = Field(
        None, description="A file or secret that holds the provider's `creds` as YAML."
    )
    grace: Duration | None = Field(
        None,
        description="How long a vanished instance keeps its place: 2m in a cloud, 7d on a cabled "
        "fabric, and none for a model or other saved input.",
    )
    run_on: Name | None = Field(
        None, description="The site that runs it, with `fabricmap serve --site NAME`."
    )

    place: dict[HostList, PlaceEntry] = Field(
        {},
        description="Overrides the place of nodes that the source gets wrong. Each key is a "
        "host list.",
    )

    @property
    def inputs(self) -> list[str]:
        """Return the sources that this one merges, without its provider, which may be absent."""
        return list(self.params.get("sources") or ()) if self.provider == MERGE else []

    @property
    def hand_places(self) -> list[HandPlace]:
        return [
            HandPlace(expand(nodes), e.like or "", tuple(e.path), e.domain or "", e.reason)
            for nodes, e in self.place.items()
        ]

    @property
    def provider_class(self) -> type[Provider[Any]]:
        loaded: type[Provider[Any]] = registry.load("provider", self.provider)
        return loaded

    @cached_property
    def settings(self) -> ProviderParams:
        return self.provider_class.Params.parse(self.params, ["provider", "params"])

    @cached_property
    def node_map(self) -> dict[str, dict[str, str]]:
        regions: dict[str, dict[str, str]] = {}
        for group in self.nodes:
            if group.instances:
                regions.setdefault(group.region, {}).update(group.instances)
        return regions

    @cached_property
    def identity(self) -> str:
        """Return a hash that is equal for sources that ask for the same, however they are spelt."""
        return fingerprint(self.provider, _normal(self.settings), self.node_map)

    @property
    def advice_on_missing_nodes(self) -> str:
        """Return what to check when this source lacks nodes that the scheduler has."""
        names = "that the source has the same names for the nodes as the scheduler"
        if self.inputs:
            return f"check that one of {', '.join(self.inputs)} covers the nodes, and {names}"
        if self.provider_class.cabled:
            return f"check the nodes' power and cables (on InfiniBand, also rdma-ndd), and {names}"
        return f"check the source's scope (such as its regions, tags or selector), and {names}"

    @property
    def grace_seconds(self) -> float:
        if self.grace is not None:
            return self.grace
        if self.provider_class.cabled:
            return CABLED_GRACE
        return 0 if self.settings.reads_a_file else CLOUD_GRACE

    def needs(self) -> Needs:
        return with_secret_stores([*super().needs(), *self.settings.needs()])


class Target(Params):
    source: Name = Field(description="The source whose graph it publishes.")
    engine: str = Field(
        description="The scheduler or format to publish to, such as `k8s` or `slurm`."
    )
    params: dict[str, Any] = Field({}, description="The engine's parameters.")
    observe_only: bool = Field(False, description="Plan and report, but never write.")
    ignore: HostList | None = Field(
        None,
        description="A host list of nodes that the source or the scheduler need not know. They "
        "are in no finding, and make the target `incomplete` only if they can run no job.",
    )
    run_on: Name | None = Field(
        None, description="The site that runs it, with `fabricmap serve --site NAME`."
    )

    @property
    def engine_class(self) -> type[AnyEngine]:
        loaded: type[AnyEngine] = registry.load("engine", self.engine)
        return loaded

    @cached_property
    def settings(self) -> EngineParams:
        return self.engine_class.Params.parse(self.params, ["engine", "params"])

    @cached_property
    def identity(self) -> str:
        return fingerprint(self.engine, _normal(self.settings))

    @property
    def assignment(self) -> str:
        """Return a hash that changes with what is published, or where.

        Unlike `destination`, it is the same on every machine.
        """
        return fingerprint(self.source, self.identity, self.run_on)

    @cached_property
    def ignored(self) -> frozenset[str]:
        return frozenset(expand(self.ignore) if self.ignore else ())

    @property
    def destination(self) -> str | None:
        """Name what the target writes, with its site, since "localhost" differs between sites."""
        return self._at_site(self.settings.destination())

    @property
    def rival_destination(self) -> str | None:
        return self._at_site(self.settings.rival_destination())

    def clashes_with(self, other: "Target") -> bool:
        """Return whether the two targets would overwrite each other's output."""
        if not self.destination or self.destination != other.destination:
            return False
        return not self.settings.shares_destination(other.settings)

    def _at_site(self, destination: str | None) -> str | None:
        return f"{destination} at {self.run_on}" if destination and self.run_on else destination

    def needs(self) -> Needs:
        return with_secret_stores(list(self.settings.needs()))


def runs_at(spec: Source | Target, site: str | None) -> bool:
    """Return whether a source or target runs at this site. None is the main installation."""
    return spec.run_on == site


def check_part(
    kind: registry.Kind, name: str, params: object, place: Place, text: Text | None
) -> None:
    """Validate a provider's or engine's name and parameters, which are at `place` in `text`."""
    try:
        part = registry.load(kind, name)
    except BadInput as error:
        raise fault_at(place, str(error), text) from None
    if place[0] in ("sources", "targets") and isinstance(params, dict):
        outer = Source if kind == "provider" else Target
        if misplaced := params.keys() & (outer.file_keys() - part.Params.file_keys()):
            problem = f"this key belongs beside `{kind}`, and not under `params`"
            raise fault_at([*place, "params", min(misplaced)], problem, text)
    part.Params.parse(params, [*place, "params"], text)


def _normal(settings: Params) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_defaults=True)


def with_secret_stores(needs: list[tuple[Need, str]]) -> Needs:
    for need, value in needs:
        yield need, value
        if need is Need.SECRET and (cloud := platform_of(value)):
            yield Need.EXTRA, cloud
