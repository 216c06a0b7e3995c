"""Topograph's routes, and ours for status, history, cables and the operator's verbs.

A report's code is imported by its route, so that a function's cold start does not pay for it.
"""

import base64
import json
import re
from dataclasses import replace
from importlib.resources import files
from math import inf
from typing import Literal

from flask import Response, abort, request
from pydantic import Field

from fabricmap.api import access, records
from fabricmap.api.metrics import Metrics
from fabricmap.backends.clock import timestamp
from fabricmap.config import Source
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput
from fabricmap.graph import codec
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import Params
from fabricmap.inputs.text import Text, decode_text
from fabricmap.limits import MAX_REQUEST_BYTES
from fabricmap.operations.accepting import AcceptRequest, accept_devices
from fabricmap.operations.overriding import OverrideRequest, store_overrides
from fabricmap.operations.questions import leave_question, read_answers
from fabricmap.providers.model import ModelParams
from fabricmap.records.schema import FOR_EVER, Head, Question, Version
from fabricmap.reports.archive import Archive, NotFound, parse_moment
from fabricmap.requests.allow import NotAllowed
from fabricmap.requests.records import StoredRequest, request_key
from fabricmap.requests.resolve import Work, parse_request, resolve
from fabricmap.requests.result import Result, result_of

_OF_RESULT = {"pending": 202, "done": 200, "held": 409, "input": 400, "transient": 502}


def plain(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")


def answer_for_result(result: Result) -> Response:
    if result.kind == "done":
        return plain(result.text)
    return plain(f"{result.text or 'pending'}\n", _OF_RESULT.get(result.kind, 500))


class _Asked(Params):
    target: str
    kind: Literal["doctor", "fit", "report", "workload"]
    subject: str = Field("", max_length=1000)
    number: float | None = Field(None, ge=0, le=FOR_EVER)
    split: float | None = Field(None, ge=0, le=FOR_EVER)


class Routes:
    def __init__(self, dispatcher: Dispatcher, metrics: Metrics, *, is_anonymous: bool) -> None:
        self.dispatcher, self.metrics, self._is_anonymous = dispatcher, metrics, is_anonymous

    def generate(self) -> Response:
        if request.args.get("force", "false") not in ("true", "false"):
            raise BadInput("force should be true or false")
        work, force = self._work(), request.args.get("force") == "true"
        if self._is_anonymous:
            access.refuse_anonymous_writes(self.dispatcher.config, work, force=force)
        faked = _faked(work.sources)
        if faked and faked.generate_response_code != 202:
            return plain(f"{faked.error_message}\n", faked.generate_response_code)
        return plain(self.dispatcher.submit(work, force=force), 202)

    def lookup(self) -> Response:
        return self._result(self._work().key)

    def topology(self) -> Response:
        if not request.args.get("uid"):
            raise BadInput("name the request as ?uid=ID")
        return self._result(request.args["uid"].strip())

    def status(self) -> Response:
        return _json({"targets": [status.document() for status in self.dispatcher.statuses()]})

    def page(self) -> Response:
        from fabricmap.reports.page import render_page
        from fabricmap.reports.scheduler_view import served_picture

        nodes = frozenset(expand(request.args.get("nodes", "")))
        source, target, at = map(request.args.get, ("source", "target", "at"))
        picture = served_picture(self._archive(), source, target, at, has_nodes=bool(nodes))
        picture = replace(picture, highlighted=nodes, is_live="at" not in request.args)
        return Response(render_page(picture), mimetype="text/html")

    def cables(self) -> Response:
        from fabricmap.reports.cables import cabled_sources, cables_at, describe_fault

        archive, at = self._archive(), request.args.get("at")
        moment = parse_moment(at, archive.now) if at else inf
        if not (kept := cabled_sources(archive, request.args.get("source"))):
            raise NotFound("no cables are stored; only a source that reads cables keeps them")
        found = {
            name: cables_at(archive, name, versions, moment) for name, versions in kept.items()
        }
        faults = [
            describe_fault(f) | {"source": n} for n, record in found.items() for f in record.faults
        ]
        return _json(
            {"cables": sum(len(record.cables) for record in found.values()), "faults": faults}
        )

    def outline(self) -> Response:
        return _json(records.outline(self.dispatcher))

    def records(self) -> Response:
        query = request.args
        if "key" in query:
            data = records.read_record(self.dispatcher, query["key"])
            return _json({"data": data and base64.b64encode(data).decode()})
        prefix, folders = query.get("prefix", ""), query.get("folders") == "true"
        return _json({"names": records.list_records(self.dispatcher, prefix, folders=folders)})

    def _require_overrides(self) -> None:
        if not self.dispatcher.config.allow.overrides:
            raise NotAllowed(
                "the configuration does not let callers roll back, unpublish, pause, or accept a "
                "fault. To allow it, add:\nallow: {overrides: true}"
            )

    def accept(self) -> Response:
        self._require_overrides()
        text = self._body()
        accepted = accept_devices(self._archive(), AcceptRequest.parse(parse_yaml(text), text=text))
        self.dispatcher.refresh(accepted.names.keys() & self.dispatcher.config.sources.keys())
        return _json(accepted.model_dump())

    def override(self) -> Response:
        dispatcher, archive = self.dispatcher, self._archive()
        self._require_overrides()

        def is_published_here(name: str) -> bool:
            return dispatcher.runs_in_this_process(dispatcher.config.targets[name])

        text = self._body()
        asked = OverrideRequest.parse(parse_yaml(text), text=text)
        names, notes = store_overrides(dispatcher, asked, is_published_here)
        revisions = {name: archive.records.override(name).revision for name in names}
        ids = {n: self._leave(n, Question(kind="outcome", number=revisions[n])) for n in names}
        return _json({"notes": notes, "questions": ids}, 202)

    def ask(self) -> Response:
        text = self._body()
        asked = _Asked.parse(parse_yaml(text), text=text)
        (name,) = self._archive().targets([asked.target])
        question = Question(**asked.model_dump(exclude={"target"}))
        return _json({"id": self._leave(name, question)}, 202)

    def answer(self) -> Response:
        (name,) = self._archive().targets([request.args.get("target", "")])
        id_ = request.args.get("id", "")
        if found := read_answers(self.dispatcher, name).get(id_):
            return _json(found.model_dump())
        if id_ not in self.dispatcher.records.override(name).questions:
            abort(404, "no such question")
        return plain("pending\n", 202)

    def _leave(self, name: str, question: Question) -> str:
        id_ = leave_question(self.dispatcher, name, question)
        self.dispatcher.queue_question(name)
        return id_

    def _archive(self) -> Archive:
        return Archive(self.dispatcher.config, self.dispatcher.records, self.dispatcher.clock())

    def graph(self) -> Response:
        archive, name, head, version = self._graph()
        document = codec.encode(archive.records.graph_or_equal(name, version))
        if version == head.current:
            document["findings"] = [finding._asdict() for finding in head.findings]
        observed_at = timestamp(head.seen_at if version == head.current else version.at)
        about = {"source": name, "seq": version.seq, "digest": version.digest}
        return _json(about | {"observed_at": observed_at} | document)

    def openapi(self) -> Response:
        document = files(__package__).joinpath("openapi.yaml").read_bytes()
        return Response(document, mimetype="application/yaml")

    def _body(self) -> Text:
        announced = (request.content_length or 0) > MAX_REQUEST_BYTES
        if announced or len(body := request.get_data(cache=False)) > MAX_REQUEST_BYTES:
            abort(413, f"the body is over the limit of {MAX_REQUEST_BYTES // 2**20} MB")
        return decode_text("request", body)

    def _work(self) -> Work:
        text = self._body()
        return resolve(self.dispatcher.config, parse_request(text), text, self.dispatcher.site)

    def _result(self, key: str) -> Response:
        well_formed = re.fullmatch("[0-9a-f]{32}", key)
        asked = (
            self.dispatcher.records.read(request_key(key), StoredRequest) if well_formed else None
        )
        if asked is None:
            abort(404, "no such request")
        configured = self.dispatcher.config.sources
        faked = _faked(
            asked.sources or {n: s for n, s in configured.items() if n in asked.providers}
        )
        if faked and faked.topology_response_code != 200:
            return plain(f"{faked.error_message}\n", faked.topology_response_code)
        return answer_for_result(result_of(self.dispatcher, asked))

    def _graph(self) -> tuple[Archive, str, Head, Version]:
        archive = self._archive()
        name, head = archive.source(request.args.get("source"))
        return archive, name, head, archive.version(head, request.args.get("at"))


def _faked(sources: dict[str, Source]) -> ModelParams | None:
    settings = [source.settings for source in sources.values()]
    return settings[0] if len(settings) == 1 and isinstance(settings[0], ModelParams) else None


def _json(document: object, status: int = 200) -> Response:
    return Response(
        json.dumps(document, separators=(",", ":")), status, mimetype="application/json"
    )
