"""Runs the HTTP server. An event loop reads each request, so a slow client ties up no thread."""

import asyncio
import logging
import resource
import socket
import ssl
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from flask import Flask
from tornado.httpserver import HTTPServer
from tornado.httputil import (
    HTTPConnection,
    HTTPHeaders,
    HTTPMessageDelegate,
    HTTPServerConnectionDelegate,
    HTTPServerRequest,
)
from tornado.netutil import bind_sockets
from tornado.wsgi import WSGIContainer

from fabricmap.api.access import presents
from fabricmap.limits import MAX_REQUEST_BYTES

_THREADS = 16
_HEADER_SECONDS = 10  # including the TLS handshake, and the wait for a next request
_BODY_SECONDS = 120
_OPEN_FILES = 65_536


class Listener(HTTPServerConnectionDelegate):
    def __init__(
        self, app: Flask, token: str | None, host: str, port: int, tls: ssl.SSLContext | None
    ) -> None:
        """Bind the port at once, and raise OSError if that fails."""
        self._sockets: list[socket.socket] = bind_sockets(port, None if host == "::" else host)
        self._app, self._tls = WSGIContainer(app, ThreadPoolExecutor(_THREADS)), tls
        self._answering: set[asyncio.Task[None]] = set()
        self.token = token
        self.port: int = self._sockets[0].getsockname()[1]

    def run(self, stop: threading.Event) -> None:
        """Serve until `stop` is set, and then finish answering the requests in progress."""
        logging.getLogger("tornado.access").disabled = True  # the metrics count requests
        _allow_many_connections()
        asyncio.run(self._serve(stop))

    def start_request(
        self, server_conn: object, request_conn: HTTPConnection
    ) -> HTTPMessageDelegate:
        return _Request(self, request_conn)

    def answer(self, request: HTTPServerRequest) -> Awaitable[None]:
        task = asyncio.create_task(self._app.handle_request(request))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        return task

    async def _serve(self, stop: threading.Event) -> None:
        server = HTTPServer(
            self,
            ssl_options=self._tls,
            idle_connection_timeout=_HEADER_SECONDS,
            body_timeout=_BODY_SECONDS,
            max_header_size=64 * 1024,
            max_body_size=2**63,  # left to the app, whose refusal names the limit
        )
        server.add_sockets(self._sockets)
        await asyncio.to_thread(stop.wait)
        server.stop()
        if self._answering:
            await asyncio.wait(self._answering)
        await server.close_all_connections()


class _Request(HTTPMessageDelegate):
    """Receives one request.

    A body that the app will refuse is dropped as it arrives, so that a stranger cannot fill the
    memory.
    """

    def __init__(self, listener: Listener, connection: HTTPConnection) -> None:
        self._listener, self._connection = listener, connection
        self._body, self._size = bytearray(), 0

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> Awaitable[None] | None:
        self._request = HTTPServerRequest(
            connection=self._connection, start_line=start_line, headers=headers
        )
        token = self._listener.token
        self._admitted = token is None or presents(headers.get("Authorization", ""), token)
        with suppress(ValueError):  # Tornado refuses a length that is not a number
            if int(headers.get("Content-Length", "0")) > MAX_REQUEST_BYTES:
                return self._listener.answer(self._request)
        return None

    def data_received(self, chunk: bytes) -> Awaitable[None] | None:
        self._size += len(chunk)
        if self._size > MAX_REQUEST_BYTES:
            return self._answer()  # which closes the connection
        if self._admitted:
            self._body += chunk
        return None

    def finish(self) -> None:
        self._answer()

    def _answer(self) -> Awaitable[None]:
        self._request.headers.pop("Transfer-Encoding", None)
        self._request.headers["Content-Length"] = str(self._size)
        self._request.body, self._body = bytes(self._body), bytearray()
        return self._listener.answer(self._request)


def _allow_many_connections() -> None:
    """Raise the limit on open files.

    At the usual 1,024, idle clients could leave the store unable to open a file.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
