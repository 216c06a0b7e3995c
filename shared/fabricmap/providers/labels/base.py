"""From a list of Nodes to a graph. A preset says only how labels give a place."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import Field, model_validator

from fabricmap.backends.cluster import connect
from fabricmap.backends.cluster.api import NODES, Object
from fabricmap.backends.cluster.nodes import is_ready, labels_of, node_of, region_of
from fabricmap.backends.cluster.params import ClusterParams
from fabricmap.backends.cluster.selectors import NodeSelector, has_labels, selector_text
from fabricmap.errors import Permanent
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.hostlist import abbreviate
from fabricmap.inputs.params import Need, Needs
from fabricmap.inputs.text import Text
from fabricmap.providers.accelerator.params import inherit_cluster
from fabricmap.providers.base import Provider, ProviderParams, Scope
from fabricmap.providers.labels.saved import saved_nodes
from fabricmap.providers.listings import Fault

Tiers = tuple[str, ...]


class LabelParams(ProviderParams):
    cluster: ClusterParams = Field(default_factory=ClusterParams, description="Whose nodes.")
    node_selector: NodeSelector = Field({}, description="Read only nodes with all these labels.")
    require_ready: bool = Field(False, description="Leave out nodes that are not Ready.")
    on_missing_label: Literal["skip", "fail"] = Field(
        "skip", description="Whether a node that lacks a label has no place, or fails the run."
    )

    @model_validator(mode="before")
    @classmethod
    def _same_nodes(cls, data: Any) -> Any:
        """The accelerator's label is read where the other labels are: the cluster, or the file."""
        match data:
            case {"input": str(file), "accelerator": {"kubernetesLabel": dict()} as section}:
                return {**data, "accelerator": {"input": file, **section}}
        return inherit_cluster(data)

    @abstractmethod
    def read_labels(self) -> Sequence[str]: ...

    def watched_labels(self) -> list[str]:
        """The node labels whose change can change the graph."""
        named = self.accelerator and self.accelerator.kubernetes_label
        keys = (*self.read_labels(), *self.node_selector, *([named.key] if named else []))
        return list(dict.fromkeys(keys))

    def needs(self) -> Needs:
        if self.input:
            yield Need.READ, self.input
            yield from self.accelerator.needs() if self.accelerator else ()
        else:
            yield from super().needs()
            yield from NODES.needs("list")


class Place(NamedTuple):
    tiers: Tiers = ()  # label values, closest first; each is unique only among its siblings
    domain: str = ""
    lacks: str = ""  # a label that the node should have had


class _Row(NamedTuple):
    instance: Instance
    place: Place
    created: str


P = TypeVar("P", bound=LabelParams)


class LabelProvider(Provider[P]):
    bare_ids: ClassVar[bool] = False  # a value is its own id, where no other switch has it

    @abstractmethod
    def place(self, labels: Mapping[str, str]) -> Place: ...

    def parse(self, text: Text) -> Graph:
        wanted = self.params.node_selector
        rows = self._rows(n for n in saved_nodes(text) if has_labels(labels_of(n), wanted))
        if not rows:
            raise text.fault("nodeSelector or requireReady leaves none of its nodes")
        return self._graph(rows, Scope(), text.fault)

    def discover(self, scope: Scope) -> Graph:
        cluster = connect(self.params.cluster, self.context)
        pages = cluster.pages(NODES, selector=selector_text(self.params.node_selector))
        return self._graph(self._rows(item for page in pages for item in page), scope, Permanent)

    def _rows(self, items: Iterable[Object]) -> list[_Row]:
        rows = []
        for item in items:
            metadata = item["metadata"]
            if metadata.get("deletionTimestamp"):
                continue
            if self.params.require_ready and not is_ready(item):
                continue
            node = node_of(item, self.context.node_metadata)
            instance = Instance(
                node.instance_id or node.name,
                region_of(item, self.context.node_metadata),
                names=(node.name, *node.hostnames),
                addresses=node.addresses,
            )
            place = self.place(labels_of(item))
            rows.append(_Row(instance, place, metadata.get("creationTimestamp") or ""))
        return rows

    def _graph(self, rows: list[_Row], scope: Scope, fault: Fault) -> Graph:
        findings = self._check(rows, scope, fault)
        paths = self._paths(rows)
        uses = Counter(row.instance.id for row in rows)
        instances = [
            instance._replace(
                id=instance.id if uses[instance.id] == 1 else instance.names[0],
                path=paths[place.tiers],
                domain=place.domain,
            )
            for instance, place, _ in rows
        ]
        if clones := [row.instance.names[0] for row in rows if uses[row.instance.id] > 1]:
            problem = "nodes share an instance id, so each goes by its name"
            findings.append(Finding.about("duplicate", problem, clones))
        return Graph.of(instances, findings)

    def _check(self, rows: list[_Row], scope: Scope, fault: Fault) -> list[Finding]:
        asked = {name for pair in scope.node_names.items() for name in pair}
        lacking = defaultdict(list)
        for instance, place, _ in rows:
            if place.lacks and not (asked and asked.isdisjoint((instance.id, *instance.names))):
                lacking[place.lacks].append(instance.names[0])
        problems = "; ".join(
            f"label {key} is missing on {abbreviate(names)}"
            for key, names in sorted(lacking.items())
        )
        if lacking and self.params.on_missing_label == "fail":
            raise fault(problems)
        if lacking and not any(row.place.tiers or row.place.domain for row in rows):
            raise fault(f"no node has a place: {problems}")
        return [
            Finding.about("unlabelled", f"label {key} is missing", names)
            for key, names in lacking.items()
        ]

    def _paths(self, rows: list[_Row]) -> dict[Tiers, Tiers]:
        """A switch is a value together with the values above it."""
        oldest: dict[Tiers, str] = {}
        for _, place, created in rows:
            oldest[place.tiers] = min(oldest.get(place.tiers, created), created)
        # The switch with the oldest node keeps a contested value, so a new node renames nothing.
        keeper: dict[str, Tiers] = {}
        paths = {}
        for tiers in sorted(oldest, key=lambda tiers: (oldest[tiers], tiers)):
            switches = [tiers[tier:] for tier, value in enumerate(tiers) if value]
            if self.bare_ids:
                for switch in reversed(switches):
                    keeper.setdefault(switch[0], switch)
            paths[tiers] = tuple(
                switch[0] if keeper.get(switch[0]) == switch else qualified(switch)
                for switch in switches
            )
        return paths


def qualified(switch: Tiers) -> str:
    """Spelt as Topograph spells it, so that a move from there changes no label or switch name."""
    value, *ancestors = switch
    if not ancestors:
        return value
    digest = sha256("/".join(switch).encode(errors="surrogatepass")).hexdigest()
    return f"{value[:30].rstrip('-_.')}-{digest[:32]}"
