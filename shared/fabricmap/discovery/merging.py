"""Reads the stored graphs of a merge's sources. A merge asks no provider itself."""

from typing import NamedTuple

from fabricmap.config import Source
from fabricmap.errors import Permanent
from fabricmap.graph import Graph
from fabricmap.graph.merge import Part
from fabricmap.records.origins import trusted_head
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Failure, Head, SavedScan


class Inputs(NamedTuple):
    parts: list[Part]  # empty until every source has a graph
    observed: dict[str, float]  # when each source was observed; 0 if it has no graph
    failure: Failure | None  # the worst failure of a source, whose last graph still counts
    absent_hosts: list[str]
    saved_scan: SavedScan | None  # the oldest that any source read


def read_inputs(runtime: Runtime, source: Source) -> Inputs:
    heads = {
        name: trusted_head(runtime, name, runtime.records.head(name)) for name in source.inputs
    }
    failures = [
        head.failure.model_copy(update={"message": f"source {name}: {head.failure.message}"})
        for name, head in heads.items()
        if head.failure
    ]
    scans = [head.saved_scan for head in heads.values() if head.saved_scan]
    complete = heads if all(head.current for head in heads.values()) else {}
    return Inputs(
        [part_of(name, head, stored_graph(runtime, name, head)) for name, head in complete.items()],
        {name: head.observed_at if head.current else 0 for name, head in heads.items()},
        max(failures, key=lambda failure: (failure.lasting, failure.at), default=None),
        sorted({host for head in heads.values() for host in head.absent_hosts}),
        min(scans, key=lambda scan: scan.written_at, default=None),
    )


def stored_graph(runtime: Runtime, name: str, head: Head) -> Graph:
    graph = runtime.records.current_graph(name, head)
    if graph is None:
        raise Permanent(f"source {name} runs elsewhere, and has stored no graph yet")
    return graph


def part_of(name: str, head: Head, graph: Graph) -> Part:
    return Part(name, graph, {*head.missing_since, *head.blank_since})
