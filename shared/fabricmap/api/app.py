"""Builds the HTTP API: its access checks, its routes, and the answer to each kind of error."""

import time

from flask import Flask, Response, abort, g, request
from werkzeug.exceptions import HTTPException

from fabricmap.api import access
from fabricmap.api.metrics import Metrics
from fabricmap.api.routes import Routes, plain
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.limits import MAX_REQUEST_BYTES
from fabricmap.reports.archive import NotFound
from fabricmap.requests.allow import NotAllowed
from fabricmap.requests.resolve import SharedDestination
from fabricmap.requests.submit import TooMany

_OF_ERROR = (
    (NotFound, 404),
    (NotAllowed, 403),
    (SharedDestination, 409),
    (BadInput, 400),
    (TooMany, 429),
    (Transient, 503),
)


def answer_for_error(error: FabricmapError) -> Response:
    status = next((status for kind, status in _OF_ERROR if isinstance(error, kind)), 500)
    answer = plain(f"{error}\n", status)
    if isinstance(error, Transient):
        answer.headers["Retry-After"] = "15"
    return answer


_OPEN_PATHS = ("/healthz", "/metrics")


def create_app(
    dispatcher: Dispatcher, token: str | None = None, metrics: Metrics | None = None
) -> Flask:
    """Build the API. Without a token, callers may only read and refresh, unless a cloud's IAM
    admits them or `auth` is `none`."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES + 1
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    is_anonymous = token is None and not dispatcher.deployed and dispatcher.config.auth != "none"
    routes = Routes(dispatcher, metrics or Metrics(dispatcher), is_anonymous=is_anonymous)

    @app.before_request
    def admit() -> Response | None:
        g.began = time.perf_counter()
        if is_anonymous:
            access.refuse_anonymous_call(
                request.method, request.path, request.headers.get("Host", "")
            )
        authorization = request.headers.get("Authorization", "")
        if token is None or request.path in _OPEN_PATHS or access.presents(authorization, token):
            # A browser sends a remembered password by itself, but never a bearer token.
            if not (dispatcher.deployed or (token and access.is_bearer(authorization))):
                _refuse_other_sites()
            return None
        refusal = plain("send the API token as `Authorization: Bearer TOKEN`\n", 401)
        refusal.headers.add("WWW-Authenticate", "Bearer")
        # A login dialog would keep the page's own poll waiting, as if the server were dead.
        if "X-Requested-With" not in request.headers:
            refusal.headers.add("WWW-Authenticate", 'Basic realm="fabricmap"')
        return refusal

    @app.after_request
    def measure(answer: Response) -> Response:
        answer.headers["X-Content-Type-Options"] = "nosniff"
        # Label only known routes, so that a port scanner cannot add series without limit.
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
    app.get("/v1/cables")(routes.cables)
    app.get("/v1/outline")(routes.outline)
    app.get("/v1/records")(routes.records)
    app.post("/v1/overrides")(routes.override)
    app.post("/v1/acceptances")(routes.accept)
    app.post("/v1/questions")(routes.ask)
    app.get("/v1/answers")(routes.answer)
    app.get("/v1/metrics")(routes.metrics.expose_with_nodes)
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
