"""Topograph's routes, and ours for status, the graph and its picture."""

import json
import re
import time
from dataclasses import replace
from importlib.resources import files

from flask import Flask, Response, abort, g, request
from werkzeug.exceptions import HTTPException

from fabricmap.api import access
from fabricmap.api.metrics import Metrics
from fabricmap.config import Source
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.graph import codec
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.text import decode_text
from fabricmap.limits import MAX_REQUEST_BYTES
from fabricmap.pipeline.records import Head, Version
from fabricmap.pipeline.status import timestamp
from fabricmap.providers.model import ModelParams
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.page import render_page
from fabricmap.reports.picture import stored_picture
from fabricmap.requests.allow import NotAllowed
from fabricmap.requests.records import StoredRequest, request_key
from fabricmap.requests.resolve import SharedDestination, Work, parse_request, resolve
from fabricmap.requests.result import Result, result_of
from fabricmap.requests.submit import TooMany
from fabricmap.service import Pipeline

_OF_RESULT = {"pending": 202, "done": 200, "held": 409, "input": 400, "transient": 502}
_OF_ERROR = (
    (NotFound, 404),
    (NotAllowed, 403),
    (SharedDestination, 409),
    (BadInput, 400),
    (TooMany, 429),
    (Transient, 503),
)


def plain(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")


def answer_for_result(result: Result) -> Response:
    if result.kind == "done":
        return plain(result.text)
    return plain(f"{result.text or 'pending'}\n", _OF_RESULT.get(result.kind, 500))


def answer_for_error(error: FabricmapError) -> Response:
    status = next((status for kind, status in _OF_ERROR if isinstance(error, kind)), 500)
    answer = plain(f"{error}\n", status)
    if isinstance(error, Transient):
        answer.headers["Retry-After"] = "15"
    return answer


_OPEN_PATHS = ("/healthz", "/metrics")


def create_app(
    pipeline: Pipeline, token: str | None = None, metrics: Metrics | None = None
) -> Flask:
    """With no `token` the caller must guard it, as a cloud's IAM does."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES + 1
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    routes = _Routes(pipeline, metrics or Metrics(pipeline))

    @app.before_request
    def admit() -> Response | None:
        g.began = time.perf_counter()
        authorization = request.headers.get("Authorization", "")
        if token is None or request.path in _OPEN_PATHS or access.presents(authorization, token):
            # A browser sends a remembered password by itself, but never a bearer token.
            if not (pipeline.deployed or (token and access.is_bearer(authorization))):
                _refuse_other_sites()
            return None
        refusal = plain("send the API token as `Authorization: Bearer TOKEN`\n", 401)
        refusal.headers.add("WWW-Authenticate", "Bearer")
        refusal.headers.add("WWW-Authenticate", 'Basic realm="fabricmap"')
        return refusal

    @app.after_request
    def measure(answer: Response) -> Response:
        answer.headers["X-Content-Type-Options"] = "nosniff"
        # Only known values, so that a scanner cannot grow the metrics.
        method, path = (request.method, request.url_rule.rule) if request.url_rule else ("", "")
        routes.metrics.answered(method, path, answer.status_code, time.perf_counter() - g.began)
        return answer

    @app.errorhandler(FabricmapError)
    def refuse(error: FabricmapError) -> Response:
        if isinstance(error, BadInput):
            routes.metrics.refused(type(error).__name__)
        return answer_for_error(error)

    @app.errorhandler(HTTPException)
    def as_text(error: HTTPException) -> Response:
        answer = plain(f"{error.description}\n", error.code or 500)
        answer.headers.extend(header for header in error.get_headers() if header[0] == "Allow")
        return answer

    app.post("/v1/generate")(routes.generate)
    app.post("/v1/lookup")(routes.lookup)
    app.get("/v1/topology")(routes.topology)
    app.get("/v1/status")(routes.status)
    app.get("/v1/graph")(routes.graph)
    app.get("/v1/page")(routes.page)
    app.get("/v1/openapi.yaml")(routes.openapi)
    app.get("/healthz", endpoint="healthz")(lambda: plain("OK\n"))
    app.get("/metrics")(routes.metrics.expose)
    return app


def _refuse_other_sites() -> None:
    origin, host = request.headers.get("Origin"), request.headers.get("Host", "")
    if request.method == "POST" and origin is not None and not access.is_own_origin(origin, host):
        abort(
            403,
            "a web page may POST only with the API token as `Authorization: Bearer TOKEN`; "
            "set a token, or send the request without an Origin header",
        )


class _Routes:
    def __init__(self, pipeline: Pipeline, metrics: Metrics) -> None:
        self.pipeline, self.metrics = pipeline, metrics

    def generate(self) -> Response:
        if request.args.get("force", "false") not in ("true", "false"):
            raise BadInput("force should be true or false")
        work = self._work()
        faked = _faked(work.sources)
        if faked and faked.generate_response_code != 202:
            return plain(f"{faked.error_message}\n", faked.generate_response_code)
        return plain(self.pipeline.submit(work, force=request.args.get("force") == "true"), 202)

    def lookup(self) -> Response:
        return self._result(self._work().key)

    def topology(self) -> Response:
        if not request.args.get("uid"):
            raise BadInput("name the request as ?uid=ID")
        return self._result(request.args["uid"].strip())

    def status(self) -> Response:
        return _json({"targets": [status.document() for status in self.pipeline.statuses()]})

    def page(self) -> Response:
        picture = stored_picture(*self._graph())
        picture = replace(picture, highlighted=frozenset(expand(request.args.get("nodes", ""))))
        return Response(render_page(picture), mimetype="text/html")

    def graph(self) -> Response:
        archive, name, head, version = self._graph()
        document = codec.encode(archive.records.graph_or_equal(name, version))
        if version == head.current:
            document["findings"] = [finding._asdict() for finding in head.findings]
        observed_at = timestamp(head.observed_at if version == head.current else version.at)
        about = {"source": name, "seq": version.seq, "digest": version.digest}
        return _json(about | {"observed_at": observed_at} | document)

    def openapi(self) -> Response:
        document = files(__package__).joinpath("openapi.yaml").read_bytes()
        return Response(document, mimetype="application/yaml")

    def _work(self) -> Work:
        announced = (request.content_length or 0) > MAX_REQUEST_BYTES
        if announced or len(body := request.get_data(cache=False)) > MAX_REQUEST_BYTES:
            abort(413, f"the body is over the limit of {MAX_REQUEST_BYTES // 2**20} MB")
        text = decode_text("request", body)
        return resolve(self.pipeline.config, parse_request(text), text, self.pipeline.site)

    def _result(self, key: str) -> Response:
        well_formed = re.fullmatch("[0-9a-f]{32}", key)
        asked = self.pipeline.records.read(request_key(key), StoredRequest) if well_formed else None
        if asked is None:
            abort(404, "no such request")
        configured = self.pipeline.config.sources
        faked = _faked(
            asked.sources or {n: s for n, s in configured.items() if n in asked.providers}
        )
        if faked and faked.topology_response_code != 200:
            return plain(f"{faked.error_message}\n", faked.topology_response_code)
        return answer_for_result(result_of(self.pipeline, asked))

    def _graph(self) -> tuple[Archive, str, Head, Version]:
        archive = Archive(self.pipeline.config, self.pipeline.records, self.pipeline.clock())
        name, head = archive.source(request.args.get("source"))
        return archive, name, head, archive.version(head, request.args.get("at"))


def _faked(sources: dict[str, Source]) -> ModelParams | None:
    settings = [source.settings for source in sources.values()]
    return settings[0] if len(settings) == 1 and isinstance(settings[0], ModelParams) else None


def _json(document: object) -> Response:
    return Response(json.dumps(document, separators=(",", ":")), mimetype="application/json")
