"""`serve`: the API on a production WSGI server, with the workers, schedule and watches."""

import ipaddress
import logging
import os
import signal
import threading

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from fabricmap.api import create_app
from fabricmap.api.metrics import Metrics
from fabricmap.backends.queue.memory import MemoryQueue
from fabricmap.backends.secrets import read_secret
from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.config.model import Auth
from fabricmap.errors import BadInput, Permanent
from fabricmap.pipeline import logs
from fabricmap.pipeline.pending import pending
from fabricmap.pipeline.service import Pipeline
from fabricmap.runner.poller import Poller
from fabricmap.runner.watches import start_watches
from fabricmap.runner.workers import Workers

log = logging.getLogger(__name__)
_STOP_PATIENCE = 20  # within Kubernetes' default of 30 s


class _Server(wsgi.Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.log(level, "%s", msg, exc_info=traceback)


def serve(config: Config, site: str | None) -> None:
    """Returns after SIGTERM or SIGINT."""
    token = _token(config)
    queue = MemoryQueue()
    pipeline = Pipeline(config, open_store(config.store_url), queue, site=site)
    pending(pipeline.store)  # a store that cannot be reached stops the start, not the first request
    metrics = Metrics(pipeline)
    server = _listen(config, token, create_app(pipeline, token, metrics))

    logs.log_as_json()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    workers = Workers(pipeline, queue, metrics)
    threading.Thread(target=Poller(pipeline).run, args=(stop,), daemon=True).start()
    start_watches(pipeline, stop)
    threading.Thread(target=server.serve, daemon=True).start()
    host, port = server.bind_addr[:2]
    logs.note(log, "serving", host=host, port=port, store=config.store_url, site=site)
    stop.wait()
    server.stop()
    workers.stop(_STOP_PATIENCE)
    logs.note(log, "stopped")


def _token(config: Config) -> str | None:
    if isinstance(config.auth, Auth):
        origin, token = read_secret(config.auth.token_file)
    elif config.auth is None and "FABRICMAP_TOKEN" in os.environ:
        origin, token = "FABRICMAP_TOKEN", os.environ["FABRICMAP_TOKEN"]
    else:
        return None
    if len(token.split()) != 1:
        raise BadInput(f"{origin}: should hold the API token, as one word")
    return token.strip()


def _listen(config: Config, token: str | None, app: object) -> _Server:
    may_be_open = token is not None or config.auth == "none"
    host = config.http.host or ("0.0.0.0" if may_be_open else "127.0.0.1")
    if not may_be_open and not _is_loopback(host):
        raise BadInput(
            f"http.host {host} needs a token (`auth: {{tokenFile: FILE}}`) or `auth: none`"
        )
    server = _Server((host, config.http.port), app, numthreads=16, request_queue_size=128)
    server.max_request_header_size = 64 * 1024
    if config.http.ssl:
        tls = config.ssl
        try:
            server.ssl_adapter = BuiltinSSLAdapter(str(tls.cert), str(tls.key))
        except OSError as error:
            raise BadInput(f"ssl: cannot load {tls.cert} with {tls.key}: {error}") from None
    try:
        server.prepare()
    except OSError as error:
        raise Permanent(f"cannot listen on {host}:{config.http.port}: {error}") from None
    return server


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
