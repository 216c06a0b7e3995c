"""Calls the API function on OCI. It has no routes, so the request travels in an invocation."""

from pydantic import ValidationError

from fabricmap.backends.oci.functions import MAX_BODY_BYTES, Answer, Call, Function
from fabricmap.backends.oci.identity import default_identity
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.inputs.text import decode_text


def send(url: str, method: str, path: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
    function = Function(url, default_identity())
    text = decode_text("the request", body).content
    call = Call(method=method, path=path, query=query, body=text)
    answers = [_ask(function, call)]
    while offset := answers[-1].next:
        answers.append(_ask(function, call.model_copy(update={"offset": offset})))
        if answers[-1].digest != answers[0].digest:
            raise Transient("the answer changed while its parts were read; ask again")
    return answers[0].status, "".join(answer.body for answer in answers).encode()


def _ask(function: Function, call: Call) -> Answer:
    body = call.model_dump_json().encode()
    if len(body) > MAX_BODY_BYTES:
        raise BadInput("the request is over the 6 MB that OCI Functions takes; leave out `nodes`")
    try:
        return Answer.model_validate_json(function.run(body, retry=True))
    except ValidationError:
        raise Permanent(
            "that function is not fabricmap's API; use the module's output `url`"
        ) from None
