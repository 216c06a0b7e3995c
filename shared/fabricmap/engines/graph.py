"""The `graph` engine: every instance as JSON, returned or written to a file."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from fabricmap.plugin import (
    Change,
    Engine,
    EngineParams,
    Graph,
    Grouping,
    Instance,
    Need,
    Output,
    Permanent,
    Plan,
    State,
    file_destination,
)

_DOMAIN = "accelerator.topograph.run/domain"
_SUBDOMAIN = "accelerator.topograph.run/sub-domain"
_START = b'{"instances":'


class GraphParams(EngineParams):
    topology_config_path: Annotated[str | None, Need.WRITE] = Field(
        None, description="Write the JSON to this file, in place of returning it."
    )

    def destination(self) -> str | None:
        path = self.topology_config_path
        return file_destination(path) if path else None


@dataclass(frozen=True, kw_only=True)
class GraphState(State):
    content: bytes | None = None

    @cached_property
    def written(self) -> Mapping[str, Mapping[str, Any]]:
        """Return the file's records of the instances that have a path, by id."""
        try:
            records = json.loads(self.content or b"")["instances"]
            return {record["id"]: record for record in records if record["network_layers"]}
        except (ValueError, LookupError, TypeError):  # not fabricmap's file, or damaged
            return {}


@dataclass(frozen=True, kw_only=True)
class GraphOutput(Output):
    listed: Mapping[str, Instance]  # by node name


@dataclass(frozen=True, kw_only=True)
class GraphPlan(Plan):
    content: bytes | None = None  # None removes the file


class GraphEngine(Engine[GraphParams, GraphState, GraphOutput, GraphPlan]):
    Params = GraphParams
    State = GraphState

    @property
    def _path(self) -> Path:
        return Path(self.params.topology_config_path or "")

    def observe(self, owned: Mapping[str, Any]) -> GraphState:
        if not self.params.topology_config_path:
            return GraphState()
        try:
            return GraphState(content=self._path.read_bytes())
        except FileNotFoundError:
            return GraphState()
        except OSError as error:
            raise Permanent(f"cannot read {self._path}: {error.strerror}") from error

    def render(self, graph: Graph, state: GraphState) -> GraphOutput:
        chosen = graph.by_id if graph.requested is None else graph.requested
        instances = [instance for instance in graph.instances if instance.id in chosen]
        listed = {graph.node_name(instance): instance for instance in instances}
        held = {listed[name].id for name in state.held}
        records: Iterable[Mapping[str, Any]]
        records = (state.written[e.id] if e.id in held else _describe(e) for e in instances)
        # Keep the instances that a partial listing lacks, since they may be on later pages.
        if graph.is_partial and graph.requested is None:
            unlisted = (instance for id_, instance in state.written.items() if id_ not in chosen)
            records = sorted([*records, *unlisted], key=lambda record: str(record["id"]))
        return GraphOutput(
            text=_text(iter(records)),
            placed={
                name: instance
                for name, instance in listed.items()
                if (instance.path or instance.domain) and instance.id not in held
            },
            listed=listed,
        )

    def plan(self, output: GraphOutput, state: GraphState) -> GraphPlan:
        content = output.text.encode()
        if content == state.content:
            return GraphPlan()
        foreign = self._path.is_symlink() or not (state.content or _START).startswith(_START)
        # Give each instance a group of its own, so that the guard holds only lost paths. Merged
        # groups do no harm, because no scheduler reads this file.
        grouping = Grouping(
            {
                name: name
                for name, instance in output.listed.items()
                if instance.id in state.written
            },
            {name: name if instance.path else "" for name, instance in output.listed.items()},
        )
        return GraphPlan(
            groupings={"": grouping},
            changes=(Change("change" if state.content else "add", "file", str(self._path)),),
            content=content,
            hold=f"{self._path} is a link or holds something else, so fabricmap does not "
            "overwrite it; move it away"
            if foreign
            else "",
        )

    def withdraw(self, state: GraphState) -> GraphPlan:
        ours = (state.content or b"").startswith(_START)
        return GraphPlan(changes=(Change("remove", "file", str(self._path)),) if ours else ())

    def apply(self, plan: GraphPlan) -> None:
        self.context.deadline.before_write()
        draft = self._path.with_name(f".{self._path.name}.draft")
        try:
            if plan.content is None:
                self._path.unlink(missing_ok=True)
                return
            with draft.open("wb") as stream:
                stream.write(plan.content)
                stream.flush()
                os.fsync(stream.fileno())
            if self._path.exists():
                shutil.copymode(self._path, draft)
            draft.replace(self._path)
        except OSError as error:
            raise Permanent(f"cannot write {self._path}: {error.strerror}") from error


def _describe(instance: Instance) -> dict[str, object]:
    labels = {_DOMAIN: instance.domain} if instance.domain else {}
    if instance.subdomain:
        labels[_SUBDOMAIN] = instance.subdomain
    if instance.labels:
        labels = dict(sorted((dict(instance.labels) | labels).items()))
    return {"id": instance.id, "network_layers": instance.path or None, "labels": labels}


def _text(records: Iterator[Mapping[str, Any]]) -> str:
    """Serialize the records in batches, so that they are never all in memory as dictionaries."""
    parts = iter(lambda: list(islice(records, 2000)), [])
    texts = (json.dumps(part, separators=(",", ":"), check_circular=False) for part in parts)
    return f'{{"instances":[{",".join(text[1:-1] for text in texts)}]}}'
