import time

import pytest

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.inputs.params import Need
from fabricmap.plugin.provider import Scope
from fabricmap.providers.oci import OciProvider
from tests.standins.oci import COMPARTMENT, REGION, TENANCY, iam, ocid
from tests.standins.oci.cloud import FINGERPRINT, USER
from tests.standins.oci.fixtures import granted
from tests.standins.oci.iam import Fault

OTHER = "ocid1.compartment.oc1..aaaaother"
PATH = (ocid("computelocalblock", "l"), ocid("computenetworkblock", "n"), ocid("hpcisland", "i"))


def discover(scope=None, creds=None, seconds=60, **params):
    credentials = creds and OciProvider.Credentials.parse(creds)
    provider = OciProvider(
        OciProvider.Params.parse(params), Context(Deadline(seconds)), credentials
    )
    return provider.discover(scope or Scope())


def by_name(graph):
    return {instance.names[0]: instance for instance in graph.instances}


@pytest.mark.fault("B17")
@pytest.mark.parametrize("params", [{}, {"compartments": [COMPARTMENT]}])
def test_an_instance_has_its_place_names_and_address(cloud, params):
    id_ = cloud.compute.launch("gpu1", "i/n/l", fabric="f", address="10.0.0.1")
    graph = discover(**params)
    fabric = ocid("computegpumemoryfabric", "f")
    names = ("gpu1", "ip-10-0-0-1")
    assert graph.instances == ((id_, REGION, PATH, fabric, "", names, ("10.0.0.1",), ()),)
    assert not graph.switch_names and not graph.findings


@pytest.mark.fault("B28", "C13")
def test_missing_tiers_and_hosts_are_tolerated(cloud):
    for name, place in {"a": "i/n/l", "b": "//l", "c": "/m/k", "d": "//", "e": None}.items():
        cloud.compute.launch(name, place)
    paths = {name: instance.path for name, instance in by_name(discover()).items()}
    two = (ocid("computelocalblock", "k"), ocid("computenetworkblock", "m"))
    assert paths == {"a": PATH, "b": PATH, "c": two, "d": (), "e": ()}


def test_ended_instances_virtual_machines_and_idle_hosts_are_left_out(cloud):
    cloud.compute.terminate(cloud.compute.launch("ended", "i/n/l"))
    cloud.compute.launch("ending", "i/n/l", lifecycleState="TERMINATING")
    cloud.compute.launch("login", shape="VM.Standard.E5.Flex")
    assert discover(compartments=[COMPARTMENT]).instances == ()
    cloud.compute.launch("rebooting", "i/n/l", lifecycleState="STOPPED")
    assert list(by_name(discover())) == ["rebooting"]


def test_a_moved_instance_is_on_its_occupied_host(cloud):
    id_ = cloud.compute.launch("a", "i/n/l")
    old = {"id": "old", "lifecycleState": "REPAIR", "localBlockId": "elsewhere"}
    stale = cloud.compute.hosts[0] | old
    cloud.compute.hosts = [stale, *cloud.compute.hosts, stale]
    assert discover().by_id[id_].path == PATH


def test_compartments_and_tags_limit_the_scope(cloud):
    cloud.compute.launch("a", "i/n/l", freeformTags={"Cluster": "train"})
    cloud.compute.launch("b", "i/n/l", definedTags={"ops": {"team": "ml"}})
    cloud.compute.launch("c", "i/n/l", compartmentId=OTHER, freeformTags={"cluster": "train"})
    assert set(by_name(discover())) == {"a", "b", "c"}
    assert set(by_name(discover(compartments=[COMPARTMENT]))) == {"a", "b"}
    assert set(by_name(discover(tags={"cluster": "train"}))) == {"a", "c"}
    assert set(by_name(discover(tags={"ops.team": "ml"}))) == {"b"}
    assert set(by_name(discover(tags={"ops.team": ["web", "ml"]}))) == {"b"}
    assert set(by_name(discover(tags={"ops.team": "html"}))) == set()


def test_calls_follow_pages_and_not_instances(cloud):
    for number in range(250):
        cloud.compute.launch(f"gpu{number}", "i/n/l", fabric="f", address=f"10.0.0.{number}")
    assert len(discover(Scope(page_size=10**6)).instances) == 250
    assert cloud.calls.pop("list_compute_hosts") == 3
    assert set(cloud.calls.values()) == {1} and "get_compute_host" not in cloud.calls


@pytest.mark.fault("B23")
def test_a_short_last_page(cloud):
    for number in range(3):
        cloud.compute.launch(f"gpu{number}", "i/n/l", address=f"10.0.0.{number}")
    assert discover(Scope(page_size=2)) == discover()


@pytest.mark.fault("B22")
def test_endless_paging_fails(cloud):
    cloud.compute.next_page = lambda *_: "0"
    with pytest.raises(Transient, match="same page token"):
        discover()


@pytest.mark.fault("B27")
def test_each_region_is_asked(cloud):
    here = cloud.compute.launch("a", "i/n/l")
    there = cloud.compute.launch("b", "j/m/k", region="us-phoenix-1")
    assert list(discover().by_id) == [here]
    assert set(discover(regions=["iad", REGION, "us-phoenix-1"]).by_id) == {here, there}
    requested = discover(Scope({"PHX": {there: "b"}, "": {here: "a"}}))
    assert requested.by_id[there].region == "us-phoenix-1" and here in requested.by_id


def test_a_region_cannot_name_another_domain(cloud):
    with pytest.raises(BadInput, match="not an OCI region"):
        discover(Scope({"example.com": {"i": "n"}}))
    assert not cloud.calls


def test_a_request_with_instance_ids_needs_only_the_hosts(cloud):
    ids = [cloud.compute.launch(name, "i/n/l", fabric="f", rack="r") for name in "ab"]
    assert list(discover(Scope({REGION: {ids[0]: "a"}}), racks=True).by_id) == ids[:1]
    assert cloud.calls == {"list_compute_hosts": 1, "get_compute_host": 1}


def test_racks_are_bounded_and_only_for_hosts_with_a_domain(cloud):
    cloud.compute.launch("a", "i/n/l", fabric="f", rack="r1")
    cloud.compute.launch("b", "i/n/l", fabric="f")
    cloud.compute.launch("c", "i/n/l", rack="r2")
    with pytest.raises(Permanent, match="2 calls.*maxRackLookups"):
        discover(racks=True, maxRackLookups=1)
    subdomains = {name: each.subdomain for name, each in by_name(discover(racks=True)).items()}
    assert subdomains == {"a": ocid("computegpumemoryfabric", "f") + ".r1", "b": "", "c": ""}
    assert cloud.calls["get_compute_host"] == 2


@pytest.mark.fault("B30")
@pytest.mark.parametrize("params", [{}, {"racks": True, "addresses": False}])
def test_each_declared_policy_is_needed_and_a_denial_names_it(cloud, params):
    cloud.compute.launch("a", "i/n/l", fabric="f", address="10.0.0.1")
    params = params | {"compartments": [COMPARTMENT]}
    policies = {v for need, v in OciProvider.Params.parse(params).needs() if need is Need.OCI}
    cloud.statements = granted(*policies)
    assert discover(**params).instances
    for policy in policies:
        cloud.statements = granted(*policies - {policy})
        with pytest.raises(Permanent, match=f"allows the caller to \\w+ {policy.split()[1]}"):
            discover(**params)


def test_a_policy_for_hosts_alone_gives_places_and_a_finding(cloud):
    for number in range(30):
        cloud.compute.launch(f"gpu{number}", "i/n/l")
    cloud.statements = granted("inspect compute-bare-metal-hosts")
    graph = discover()
    assert [each.path for each in graph.instances] == [PATH] * 30
    assert "read instances" in graph.findings[0].message
    assert cloud.calls["get_instance"] == 10
    with pytest.raises(Permanent, match="read instances"):
        discover(tags={"cluster": "train"})


@pytest.mark.fault("B31")
def test_throttling_is_retried(cloud):
    cloud.compute.launch("a", "i/n/l")
    cloud.faults["list_compute_hosts"] = [Fault(429, "TooManyRequests"), Fault(500, "Internal")]
    assert discover().instances


@pytest.mark.parametrize("operation", ["list_compute_hosts", "list_instances", "get_compute_host"])
def test_a_failed_page_fails_the_discovery(cloud, operation):
    for name in "ab":
        cloud.compute.launch(name, "i/n/l", fabric="f")
    cloud.faults[operation] = [lambda answer: answer(), Fault(400, "InvalidParameter", "bad page")]
    with pytest.raises(Permanent, match=f"{operation}.*bad page"):
        discover(Scope(page_size=1), racks=True)


def test_a_call_that_hangs_is_given_up_by_the_deadline(cloud):
    cloud.faults["list_compute_hosts"] = [lambda answer: time.sleep(20) or answer()] * 8
    with pytest.raises(Transient):
        discover(seconds=1)


@pytest.mark.parametrize("answer", ["<html>", {"items": [{"instanceId": 5}]}, {"items": [3]}, {}])
def test_an_odd_answer_is_no_empty_success(cloud, answer):
    cloud.faults["list_compute_hosts"] = [lambda _: answer]
    with pytest.raises(Transient, match="unexpected shape"):
        discover()


def test_topographs_credentials_work_and_are_never_shown(cloud):
    cloud.compute.launch("a", "i/n/l", region="us-phoenix-1")
    cloud.statements = []
    creds = {"tenancyId": TENANCY, "userId": USER, "region": "us-phoenix-1"}
    creds |= {"fingerprint": FINGERPRINT, "privateKey": iam.key_pem("open sesame")}
    assert discover(creds=creds | {"passphrase": "open sesame"}).instances
    with pytest.raises(BadInput, match="needs a passphrase"):
        discover(creds=creds)
    with pytest.raises(BadInput, match="passphrase is wrong") as raised:
        discover(creds=creds | {"passphrase": "open barley"})
    assert "barley" not in str(raised.value)
