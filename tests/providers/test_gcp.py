import json
import subprocess
import sys

import flask
import pytest

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.graph import Instance
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text, decode_text
from fabricmap.plugin.provider import Scope
from fabricmap.providers.gcp import GcpProvider
from tests.standins.gcp.cloud import PROJECT, signed_in
from tests.standins.gcp.compute import ZONES, instance
from tests.standins.gcp.errors import refuse

gcp = pytest.fixture(signed_in)
ONE_ZONE = {"zones": ["us-central1-a"]}


def provider(params, seconds=120):
    return GcpProvider(GcpProvider.Params.parse(params), Context(Deadline(seconds)))


def discover(params=ONE_ZONE, **scope):
    return provider(params).discover(Scope(**scope))


def parse(records, **params):
    return provider(params).parse(Text("saved.json", json.dumps(records)))


def names(graph):
    return [each.names[0] for each in graph.instances]


def test_an_instance_has_its_place_names_and_address(gcp):
    gcp.compute.instances = [instance(1, "c/b/s", hostname="one.example.com")]
    (found,) = discover().instances
    assert found == Instance(
        id="9223372036854775809",
        region="us-central1-a",
        path=("s", "b", "c"),
        domain="s",
        names=("gpu-1", "one.example.com"),
        addresses=("10.0.0.1",),
    )
    assert "startup-script" not in str(gcp.compute.pages)


def test_the_api_and_a_saved_file_give_one_graph(gcp):
    records = [instance(1, "c/b/s"), instance(2), instance(3, "c/b/s", status="TERMINATED")]
    gcp.compute.instances = records
    graph = discover()
    assert graph == parse(records)
    assert names(graph) == ["gpu-1", "gpu-2"]
    assert [finding.nodes for finding in graph.findings] == [("gpu-2",)]


def test_a_zone_with_no_instance_is_an_empty_success(gcp):
    assert discover().instances == ()


@pytest.mark.fault("B23")
@pytest.mark.parametrize(("count", "size", "pages"), [(3, 2, 2), (1001, None, 3), (501, 9999, 2)])
def test_every_page_is_read(gcp, count, size, pages):
    gcp.compute.instances = [instance(n, "c/b/s") for n in range(count)]
    assert len(discover(page_size=size).instances) == count
    assert len(gcp.compute.pages) == pages


@pytest.mark.fault("B22")
def test_endless_paging_fails(gcp):
    gcp.faults = [flask.Response('{"nextPageToken": "t"}') for _ in range(2)]
    with pytest.raises(Transient, match="same page token twice"):
        discover()


@pytest.mark.fault("B26", "B27")
@pytest.mark.parametrize(
    ("params", "requested", "zones"),
    [
        ({}, [], ZONES),
        ({}, [""], ZONES),
        ({"regions": ["us-central1"], "zones": ["us-central1-b"]}, [], ZONES[1:]),
        ({}, ["projects/1/zones/europe-west4-b", "us-central1-a\n"], ZONES[:2]),
        ({}, ["us-central1"], ZONES[1:]),
        (ONE_ZONE, ["europe-west4-b"], ZONES[1:2]),
    ],
)
def test_which_zones_are_listed(gcp, params, requested, zones):
    gcp.compute.instances = [instance(n, "c/b/s", zone=zone) for n, zone in enumerate(ZONES)]
    graph = discover(params, nodes={region: {"1": "node"} for region in requested})
    assert tuple(each.region for each in graph.instances) == zones
    assert tuple(sorted(zone for zone, _ in gcp.compute.pages)) == zones
    declared = {value for need, value in provider(params).params.needs() if need is Need.GCP}
    assert {permission for _, permission, _ in gcp.calls} <= declared


def test_a_wrong_place_is_named(gcp):
    with pytest.raises(Permanent, match="did you mean 'us-central1'"):
        discover({"regions": ["us-centrall1"]})
    with pytest.raises(Permanent, match="us-central1-z.*Unknown zone"):
        discover({"zones": ["us-central1-z"]})
    with pytest.raises(Permanent, match="not a zone or region"):
        discover({}, nodes={"none": {"1": "node"}})


def test_an_unreachable_zone_fails_the_discovery(gcp):
    gcp.compute.instances = [instance(1, "c/b/s")]
    gcp.compute.unreachable = {"us-central1-b"}
    with pytest.raises(Transient, match="us-central1-b.*UNREACHABLE"):
        discover({"regions": ["us-central1"]})


def test_a_failed_page_fails_the_discovery(gcp):
    gcp.compute.instances = [instance(n, "c/b/s") for n in range(3)]
    gcp.faults = [None, *(refuse(503, "Backend error", retry_after=0) for _ in range(6))]
    with pytest.raises(Transient, match="503: Backend error"):
        discover(page_size=2)


@pytest.mark.fault("B31")
def test_passing_failures_are_retried(gcp):
    gcp.compute.instances = [instance(1, "c/b/s")]
    gcp.faults = [
        refuse(500, "Internal error"),
        refuse(429, "Slow down", retry_after=0),
        refuse(403, "Quota exceeded", "rateLimitExceeded", retry_after=0),
    ]
    assert names(discover()) == ["gpu-1"]


@pytest.mark.fault("B31")
def test_no_wait_passes_the_deadline(gcp):
    gcp.faults = [refuse(429, "Slow down", retry_after=3600)]
    with pytest.raises(Transient, match="Slow down"):
        provider(ONE_ZONE, seconds=19).discover(Scope())
    assert len(gcp.calls) == 1


@pytest.mark.fault("B30")
@pytest.mark.parametrize("missing", ["compute.instances.list", "compute.zones.list"])
def test_a_denied_call_names_its_permission(gcp, missing):
    gcp.allows = lambda account, permission, resource: permission != missing
    with pytest.raises(Permanent, match=f"{PROJECT}.*needs the permission {missing}"):
        discover({})


@pytest.mark.fault("B29")
def test_the_project_comes_from_the_key_unless_given(gcp):
    discover()
    discover(ONE_ZONE | {"project_id": "other"})
    assert [resource for *_, resource in gcp.calls] == [f"projects/{PROJECT}", "projects/other"]


@pytest.mark.fault("B30")
def test_missing_credentials_are_named(gcp, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(Permanent, match="no usable Google Cloud credentials.*absent.json"):
        discover()


def test_labels_narrow_the_call_and_the_file(gcp):
    labels = [{"team": "a", "gke": ""}, {"team": "a"}, {"team": "b", "gke": ""}, {}]
    records = [instance(n, "c/b/s", labels=each) for n, each in enumerate(labels)]
    gcp.compute.instances = records
    for value in ("*", ""):
        wanted = {"team": "a", "gke": value}
        assert names(discover(ONE_ZONE | {"labels": wanted})) == ["gpu-0"]
        assert len(gcp.compute.pages[-1][1]["items"]) == 1
        assert names(parse(records, labels=wanted)) == ["gpu-0"]
    for teams, found in ((["a", "b"], ["gpu-0", "gpu-1", "gpu-2"]), (["c", "b"], ["gpu-2"])):
        assert names(discover(ONE_ZONE | {"labels": {"team": teams}})) == found
        assert names(parse(records, labels={"team": teams})) == found


@pytest.mark.parametrize(
    "params",
    [
        {"labels": {"team": 'a") OR (name = "b'}},
        {"labels": {"team": ["a", 'a") OR (name = "b']}},
        {"labels": {"team": []}},
        {"labels": {"Team": "a"}},
        {"zones": ["us-central1"]},
        {"regions": ["us-central1-a"]},
        {"project_id": "a/b"},
    ],
)
def test_what_compute_engine_would_misread_is_refused(params):
    with pytest.raises(BadInput, match=next(iter(params))):
        provider(params)


def test_domains_can_be_limited_to_machine_types():
    records = [instance(1, "c/b/s1"), instance(2, "c/b/s2", kind="a3-ultragpu-8g")]
    assert [each.domain for each in parse(records).instances] == ["s1", "s2"]
    limited = parse(records, domainMachineTypes=["A4X-*"]).instances
    assert [(each.domain, each.path[0]) for each in limited] == [("s1", "s1"), ("", "s2")]


@pytest.mark.fault("B25", "B28", "C26")
@pytest.mark.parametrize(
    ("topology", "path"),
    [
        ({"cluster": "c", "block": "b", "subBlock": "s"}, ("s", "b", "c")),
        ({"cluster": None, "block": " b", "subblock": "s\n"}, ("s", "b")),
        ({"cluster": None, "block": None, "subblock": None, "host": "h"}, ()),
        (None, ()),
    ],
)
def test_levels_as_they_come(topology, path):
    record = instance(1, resourceStatus={"physicalHostTopology": topology})
    assert parse([record]).instances[0].path == path


def test_other_forms_of_saved_output():
    record = instance(1, "c/b/s")
    clean = parse([record])
    assert parse(record) == parse({"items": [record]}) == clean
    assert parse([record | {"id": int(record["id"]), "status": "running"}]) == clean
    typed = f"$ gcloud compute instances list --format=json\r\n{json.dumps([record])}\r\n"
    assert provider({}).parse(decode_text("saved", typed.encode("utf-16"))) == clean
    projected = {key: record[key] for key in ("name", "resourceStatus")}
    assert parse([projected], **ONE_ZONE).instances[0].path == ("s", "b", "c")


@pytest.mark.parametrize(
    ("records", "problem"),
    [
        ([], "none of its 0 instances"),
        ([instance(1, status="TERMINATED")], "none of its 1 instances is running"),
        ({"Instances": []}, "is not the output of `gcloud"),
        ([instance(1), "text"], "instance 2: should be an object"),
        ([{"id": "1"}], "instance 1, name: Field required"),
        ([instance(1, networkInterfaces=7)], "instance 1, networkInterfaces"),
        ([instance(1, "c/b/" + "s" * 256)], "at most 255"),
        ([instance(1, "c/b/s"), instance(1, "c/b/t")], "listed twice"),
        ([instance(1, "c/b1/s"), instance(2, "c/b2/s")], "two places"),
    ],
)
def test_a_bad_file_names_its_fault(records, problem):
    with pytest.raises(BadInput, match=f"^saved.json: .*{problem}"):
        parse(records)


def test_a_saved_file_needs_no_sdk_and_no_permission():
    assert set(provider({"input": "saved.json"}).params.needs()) == {(Need.READ, "saved.json")}
    assert (Need.GCP, "compute.zones.list") not in set(provider(ONE_ZONE).params.needs())
    code = "import sys; sys.modules['google'] = None; import fabricmap.providers.gcp"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_single_label_value_is_written_as_it_was_before_lists():
    """A source's identity is made from this, and must outlast an upgrade."""
    labels = {"one": "a", "two": ["a", "b"]}
    assert GcpProvider.Params.parse({"labels": labels}).model_dump()["labels"] == labels
