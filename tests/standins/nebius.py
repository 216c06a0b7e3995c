"""Nebius's token exchange and instance list, over gRPC with TLS, on the SDK's own messages."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import jwt
from nebius.api.nebius.compute.v1 import ListInstancesRequest, ListInstancesResponse
from nebius.api.nebius.iam.v1 import CreateTokenResponse, ExchangeTokenRequest


class Nebius:
    """`script` maps the number of a list call, from 0, to a status code's name or "hang"."""

    def __init__(self, public_key):
        self.public_key = public_key
        self.released = threading.Event()
        self.reset()

    def reset(self):
        self.instances, self.calls, self.script = [], [], {}
        self.exchanges = 0
        self.stuck = False  # gives the same page token for ever

    def exchange(self, request, context):
        self.exchanges += 1
        try:
            audience = "token-service.iam.new.nebiuscloud.net"
            claims = jwt.decode(
                request.subject_token, self.public_key, ["RS256"], audience=audience
            )
            signer = jwt.get_unverified_header(request.subject_token)["kid"], claims["sub"]
        except jwt.InvalidTokenError:
            signer = None
        if signer != ("publickey-1", "serviceaccount-1"):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad JWT {request.subject_token}")
        return CreateTokenResponse(access_token="s3cret", token_type="Bearer", expires_in=3600)

    def list(self, request, context):
        self.calls.append(request)
        scripted = self.script.get(len(self.calls) - 1)
        bearer = dict(context.invocation_metadata()).get("authorization")
        if scripted == "hang":
            self.released.wait(60)
        elif scripted or bearer != "Bearer s3cret":
            context.abort(grpc.StatusCode[scripted or "UNAUTHENTICATED"], f"no, to {bearer}")
        if request.parent_id != "project-1":
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "not yours")
        start = int(request.page_token or 0)
        end = start + request.page_size
        token = "1" if self.stuck else str(end) if end < len(self.instances) else ""
        page = {"items": self.instances[start:end], "nextPageToken": token}
        return ListInstancesResponse.from_json(json.dumps(page))


@contextmanager
def serving_nebius(public_key, certificate, key):
    cloud = Nebius(public_key)
    server = grpc.server(ThreadPoolExecutor(4))
    for service, method, work, message in (
        ("iam.v1.TokenExchangeService", "Exchange", cloud.exchange, ExchangeTokenRequest),
        ("compute.v1.InstanceService", "List", cloud.list, ListInstancesRequest),
    ):
        handler = grpc.unary_unary_rpc_method_handler(
            work, message.FromString, lambda answer: answer.SerializeToString()
        )
        generic = grpc.method_handlers_generic_handler(f"nebius.{service}", {method: handler})
        server.add_generic_rpc_handlers([generic])
    tls = grpc.ssl_server_credentials([(Path(key).read_bytes(), Path(certificate).read_bytes())])
    cloud.url = f"https://127.0.0.1:{server.add_secure_port('127.0.0.1:0', tls)}"
    server.start()
    try:
        yield cloud
    finally:
        cloud.released.set()
        server.stop(0).wait()
