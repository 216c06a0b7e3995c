"""Lambda's and Nscale's HTTP APIs, as far as the providers use them."""

import json
import threading

from werkzeug import Request, Response


class Api:
    """`script` maps the number of a call, from 0, to an answer that takes its place."""

    def __init__(self):
        self.calls, self.script = [], {}
        self.released = threading.Event()

    def __call__(self, environ, start_response):
        request = Request(environ)
        request.get_data()
        self.calls.append(request)
        answer = self.script.get(len(self.calls) - 1)
        if answer == "hang":
            self.released.wait(60)
        if not isinstance(answer, Response):
            answer = self.answer(request)
        if isinstance(answer, int):
            answer = Response('{"error": "refused"}', answer)
        elif not isinstance(answer, Response):
            answer = Response(json.dumps(answer), mimetype="application/json")
        return answer(environ, start_response)


class LambdaApi(Api):
    def __init__(self, placements, machines=()):
        super().__init__()
        self.placements, self.machines = placements, machines  # the first by region
        self.keys = {"s3cret-key"}
        self.trusted = {"token": "pod-token", "identity_lrn": "lrn:iam:identity:1"}
        self.stuck = False  # gives the same page token for ever

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/api/v1/oidc/token"):
            if request.json != self.trusted:
                return 401
            self.keys = {key := f"minted-{len(self.calls)}"}
            return {"data": {"access_token": key, "expires_in": 3600}}
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.keys:
            return 401
        if request.args.get("workspace_id") != "ws":
            return 403
        if request.path == "/api/v1/instances":
            return {"data": list(self.machines)}
        if request.path != "/api/v1/topology/instance":
            return 404
        if "region" not in request.args:
            return 400
        rows = self.placements.get(request.args["region"], [])
        start = int(request.args.get("page_token", 0))
        end = start + int(request.args["page_size"])
        token = "1" if self.stuck else str(end) if end < len(rows) else None
        return {"data": rows[start:end], "page_token": token}


class NscaleApi(Api):
    """Radar, in both versions, and the instance API."""

    def __init__(self, servers):
        super().__init__()
        self.servers = servers  # region -> [(id, name, path, block)]
        self.stuck = False  # ignores the offset
        self.most = 100

    def answer(self, request):
        if request.headers.get("Authorization") != "Bearer s3cret-key":
            return 401
        if request.path == "/v2/instances":
            if request.args.get("organizationID") != "org":
                return 403
            rows = self.servers.get(request.args["regionID"], [])
            return [{"metadata": {"id": id_, "name": name}} for id_, name, *_ in rows]
        key = {"/v1/topology": "instance_id", "/v2/topology": "server_id"}.get(request.path)
        if key is None:
            return 404
        if request.headers.get("X-Organization") != "org":
            return 403
        start = 0 if self.stuck else int(request.args["offset"])
        end = start + min(int(request.args["limit"]), self.most)
        rows = self.servers.get(request.headers["X-Region"], [])[start:end]
        return {"results": [{key: r[0], "network_node_path": r[2], "block_id": r[3]} for r in rows]}
