"""Google Compute Engine: subblock, block and cluster, from each instance's physical host."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from fabricmap.plugin import (
    MAX_NAME_LENGTH,
    MAX_NODES,
    BadInput,
    Finding,
    Instance,
    Need,
    Needs,
    ProviderParams,
    Scope,
    Text,
    Transient,
    load_adapter,
    parse_json,
)
from fabricmap.plugin.listings import ListingProvider, Page, Placeholders, one_or_more, values_of

REGION = r"[a-z]+(-[a-z]+)+[0-9]+"
ZONE = rf"{REGION}-[a-z0-9]+"
ANY_VALUE = "*"

# Compute Engine's own rules for labels, which also keep them from changing a filter's meaning.
LabelKey = Annotated[str, Field(pattern=r"^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$")]
LabelValue = Annotated[str, Field(pattern=r"^(\*|[\p{Ll}\p{Lo}\p{N}_-]{0,63})$")]


class GcpParams(ProviderParams):
    project_id: str | None = Field(
        None,
        alias="project_id",
        pattern=r"^[a-z0-9][a-z0-9.:-]{0,99}$",
        description="The instances' project; by default that of the credentials.",
    )
    zones: list[Annotated[str, Field(pattern=f"^{ZONE}$")]] = Field(
        [],
        description="The zones to list. Without `zones` or `regions`, a request's zones are "
        "listed, or else all.",
    )
    regions: list[Annotated[str, Field(pattern=f"^{REGION}$")]] = Field(
        [], description="List every zone of these regions too."
    )
    labels: dict[LabelKey, Annotated[str | list[str], one_or_more(LabelValue)]] = Field(
        {},
        description="Keep only instances that have all these labels. A list means any of its "
        "values, and `*` any value.",
    )
    domain_machine_types: list[str] | None = Field(
        None,
        description="Patterns such as `a4x-*`. Only on these machine types is a subblock an "
        "accelerator domain; by default it is on all.",
    )

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.input:
            yield from ((Need.EXTRA, "gcp"), (Need.GCP, "compute.instances.list"))
            if self.regions or not self.zones:
                yield Need.GCP, "compute.zones.list"


COMMAND = "`gcloud compute instances list --format=json`"

Name = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True)


class _Placement(_Part):
    # The metadata server, and some of Google's examples, spell it the second way.
    subblock: Name | None = Field(None, validation_alias=AliasChoices("subblock", "subBlock"))
    block: Name | None = None
    cluster: Name | None = None


class _Interface(_Part):
    address: str | None = Field(None, alias="networkIP")
    ipv6_address: str | None = Field(None, alias="ipv6Address")


class _Record(_Part):
    name: Name = Field(min_length=1)
    id: Name | int | None = None
    hostname: Name | None = None
    zone: str | None = None
    status: str | None = None
    machine_type: str | None = Field(None, alias="machineType")
    labels: dict[str, str] | None = None
    interfaces: list[_Interface] | None = Field(None, alias="networkInterfaces")
    placement: _Placement | None = Field(
        None, validation_alias=AliasPath("resourceStatus", "physicalHostTopology")
    )


def saved_records(text: Text) -> tuple[list[Any], str]:
    """Return the saved records, and the key that shows later pages, or "".

    The text is the output of gcloud's `list` or `describe`, or one page of the API.
    """
    records, more = parse_json(text), ""
    if isinstance(records, dict):
        more = "nextPageToken" if records.get("nextPageToken") else ""
        records = [records] if "name" in records else records.get("items")
    if not isinstance(records, list):
        raise text.fault(f"is not the output of {COMMAND}")
    if len(records) > MAX_NODES:
        raise text.fault(f"{len(records):,} instances are over the limit of {MAX_NODES:,}")
    return records, more


def page_of(records: Iterable[Any], params: GcpParams, placeholders: Placeholders) -> Page:
    @cache
    def spans_hosts(machine_type: str) -> bool:
        patterns = params.domain_machine_types
        return patterns is None or any(
            fnmatchcase(machine_type, pattern.lower()) for pattern in patterns
        )

    instances = []
    for number, raw in enumerate(records, 1):
        record = _checked(raw, number)
        if _in_scope(record, params):
            instances.append(_instance(record, spans_hosts(last_part(record.machine_type))))
    findings = []
    blank = {path for path in {e.path for e in instances} if all(s in placeholders for s in path)}
    if unplaced := {instance.names[0] for instance in instances if instance.path in blank}:
        problem = "Compute Engine reports no topology for these instances"
        advice = (
            "Jobs are not placed on them by topology. If they need a place, check their machine "
            "type and placement policy"
        )
        findings.append(Finding.about("no-topology", problem, unplaced, advice))
    return Page(instances, findings)


def last_part(path: str | None) -> str:
    """Return the name of a zone or machine type, given as a URL, a path or a bare name."""
    return (path or "").strip().rpartition("/")[2].lower()


def _checked(raw: Any, number: int) -> _Record:
    try:
        return _Record.model_validate(raw)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f", {step}" for step in fault["loc"])
        problem = "should be an object" if fault["type"] == "model_type" else fault["msg"]
        raise BadInput(f"instance {number}{place}: {problem}") from None


def _in_scope(record: _Record, params: GcpParams) -> bool:
    """Return whether an instance is running, and matches the zones and the labels.

    A record without a status or a zone, as `--format=json(name,...)` saves it, passes that test.
    """
    zone, labels = last_part(record.zone), record.labels or {}
    listed = zone in params.zones or zone.rpartition("-")[0] in params.regions
    return (
        (record.status or "RUNNING").upper() == "RUNNING"
        and (listed or not zone or not (params.zones or params.regions))
        and all(
            key in labels and not {ANY_VALUE, labels[key]}.isdisjoint(values_of(given))
            for key, given in params.labels.items()
        )
    )


def _instance(record: _Record, spans_hosts: bool) -> Instance:
    place = record.placement or _Placement()
    addresses = (
        interface.address or interface.ipv6_address for interface in record.interfaces or ()
    )
    return Instance(
        id=str(record.id or record.name),
        region=last_part(record.zone),
        path=(place.subblock or "", place.block or "", place.cluster or ""),
        domain=place.subblock if place.subblock and spans_hosts else "",
        names=tuple(filter(None, (record.name, record.hostname))),
        # Only the first interface: GPU networks may repeat the ranges of other VPCs.
        addresses=tuple(filter(None, [next(addresses, None)])),
    )


class GcpProvider(ListingProvider[GcpParams]):
    """Reads Compute Engine's topology, with Application Default Credentials."""

    Params = GcpParams
    api = "Compute Engine"
    id_pattern = "[0-9]{1,20}"
    save_with = COMMAND

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        compute = load_adapter(f"{__name__}.compute", "gcp")
        records = compute.list_instances(self.params, scope, self.context.deadline)
        try:
            yield page_of(records, self.params, self.placeholders)
        except BadInput as error:
            raise Transient(f"Compute Engine's answer is unusable: {error}") from None

    def read_pages(self, text: Text) -> Iterator[Page]:
        records, more = saved_records(text)
        try:
            page = page_of(records, self.params, self.placeholders)
        except BadInput as error:
            raise text.fault(str(error)) from None
        if not page.instances:
            raise text.fault(f"none of its {len(records)} instances is running and in scope")
        yield page._replace(more=more)
