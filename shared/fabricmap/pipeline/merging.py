"""The discover step of a merge, which asks no provider: it reads its sources' heads."""

from typing import NamedTuple

from fabricmap.config import Source
from fabricmap.errors import Permanent
from fabricmap.graph.merge import Part
from fabricmap.pipeline import provenance
from fabricmap.pipeline.records import Failure, Head
from fabricmap.pipeline.runtime import Runtime


class Inputs(NamedTuple):
    parts: list[Part]  # none until every source has a graph
    observed: dict[str, float]  # 0 for a source that has no graph
    failure: Failure | None  # of a source, whose last graph still counts


def read_inputs(runtime: Runtime, source: Source) -> Inputs:
    heads = {name: head_of(runtime, name) for name in source.inputs}
    failures = [
        head.failure.model_copy(update={"message": f"source {name}: {head.failure.message}"})
        for name, head in heads.items()
        if head.failure
    ]
    is_whole = all(head.current for head in heads.values())
    return Inputs(
        [stored_part(runtime, name, head) for name, head in heads.items()] if is_whole else [],
        {name: head.observed_at if head.current else 0 for name, head in heads.items()},
        max(failures, key=lambda each: (each.lasting, each.at), default=None),
    )


def head_of(runtime: Runtime, name: str) -> Head:
    """Without its graphs if they were asked for with other settings, as before an edit."""
    config = runtime.config
    head = provenance.own_head(config, name, runtime.records.head(name))
    is_here = config.sources[name].run_on == runtime.site and not runtime.deployed
    if is_here and not provenance.is_own_discovery(config, name, head):
        return Head(failure=head.failure)
    return head


def stored_part(runtime: Runtime, name: str, head: Head) -> Part:
    graph = runtime.records.current_graph(name, head)
    if graph is None:
        raise Permanent(f"source {name} has stored no graph yet")
    return Part(name, graph, {*head.missing_since, *head.blank_since})
