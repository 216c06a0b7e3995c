import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from werkzeug import Request, Response

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, FabricmapError, OutOfTime, Permanent, Transient
from fabricmap.graph import Instance
from fabricmap.graph.join import GONE, Node, join
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.plugin.provider import Scope
from fabricmap.providers import nebius
from fabricmap.providers.nebius import NebiusProvider, sdk
from tests.rigs.tls import make_certificate
from tests.standins.nebius import serving_nebius
from tests.standins.server import serving

KEY = rsa.generate_private_key(65537, 2048)
PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
ACCOUNT = {
    "projectId": "project-1",
    "serviceAccountId": "serviceaccount-1",
    "publicKeyId": "publickey-1",
    "privateKey": PEM,
}


def machine(number, path=("core", "spine", "leaf"), state="RUNNING", **spec):
    status = {
        "state": state,
        "network_interfaces": [{"ip_address": {"address": f"10.0.0.{number}/32"}}],
    }
    if path:
        status["infiniband_topology_path"] = {"path": list(path)}
    metadata = {"id": f"computeinstance-e{number}", "name": f"n{number}"}
    return {"metadata": metadata, "spec": spec, "status": status}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    with serving_nebius(KEY.public_key(), certificate, key) as cloud:
        cloud.ca_file = certificate
        yield cloud


@pytest.fixture
def cloud(server, monkeypatch, tmp_path):
    monkeypatch.setattr(nebius, "METADATA_FOLDER", tmp_path)
    monkeypatch.setattr(sdk, "_PAUSES", (0.01, 0.01))
    monkeypatch.delenv("IAM_TOKEN", raising=False)
    server.reset()
    server.instances = [machine(number) for number in (1, 2, 3)]
    return server


def discover(cloud, creds=ACCOUNT, size=2, seconds=60, url=None, **params):
    params = {"endpoint": url or cloud.url, "caFile": cloud.ca_file, **params}
    provider = NebiusProvider(
        NebiusProvider.Params.parse(params),
        Context(Deadline(seconds)),
        creds and NebiusProvider.Credentials.parse(creds),
    )
    return provider.discover(Scope(page_size=size))


@pytest.mark.fault("B23", "B28", "C12")
def test_keeps_its_token_and_reads_every_page(cloud):
    cloud.instances = [
        machine(1, hostname="worker-1", nvl_instance_group_id="nvl-1"),
        machine(2, ("a", "b", "c", "d")),
        machine(3, ("top", "low")),
        machine(4, ()),
        machine(5, state="STOPPED"),
        machine(6, (), "STARTING"),
        machine(7),
    ]
    graph = discover(cloud)
    assert graph.instances[0] == Instance(
        "computeinstance-e1",
        path=("leaf", "spine", "core"),
        domain="nvl-1",
        names=("worker-1", "n1"),
        addresses=("10.0.0.1",),
    )
    assert [each.path for each in graph.instances[1:4]] == [
        ("d", "c", "b", "a"),
        ("low", "top"),
        (),
    ]
    assert [each.names[-1] for each in graph.instances] == ["n1", "n2", "n3", "n4", "n7"]
    assert 0 < cloud.exchanges < len(cloud.calls) == 4
    assert join(graph, [Node("n2", "computeinstance-old")]).unmatched == {"n2": GONE}


def test_an_empty_project_is_an_empty_graph(cloud):
    cloud.instances = []
    assert discover(cloud, size=10**6).instances == ()
    assert cloud.calls[0].page_size == 999


@pytest.mark.fault("B29", "B30")
def test_takes_a_token_from_the_environment_a_file_or_the_metadata_service(
    cloud, monkeypatch, tmp_path
):
    with pytest.raises(BadInput, match="needs projectId"):
        discover(cloud, None)
    with pytest.raises(BadInput, match="privateKey\\), or IAM_TOKEN"):
        discover(cloud, {"projectId": "project-1"})

    @Request.application
    def metadata(request):
        values = {"/instance-data/parent_id": "project-1", "/iam/sa/token/access_token": "s3cret"}
        return Response(values[request.path] if request.headers["Metadata"] == "true" else "")

    with serving(metadata) as url:
        assert len(discover(cloud, None, imdsUrl=url).instances) == 3
    (tmp_path / "parent-id").write_text("project-1\n")
    (tmp_path / "token").write_text("s3cret\n")
    assert len(discover(cloud, None).instances) == 3
    monkeypatch.setenv("IAM_TOKEN", "expired")
    with pytest.raises(Permanent, match="UNAUTHENTICATED"):
        discover(cloud, None)
    assert cloud.exchanges == 0


@pytest.mark.fault("B31")
def test_waits_out_a_throttle_but_not_for_ever(cloud):
    cloud.script = {1: "RESOURCE_EXHAUSTED", 2: "UNAVAILABLE"}
    assert len(discover(cloud).instances) == 3
    cloud.calls, cloud.script = [], dict.fromkeys(range(99), "RESOURCE_EXHAUSTED")
    with pytest.raises(Transient, match="Nebius API.*throttled"):
        discover(cloud)
    assert len(cloud.calls) == 3


@pytest.mark.fault("B22")
def test_a_repeated_page_token_fails(cloud):
    cloud.stuck = True
    with pytest.raises(Transient, match="Nebius API gave the same page token twice"):
        discover(cloud)


@pytest.mark.parametrize(
    ("creds", "script", "words"),
    [
        (ACCOUNT, dict.fromkeys(range(1, 9), "UNAUTHENTICATED"), "key or token was refused"),
        (ACCOUNT | {"publicKeyId": "publickey-2"}, {}, "key or token was refused"),
        (ACCOUNT | {"projectId": "project-2"}, {}, "needs the viewer role"),
    ],
    ids=["midway", "wrong key", "wrong project"],
)
def test_a_refusal_is_named_and_quotes_no_secret(cloud, caplog, creds, script, words):
    cloud.script = script
    with pytest.raises(Permanent, match=f"Nebius API.*{words}") as caught:
        discover(cloud, creds)
    assert not any(secret in f"{caught.value} {caplog.text}" for secret in ("s3cret", "eyJ"))


def test_a_hang_ends_at_the_deadline(cloud):
    cloud.script = {1: "hang"}
    with pytest.raises(OutOfTime, match="Nebius API"):
        discover(cloud, seconds=1)


def test_a_web_server_or_an_untrusted_one_is_no_api(cloud, tmp_path, monkeypatch):
    pair = make_certificate(tmp_path)
    with pytest.raises(FabricmapError, match="Nebius API"):
        discover(cloud, seconds=0.5, caFile=pair[0])
    assert cloud.exchanges == 0
    page = serving(Response("<html>", mimetype="text/html"), ssl_context=pair)
    monkeypatch.setenv("IAM_TOKEN", "s3cret")
    with page as url, pytest.raises(Transient, match="Nebius API.*speaks no gRPC"):
        discover(cloud, {"projectId": "project-1"}, url=url, caFile=pair[0])


def test_bad_credentials_are_named(cloud):
    with pytest.raises(BadInput, match="also needs publicKeyId and privateKey"):
        discover(cloud, {"serviceAccountId": "serviceaccount-1"})
    with pytest.raises(BadInput, match="RSA private key in PEM"):
        discover(cloud, ACCOUNT | {"privateKey": "s3cret"})


def test_saved_output_needs_no_sdk_and_gives_the_live_graph(cloud):
    params = NebiusProvider.Params.parse({"input": "saved.json"})
    assert list(params.needs()) == [(Need.READ, "saved.json")]
    assert list(NebiusProvider.Params().needs()) == [(Need.EXTRA, "nebius")]
    saved = Text("saved.json", json.dumps({"items": cloud.instances}))
    assert NebiusProvider(params, Context()).parse(saved) == discover(cloud)
