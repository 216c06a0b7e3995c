"""The base class of validated parameters, and the files, hosts and rights that they need."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    FailFast,
    GetCoreSchemaHandler,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from fabricmap.errors import BadInput, unknown
from fabricmap.graph.hostlist import count_hosts
from fabricmap.inputs.documents import line_of
from fabricmap.inputs.durations import parse_duration
from fabricmap.inputs.text import Text, printable


def check_host_list(hosts: str) -> str:
    """Return a valid host list, or raise ValueError so that pydantic reports the field."""
    try:
        count_hosts(hosts)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return hosts


HostList = Annotated[str, AfterValidator(check_host_list)]


def one_or_more(kind: Any) -> PlainValidator:
    """Return a validator for a field that takes one value of `kind`, or a list of them.

    Use it as in `Annotated[str | list[str], one_or_more(str)]`. A plain union would report one
    error for each of the two forms.
    """

    @cache
    def adapter(is_list: bool) -> TypeAdapter[Any]:
        return TypeAdapter(Annotated[list[kind], FailFast()] if is_list else kind)

    def check(value: object) -> Any:
        if value == []:
            raise ValueError("the list of values is empty, so nothing would match")
        return adapter(isinstance(value, list)).validate_python(value, strict=True)

    return PlainValidator(check, json_schema_input_type=kind | list[kind])


def values_of(given: str | Sequence[str]) -> Sequence[str]:
    """Return the values of a field that takes one value or a list."""
    return [given] if isinstance(given, str) else given


Place = Sequence[str | int]


class Need(StrEnum):
    """What a parameter makes fabricmap reach or require.

    The first six are checked against `allow` for HTTP requests. The rest decide what a
    function's package and role hold. Mark a field with `Annotated[str | None, Need.READ]`.
    """

    READ = "read"  # a local file
    WRITE = "write"  # a file, here or on the controller
    HOST = "hosts"  # a host name, or a URL
    CLUSTER = "clusters"
    SECRET = "secrets"  # a reference for `read_secret`
    ROLE = "roles"  # to assume: an AWS role's ARN
    EXTRA = "extras"  # of this package, such as `aws`
    RBAC = "rbac"  # `[NAMESPACE:]GROUP/RESOURCE:VERB`, such as `/nodes:list`
    AWS = "aws"  # an IAM action
    GCP = "gcp"  # an IAM permission
    OCI = "oci"  # a policy's verb and resource type
    AGENT = "agent"  # from the node agent: `infiniband` (its pod scans), `lldp` or `nvidia-smi`


Needs = Iterator[tuple[Need, str]]
Part = TypeVar("Part", bound="Params")


class Params(BaseModel):
    """The base of all parameter models, which are frozen, strict and have camelCase keys.

    A null value is the same as a key that is left out.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
        strict=True,
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler, /) -> Any:
        return _stopping_at_first_fault(handler(source))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.file_keys()
        for key in data:
            if key not in known:
                raise UnknownKey(str(key), known)
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def file_keys(cls) -> set[str]:
        """Return the keys as a file spells them."""
        return {field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def parse(cls, data: object, place: Place = (), text: Text | None = None) -> Self:
        """Validate `data`, which stands at `place` in `text`.

        An error never quotes a value, because the value could be a secret.
        """
        try:
            return cls.model_validate({} if data is None else data)
        except ValidationError as error:
            faults = [_describe(fault, place, text) for fault in error.errors()[:5]]
            raise BadInput("\n".join(faults)) from None

    def needs(self) -> Needs:
        """Yield the needs of the marked fields and of nested models.

        Extend this method to yield the needs that no field shows, such as permissions.
        """
        for field, value in self._field_values():
            if isinstance(value, Params):
                yield from value.needs()
            else:
                yield from ((mark, value) for mark in field.metadata if isinstance(mark, Need))

    def parts(self, kind: type[Part]) -> Iterator[Part]:
        """Yield every model of this kind at any depth, including this model itself."""
        if isinstance(self, kind):
            yield self
        for _, value in self._field_values():
            if isinstance(value, Params):
                yield from value.parts(kind)

    def marked(self, need: Need) -> Iterator[tuple[str, str]]:
        """Yield the key and value of each of this model's own fields that has the mark."""
        for field, value in self._field_values():
            if need in field.metadata:
                yield field.alias or "", value

    def _field_values(self) -> Iterator[tuple[FieldInfo, Any]]:
        """Yield each field with its value, or with each value of its list or mapping."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, list | dict) else [value]:
                if item is not None:
                    yield field, item


def _stopping_at_first_fault(schema: Any) -> Any:
    """Make every list and mapping in a schema stop at its first error.

    An error takes a kilobyte, and a list can hold millions of items.
    """
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        for key in ("schema", "items_schema", "values_schema"):
            _stopping_at_first_fault(schema.get(key))
        if schema.get("type") == "model-fields":
            for field in schema["fields"].values():
                _stopping_at_first_fault(field)
    return schema


class UnknownKey(ValueError):
    def __init__(self, key: str, known: set[str]) -> None:
        super().__init__(unknown("key", key, known))
        self.key = key


def fault_at(place: Place, problem: str, text: Text | None = None) -> BadInput:
    """Return an error such as `config.yaml, line 7: targets.slurm.params: <problem>`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    message = f"{printable(path[1:])}: {problem}" if path else problem
    return text.fault(message, line_of(text, place)) if text else BadInput(message)


def _describe(fault: Any, place: Place, text: Text | None) -> str:
    place = (*place, *fault["loc"])
    cause = fault.get("ctx", {}).get("error")
    problem = str(cause or fault["msg"])
    if isinstance(cause, UnknownKey):
        place = (*place, cause.key[:100])
    elif fault["type"] in ("model_type", "dict_type"):
        problem = "should be a mapping of keys to values"
    elif fault["type"] == "string_type" and isinstance(fault["input"], int | float):
        problem = "should be text; put it in quotes"
    return str(fault_at(place, problem, text))


def _seconds(value: object) -> float:
    return parse_duration(str(value))


Duration = Annotated[
    float,
    PlainValidator(_seconds),
    PlainSerializer(lambda seconds: f"{seconds:f}".rstrip("0").rstrip(".") + "s"),
    WithJsonSchema({"type": "string", "format": "go-duration"}),
]
"""Seconds, written as `15s` or `1m30s`."""
