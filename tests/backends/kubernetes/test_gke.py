import pytest

from fabricmap.backends.kubernetes.gke import sign_in
from fabricmap.errors import BadInput, Permanent, Transient
from tests.standins.gcp.cloud import TESTER, signed_in

gcp = pytest.fixture(signed_in)
NAME = "projects/p/locations/us-central1/clusters/train"
CLUSTER = {"endpoint": "192.0.2.1", "masterAuth": {"clusterCaCertificate": "UEVN"}}


def with_endpoints(*, dns, ip):
    endpoints = {
        "dnsEndpointConfig": {"endpoint": "gke-1.example", "allowExternalTraffic": dns},
        "ipEndpointsConfig": {"enabled": ip},
    }
    return CLUSTER | {"controlPlaneEndpointsConfig": endpoints}


@pytest.mark.parametrize(
    ("cluster", "server", "authority"),
    [
        (CLUSTER, "https://192.0.2.1", "PEM"),
        (with_endpoints(dns=False, ip=True), "https://192.0.2.1", "PEM"),
        (with_endpoints(dns=True, ip=True), "https://gke-1.example", None),
    ],
)
def test_the_dns_endpoint_is_used_where_it_is_open(gcp, cluster, server, authority):
    gcp.clusters[NAME] = cluster
    assert sign_in(NAME)[:2] == (server, authority)


PUBLIC, PRIVATE = "https://192.0.2.1", "https://10.0.0.2"
LIMITED = {"enabled": True, "cidrBlocks": [{"cidrBlock": "10.8.0.0/26"}]}


def with_ip(**settings):
    config = {"enabled": True, "privateEndpoint": "10.0.0.2"} | settings
    return {"controlPlaneEndpointsConfig": {"ipEndpointsConfig": config}}


@pytest.mark.fault("D33")
@pytest.mark.parametrize(
    ("vpc", "cluster", "server"),
    [
        ("", with_ip(authorizedNetworksConfig=LIMITED), PUBLIC),
        ("us-central1/hpc", with_ip(), PRIVATE),
        ("us-central1/hpc", {"privateClusterConfig": {"privateEndpoint": "10.0.0.2"}}, PRIVATE),
        ("us-central1/hpc", {}, PUBLIC),
        ("us-central1/hpc", with_endpoints(dns=True, ip=True), "https://gke-1.example"),
        ("us-central1/peered", with_ip(authorizedNetworksConfig=LIMITED), PRIVATE),
        ("us-east4/hpc", with_ip(globalAccess=True), PRIVATE),
        # The VPC is there for something else, such as a Slurm controller.
        ("us-central1/slurm", with_ip(), PUBLIC),
        ("us-east4/hpc", with_ip(), PUBLIC),
        (
            "us-central1/slurm",
            with_ip(authorizedNetworksConfig=LIMITED | {"gcpPublicCidrsAccessEnabled": True}),
            PUBLIC,
        ),
    ],
)
def test_a_function_in_a_vpc_uses_the_private_endpoint(gcp, monkeypatch, vpc, cluster, server):
    monkeypatch.setenv("FABRICMAP_GCP_VPC", vpc)
    gcp.clusters[NAME] = CLUSTER | {"network": "hpc"} | cluster
    assert sign_in(NAME)[0] == server


@pytest.mark.parametrize(("seconds", "tokens"), [(3600, 1), (1, 2)])
def test_a_token_is_kept_until_it_nears_its_end(gcp, seconds, tokens):
    gcp.clusters[NAME], gcp.token_seconds = CLUSTER, seconds
    access = sign_in(NAME)
    seen = {access.token(), access.token()}
    assert [gcp.identify(token) for token in seen] == [(TESTER, [])] * tokens


def test_failures_name_their_cause(gcp):
    with pytest.raises(BadInput, match="projects/P/locations/L/clusters/C"):
        sign_in("train")
    with pytest.raises(Permanent, match="404"):
        sign_in(NAME)
    gcp.clusters[NAME] = {"status": "PROVISIONING"}
    with pytest.raises(Transient, match="PROVISIONING"):
        sign_in(NAME)
    gcp.clusters[NAME] = with_endpoints(dns=False, ip=False)
    with pytest.raises(Permanent, match="--enable-dns-access"):
        sign_in(NAME)
    gcp.allows = lambda *_: False
    with pytest.raises(Permanent, match="permission container.clusters.get"):
        sign_in(NAME)
