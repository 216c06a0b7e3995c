"""An HTTP exchange inside an invocation, which has no routes and carries 6 MB at most."""

from typing import Any

from pydantic import Field

from fabricmap.inputs.params import Params


class Call(Params):
    method: str = Field("GET", pattern=r"^[A-Za-z]{1,16}$", description="HTTP method.")
    path: str = Field(pattern=r"^/[^?#\s]{0,1000}$", description="Route, without its query.")
    query: dict[str, str] = Field({}, description="Query parameters.")
    body: str | dict[str, Any] = Field("", description="Text, or a JSON object.")
    offset: int = Field(0, ge=0, description="The `next` of the previous part of a long answer.")


class Answer(Params):
    status: int = Field(description="HTTP status.")
    body: str = Field(description="The text, or this part of it.")
    next: int | None = Field(None, description="Where the next part starts, if there is one.")
    digest: str | None = Field(None, description="Of the whole text, if it comes in parts.")
