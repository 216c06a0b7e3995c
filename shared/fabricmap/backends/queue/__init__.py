"""The messages, and a queue that delivers each at least once, after a delay.

A message only names a step and its source or target. All else is in the store.
"""

from functools import cache
from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from fabricmap.errors import BadInput

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$"
LONGEST_DELAY = 900
# Used in place of an engine's name, so that a slow webhook has a function of its own.
NOTIFY = "notify"

Time = Annotated[float, Field(allow_inf_nan=False)]
# Counts the function calls in a chain of messages, because Lambda stops a chain of 16.
Hops = Annotated[int, Field(ge=0)]


class _Message(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True, strict=True)

    name: str = Field(pattern=NAME_PATTERN)  # of the source or the target

    def encode(self) -> str:
        return self.model_dump_json()


class _ForPublisher(_Message):
    engine: str

    @property
    def function(self) -> str:
        return f"publish-{self.engine}"


class Discover(_Message):
    """Ask a source for its graph, unless a discovery has begun since `due`."""

    step: Literal["discover"] = "discover"
    provider: str
    due: Time = 0
    hops: Hops = 0
    routine: bool = False  # the schedule sent it, and no request was waiting
    # Set if a cloud's event sent the message. The event may be about an unrelated instance, so
    # targets are published only if the source has changed.
    only_news: bool = False

    @property
    def function(self) -> str:
        return f"discover-{self.provider}"


class Publish(_ForPublisher):
    """Bring a target's scheduler in line with its graph."""

    step: Literal["publish"] = "publish"
    hops: Hops = 0
    routine: bool = False
    # If set, do nothing where the discovery of this time has already been published.
    unless_handled: Time | None = None
    only_news: bool = False  # do nothing unless the source has news, or a node is awaited


class Recheck(_ForPublisher):
    """Publish a target again, if it still waits for a node at the time `due`."""

    step: Literal["recheck"] = "recheck"
    due: Time
    hops: Hops = 0


class Ask(_ForPublisher):
    """Answer a question that the API has left for a target's publisher."""

    step: Literal["ask"] = "ask"


class Examine(_ForPublisher):
    """Run `doctor` for a deployment's first refresh, and store what it says."""

    step: Literal["examine"] = "examine"


class Notify(_Message):
    """Tell the webhook what has changed for a target or a source."""

    step: Literal["notify"] = "notify"

    @property
    def function(self) -> str:
        return f"publish-{NOTIFY}"


Message = Discover | Publish | Recheck | Ask | Examine | Notify


def decode_message(body: str | bytes) -> Message:
    try:
        return _decoder().validate_json(body)
    except ValidationError:
        raise BadInput("not a fabricmap message") from None


@cache
def _decoder() -> TypeAdapter[Message]:
    return TypeAdapter(Annotated[Message, Field(discriminator="step")])


class Queue(Protocol):
    def send(self, message: Message, delay: float) -> None:
        """Deliver the message no sooner than `delay` seconds (at most 900) from now, or raise."""
