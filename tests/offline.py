"""Keeps tests on loopback: an audit hook for this process, a trap proxy for its children."""

import ipaddress
import json
import os
import socket
import socketserver
import sys
import threading

from tests.rigs.marks import check_marked

attempts = []

_CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "OCI_", "KUBE", "SLURM_", "NEBIUS_")
_PROXY_NAMES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
# In the environment, because a parallel worker starts with its parent's trap already set.
_OWN_PROXIES = "TESTS_OWN_PROXIES"


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost", socket.gethostname())


def _audit(event, args):
    if event == "socket.getaddrinfo":
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not is_loopback(host):
        attempts.append(host)
        raise PermissionError(f"tests may not reach {host}")


class _Trap(socketserver.StreamRequestHandler):
    def handle(self):
        attempts.append(self.rfile.readline().decode(errors="replace").strip())
        self.wfile.write(b"HTTP/1.1 403 Tests stay on loopback\r\nContent-Length: 0\r\n\r\n")


def install():
    sys.addaudithook(_audit)
    trap = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Trap)
    trap.daemon_threads = True
    threading.Thread(target=trap.serve_forever, daemon=True).start()
    address = f"127.0.0.1:{trap.server_address[1]}"
    for name in [name for name in os.environ if name.startswith(_CLOUD_PREFIXES)]:
        del os.environ[name]
    own = {name: os.environ.get(name, "") for name in _PROXY_NAMES}
    os.environ.setdefault(_OWN_PROXIES, json.dumps(own))
    proxies = {"http_proxy": f"http://{address}", "https_proxy": f"http://{address}"}
    proxies["no_proxy"] = "127.0.0.1,localhost"
    os.environ.update(
        proxies | {name.upper(): value for name, value in proxies.items()},
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL=f"http://{address}",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        CHECKPOINT_DISABLE="1",
        GCE_METADATA_HOST=address,
        GCE_METADATA_IP=address,
        NO_GCE_CHECK="true",
        KUBECONFIG=os.devnull,
        OCI_CONFIG_FILE=os.devnull,
    )


def registry_environment():
    """Variables that let pip or uv reach the package index again, for tests that install."""
    check_marked("packaging")
    return json.loads(os.environ[_OWN_PROXIES])
