"""Runs a program in a pod, over the API server's WebSocket channel protocol.

The `kubernetes` client's own stream has no timeout while it connects, and takes a CA only
from a file.
"""

import json
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import websocket

from fabricmap.backends.kubernetes.api import POD_EXEC, PodOutput
from fabricmap.backends.kubernetes.refusals import Call, Rejected, refusal
from fabricmap.backends.kubernetes.transport import Transport
from fabricmap.errors import Permanent, Transient
from fabricmap.limits import MAX_INPUT_BYTES

_STDOUT, _STDERR, _STATUS = 1, 2, 3


def run_in_pod(
    transport: Transport,
    namespace: str,
    pod: str,
    container: str,
    command: Sequence[str],
    seconds: float,
) -> PodOutput:
    call = Call("get", POD_EXEC, namespace, pod)
    query = {"command": list(command), "container": container, "stdout": "true", "stderr": "true"}
    what = f"{command[0]} in pod {namespace}/{pod}"
    end = time.monotonic() + seconds
    channels = {number: bytearray() for number in (_STDOUT, _STDERR, _STATUS)}
    tls = {"context": transport.tls, "server_hostname": transport.settings.tls_server_name}
    socket = websocket.WebSocket(sslopt=tls)
    try:
        socket.connect(  # type: ignore[no-untyped-call]
            "ws" + transport.url(call, query).removeprefix("http"),
            header=transport.headers(),
            subprotocols=["v4.channel.k8s.io"],
            suppress_origin=True,
            redirect_limit=0,
            timeout=seconds,
            **_proxy(transport.settings),
        )
        while (left := end - time.monotonic()) > 0:
            socket.settimeout(left)
            kind, frame = socket.recv_data()
            if kind == websocket.ABNF.OPCODE_CLOSE:
                break
            if frame and frame[0] in channels:
                channels[frame[0]] += frame[1:]
            if sum(map(len, channels.values())) > MAX_INPUT_BYTES:
                raise Permanent(f"{what} printed over {MAX_INPUT_BYTES // 2**20} MB")
    except websocket.WebSocketBadStatusException as error:
        fault = refusal(call, error.status_code, error.resp_body or b"")
        # 400 is the answer for a pod or container that is not running.
        raise Transient(str(fault)) if isinstance(fault, Rejected) else fault from None
    except (websocket.WebSocketException, OSError) as error:
        if not channels[_STATUS]:
            raise Transient(f"{what} did not answer: {error}") from None
    finally:
        socket.shutdown()  # type: ignore[no-untyped-call]
    out, err = (channels[number].decode(errors="replace") for number in (_STDOUT, _STDERR))
    return _completed(what, bytes(channels[_STATUS]), out, err)


def _completed(what: str, report: bytes, out: str, err: str) -> PodOutput:
    try:
        status = json.loads(report)
    except ValueError:
        raise Transient(f"{what} did not finish in time, or its connection broke") from None
    if status.get("status") == "Success":
        return PodOutput(0, out, err)
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return PodOutput(int(cause["message"]), out, err)
    return PodOutput(127, out, err + status.get("message", ""))  # the program could not be started


def _proxy(settings: Any) -> dict[str, Any]:
    if not settings.proxy:
        return {}
    proxy = urlsplit(settings.proxy)
    return {
        "http_proxy_host": proxy.hostname,
        "http_proxy_port": proxy.port or 80,
        "http_proxy_auth": (proxy.username, proxy.password) if proxy.username else None,
        "http_no_proxy": (settings.no_proxy or "").split(","),
    }
