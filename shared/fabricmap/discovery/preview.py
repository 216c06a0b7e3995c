"""Works out what a discovery would store, for `plan` and `doctor`. Writes nothing."""

from dataclasses import replace
from typing import NamedTuple

from fabricmap.discovery.cabling import Judgement
from fabricmap.discovery.discover import (
    SourceJob,
    ask_source,
    head_fields,
    merge_parts,
    new_version,
)
from fabricmap.discovery.merging import part_of, stored_graph
from fabricmap.graph import Graph
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head


class SourcePreview(NamedTuple):
    """A source's head and graph, as a publication would find them after a discovery."""

    head: Head
    graph: Graph


def stored_source(runtime: Runtime, name: str) -> SourcePreview:
    """Return the source's last stored graph, without asking the source."""
    head = runtime.records.head(name)
    return SourcePreview(head, stored_graph(runtime, name, head))


def preview_source(runtime: Runtime, name: str, force: bool = False) -> SourcePreview:
    """Ask the source for its graph. If this process cannot ask it, use the last stored graph."""
    config = runtime.config
    source = config.sources[name]
    if not runtime.runs_in_this_process(source):
        return stored_source(runtime, name)
    head = runtime.records.head(name)
    job = SourceJob(
        name, source, config.targets_of(name), lambda: runtime.inline.get(name), lambda _: force
    )
    began = runtime.clock()
    if source.inputs:
        parts = [part_of(part, *preview_source(runtime, part, force)) for part in source.inputs]
        found = merge_parts(runtime, job, head, parts, runtime.deadline(None))
    else:
        found = ask_source(runtime, job, head, runtime.deadline(None))
    graph = found.settled.graph
    if graph.cables:
        judgement = Judgement(runtime, name, source, head, graph, found.previous, began)
        graph = replace(graph, faults=tuple(judgement.ledger.faults))
    version = new_version(runtime, name, head, found, began)
    history = [*head.history, version] if version else head.history
    fields = head_fields(runtime, job, head, found, history, began)
    return SourcePreview(head.model_copy(update=fields | {"faults": list(graph.faults)}), graph)
