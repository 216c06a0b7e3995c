"""A cabling plan as a source: a sheet, a workbook, a `topology.dot`, or a `.topo` file."""

import re
from typing import Self

from pydantic import model_validator

from fabricmap.plugin import BadInput, Graph, Text
from fabricmap.plugin.cables import MAX_CABLES, CabledParams, CabledProvider, Wiring
from fabricmap.providers.cables.plan import CablePlan
from fabricmap.providers.cables.sheet import read_sheet
from fabricmap.providers.cables.topo import is_topo, read_topo

# Matches a graph's first line or a cable, so that a file with a mistyped first line is still read
# as DOT, and gets that parser's error.
_LIKE_DOT = re.compile(
    r'^[ \t]*+(?:(?:strict[ \t]++)?(?:di)?graph\b[ \t]*+(?:"[^"\n]*+"|\w*+)\s*+\{'
    r'|"?[\w.-]++"?:"?[\w./-]++"?[ \t]*+--[ \t"])',
    re.MULTILINE | re.IGNORECASE,
)


class CablesParams(CabledParams):
    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not self.input:
            raise ValueError("give `input`: a sheet as .xlsx or CSV, a topology.dot or a .topo")
        return self


class CablesProvider(CabledProvider[CablesParams]):
    """Reads a cabling plan: a sheet as .xlsx or CSV, a `topology.dot`, or a `.topo` file."""

    Params = CablesParams
    input_is_kept = True
    absence = "the cabling plan has no cable to it"

    def parse_file(self, path: str) -> Graph:
        if not _is_workbook(path):
            return super().parse_file(path)
        return self.fold(self.cables_in_file(path), lambda problem: BadInput(f"{path}: {problem}"))

    def cables_in_file(self, path: str) -> Wiring:
        if not _is_workbook(path):
            return super().cables_in_file(path)
        from fabricmap.providers.cables.workbook import read_workbook  # openpyxl is slow to import

        plan = CablePlan(path)
        read_workbook(path, plan)
        return plan.wiring(has_pattern=bool(self.params.switches))

    def parse_cables(self, text: Text) -> Wiring:
        if not text.content.strip():
            raise text.fault("is empty")
        if text.content.count("\n") > MAX_CABLES:
            raise text.fault(f"has more than the limit of {MAX_CABLES:,} lines")
        plan = CablePlan(text.origin)
        if _LIKE_DOT.search(text.content):
            from fabricmap.providers.cables.dot import read_dot  # lark is slow to import

            read_dot(text, plan)
        elif is_topo(text):
            read_topo(text, plan)
        else:
            read_sheet(text, plan)
        return plan.wiring(has_pattern=bool(self.params.switches))


def _is_workbook(path: str) -> bool:
    return path.lower().endswith((".xlsx", ".xlsm"))
