"""What the GPU clouds share: a paged list of instance records, asked for or saved to a file."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SecretStr,
    StringConstraints,
    ValidationError,
)

from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.params import fault_at
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NAME_LENGTH, MAX_NODES, MAX_TIERS
from fabricmap.providers.base import Scope

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_LENGTH)]
Id = Annotated[Name, StringConstraints(min_length=1)]
UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
Fault = Callable[[str], FabricmapError]


def _trimmed(secret: SecretStr) -> SecretStr:
    if not (value := secret.get_secret_value().strip()):
        raise ValueError("is empty")
    return SecretStr(value)


Secret = Annotated[SecretStr, AfterValidator(_trimmed)]


def unexpected(api: str) -> Fault:
    return lambda problem: Permanent(f"{api}: unexpected answer: {problem}")


class Record(BaseModel):
    """Part of a vendor's answer. Keys that we do not read are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def read(cls, data: Any, fault: Fault) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            problem = "should be an object" if first["type"] == "model_type" else first["msg"]
            raise fault(str(fault_at(first["loc"], problem))) from None

    @classmethod
    def answered(cls, api: str, data: Any) -> Self:
        return cls.read(data, unexpected(api))


class Page(Record):
    """One answer. A subclass has the records under the key that `listed_under` names."""

    listed_under: ClassVar[str]

    @abstractmethod
    def instances(self, region: str = "") -> Iterator[Instance]: ...

    def next_token(self) -> str:
        return ""

    @classmethod
    def saved(cls, text: Text, command: str, id_pattern: str) -> Graph:
        """Reads one page, a list of pages, or a list of records."""
        data = parse_json(text)
        if not isinstance(data, list):
            data = [data]
        elif not any(isinstance(item, dict) and cls.listed_under in item for item in data):
            data = [{cls.listed_under: data}]
        pages = [
            cls.read(page, lambda problem: text.fault(f"not the output of {command}: {problem}"))
            for page in data
        ]
        if pages[-1].next_token():
            raise text.fault("ends with a page token, so later pages are missing; save them all")
        instances = [instance for page in pages for instance in page.instances()]
        if not instances:
            raise text.fault(f"lists no running instance; is it the output of {command}?")
        return assemble(instances, id_pattern, text.fault)


def leaf_first(switches: Iterable[str | None]) -> tuple[str, ...]:
    """Leaves out an empty tier, and one that only repeats the tier below."""
    return tuple(switch for switch, _ in groupby(filter(None, switches)))


def distinct(*values: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))


def regions_of(scope: Scope, configured: Sequence[str]) -> list[str]:
    """A request's regions. The configured ones serve a request that leaves any out."""
    regions = {region.strip() for region in scope.nodes} or {""}
    return sorted((regions | set(configured) if "" in regions else regions) - {""})


def live_graph(
    api: str, instances: Iterable[Instance], id_pattern: str, findings: Iterable[Finding] = ()
) -> Graph:
    # Pages are read at different moments, so the next discovery may find them in agreement.
    return assemble(instances, id_pattern, lambda why: Transient(f"{api}: {why}"), findings)


def assemble(
    instances: Iterable[Instance], id_pattern: str, fault: Fault, findings: Iterable[Finding] = ()
) -> Graph:
    """Merges a record that two pages repeat, and completes a path that lacks its top tiers."""
    by_id: dict[str, Instance] = {}
    for instance in instances:
        first = by_id.setdefault(instance.id, instance)
        if (first.path, first.domain) != (instance.path, instance.domain):
            raise fault(f"instance {instance.id!r} is listed twice, in different places")
        if len(by_id) > MAX_NODES:
            raise fault(f"lists more than the limit of {MAX_NODES:,} instances")
    above: dict[str, tuple[str, ...]] = {}
    whole: dict[tuple[str, ...], tuple[str, ...]] = {(): ()}
    paths = {instance.path for instance in by_id.values()} - {()}
    for path in paths:
        for tier, switch in enumerate(path[:MAX_TIERS]):
            above[switch] = max(above.get(switch, ()), path[tier + 1 :], key=len)
    whole.update((path, path + above.get(path[-1], ())) for path in paths)
    try:
        completed = (each._replace(path=whole[each.path]) for each in by_id.values())
        return Graph.of(completed, findings, id_pattern=id_pattern)
    except BadInput as error:
        raise fault(str(error)) from None
