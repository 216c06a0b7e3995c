"""The provider interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.join import Node, join
from fabricmap.graph.merge import Part
from fabricmap.graph.reach import KnownFabric
from fabricmap.inputs.params import Need, Params
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_TIERS
from fabricmap.plugin.accelerator.params import AcceleratorParams


class ProviderParams(Params):
    input: Annotated[str | None, Need.READ] = Field(
        None, description="Read this saved output of the vendor's tool, and ask nobody."
    )
    trim_tiers: int = Field(
        0, ge=0, le=MAX_TIERS, description="Drop this many top tiers; a node keeps its leaf."
    )
    depth: int | None = Field(
        None,
        ge=1,
        le=MAX_TIERS,
        description="The number of switch tiers that every node should have, after `trimTiers`. "
        "A shorter path is padded below its leaf, so that a switch has the same tier for every "
        "instance type.",
    )
    accelerator: AcceleratorParams | None = Field(
        None, description="Take accelerator domains from here, in place of the provider's own."
    )
    ignore_values: list[str] = Field(
        [],
        description="Your own placeholders: values that name no switch or domain where a cloud or "
        "a node label gives them. `null`, `none`, `n/a`, `unknown` and `no-imds-data` never do.",
    )

    @property
    def reads_a_file(self) -> bool:
        return self.input is not None

    def reads_back(self, destination: str) -> bool:
        """Whether the source would only find again what a target writes there."""
        return False


class Credentials(Params):
    """Type each secret field as `SecretStr`. The others name the identity, and may be stored."""


@dataclass(frozen=True)
class Scope:
    """What one discovery is asked for."""

    nodes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # region -> id -> node
    page_size: int | None = None  # positive; clamp it to the API's own limit
    known: KnownFabric = field(default_factory=KnownFabric)  # empty unless the source is cabled
    parts: Sequence[Part] = ()  # the graphs that a merge is made of

    @property
    def node_names(self) -> dict[str, str]:
        """Instance id -> node name, over all regions."""
        return {id_: name for names in self.nodes.values() for id_, name in names.items()}


P = TypeVar("P", bound=ProviderParams)


class Provider(ABC, Generic[P]):
    """Its module must import with no SDK installed. The pipeline does the rest:

    it reads `input`, narrows to a request's nodes, trims and pads tiers, and adds domains.
    """

    Params: ClassVar[type[ProviderParams]] = ProviderParams
    Credentials: ClassVar[type[Credentials] | None] = None  # None: any are ignored
    cabled: ClassVar[bool] = False  # folded from cables: hosts reboot, but do not move

    def __init__(self, params: P, context: Context, credentials: Any = None) -> None:
        self.params = params
        self.context = context
        self.credentials = credentials  # an instance of `Credentials`, if any were given

    @abstractmethod
    def discover(self, scope: Scope) -> Graph:
        """Everything in scope, or an error: a failed page is a failed discovery.

        A running instance without topology is listed with an empty path.
        """

    def parse(self, text: Text) -> Graph:
        """The graph in saved output of the vendor's own tool."""
        raise BadInput("this provider reads no saved input")

    def narrow(self, graph: Graph, scope: Scope) -> Graph:
        """Keeps a request's nodes. One that the source lacks stays, without a place."""
        nodes = [Node(name, id_, (id_,)) for id_, name in scope.node_names.items()]
        matched = join(graph, nodes).matched
        kept = {instance.id: (name, instance) for name, instance in matched.items()}
        absent = [node for node in nodes if node.name not in matched]
        for node in absent:
            kept.setdefault(node.instance_id, (node.name, Instance(node.instance_id)))
        findings: Iterable[Finding] = graph.findings
        if absent:
            names = (node.name for node in absent)
            findings = [*findings, Finding.about("unknown", "the source does not know", names)]
        return replace(
            graph,
            instances=tuple(instance for _, (_, instance) in sorted(kept.items())),
            findings=tuple(findings),
            requested={id_: name for id_, (name, _) in kept.items()},
        )
