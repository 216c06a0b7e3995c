"""`--remote URL`: has a deployed API do the work."""

import base64
import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, cast

from fabricmap.backends.store import Store, Stored
from fabricmap.cli import options, terminal
from fabricmap.config import Config
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.operations import questions
from fabricmap.publishing.status import Status
from fabricmap.records.schema import Question
from fabricmap.records.store import RecordStore
from fabricmap.reports.archive import Archive
from fabricmap.requests.records import PATIENCE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--remote",
        metavar="URL",
        help="call this API, or this Lambda function's ARN, with your cloud credentials or "
        "$FABRICMAP_TOKEN",
    )


def apply(args: Namespace) -> int:
    if args.target:
        raise BadInput(
            "`apply --remote` refreshes every target, or takes a request; leave out --target"
        )
    body = options.request_of(args)[0].model_dump_json(exclude_defaults=True).encode()
    key, text = generate(args.remote, body, force=args.force)
    if args.json:
        terminal.say_json({"request": key, "text": text})
    else:
        terminal.say_verbatim(text)
        if text == "OK\n":  # any other answer is the output itself
            terminal.tell(
                "The refresh has finished, and nothing failed or was held. `fabricmap history` "
                "tells what it changed"
            )
    return 0


def generate(url: str, body: bytes = b"{}", *, force: bool = False) -> tuple[str, str]:
    """Send a request, and return its id and its answer. An empty one refreshes every target."""
    key = ask(url, "POST", "/v1/generate", {"force": "true"} if force else {}, body)[1].strip()
    give_up = time.monotonic() + PATIENCE
    with terminal.progress(f"waiting for request {key}"):
        while (answer := ask(url, "GET", "/v1/topology", {"uid": key}))[0] == 202:
            if time.monotonic() > give_up:
                raise Transient(f"request {key} is still pending")
            time.sleep(1)
    return key, answer[1]


class RemoteStore:
    """Reads the records that a deployed API shows. It cannot write."""

    def __init__(self, url: str) -> None:
        self._url = url

    def get(self, key: str) -> Stored | None:
        data = document(self._url, "/v1/records", {"key": key})["data"]
        return Stored(base64.b64decode(data), "") if data else None

    def folders(self, prefix: str) -> Sequence[str]:
        return [*document(self._url, "/v1/records", {"prefix": prefix, "folders": "true"})["names"]]

    def list(self, prefix: str) -> Sequence[str]:
        return [*document(self._url, "/v1/records", {"prefix": prefix})["names"]]


class RemoteArchive(Archive):
    def __init__(self, url: str) -> None:
        config = Config.parse(document(url, "/v1/outline", {}) | {"store": url})
        super().__init__(config, RecordStore(cast(Store, RemoteStore(url))), time.time())

    def statuses(self, names: Iterable[str]) -> list[Status]:
        return list(map(statuses(self.config.store_url).__getitem__, names))


def statuses(url: str) -> dict[str, Status]:
    known = {field.name for field in fields(Status)}  # a later release may send more fields
    try:
        entries = document(url, "/v1/status", {})["targets"]
        return {e["target"]: Status(**{k: e[k] for k in known & e.keys()}) for e in entries}
    except (LookupError, TypeError, AttributeError):
        raise Permanent(f"{url} does not answer as fabricmap does") from None


def put_question(url: str, target: str, question: Question) -> str:
    asked = question.model_dump(exclude={"at"}) | {"target": target}
    return str(document(url, "/v1/questions", {}, asked)["id"])


def await_answer(url: str, target: str, id_: str) -> dict[str, Any]:
    give_up, pause = time.monotonic() + questions.PATIENCE, 0.2
    with terminal.progress(f"waiting for the publisher of {target}"):
        while (reply := ask(url, "GET", "/v1/answers", {"target": target, "id": id_}))[0] == 202:
            if time.monotonic() > give_up:
                raise Transient(
                    f"the publisher of {target} has not answered; check that its function or "
                    "site runs"
                )
            time.sleep(pause := min(2 * pause, 2))
    answer = questions.Answer.model_validate(_parsed(url, reply[1]))
    if answer.failure:
        raise (BadInput if answer.failure.kind == "input" else Permanent)(answer.failure.message)
    return answer.document


def document(url: str, path: str, query: dict[str, str], body: object = None) -> dict[str, Any]:
    """Call the API, and return its JSON. The call is a POST if it has a `body`, else a GET."""
    data = b"" if body is None else json.dumps(body).encode()
    return _parsed(url, ask(url, "POST" if data else "GET", path, query, data)[1])


def _parsed(url: str, text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text), dict):
            return parsed
    raise Permanent(f"{url} does not answer as fabricmap does")


def ask(
    url: str, method: str, path: str, query: dict[str, str], body: bytes = b""
) -> tuple[int, str]:
    from fabricmap.backends.remote import call

    status, answer = call(url, method, path, query, body)
    text = answer.decode(errors="replace")
    if status == 404 and path == "/v1/outline":
        raise Permanent(f"{url} is not fabricmap's API")
    if status >= 300:
        is_ours = status in (400, 413) or (
            status == 404 and method == "POST" and path != "/v1/generate"
        )
        kind = BadInput if is_ours else Permanent
        raise kind(f"the API answered {status}: {text.strip()[:2000]}")
    return status, text
