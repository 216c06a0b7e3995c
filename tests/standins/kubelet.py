"""Stands in for every node's kubelet behind a real kube-apiserver. It serves only exec."""

import base64
import hashlib
import json
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.rigs.tls import make_certificate

_WEBSOCKET_KEY = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_PROTOCOL = "v4.channel.k8s.io"


class _Exec(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        _, verb, _, pod, container = url.path.split("/")
        assert verb == "exec" and _PROTOCOL in self.headers["Sec-WebSocket-Protocol"]
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_KEY).encode())
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(proof.digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", _PROTOCOL)
        self.end_headers()
        self.close_connection = True
        status, out, err = self.server.run(pod, container, parse_qs(url.query)["command"])
        report = {"status": "Success"}
        if status:
            cause = {"reason": "ExitCode", "message": str(status)}
            report = {"status": "Failure", "details": {"causes": [cause]}}
        with suppress(OSError):  # the caller may have given up
            for channel, text in enumerate((out, err, json.dumps(report)), 1):
                data = text.encode()
                for start in range(0, len(data), 4096):
                    chunk = bytes([channel]) + data[start : start + 4096]
                    self.wfile.write(struct.pack("!BBH", 0x82, 126, len(chunk)) + chunk)
            self.wfile.write(b"\x88\x02\x03\xe8")

    def log_message(self, *_):
        pass


class Kubelet:
    def __init__(self, kube, port):
        self._kube = kube
        self._port = port

    def add_pod(
        self, name, node, *, labels, namespace="default", phase="Running", node_labels=None
    ):
        """Makes the node too, unless it is there."""
        if node not in self._kube.labels():
            self._kube.add_node(node, labels=node_labels, address="127.0.0.1")
            endpoints = {"daemonEndpoints": {"kubeletEndpoint": {"Port": self._port}}}
            self._kube.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": endpoints})
        pods = f"/api/v1/namespaces/{namespace}/pods"
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
        self._kube.call("POST", pods, {"metadata": {"name": name, "labels": labels}, "spec": spec})
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        self._kube.call("PATCH", f"{pods}/{name}/status", {"status": status})


@contextmanager
def running_kubelet(folder, kube, run):
    """`run(pod, container, argv)` returns the exit status, standard output and standard error."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Exec) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.run = run
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Kubelet(kube, server.server_port)
        finally:
            server.shutdown()
