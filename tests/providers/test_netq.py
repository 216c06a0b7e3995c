import json
import threading

import pytest
from flask import request

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.inputs.text import Text
from fabricmap.plugin.provider import Scope
from fabricmap.providers.netq import LOGIN, TOPOLOGY, NetqProvider
from fabricmap.providers.netq.records import COMPUTE_NODES
from tests.graph.shapes import domains, found, tiers
from tests.rigs.tls import make_certificate
from tests.standins.netq import PASSWORD, USERNAME, Netq, topology
from tests.standins.server import serving

LINKS = [(f"n{n}", f"leaf{(n - 1) // 4}{rail}") for n in range(1, 9) for rail in "ab"]
LINKS += [(spine, leaf) for spine in ("spine1", "spine2") for leaf in sorted({b for _, b in LINKS})]
GROUPS = [["n[1-4]", "n[5-8]"], ["n[1-8]"]]
NVLINK = [{"Name": f"n{n}", "DomainUUID": f"rack{n // 3}"} for n in range(1, 6)]
DOMAINS = {node["Name"]: node["DomainUUID"] for node in NVLINK}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def netq(certificate):
    server = Netq()
    server.premises, server.compute_nodes = {20: topology(LINKS)}, NVLINK
    with serving(server.app, ssl_context=certificate) as url:
        server.params = {"apiUrl": url, "caFile": certificate[0]}
        yield server


def discover(netq, password=PASSWORD, seconds=60, **params):
    credentials = NetqProvider.Credentials.parse({"username": USERNAME, "password": password})
    params = NetqProvider.Params.parse(netq.params | params)
    return NetqProvider(params, Context(Deadline(seconds)), credentials).discover(Scope())


def parse(document, **params):
    provider = NetqProvider(NetqProvider.Params.parse({"input": "saved", **params}), Context())
    return provider.parse(Text("saved", json.dumps(document)))


def test_the_command_writes_switches_under_their_names(netq, fabricmap, write):
    creds = {"username": USERNAME, "password": PASSWORD}
    provider = {"name": "netq", "params": netq.params, "creds": creds}
    result = fabricmap(
        "render", write("r.yaml", {"provider": provider, "engine": {"name": "slurm"}})
    )
    assert [line for line in result.out.splitlines() if line.startswith("Switch")] == [
        "SwitchName=spine1 Switches=leaf0a,leaf1a",
        "SwitchName=leaf0a Nodes=n[1-4]",
        "SwitchName=leaf1a Nodes=n[5-8]",
    ]


@pytest.mark.fault("C6")
def test_premises_with_the_same_ids_and_names_stay_apart(netq):
    before = discover(netq)
    netq.premises |= {21: None, 22: topology([("n9", "leaf0a"), ("leaf0a", "top")], ["n10"])}
    graph = discover(netq)
    assert tiers(graph) == [["n9", *GROUPS[0]], ["n9", "n[1-8]"]]
    assert graph.by_id["n1"] == before.by_id["n1"] and graph.by_id["n9"].path[0] == "p22-node0"
    assert sorted(graph.switch_names.values()) == ["leaf1a", "spine1", "top"]
    assert found(graph) == [("uncabled", "n10")]


@pytest.mark.fault("B23")
@pytest.mark.parametrize("page_size", [None, 2, 5])
def test_every_page_of_nvlink_domains_is_read(netq, page_size):
    netq.page_size = page_size
    assert domains(discover(netq)) == DOMAINS


def test_a_server_that_refuses_an_offset_has_one_page(netq):
    netq.interfere = lambda: ("", 400) if "offset" in request.args else None
    assert domains(discover(netq)) == DOMAINS


@pytest.mark.fault("B22")
def test_a_repeated_page_gives_no_domains(netq):
    netq.page_size = 2
    netq.interfere = lambda: NVLINK[2:4] if "offset" in request.args else None
    graph = discover(netq)
    assert not domains(graph) and "the same page twice" in graph.findings[0].message


def test_host_names_beat_labels_and_strangers_are_reported(netq):
    netq.compute_nodes = [
        {"Name": "tray 4", "Hostname": "n1.lab", "DomainUUID": "a"},
        {"Name": "n2", "DomainUUID": "a"},
        {"Name": "n2", "DomainUUID": "b"},
        {"Name": "n3", "DomainUUID": None},
        {"Name": "other", "DomainUUID": "a"},
    ]
    graph = discover(netq)
    assert (domains(graph), found(graph)) == ({"n1": "a"}, [("unknown", "n2,other")])


def test_without_the_nvlink_service_there_is_still_a_tree(netq):
    netq.compute_nodes = None
    graph = discover(netq)
    assert (tiers(graph), found(graph)) == (GROUPS, [("no-clique", "")])
    netq.paths.clear()
    assert not discover(netq, accelerator={"source": "none"}).findings
    assert COMPUTE_NODES not in netq.paths


def test_the_password_goes_only_to_a_trusted_server(netq):
    with pytest.raises(Permanent, match="certificate is not trusted"):
        discover(netq, caFile=None)
    assert not netq.paths


@pytest.mark.fault("B30")
def test_a_wrong_password_is_named_but_not_shown(netq):
    with pytest.raises(Permanent, match="refused with 401; check the username") as caught:
        discover(netq, password="mistyped")
    assert "mistyped" not in str(caught.value)
    with pytest.raises(BadInput, match="netq needs credentials"):
        NetqProvider(NetqProvider.Params.parse(netq.params), Context()).discover(Scope())


@pytest.mark.fault("B31")
def test_throttling_and_a_passing_fault_are_waited_out(netq):
    answers = [("", 429, {"Retry-After": "1"}), ("", 503)]
    netq.interfere = lambda: answers.pop() if request.path == TOPOLOGY and answers else None
    assert tiers(discover(netq)) == GROUPS
    assert netq.paths.count(TOPOLOGY) == 3


@pytest.mark.parametrize("path", [LOGIN, TOPOLOGY])
@pytest.mark.parametrize(
    ("answer", "message"),
    [(("", 401), "refused with 401"), ("<html>", "answered HTML"), ({"a": 1}, "unexpected answer")],
)
def test_a_failure_at_a_call_for_the_tree_fails_the_discovery(netq, path, answer, message):
    netq.premises[22] = topology([("n9", "leaf")])
    last = 1 if path == LOGIN else 2  # the second premises
    netq.interfere = lambda: answer if netq.paths.count(path) == last else None
    with pytest.raises(Permanent, match=f"the NetQ API at 127.0.0.1.*{message}"):
        discover(netq)


@pytest.mark.fault("D22")
@pytest.mark.parametrize(
    ("answer", "page", "cause"),
    [
        ("<html>", 0, "answered HTML"),
        (("", 503, {"Retry-After": "30"}), 0, "answered 503"),
        (("", 403), 0, "needs the NVLink API"),
        (("", 404), 0, "answered 404"),
        ([], 0, "lists no compute node"),
        ([{"Name": "n1"}], 0, "unexpected answer"),
        (("", 401), 2, "refused with 401"),
    ],
)
def test_when_nvlink_fails_the_tree_is_published_and_known_domains_stay(
    netq, stepper, write, tmp_path, answer, page, cause
):
    credentials = write("creds", {"username": USERNAME, "password": PASSWORD})
    source = {"provider": "netq", "params": netq.params, "credentials": credentials}
    output = {"topologyConfigPath": str(tmp_path / "out.json")}
    target = {"source": "netq", "engine": "graph", "params": output}
    steps = stepper({"deadline": "30s", "sources": {"netq": source}, "targets": {"out": target}})
    netq.page_size = 2
    steps.run()
    netq.premises[20] = topology([*LINKS, ("n9", "leaf1a")])
    netq.interfere = lambda: (
        answer
        if request.path == COMPUTE_NODES and request.args.get("offset", 0, int) == page
        else None
    )
    for _ in range(2):
        assert steps.run().status_code == 200
        steps.advance(86400)
    graph = steps.records.current_graph("netq", steps.records.head("netq"))
    assert domains(graph) == DOMAINS and '"n9"' in (tmp_path / "out.json").read_text()
    finding, remembered = graph.findings
    assert cause in finding.message and "accelerator: {source: none}" in finding.message
    assert "keep their last places for 7d" in remembered.message


@pytest.mark.fault("D22")
def test_an_nvlink_service_that_hangs_leaves_time_for_the_tree(netq):
    finished = threading.Event()
    netq.interfere = lambda: (finished.wait() and None) if request.path == COMPUTE_NODES else None
    graph = discover(netq, seconds=4)
    finished.set()
    assert (tiers(graph), found(graph)) == (GROUPS, [("unanswered", "n[1-8]")])


@pytest.mark.fault("D22")
@pytest.mark.parametrize(
    "odd",
    [{"id": "node0-*-gone"}, {"id": "node0"}, {"id": "node0-*-node1", "size": -1}, {}, None, "x"],
)
@pytest.mark.parametrize("among", ["links", "nodes"])
def test_an_odd_link_or_node_is_left_out(odd, among):
    (document,) = topology(LINKS)
    listed = document["links"] if among == "links" else document["nodes"][0]["compounded_nodes"]
    listed.append(odd)
    graph = parse(document)
    (finding,) = graph.findings
    assert tiers(graph) == GROUPS
    assert f"{among} cannot be used" in finding.message and "netq show agents" in finding.message


def test_a_server_that_hangs_is_given_up_on(netq):
    finished = threading.Event()
    netq.interfere = lambda: finished.wait() and None
    with pytest.raises(Transient, match="the NetQ API .* hangs"):
        discover(netq, seconds=1)
    finished.set()


@pytest.mark.fault("B3")
@pytest.mark.parametrize(
    ("premises", "message"),
    [
        ({}, "no premises"),
        ({20: None}, "no premises"),
        ({20: []}, "no host that is linked"),
        ({20: topology([], ["n1"])}, "no host that is linked"),
    ],
)
def test_an_empty_answer_is_an_error(netq, premises, message):
    netq.premises = premises
    with pytest.raises(FabricmapError, match=message):
        discover(netq)


@pytest.mark.fault("A11")
def test_saved_answers_with_a_management_switch_left_out(write):
    saved = topology([*LINKS, *((f"n{n}", "oob") for n in range(1, 9))])
    options = {
        "switchSelector": {"exclude": ["oob"]},
        "nvlinkInput": write("n", json.dumps(NVLINK)),
    }
    graph = parse(saved, **options)
    assert (tiers(graph), domains(graph), graph.findings) == (GROUPS, DOMAINS, ())
    assert parse(saved[0], **options) == graph


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"items": []}, "nodes: Field required"),
        (NVLINK, "a list of one graph"),
        ([{"nodes": [{"compounded_nodes": [{"id": "a"}]}], "links": []}], "'a': tier"),
        ([{"nodes": [], "links": [{"id": "a-*-b"}]}], "does not join two"),
    ],
)
def test_other_json_is_refused(document, message):
    with pytest.raises(BadInput, match=f"^saved: .*{message}"):
        parse(document)
