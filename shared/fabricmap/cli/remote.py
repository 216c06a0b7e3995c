"""`--remote URL`: has a deployed API do the work."""

import time
from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, terminal
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.requests.records import PATIENCE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--remote",
        metavar="URL",
        help="call this API, with your cloud credentials or $FABRICMAP_TOKEN",
    )


def apply(args: Namespace) -> int:
    if args.target:
        raise BadInput(
            "`apply --remote` refreshes every target, or takes a request; leave out --target"
        )
    body = options.request_of(args)[0].model_dump_json(exclude_defaults=True).encode()
    query = {"force": "true"} if args.force else {}
    key = ask(args.remote, "POST", "/v1/generate", query, body)[1].strip()
    give_up = time.monotonic() + PATIENCE
    with terminal.progress(f"waiting for request {key}"):
        while (answer := ask(args.remote, "GET", "/v1/topology", {"uid": key}))[0] == 202:
            if time.monotonic() > give_up:
                raise Transient(f"request {key} is still pending")
            time.sleep(1)
    if args.json:
        terminal.say_json({"request": key, "text": answer[1]})
    else:
        terminal.say_verbatim(answer[1])
    return 0


def ask(
    url: str, method: str, path: str, query: dict[str, str], body: bytes = b""
) -> tuple[int, str]:
    from fabricmap.backends.remote import call

    status, answer = call(url, method, path, query, body)
    text = answer.decode(errors="replace")
    if status >= 300:
        kind = BadInput if status in (400, 413) else Permanent
        raise kind(f"the API answered {status}: {text.strip()[:2000]}")
    return status, text
