"""`serve`: the API on a production WSGI server, with the workers, schedule and watches."""

import logging
import os
import signal
import ssl
import threading

from flask import Flask

from fabricmap import logs
from fabricmap.api import create_app
from fabricmap.api.access import is_loopback
from fabricmap.api.metrics import Metrics
from fabricmap.backends.queue.memory import MemoryQueue
from fabricmap.backends.secrets import read_secret
from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.config.model import ApiAuth
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput, Permanent
from fabricmap.requests.records import pending
from fabricmap.runner.listener import Listener
from fabricmap.runner.watches import start_watches
from fabricmap.runner.workers import Poller, Workers

log = logging.getLogger(__name__)
_ANSWER_PATIENCE, _STOP_PATIENCE = 5, 20  # together within Kubernetes' default of 30 s


def serve(config: Config, site: str | None) -> None:
    """Run the API, the workers, the schedule and the watches until SIGTERM or SIGINT."""
    token = _token(config)
    queue = MemoryQueue()
    dispatcher = Dispatcher(config, open_store(config.store_url), queue=queue, site=site)
    # Read the store now, so that an unreachable one fails the start, not the first request.
    pending(dispatcher.store)
    metrics = Metrics(dispatcher)
    host, listener = _listen(config, token, create_app(dispatcher, token, metrics))

    logs.log_as_json()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    workers = Workers(dispatcher, queue, metrics)
    threading.Thread(target=Poller(dispatcher).run, args=(stop,), daemon=True).start()
    start_watches(dispatcher, stop)
    listening = threading.Thread(target=listener.run, args=(stop,), daemon=True)
    listening.start()
    logs.note(log, "serving", host=host, port=listener.port, store=config.store_url, site=site)
    stop.wait()
    listening.join(_ANSWER_PATIENCE)
    workers.stop(_STOP_PATIENCE)
    logs.note(log, "stopped")


def _token(config: Config) -> str | None:
    if isinstance(config.auth, ApiAuth):
        origin, token = read_secret(config.auth.token_file)
    elif config.auth is None and "FABRICMAP_TOKEN" in os.environ:
        origin, token = "FABRICMAP_TOKEN", os.environ["FABRICMAP_TOKEN"]
    else:
        return None
    if len(token.split()) != 1:
        raise BadInput(f"{origin}: should hold the API token, as one word")
    return token.strip()


def _listen(config: Config, token: str | None, app: Flask) -> tuple[str, Listener]:
    may_be_open = token is not None or config.auth == "none"
    # Without TLS a token would cross the network in the clear, so the server then stays on loopback
    # unless `http.host` is set.
    is_open = config.auth == "none" or (token is not None and config.http.ssl)
    host = config.http.host or ("0.0.0.0" if is_open else "127.0.0.1")
    if not may_be_open and not is_loopback(host):
        raise BadInput(
            f"http.host {host} needs a token (`auth: {{tokenFile: FILE}}`) or `auth: none`"
        )
    tls = _tls(config) if config.http.ssl else None
    try:
        return host, Listener(app, token, host, config.http.port, tls)
    except OSError as error:
        raise Permanent(f"cannot listen on {host}:{config.http.port}: {error}") from None


def _tls(config: Config) -> ssl.SSLContext:
    cert, key = config.ssl.cert, config.ssl.key
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(str(cert), str(key))
    except OSError as error:
        raise BadInput(f"ssl: cannot load {cert} with {key}: {error}") from None
    return context
