"""The base class of every provider, with its parameters and the scope of a discovery."""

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
from fabricmap.inputs.text import Text, read_text
from fabricmap.limits import MAX_TIERS
from fabricmap.plugin.accelerator.params import AcceleratorParams


class ProviderParams(Params):
    input: Annotated[str | None, Need.READ] = Field(
        None, description="Read this saved output of the vendor's tool, and contact no live system."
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
        description="Further placeholders to ignore where a cloud or a node label gives "
        "them as a switch or a domain. `null`, `none`, `n/a`, `unknown` and "
        "`no-imds-data` are always ignored.",
    )

    @property
    def reads_a_file(self) -> bool:
        """Return whether the source reads a file in place of a live system."""
        return self.input is not None

    def reads_back(self, destination: str) -> bool:
        """Return whether the source reads what a target with this destination writes."""
        return False


class Credentials(Params):
    """The base of a provider's credentials.

    Give each secret field the type `SecretStr`. The other fields name the identity, and may be
    written to the store.
    """


@dataclass(frozen=True)
class Scope:
    """What one discovery is asked to find.

    Attributes:
        nodes: The nodes that a request names, as region -> instance id -> node name. If it is
            empty, the provider finds everything.
        page_size: A positive number of records to ask for at once. Clamp it to the API's own limit.
        known: What earlier discoveries saw of the fabric. It is empty unless the source reads
            cables.
        parts: The graphs to combine, if the source is a merge.
    """

    nodes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    page_size: int | None = None
    known: KnownFabric = field(default_factory=KnownFabric)
    parts: Sequence[Part] = ()

    @property
    def node_names(self) -> dict[str, str]:
        """Return the node name of each requested instance id, over all regions."""
        return {id_: name for names in self.nodes.values() for id_, name in names.items()}


P = TypeVar("P", bound=ProviderParams)


class Provider(ABC, Generic[P]):
    """The base class of a provider, which turns one kind of source into the canonical graph.

    The provider's module must import with no SDK installed. fabricmap reads the file named by
    `input`, narrows the graph to a request's nodes, trims and pads its tiers, and adds the domains
    from `accelerator`.

    Attributes:
        Params: The model of the provider's parameters.
        Credentials: The model of its credentials. If it is None, any that are given are ignored.
        cabled: Whether the graph is built from cables. A host that vanishes from such a source is
            probably rebooting, and has not moved.
        input_is_kept: Whether `input` is a file that people keep up to date, such as a plan, and
            so has no age. Otherwise it is a saved scan, which is as old as its file.
    """

    Params: ClassVar[type[ProviderParams]] = ProviderParams
    Credentials: ClassVar[type[Credentials] | None] = None
    cabled: ClassVar[bool] = False
    input_is_kept: ClassVar[bool] = False

    def __init__(self, params: P, context: Context, credentials: Any = None) -> None:
        self.params = params
        self.context = context
        self.credentials = credentials  # An instance of `Credentials`, or None if none were given.

    @abstractmethod
    def discover(self, scope: Scope) -> Graph:
        """Return everything in scope, or raise an error.

        One failed page must fail the discovery, because part of a list looks like nodes that have
        left. List a running instance that has no topology with an empty path.
        """

    def parse(self, text: Text) -> Graph:
        """Return the graph in saved output of the vendor's own tool."""
        raise BadInput("this provider reads no saved input")

    def parse_file(self, path: str) -> Graph:
        """Return the graph in the file named by `input`. Override this for a binary format."""
        return self.parse(read_text(path))

    def narrow(self, graph: Graph, scope: Scope) -> Graph:
        """Keep only the nodes that a request names. One that the source lacks gets no place."""
        nodes = [Node(name, id_, (id_,)) for id_, name in scope.node_names.items()]
        matched = join(graph, nodes).matched
        kept = {instance.id: (name, instance) for name, instance in matched.items()}
        absent = [node for node in nodes if node.name not in matched]
        for node in absent:
            kept.setdefault(node.instance_id, (node.name, Instance(node.instance_id)))
        findings: Iterable[Finding] = graph.findings
        if absent:
            names = (node.name for node in absent)
            problem = "the source does not know these nodes"
            advice = (
                "They get no place, so jobs are not placed on them by topology. Check their ids "
                "and names in `nodes`"
            )
            findings = [*findings, Finding.about("unknown", problem, names, advice)]
        return replace(
            graph,
            instances=tuple(instance for _, (_, instance) in sorted(kept.items())),
            findings=tuple(findings),
            requested={id_: name for id_, (name, _) in kept.items()},
        )
