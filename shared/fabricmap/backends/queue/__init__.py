"""At-least-once delivery after a delay. A message only names a step and its subject."""

from typing import Literal, Protocol

from pydantic import Field, ValidationError

from fabricmap.errors import BadInput
from fabricmap.inputs.params import Params

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$"
LONGEST_DELAY = 900
_LATER = ("hops", "asks", "routine")  # unknown to the first release, whose worker may get a message


class Message(Params):
    step: Literal["discover", "publish"]
    name: str = Field(pattern=NAME_PATTERN)  # of the source or target
    kind: str  # its provider or engine, which picks the function
    due: float = Field(0, allow_inf_nan=False)  # a discovery must begin after it; a look's slot
    hops: int = Field(0, ge=0)  # calls that fed each other since the first look; 0 before one
    asks: bool = False  # only answer the target's questions
    routine: bool = False  # from the schedule, when no request was waiting

    @property
    def function(self) -> str:
        return f"{self.step}-{self.kind}"

    def encode(self) -> str:
        return self.model_dump_json(exclude={name for name in _LATER if not getattr(self, name)})

    @classmethod
    def decode(cls, body: str | bytes) -> "Message":
        try:
            return cls.model_validate_json(body)
        except ValidationError:
            raise BadInput("not a fabricmap message") from None


class Queue(Protocol):
    def send(self, message: Message, delay: float) -> None:
        """Delivers no sooner than `delay` seconds (at most 900) from now, or raises."""
