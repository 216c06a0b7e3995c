"""Real pdsh and curl, against a metadata service on loopback that has a path for each node."""

import json
import time

import pytest
from flask import Flask, request

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Transient
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.plugin.provider import Scope
from fabricmap.providers.oci import OciImdsProvider
from tests.rigs import require
from tests.rigs.sshd import running_sshd
from tests.standins.oci import ocid
from tests.standins.server import serving

TOPOLOGY = {
    "customerLocalBlock": "l",
    "customerNetworkBlock": "n",
    "customerHPCIslandId": "i",
    "customerGpuMemoryFabric": "f\n",
}
HOST = {"networkBlockId": "another kind", "rackId": "r", "rdmaTopologyData": TOPOLOGY}
HOSTS = {
    "vm": ("Not Found", 404),
    "shared": {"networkBlockId": "another kind", "rackId": "r"},
    "throttled": ("Slow down", 429),
    "garbled": "{]",
}


@pytest.fixture(scope="module")
def imds():
    app = Flask(__name__)

    @app.get("/opc/v2/<path:document>")
    def answer(document):
        node = request.headers.get("X-Node", "gpu")
        if request.headers.get("Authorization") != "Bearer Oracle":
            return "", 401
        if node == "hung":
            time.sleep(30)
        return {
            "instance/id": ocid("instance", node) + "\n",
            "instance/canonicalRegionName": "us-ashburn-1",
            "host/": HOSTS.get(node, json.dumps(HOST, indent=2)),
        }[document]

    with serving(app) as url:
        yield f"{url}/opc/v2"


@pytest.fixture
def discover(imds, tmp_path, monkeypatch):
    """pdsh's `ssh` is a script that runs the command here, and tells curl which node it is."""
    require("sshd", "pdsh")
    (tmp_path / "ssh").write_text(
        '#!/bin/bash\nhost=${@: -2:1}\nexport CURL_HOME=$(mktemp -d -p "${0%/*}")\n'
        'echo "header = X-Node:$host" >"$CURL_HOME/.curlrc"\n'
        'echo "Welcome to $host"\nexec bash -c "${@: -1}"\n'
    )
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def run(scope=None, **params):
        settings = OciImdsProvider.Params.parse({"imdsUrl": imds, **params})
        return OciImdsProvider(settings, Context()).discover(scope or Scope())

    return run


def places(graph):
    return {each.names[0]: (each.path, each.domain, each.subdomain) for each in graph.instances}


@pytest.mark.fault("B25", "C10")
def test_each_node_tells_its_place(discover):
    graph = discover(hosts="gpu[1-2],vm,shared", racks=True)
    placed, nowhere = (("l", "n", "i"), "f", "f.r"), ((), "", "")
    assert places(graph) == {"gpu1": placed, "gpu2": placed, "vm": nowhere, "shared": nowhere}
    assert graph.by_id[ocid("instance", "gpu1")].region == "us-ashburn-1"
    assert not graph.findings


@pytest.mark.fault("A17")
def test_nodes_that_fail_are_reported_and_the_rest_kept(discover):
    graph = discover(hosts="gpu1,hung,throttled,garbled", timeout="4s")
    assert places(graph) == {"gpu1": (("l", "n", "i"), "f", "")}
    assert graph.findings[0].nodes == ("garbled", "hung", "throttled")


@pytest.mark.fault("A17")
def test_no_usable_answer_is_a_failure(discover):
    with pytest.raises(Transient, match="throttled: it answered 200, 200, 429"):
        discover(hosts="throttled")


def test_a_request_only_narrows_the_hosts(discover):
    scope = Scope({"": {"a": "gpu2", "b": "elsewhere"}})
    assert list(places(discover(scope, hosts="gpu[1-3]"))) == ["gpu2"]


def test_by_default_slurms_nodes_are_asked(discover, start_slurm):
    start_slurm("gpu[1-2]")
    assert set(places(discover())) == {"gpu1", "gpu2"}


def test_over_a_real_sshd(imds, tmp_path):
    with running_sshd(tmp_path / "sshd") as sshd:
        login = {key: value for key, value in sshd.params.items() if key != "host"}
        params = OciImdsProvider.Params.parse({"hosts": "127.0.0.1", "imdsUrl": imds, "ssh": login})
        graph = OciImdsProvider(params, Context()).discover(Scope())
    assert places(graph) == {"127.0.0.1": (("l", "n", "i"), "f", "")}
    assert {(Need.HOST, "127.0.0.1"), (Need.HOST, imds)} <= set(params.needs())


def parse(content):
    provider = OciImdsProvider(OciImdsProvider.Params.parse({}), Context())
    return provider.parse(Text("saved", content))


def test_saved_pdsh_output_may_be_interleaved():
    lines = json.dumps(HOST, indent=1).splitlines()
    content = "$ pdsh -w 'gpu[1-3]' curl ...\n" + "".join(f"a: {x}\nb: {x}\n" for x in lines)
    graph = parse(f"{content}c: {json.dumps(TOPOLOGY)}\nvm: Not Found\npdsh@login: vm: exit 22\n")
    placed = (("l", "n", "i"), "f", "")
    assert places(graph) == {"a": placed, "b": placed, "c": placed, "vm": ((), "", "")}


@pytest.mark.parametrize("content", ["", json.dumps(HOST), "a: {", 'a: {"rdmaTopologyData": 1}'])
def test_other_text_is_refused(content):
    with pytest.raises(BadInput, match="^saved: "):
        parse(content)
