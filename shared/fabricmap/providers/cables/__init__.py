"""A cabling plan as a source: a sheet, a `topology.dot`, or a `.topo` file."""

from typing import Self

from pydantic import model_validator

from fabricmap.plugin import Text
from fabricmap.plugin.cables import MAX_CABLES, CabledParams, CabledProvider, Wiring
from fabricmap.providers.cables.drawings import is_dot, is_topo, read_dot, read_topo
from fabricmap.providers.cables.sheet import read_sheet


class CablesParams(CabledParams):
    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not self.input:
            raise ValueError("give `input`: a sheet saved as CSV, a topology.dot or a .topo file")
        return self


class CablesProvider(CabledProvider[CablesParams]):
    """Reads a cabling plan: a sheet saved as CSV, a `topology.dot`, or a `.topo` file."""

    Params = CablesParams
    input_is_kept = True
    absence = "the cabling plan has no cable to it"

    def parse_cables(self, text: Text) -> Wiring:
        if text.content.count("\n") > MAX_CABLES:
            raise text.fault(f"has more than the limit of {MAX_CABLES:,} lines")
        read = read_dot if is_dot(text) else read_topo if is_topo(text) else read_sheet
        return read(text)
