"""Builds a graph from Nodes' labels. A subclass says only which labels give a node's place."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import Field, model_validator

from fabricmap.plugin import (
    Finding,
    Instance,
    Need,
    Needs,
    Permanent,
    ProviderParams,
    Scope,
    Text,
)
from fabricmap.plugin.kubernetes import (
    NODES,
    ClusterParams,
    ClusterWatch,
    NodeMetadata,
    NodeSelector,
    Object,
    Watches,
    Watching,
    connect,
    has_labels,
    inherit_cluster,
    is_leaving,
    is_ready,
    label_view,
    labels_of,
    machine_view,
    node_of,
    region_of,
    selector_text,
)
from fabricmap.plugin.kubernetes.saved_nodes import COMMAND, saved_nodes
from fabricmap.plugin.listings import Fault, ListingProvider, Page

Tiers = tuple[str, ...]


class LabelParams(ProviderParams, Watching):
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The Kubernetes cluster whose Nodes are read."
    )
    node_selector: NodeSelector = Field({}, description="Read only nodes with all these labels.")
    require_ready: bool = Field(False, description="Leave out nodes that are not Ready.")
    on_missing_label: Literal["skip", "fail"] = Field(
        "skip", description="Whether a missing label is only a finding, or fails the run."
    )

    @model_validator(mode="before")
    @classmethod
    def _same_nodes(cls, data: Any) -> Any:
        """Make `accelerator` read its label from the same cluster or file as the other labels."""
        match data:
            case {"input": str(file), "accelerator": {"kubernetesLabel": dict()} as section}:
                return {**data, "accelerator": {"input": file, **section}}
        return inherit_cluster(data)

    @abstractmethod
    def read_labels(self) -> Sequence[str]: ...

    def watched_labels(self) -> list[str]:
        """Return the node labels whose change can change the graph."""
        named = self.accelerator and self.accelerator.kubernetes_label
        keys = (*self.read_labels(), *self.node_selector, *([named.key] if named else []))
        return list(dict.fromkeys(keys))

    def watches(self, metadata: NodeMetadata) -> Watches:
        keys = self.watched_labels()

        def view(node: Object) -> Hashable:
            if is_leaving(node) or (self.require_ready and not is_ready(node)):
                return None
            return machine_view(node, metadata), label_view(node, keys)

        if not self.input:
            yield ClusterWatch(self.cluster, view, self.node_selector)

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


class Row(NamedTuple):
    instance: Instance
    place: Place
    created: str
    problem: str  # what is wrong with the label that it lacks


P = TypeVar("P", bound=LabelParams)


class LabelProvider(ListingProvider[P]):
    api = "Kubernetes"
    save_with = COMMAND
    # If true, a label value is used as the switch's id, unless another switch has the same value.
    bare_ids: ClassVar[bool] = False

    @abstractmethod
    def place(self, labels: Mapping[str, str]) -> Place:
        """Return the place that a node's labels give.

        In `labels`, a placeholder has been replaced by "", and an empty label is absent.
        """

    def is_placeholder(self, value: str) -> bool:
        return value in self.placeholders

    def paths(self, rows: list[Row]) -> Mapping[Tiers, Tiers]:
        """Return the switch ids that each tuple of label values stands for."""
        return _with_lower_gaps(self._paths(rows))

    def read_pages(self, text: Text) -> Iterator[Page]:
        nodes, more = saved_nodes(text)
        rows = self._rows(n for n in nodes if has_labels(labels_of(n), self.params.node_selector))
        if not rows:
            raise text.fault("nodeSelector or requireReady leaves none of its nodes")
        findings = self._check(rows, Scope(), text.fault)
        if findings and not any(any(row.place.tiers) or row.place.domain for row in rows):
            raise text.fault(f"no node has a place: {_in_words(findings)}")
        yield self._page(rows, findings)._replace(more=more)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        cluster = connect(self.params.cluster, self.context)
        pages = cluster.pages(NODES, selector=selector_text(self.params.node_selector))
        rows = self._rows(item for page in pages for item in page)
        yield self._page(rows, self._check(rows, scope, Permanent))

    def _rows(self, items: Iterable[Object]) -> list[Row]:
        rows, keys = [], self.params.read_labels()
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
            given = labels_of(item)
            labels = {
                key: "" if self.is_placeholder(given[key]) else given[key]
                for key in keys
                if given.get(key)
            }
            place = self.place(labels)
            problem = "holds a placeholder" if place.lacks in labels else "is missing"
            rows.append(Row(instance, place, metadata.get("creationTimestamp") or "", problem))
        return rows

    def _page(self, rows: list[Row], findings: list[Finding]) -> Page:
        paths = self.paths(rows)
        id_of = {row.instance.names[0]: row.instance.id for row in rows}
        uses = Counter(id_of.values())
        instances = [
            instance._replace(
                id=instance.id if uses[instance.id] == 1 else instance.names[0],
                path=paths[place.tiers],
                domain=place.domain,
            )
            for instance, place, *_ in rows
        ]
        if clones := [name for name, id_ in id_of.items() if uses[id_] > 1]:
            problem = "these nodes share an instance id, so each is identified by its name instead"
            advice = "Each keeps the place that its own labels give, so jobs are not affected"
            findings = [*findings, Finding.about("duplicate", problem, clones, advice)]
        return Page(instances, findings)

    def _check(self, rows: list[Row], scope: Scope, fault: Fault) -> list[Finding]:
        asked = {name for pair in scope.node_names.items() for name in pair}
        lacking = defaultdict(set)
        for instance, place, _, problem in rows:
            if place.lacks and not (asked and asked.isdisjoint((instance.id, *instance.names))):
                lacking[f"label {place.lacks} {problem}"].add(instance.names[0])
        advice = (
            "Jobs cannot be placed by that label on these nodes. If they need it, check whatever "
            "sets it; otherwise leave them out with the source's `nodeSelector`"
        )
        findings = [
            Finding.about("unlabelled", problem, nodes, advice)
            for problem, nodes in sorted(lacking.items())
        ]
        if findings and self.params.on_missing_label == "fail":
            raise fault(_in_words(findings))
        return findings

    def _paths(self, rows: list[Row]) -> dict[Tiers, Tiers]:
        """Map each tuple of label values to switch ids.

        A switch is identified by its own value together with the values above it.
        """
        oldest: dict[Tiers, str] = {}
        for _, place, created, _ in rows:
            oldest[place.tiers] = min(oldest.get(place.tiers, created), created)
        # If switches share a value, the one with the oldest node gets it as its id, so that a new
        # node renames nothing.
        first_with_value: dict[str, Tiers] = {}
        paths = {}
        for tiers in sorted(oldest, key=lambda tiers: (oldest[tiers], tiers)):
            switches = [tiers[tier:] for tier in range(len(tiers))]
            if self.bare_ids:
                for switch in reversed(switches):
                    first_with_value.setdefault(switch[0], switch)
            paths[tiers] = tuple(
                switch[0]
                if not switch[0] or first_with_value.get(switch[0]) == switch
                else qualified(switch)
                for switch in switches
            )
        return paths


def _with_lower_gaps(paths: Mapping[Tiers, Tiers]) -> dict[Tiers, Tiers]:
    """Give a path a gap for each tier that other nodes have below its closest switch.

    Without the gap, all nodes of a zone that lack the rack's label would seem to share a rack.
    """
    tiers_below: dict[Tiers, int] = defaultdict(int)
    for tiers in paths:
        for tier in range(1, len(tiers)):
            tiers_below[tiers[tier:]] = max(tiers_below[tiers[tier:]], tier)
    return {tiers: ("",) * tiers_below[tiers] + path for tiers, path in paths.items()}


def _in_words(findings: list[Finding]) -> str:
    return "; ".join(finding.without_advice.replace(": ", " on ", 1) for finding in findings)


def qualified(switch: Tiers) -> str:
    """Return a switch's id, with a hash of its ancestors if it has any.

    The form is Topograph's, so that migrating changes no label or switch name.
    """
    value, *ancestors = switch
    if not ancestors:
        return value
    digest = sha256("/".join(switch).encode(errors="surrogatepass")).hexdigest()
    return f"{value[:30].rstrip('-_.')}-{digest[:32]}"
