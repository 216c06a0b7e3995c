"""A TCP relay on loopback that can be cut, as a network can."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while True:
                ready = select.select(list(other), [], [], 0.05)[0]
                if self.server.cut:
                    return
                for end in ready:
                    if not (data := end.recv(2**16)):
                        return
                    other[end].sendall(data)


@contextmanager
def relaying(port):
    """Has `port`, its own, and `cut`: while that is set, no byte passes."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Forward) as relay:
        relay.daemon_threads = True
        relay.upstream, relay.cut, relay.port = ("127.0.0.1", port), False, relay.server_address[1]
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.cut = True
            relay.shutdown()
