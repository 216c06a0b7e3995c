"""The model of the configuration file. A Topograph configuration loads unchanged."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    LabelKey,
    Namespace,
    NodeMetadata,
    NodeSelector,
    PodSelector,
)
from fabricmap.backends.queue import NOTIFY
from fabricmap.config.specs import AnyEngine, Name, Source, Target, runs_at, with_secret_stores
from fabricmap.inputs.params import Duration, Need, Params


class Watch(Params):
    """Which changes in a Kubernetes cluster start a refresh. `false` watches nothing."""

    implied: bool = Field(
        True, description="Watch the nodes and pods that the sources and targets depend on."
    )
    node_selector: NodeSelector | None = Field(
        None, description="Also refresh everything when such a node comes or goes; `{}` is any."
    )
    node_labels: list[LabelKey] = Field(
        [], description="Also refresh everything when one of these labels of a node changes."
    )
    node_readiness: bool = Field(
        False, description="Also refresh everything when a node becomes ready, or ceases to be."
    )
    pod_selector: PodSelector | None = Field(
        None, description="Also refresh everything when such a pod becomes ready, or ceases to be."
    )
    namespace: Namespace | None = Field(
        None, description="The namespace of those pods. The default is every namespace."
    )
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The cluster that has those nodes and pods."
    )

    @model_validator(mode="before")
    @classmethod
    def _on_or_off(cls, data: Any) -> Any:
        if not isinstance(data, bool | dict | cls):
            raise ValueError("should be true, false, or a mapping such as {nodeSelector: {...}}")
        return {"implied": data} if isinstance(data, bool) else data

    @model_validator(mode="after")
    def _selects_some(self) -> Self:
        if self.pod_selector and not self.pod_selector.text:
            raise ValueError("podSelector is empty, so every pod would start a refresh")
        if self.namespace and not self.pod_selector:
            raise ValueError("namespace needs podSelector")
        return self


_LEASE_MARGIN = 60
_LONGEST_SLOT = 600


class Http(Params):
    port: int = Field(49021, ge=0, le=65535, description="Port of `serve`.")
    host: str | None = Field(
        None,
        description="The address to listen on. The default is loopback, or every address with a "
        "token and TLS, or with `auth: none`.",
    )
    ssl: bool = Field(False, description="Serve TLS, with the files under `ssl`.")


class Tls(Params):
    cert: str | None = Field(None, description="Certificate file.")
    key: str | None = Field(None, description="Its private key.")
    ca_cert: str | None = Field(None, alias="ca_cert", description="The authority's certificate.")


class ApiAuth(Params):
    token_file: str = Field(description="File or secret that holds the API's bearer token.")


class Allow(Params):
    """What HTTP requests may name, beyond what this file names. `*` matches any text."""

    read: list[str] = Field([], description="Files to read.")
    write: list[str] = Field([], description="Files to write.")
    hosts: list[str] = Field([], description="Hosts to reach.")
    clusters: list[str] = Field([], description="Clusters, kubeconfig files and contexts.")
    secrets: list[str] = Field([], description="Secrets to use.")
    roles: list[str] = Field([], description="AWS roles to assume.")
    overrides: bool = Field(
        False, description="Let `--remote` roll back, unpublish, pause and accept faults."
    )


class Guard(Params):
    """A change is held when more nodes would lose their place than both of these bounds allow."""

    share: float = Field(0.2, ge=0, le=1, description="Share of the scheduler's running nodes.")
    nodes: int = Field(2, ge=0, description="Number of nodes.")

    def most_of(self, total: int) -> float:
        return max(self.nodes, self.share * total)


class Retention(Params):
    history: Duration = Field(30 * 86400, description="How long graphs and publications stay.")
    most: int = Field(
        1000, ge=2, description="The most graphs kept for a source, and publications for a target."
    )
    megabytes: int | None = Field(
        None,
        ge=1,
        description="The approximate limit on the size of that history. The default is no limit.",
    )
    requests: Duration = Field(7 * 86400, description="How long a request's result stays.")


class Notify(Params):
    """Where to POST a message when a target's state changes, or a cable fault opens or closes."""

    url: str | None = Field(
        None, pattern=r"^https?://[^\s/]+\S*$", description="A webhook, such as Slack's."
    )
    url_secret: Annotated[str | None, Need.SECRET] = Field(
        None,
        description="Instead of `url`: a file or secret that holds the URL, since a "
        "webhook's URL is its password.",
    )
    format: Literal["fields", "text"] = Field(
        "fields",
        description="`fields` sends `text` and fields for programs. `text` sends only that one "
        "field, for a receiver that refuses others, such as Google Chat.",
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.url) == bool(self.url_secret):
            raise ValueError("give url or urlSecret")
        return self


class Config(Params):
    store: str | None = Field(
        None,
        description="Where graphs and records are kept: `s3://`, `gs://`, `oci://` or a folder. "
        "The default is `~/.local/state/fabricmap`.",
    )
    sources: dict[Name, Source] = Field(
        {}, description="The sources of topology, by name. Events and the schedule refresh them."
    )
    targets: dict[Name, Target] = Field({}, description="Where each source is published.")
    schedule: Duration = Field(300, description="Time between refreshes when nothing happens.")
    stated_max_age: Duration | None = Field(
        None,
        alias="maxAge",
        description="A target is stale when its map has not been confirmed for this long. "
        "The default is three times `schedule`.",
    )
    request_aggregation_delay: Duration = Field(
        15, description="Events and requests that arrive within this time share one discovery."
    )
    deadline: Duration = Field(240, description="The longest that one step may take.")
    watch: Watch = Field(default_factory=Watch, description="What `serve` watches, or `false`.")
    guard: Guard = Field(
        default_factory=Guard,
        description="When a change is held because too many nodes would lose their place.",
    )
    retention: Retention = Field(default_factory=Retention, description="What the store keeps.")
    allow: Allow = Field(default_factory=Allow, description="What HTTP requests may name.")
    notify: Notify | None = Field(None, description="Tell a webhook of each change of state.")
    on_demand: list[str] = Field(
        [], description="Engines to deploy as functions only so that they return text to requests."
    )
    auth: ApiAuth | Literal["none"] | None = Field(
        None, description="A bearer token (or set `FABRICMAP_TOKEN`), or `none` for an open API."
    )
    http: Http = Field(default_factory=Http, description="Where `serve` listens.")
    ssl: Tls = Field(default_factory=Tls, description="TLS files.")
    provider: str | None = Field(None, description="The provider of a request that names none.")
    provider_params: dict[str, Any] = Field(
        {}, description="Default parameters; a request overrides them key by key."
    )
    engine: str | None = Field(None, description="The engine of a request that names none.")
    engine_params: dict[str, Any] = Field(
        {}, description="Default parameters; a request overrides them key by key."
    )
    page_size: int | None = Field(
        None, description="How many items to ask a provider's API for at a time."
    )
    credentials_path: Annotated[str | None, Need.SECRET] = Field(
        None, description="File or secret that holds the default provider's `creds` as YAML."
    )
    env: dict[str, str | int | None] = Field(
        {}, description="Environment variables to set. A `PATH` is appended to the existing one."
    )
    node_metadata: NodeMetadata = Field(
        default_factory=NodeMetadata, description="Where Kubernetes nodes name their instance."
    )

    @field_validator("schedule", "deadline", "request_aggregation_delay")
    @classmethod
    def _positive(cls, seconds: float) -> float:
        if seconds < 0.01:
            raise ValueError("should be at least 10ms")
        return seconds

    @field_validator("request_aggregation_delay")
    @classmethod
    def _within_a_queues_delay(cls, seconds: float) -> float:
        if seconds > _LONGEST_SLOT:
            raise ValueError("should be at most 10m")
        return seconds

    @field_validator("auth", mode="before")
    @classmethod
    def _one_form(cls, value: Any) -> Any:
        if value != "none" and not (isinstance(value, dict) and set(value) == {"tokenFile"}):
            raise ValueError("should be `none` or {tokenFile: FILE}")
        return value

    @property
    def max_age(self) -> float:
        return self.stated_max_age or 3 * self.schedule

    @property
    def lease(self) -> float:
        return self.deadline + _LEASE_MARGIN

    @property
    def store_url(self) -> str:
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
        return self.store or f"{state}/fabricmap"

    def context(self, name: str, deadline: Deadline | None = None) -> Context:
        deadline = deadline or Deadline(self.deadline)
        return Context(deadline, self.node_metadata, self.store or "", name)

    def open_engine(self, name: str, target: Target, deadline: Deadline | None = None) -> AnyEngine:
        peers = {
            other: each.settings
            for other, each in self.targets.items()
            if other != name and each.engine == target.engine and not each.observe_only
            if each.destination == target.destination
        }
        context = replace(self.context(name, deadline), peers=peers)
        return target.engine_class(target.settings, context)

    def with_inputs(self, names: Iterable[str]) -> list[str]:
        """Return these sources and all that they merge, with each source after its own inputs."""
        ordered: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in ordered:
                for each in self.sources[name].inputs if name in self.sources else ():
                    visit(each)
                ordered[name] = None

        for name in names:
            visit(name)
        return list(ordered)

    def targets_of(self, source: str) -> list[str]:
        return [name for name, target in self.targets.items() if target.source == source]

    def default_source(self) -> Source | None:
        fields = {"provider": self.provider, "params": self.provider_params}
        fields["credentials"] = self.credentials_path
        return Source.parse(fields) if self.provider else None

    def default_target(self) -> Target | None:
        fields = {"source": "request", "engine": self.engine, "params": self.engine_params}
        return Target.parse(fields) if self.engine else None

    def functions(self) -> dict[tuple[str, str], set[tuple[Need, str]]]:
        """Return the needs of each cloud function to deploy, by step and provider or engine."""
        needs: dict[tuple[str, str], set[tuple[Need, str]]] = {}
        for source in (*self.sources.values(), self.default_source()):
            if source and runs_at(source, None):
                needs.setdefault(("discover", source.provider), set()).update(source.needs())
        for target in (*self.targets.values(), self.default_target()):
            if target and runs_at(target, None):
                needs.setdefault(("publish", target.engine), set()).update(target.needs())
        for engine in self.on_demand:
            needs.setdefault(("publish", engine), set())
        if self.notify:
            needs["publish", NOTIFY] = set(with_secret_stores(list(self.notify.needs())))
        return needs

    def export_environment(self) -> None:
        for name, value in self.env.items():
            before = f"{os.environ.get('PATH', os.defpath)}:" if name == "PATH" else ""
            if value is not None:
                os.environ[name] = f"{before}{value}"
