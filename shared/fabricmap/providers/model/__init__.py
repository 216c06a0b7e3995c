"""The `test` provider and the `*-sim` names: a cluster described in a model file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fabricmap.errors import BadInput
from fabricmap.graph import Graph
from fabricmap.inputs.params import Need, Needs
from fabricmap.inputs.text import Text, read_text
from fabricmap.providers.base import Provider, ProviderParams, Scope
from fabricmap.providers.model.parser import parse_model

_BUILT_IN = {path.stem: path for path in (Path(__file__).parent / "examples").glob("*.yaml")}

Status = Annotated[int, Field(ge=200, le=599)]


class ModelParams(ProviderParams):
    model_file_name: str = Field(
        "small-tree", description=f"A model file, or one built in: {', '.join(sorted(_BUILT_IN))}."
    )
    generate_response_code: Status = Field(202, description="Fakes the answer to a request.")
    topology_response_code: Status = Field(200, description="Fakes its result; 202 never ends.")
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
    """Treats a request's `nodes` as a cloud does."""

    Params = ModelParams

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


class ModelProvider(SimulationProvider):
    def narrow(self, graph: Graph, scope: Scope) -> Graph:
        """As in Topograph, `nodes` renames nothing here, and Slurm gets the whole model."""
        ids = scope.node_names
        names = set(ids.values())
        chosen = (each for each in graph.instances if each.id in ids or each.names[0] in names)
        return replace(graph, requested={each.id: each.names[0] for each in chosen})
