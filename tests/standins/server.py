"""Serves a stand-in's WSGI app on loopback."""

import threading
from contextlib import contextmanager

from werkzeug.serving import WSGIRequestHandler, make_server


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextmanager
def serving(app, *, threaded=True, ssl_context=None):
    """Yields its URL. `ssl_context` is a (certificate file, key file) pair."""
    server = make_server("127.0.0.1", 0, app, threaded, 1, _Quiet, ssl_context=ssl_context)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
    thread.start()
    try:
        yield f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
