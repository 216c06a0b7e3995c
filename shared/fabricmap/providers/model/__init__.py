"""The `test` provider and the `*-sim` names: a cluster described in a model file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from fabricmap.plugin import (
    MAX_INPUT_BYTES,
    MAX_NODES,
    MAX_TIERS,
    BadInput,
    Graph,
    Instance,
    Need,
    Needs,
    Params,
    Permanent,
    Provider,
    ProviderParams,
    Scope,
    Text,
    fault_at,
    parse_yaml,
    read_text,
    unknown,
)
from fabricmap.plugin.hosts import expand

REGION = "topology.kubernetes.io/region"
DOMAIN = "accelerator.topology.test/domain"
SUBDOMAIN = "accelerator.topology.test/sub-domain"
_LABEL_BYTES = 64  # what a label costs in memory beside its text


class _Switch(Params):
    switches: list[str] = Field(default_factory=list)
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Block(Params):
    nodes: list[str] = Field(min_length=1)
    switch: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Model(Params):
    switches: dict[str, _Switch] = Field(default_factory=dict)
    blocks: list[_Block] = Field(min_length=1)


class _Inherited(NamedTuple):
    path: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ((REGION, "none"),)
    domain: str = ""
    subdomain: str = ""

    def below(self, path: tuple[str, ...], entry: _Switch | _Block | None) -> "_Inherited":
        if entry is None:
            return _Inherited(path, self.labels, self.domain, self.subdomain)
        labels = self.labels  # shared, where nothing is added
        if entry.labels:
            labels = tuple(sorted((dict(labels) | entry.labels).items()))
        domain = entry.annotations.get(DOMAIN, self.domain).strip()
        return _Inherited(path, labels, domain, entry.annotations.get(SUBDOMAIN, self.subdomain))


class _Budget:
    """Limits a model's size in memory, counting inherited values once for each node or switch."""

    def __init__(self, text: Text) -> None:
        self._text, self._left = text, MAX_INPUT_BYTES

    def spend(self, inherited: _Inherited, times: int, place: list[str | int]) -> None:
        path, labels, domain, subdomain = inherited
        size = sum(map(len, (*path, domain, subdomain)))
        self._left -= times * (size + sum(_LABEL_BYTES + len(k) + len(v) for k, v in labels))
        if self._left < 0:
            problem = (
                "with its switch names and labels repeated for each node, the model is over "
                f"the limit of {MAX_INPUT_BYTES // 2**20} MB"
            )
            raise fault_at(place, problem, self._text)


def parse_model(text: Text) -> Graph:
    document = parse_yaml(text, as_typed=True)
    if document is None:
        raise text.fault("is empty")
    model = _Model.parse(document, text=text)
    budget = _Budget(text)
    switches = _place_switches(model, text, budget)
    instances: dict[str, Instance] = {}
    for index, block in enumerate(model.blocks):
        if block.switch and block.switch not in switches:
            problem = unknown("switch", block.switch, switches)
            raise fault_at(["blocks", index, "switch"], problem, text)
        above = switches[block.switch] if block.switch else _Inherited()
        path, labels, domain, subdomain = inherited = above.below(above.path, block)
        region, subdomain = dict(labels)[REGION], subdomain.strip() if domain else ""
        place: list[str | int] = ["blocks", index, "nodes"]
        names = _names(block, MAX_NODES - len(instances), place, text)
        budget.spend(inherited, max(1, len(names)), place)
        for name in names:
            if name in instances:
                raise fault_at(place, f"node {name!r} is listed twice", text)
            fields = (f"i-{name}", region, path, domain, subdomain, (name,), (), labels)
            instances[name] = Instance._make(fields)
    return Graph.of(instances.values())


def _names(block: _Block, room: int, place: list[str | int], text: Text) -> list[str]:
    try:
        if not all(map(str.isprintable, block.nodes)):
            raise BadInput("a node name holds a line break or another control character")
        names: list[str] = []
        for hostlist in block.nodes:
            names += expand(hostlist, room - len(names))
        return names
    except BadInput as error:
        raise fault_at(place, str(error), text) from None


def _place_switches(model: _Model, text: Text, budget: _Budget) -> dict[str, _Inherited]:
    parents: dict[str, str] = {}
    for name, switch in model.switches.items():
        for child in switch.switches:
            if parents.setdefault(child, name) != name:
                problem = f"switch {child!r} is also a child of {parents[child]!r}"
                raise fault_at(["switches", name, "switches"], problem, text)
    placed: dict[str, _Inherited] = {}
    waiting = [(name, _Inherited()) for name in model.switches if name not in parents]
    for name, above in waiting:
        if not name or len(above.path) >= MAX_TIERS:
            problem = f"is past the limit of {MAX_TIERS} tiers" if name else "an id is empty"
            raise fault_at(["switches", name], problem, text)
        entry = model.switches.get(name)
        placed[name] = above.below((name, *above.path), entry)
        budget.spend(placed[name], 1, ["switches", name])
        if entry:
            waiting += [(child, placed[name]) for child in dict.fromkeys(entry.switches)]
    if looped := sorted(model.switches.keys() - placed.keys()):
        raise fault_at(["switches", looped[0]], "is in or below a cycle of switches", text)
    return placed


_BUILT_IN = {path.stem: path for path in (Path(__file__).parent / "examples").glob("*.yaml")}

Status = Annotated[int, Field(ge=200, le=599)]


class ModelParams(ProviderParams):
    model_file_name: str = Field(
        "small-tree", description=f"A model file, or one built in: {', '.join(sorted(_BUILT_IN))}."
    )
    generate_response_code: Status = Field(202, description="Fakes the answer to a request.")
    topology_response_code: Status = Field(
        200,
        description="Fakes the status of a request's result. With 202 the request never finishes.",
    )
    error_message: str = Field("", description="The body of a faked answer.")
    testcase_name: str = Field("", description="Not used.")
    description: str = Field("", description="Not used.")

    @property
    def reads_a_file(self) -> bool:
        return True

    @property
    def built_in(self) -> Path | None:
        found = _BUILT_IN.get(self.model_file_name.removesuffix(".yaml"))
        return found if found and not Path(self.model_file_name).is_file() else None

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.built_in:
            yield Need.READ, self.model_file_name


class SimulationProvider(Provider[ModelParams]):
    """Reads a model file, and narrows it to a request's `nodes` as a cloud provider does."""

    Params = ModelParams
    input_is_kept = True

    def discover(self, scope: Scope) -> Graph:
        name = self.params.model_file_name
        try:
            text = read_text(str(self.params.built_in or name))
        except BadInput as error:
            hint = "" if "/" in name else f". Built in: {', '.join(sorted(_BUILT_IN))}"
            raise BadInput(f"{error}{hint}") from None
        return self.parse(text)

    def parse(self, text: Text) -> Graph:
        return parse_model(text)


class FirebirdSimulationParams(ModelParams):
    api_error: int = Field(
        0, ge=0, alias="api_error", description="Any number but 0 makes the discovery fail."
    )


class FirebirdSimulationProvider(SimulationProvider):
    """Leaves out the model's accelerator domains, because Firebird's API has none."""

    Params = FirebirdSimulationParams
    params: FirebirdSimulationParams

    def parse(self, text: Text) -> Graph:
        if self.params.api_error:
            raise Permanent(
                f"the simulated API fails, because api_error is {self.params.api_error}"
            )
        graph = super().parse(text)
        instances = (instance._replace(domain="", subdomain="") for instance in graph.instances)
        return replace(graph, instances=tuple(instances))


class ModelProvider(SimulationProvider):
    def narrow(self, graph: Graph, scope: Scope) -> Graph:
        """Mark a request's nodes, but keep the whole model.

        As in Topograph, `nodes` renames nothing here, and Slurm gets every node.
        """
        ids = scope.node_names
        names = set(ids.values())
        chosen = (
            instance
            for instance in graph.instances
            if instance.id in ids or instance.names[0] in names
        )
        return replace(graph, requested={instance.id: instance.names[0] for instance in chosen})
