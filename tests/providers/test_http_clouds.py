"""Lambda and Nscale, against stand-ins."""

import json
from contextlib import contextmanager

import pytest
from werkzeug import Response

from fabricmap.backends import http
from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, OutOfTime, Permanent, Transient
from fabricmap.graph import Instance
from fabricmap.graph.join import GONE, Node, join
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.plugin.provider import Scope
from fabricmap.providers.lambdai import LambdaProvider
from fabricmap.providers.nscale import NscaleProvider
from tests.rigs.sshd import running_sshd
from tests.standins.gpu_clouds import LambdaApi, NscaleApi
from tests.standins.server import serving

IDS = [f"{number:032x}" for number in range(1, 5)]


def placement(id_, *path, nvlink=None):
    return {"id": id_, "networkPath": [{"id": hop} for hop in path], "nvlink": nvlink}


class Cloud:
    """Three instances in `east` and one in `west`."""

    def discover(self, nodes=None, *, seconds=60, creds=None, size=2, **params):
        creds = self.creds if creds is None else creds
        provider = self.provider(
            self.provider.Params.parse(self.params() | params),
            Context(Deadline(seconds)),
            self.provider.Credentials.parse(creds),
        )
        return provider.discover(Scope(nodes or {}, size))


class Lambda(Cloud):
    provider, name = LambdaProvider, "Lambda API"

    def __init__(self):
        self.creds = {"workspaceId": "ws", "token": "s3cret-key\n"}
        link = {"domain_id": "d", "clique_id": 0}
        east = [placement(IDS[0], "l1", "s1", nvlink=link), placement(IDS[1], "l2 \n", "s1")]
        rows = {"east": [*east, placement(IDS[2])], "west": [placement(IDS[3], "l3")]}
        machines = [
            {"id": IDS[0], "hostname": "n1", "private_ip": "10.0.0.1", "region": {"name": "east"}},
            {"id": IDS[3], "name": "my first box", "region": {"name": "west"}},
        ]
        self.api = LambdaApi(rows, machines)

    def params(self):
        return {"url": self.url}


class Nscale(Cloud):
    provider, name = NscaleProvider, "Nscale Radar API"

    def __init__(self):
        self.creds = {"org": "org", "token": "s3cret-key"}
        east = [(IDS[0], "n1", ["s1", "l1"], "d.0"), (IDS[1], "n2", ["s1", "l2 \n"], None)]
        west = [(IDS[3], "n4", ["l3"], None)]
        self.api = NscaleApi({"east": [*east, (IDS[2], "n3", None, None)], "west": west})

    def params(self):
        return {"radarApiUrl": self.url}


@contextmanager
def running(cloud):
    with serving(cloud.api) as cloud.url:
        yield cloud
        cloud.api.released.set()


@pytest.fixture(params=[Lambda, Nscale])
def cloud(request):
    with running(request.param()) as cloud:
        yield cloud


@pytest.fixture
def lambdai(monkeypatch):
    for name in ("LAMBDA_IDENTITY_LRN", "LAMBDA_ROLE_LRN"):
        monkeypatch.delenv(name, raising=False)
    with running(Lambda()) as cloud:
        yield cloud


@pytest.fixture
def nscale():
    with running(Nscale()) as cloud:
        yield cloud


EAST = {"east": {IDS[0]: "a"}}


@pytest.mark.fault("B23", "B24", "B25", "B27", "B28")
def test_reads_every_page_of_each_requested_region(cloud):
    graph = cloud.discover(EAST | {"west": {IDS[3]: "b"}})
    assert graph.instances == (
        Instance(IDS[0], "east", ("l1", "s1"), "d.0"),
        Instance(IDS[1], "east", ("l2", "s1")),
        Instance(IDS[2], "east"),
        Instance(IDS[3], "west", ("l3",)),
    )
    assert join(graph, [Node(IDS[0], "f" * 32)]).unmatched == {IDS[0]: GONE}


def test_an_empty_answer_is_an_empty_graph(cloud):
    assert cloud.discover(regions=["north"]).instances == ()


@pytest.mark.fault("B31")
def test_waits_out_a_throttle(cloud, monkeypatch):
    waits = []
    monkeypatch.setattr(http.time, "sleep", waits.append)
    cloud.api.script = {1: Response(status=429, headers={"Retry-After": "3"})}
    assert len(cloud.discover(EAST).instances) == 3
    assert waits == [3]


@pytest.mark.fault("B22")
def test_endless_paging_fails(cloud):
    cloud.api.stuck = True
    with pytest.raises(Transient, match=f"{cloud.name}.* the same page"):
        cloud.discover(EAST)


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (Response("<html>s3cret-key</html>"), Permanent, "answered HTML"),
        (Response("s3cret-key", 401), Permanent, "refused with 401"),
        (Response("{}"), Permanent, "unexpected answer: (data|results): Field required"),
        (Response("[1]"), Permanent, "unexpected answer: should be an object"),
        ("hang", OutOfTime, "(hangs|deadline)"),
    ],
)
def test_a_bad_second_page_fails_the_discovery(cloud, answer, kind, words):
    cloud.api.script = {1: answer}
    with pytest.raises(kind, match=f"{cloud.name}.*{words}") as caught:
        cloud.discover(EAST, seconds=0.5 if answer == "hang" else 60)
    assert "s3cret" not in str(caught.value)


def test_a_wrong_or_empty_token_is_named(cloud):
    with pytest.raises(Permanent, match="401; check"):
        cloud.discover(EAST, creds=cloud.creds | {"token": "wrong"})
    with pytest.raises(BadInput, match="token: is empty"):
        cloud.discover(EAST, creds=cloud.creds | {"token": " "})


def test_each_address_is_a_need(cloud):
    params = cloud.provider.Params.parse(cloud.params() | {"caFile": "ca.pem"})
    assert set(params.needs()) == {(Need.HOST, cloud.url), (Need.READ, "ca.pem")}


@pytest.mark.fault("A13")
def test_lambda_learns_regions_and_names_from_its_instances(lambdai):
    graph = lambdai.discover()
    assert [each.region for each in graph.instances] == ["east"] * 3 + ["west"]
    assert (graph.instances[0].names, graph.instances[0].addresses) == (("n1",), ("10.0.0.1",))
    assert graph.instances[3].names == ()


def test_lambda_works_with_a_key_that_may_read_only_topology(lambdai):
    lambdai.api.script = {0: Response(status=403), 1: Response(status=403)}
    with pytest.raises(BadInput, match="give `regions`"):
        lambdai.discover()
    graph = lambdai.discover(regions=["west"])
    assert len(graph.instances) == 1 and "match by instance id alone" in graph.findings[0].message


@pytest.mark.fault("B29", "B30")
def test_lambda_workload_identity(lambdai, monkeypatch, write):
    no_token = {"workspaceId": "ws"}
    with pytest.raises(BadInput, match="workspaceId but no token"):
        lambdai.discover(EAST, creds=no_token)
    monkeypatch.setenv("LAMBDA_IDENTITY_LRN", "lrn:iam:identity:1")
    monkeypatch.setenv("LAMBDA_WORKLOAD_IDENTITY_TOKEN_FILE", write("token", "pod-token\n"))
    lambdai.discover(EAST)
    assert {call.method for call in lambdai.api.calls} == {"GET"}  # a given token wins

    lambdai.api.calls, lambdai.api.script = [], {2: Response(status=401)}
    assert len(lambdai.discover(EAST, creds=no_token).instances) == 3
    assert [call.method for call in lambdai.api.calls] == ["POST", "GET", "GET", "POST", "GET"]

    lambdai.api.script = {}
    write("token", "another pod")
    with pytest.raises(Permanent, match="401; check that lrn:iam:identity:1 trusts"):
        lambdai.discover(EAST, creds=no_token)


@pytest.mark.fault("A17")
def test_nscale_speaks_both_versions(nscale):
    nscale.api.most = 1
    v2 = nscale.discover(creds=nscale.creds | {"region": "east"})
    assert {call.path for call in nscale.api.calls} == {"/v2/topology"}
    nscale.api.calls = []
    v1 = nscale.discover(regions=["east"], instanceApiUrl=nscale.url)
    assert {call.path for call in nscale.api.calls} == {"/v1/topology", "/v2/instances"}
    assert [each.names for each in v1.instances] == [("n1",), ("n2",), ("n3",)]
    assert tuple(each._replace(names=()) for each in v1.instances) == v2.instances
    with pytest.raises(BadInput, match="needs a region"):
        nscale.discover()


def parse(provider, document):
    params = provider.Params.parse({"input": "saved"})
    return provider(params, Context()).parse(Text("saved", json.dumps(document)))


def test_saved_input_is_a_page_some_pages_or_their_records():
    rows = [placement("a", "l1", "s1", "c1"), placement("b", "l2", "s1")]
    pages = [{"data": rows, "page_token": "t"}, {"data": rows[1:], "page_token": None}]
    graph = parse(LambdaProvider, {"data": rows})
    assert [each.path for each in graph.instances] == [("l1", "s1", "c1"), ("l2", "s1", "c1")]
    assert parse(LambdaProvider, rows) == graph
    assert parse(LambdaProvider, pages).instances == graph.instances
    row = {"instance_id": "a", "network_node_path": ["s", "", "l", "l"], "block_id": " b"}
    assert parse(NscaleProvider, {"results": [row]}).instances == (
        Instance("a", "", ("l", "s"), "b"),
    )


@pytest.mark.fault("A19")
def test_an_all_zero_cluster_is_no_domain():
    link = {"domain_id": "00000000-0000-0000-0000-000000000000", "clique_id": "0"}
    assert parse(LambdaProvider, [placement("a", "l", nvlink=link)]).instances[0].domain == ""


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"data": []}, "lists no running instance"),
        ({"items": []}, "not the output of Lambda"),
        ({"data": [{"id": "a", "networkPath": "l"}]}, r"data\[0\].networkPath: .*valid list"),
        ([placement("a", "l"), placement("a", "m")], "listed twice, in different places"),
        ([placement("a", "l", "s"), placement("b", "l", "t")], "'l' has two places"),
        ([placement("a", "l", "s"), placement("b", "s", "l")], "has two places"),
        ([placement("a", *map(str, range(40)))], "over the limit"),
    ],
)
def test_bad_saved_input_is_refused(document, words):
    with pytest.raises(BadInput, match=f"saved: .*{words}"):
        parse(LambdaProvider, document)


@pytest.mark.fault("A17")
def test_nscale_asks_hosts_for_their_server_ids(nscale, tmp_path):
    answers = [json.dumps({"meta": {"serverID": IDS[1], "regionID": "east"}}), '{"meta": {}}']
    metadata = serving(lambda *call: Response(answers.pop(0))(*call))
    with running_sshd(tmp_path / "sshd") as sshd, metadata as url:
        login = {key: value for key, value in sshd.params.items() if key != "host"}
        # The rig's host key is known under the first name only, so the second one fails.
        params = {"hosts": "127.0.0.1,localhost", "ssh": login, "imdsUrl": f"{url}/meta_data.json"}
        graph = nscale.discover(**params)
        with pytest.raises(Transient, match="no host told its server id.*meta.serverID"):
            nscale.discover(**params)
    assert [each.names for each in graph.instances] == [(), ("127.0.0.1",), ()]
    assert [(each.kind, each.nodes) for each in graph.findings] == [("unanswered", ("localhost",))]
    with pytest.raises(BadInput, match="hosts needs imdsUrl"):
        nscale.discover(hosts="127.0.0.1")


def test_a_failure_midway_keeps_the_last_good_output(cloud, fabricmap, write, tmp_path):
    name = {Lambda: "lambdai", Nscale: "nscale"}[type(cloud)]
    source = {"provider": name, "params": cloud.params() | {"regions": ["east"]}}
    output = tmp_path / "graph.json"
    target = {"source": "s", "engine": "graph", "params": {"topologyConfigPath": str(output)}}
    source["credentials"] = write("creds.yaml", cloud.creds)
    config = write("c.yaml", {"pageSize": 2, "sources": {"s": source}, "targets": {"t": target}})
    assert fabricmap("apply", "-c", config).status == 0
    good, calls = output.read_text(), len(cloud.api.calls)
    assert len(json.loads(good)["instances"]) == 3
    cloud.api.script = {2 * calls - 1: Response(status=401)}
    done = fabricmap("apply", "-c", config)
    assert done.status == 1 and cloud.name in done.out + done.err and output.read_text() == good
