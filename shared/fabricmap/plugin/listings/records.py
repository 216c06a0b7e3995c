"""Validates a vendor's JSON, with errors that say where it differs from what was expected."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SecretStr,
    StringConstraints,
    ValidationError,
)

from fabricmap.errors import FabricmapError, Permanent
from fabricmap.inputs.params import fault_at
from fabricmap.limits import MAX_NAME_LENGTH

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
    """Return a function that makes the error for an unexpected answer from `api`."""
    return lambda problem: Permanent(f"{api}: unexpected answer: {problem}")


class Record(BaseModel):
    """The model of a part of a vendor's answer. Keys that it does not declare are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def read(cls, data: Any, fault: Fault) -> Self:
        """Validate `data`, and raise the error that `fault` makes of the first problem."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            problem = "should be an object" if first["type"] == "model_type" else first["msg"]
            raise fault(str(fault_at(first["loc"], problem))) from None

    @classmethod
    def answered(cls, api: str, data: Any) -> Self:
        """Validate a live answer from `api`, and raise Permanent if it does not fit."""
        return cls.read(data, unexpected(api))


def distinct(*values: str | None) -> tuple[str, ...]:
    """Return the values that are not empty, in order and without repeats."""
    return tuple(dict.fromkeys(filter(None, values)))
