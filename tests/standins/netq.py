"""Stands in for a NetQ server: its sign-in, premises, topology graphs and NVLink list."""

from flask import Flask, abort, jsonify, request

USERNAME, PASSWORD = "reader", "pä55:word"


def topology(links, hosts=()):
    """`links` are pairs of names, and a host's starts with `n`. NetQ numbers the nodes itself."""
    names = sorted({name for link in links for name in link} | set(hosts))
    ids = {name: f"node{number}" for number, name in enumerate(names)}
    tiers = {name: {"n": -1, "l": 1}.get(name[0], 2) for name in names}
    nodes = [
        {
            "id": f"tier-{tier}",
            "compounded_nodes": [
                {"id": ids[name], "name": name, "tier": tier}
                for name in names
                if tiers[name] == tier
            ],
        }
        for tier in sorted(set(tiers.values()))
    ]
    return [
        {"nodes": nodes, "links": [{"id": f"{ids[a]}-*-{ids[b]}", "size": 2} for a, b in links]}
    ]


class Netq:
    def __init__(self):
        self.premises = {}  # opid -> its topology; None for one that is not set up
        self.compute_nodes = None  # None: no NVLink service
        self.page_size = None  # None: one list, whatever the offset
        self.interfere = lambda: None  # may answer in the server's place
        self.paths = []
        self.app = app = Flask(__name__)
        app.before_request(self._before)
        app.post("/api/netq/auth/v1/login")(self._login)
        app.get("/api/netq/auth/v1/select/opid/<int:opid>")(self._select)
        app.post("/api/netq/telemetry/v1/object/topologygraph/fetch-topology")(self._topology)
        app.get("/nmx/v1/compute-nodes")(self._compute_nodes)

    def _before(self):
        self.paths.append(request.path)
        return self.interfere()

    def _login(self):
        if request.json != {"username": USERNAME, "password": PASSWORD}:
            abort(401)
        premises = [
            {"opid": opid, "name": f"site{opid}", "config_key_viewed": graph is not None}
            for opid, graph in self.premises.items()
        ]
        return {"access_token": "signed-in", "premises": premises}

    def _select(self, opid):
        if request.headers.get("Authorization") != "Bearer signed-in":
            abort(401)
        return {"access_token": f"premises-{opid}"}

    def _topology(self):
        token = request.headers.get("Authorization", "")
        if not token.startswith("Bearer premises-"):
            abort(401)
        if request.args["timestamp"] != "0" or request.json["subgroupNestingDepth"] != 2:
            abort(400)
        return jsonify(self.premises[int(token.rpartition("-")[2])])

    def _compute_nodes(self):
        if self.compute_nodes is None:
            abort(404)
        basic = request.authorization
        if not basic or (basic.username, basic.password) != (USERNAME, PASSWORD):
            abort(401)
        if self.page_size is None:
            return jsonify(self.compute_nodes)
        return jsonify(self.compute_nodes[request.args.get("offset", 0, int) :][: self.page_size])
