"""From `terraform apply` to a real kube-apiserver and a real slurmctld.

The tests share one deployment, and tell one story in their order.
"""

import json
import re
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from fabricmap.backends import remote
from fabricmap.backends.queue import Discover, Publish
from fabricmap.backends.queue.oci import WAITER_SECONDS
from fabricmap.backends.store import open_store
from fabricmap.config import load_config
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import FabricmapError
from fabricmap.graph.names import label_value
from fabricmap.publishing.status import ALARMING
from fabricmap.records.acceptances import accept, acceptances_key
from fabricmap.records.store import RecordStore
from tests.functions.oci.module import Applied
from tests.functions.oci.runtime import Platform, apply_rbac
from tests.rigs.slurm import running_slurm
from tests.rigs.sshd import running_sshd
from tests.rigs.token_webhook import kube_with_token_webhook
from tests.standins.oci import COMPARTMENT, REGION, ocid, running_oci
from tests.standins.oci.iam import Fault

CLUSTER, SECRET = ocid("cluster", "train"), ocid("vaultsecret", "ssh")
PUBLISHERS = ("publish-k8s", "publish-slurm")
TREE = {"plugin": "topology/tree"}
LEAF = "fabric.topograph.run/tier-0"


def instance_event(id_, kind="launchinstance.end", compartment=COMPARTMENT):
    return {
        "eventType": f"com.oraclecloud.computeapi.{kind}",
        "cloudEventsVersion": "0.1",
        "eventTypeVersion": "2.0",
        "source": "ComputeApi",
        "eventTime": "2026-01-10T21:19:24Z",
        "contentType": "application/json",
        "eventID": "unique",
        "extensions": {"compartmentId": compartment},
        "data": {"compartmentId": compartment, "resourceId": id_, "resourceName": "gpu"},
    }


def configuration(slurm, sshd):
    login = sshd.login | {"keySecret": SECRET, "hostKey": sshd.host_key}
    file = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    return {
        "requestAggregationDelay": "1s",
        "sources": {
            "gpu": {"provider": "oci", "params": {"compartments": [COMPARTMENT]}},
            "hall": {"provider": "test", "runOn": "hall"},
        },
        "targets": {
            "labels": {"source": "gpu", "engine": "k8s", "params": {"cluster": {"oke": CLUSTER}}},
            "slurm": {
                "source": "gpu",
                "engine": "slurm",
                "params": file | {"controller": {"ssh": login}},
            },
            "text": {"source": "hall", "engine": "slurm"},
            "pulled": {"source": "gpu", "engine": "graph", "runOn": "hall"},
        },
    }


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oci")
    with ExitStack() as stack:
        cloud = stack.enter_context(running_oci(folder / "cloud"))
        slurm = stack.enter_context(running_slurm(folder / "slurm", "gpu[1-3]"))
        sshd = stack.enter_context(running_sshd(folder / "sshd", slurm.env))
        applied = Applied(folder, configuration(slurm, sshd), cloud.url)
        identify = partial(cloud.identify, cluster=CLUSTER)
        kube = stack.enter_context(kube_with_token_webhook(folder / "kube", identify))
        apply_rbac(applied, kube)
        cloud.clusters[CLUSTER] = (kube.ca_file.read_text(), {"PRIVATE_ENDPOINT": kube.server})
        cloud.secrets[REGION, SECRET] = sshd.key_file.read_bytes()
        platform = Platform(applied, cloud)
        stack.callback(platform.stop)
        yield SimpleNamespace(
            cloud=cloud, applied=applied, platform=platform, kube=kube, slurm=slurm, ids={}
        )


@pytest.fixture
def api(world, monkeypatch):
    """Calls the API as `--remote` does, as a user who has only `operator_policy`."""
    user = ocid("instance", "workstation")
    become(world, monkeypatch, user, [world.applied.outputs["operator_policy"]])
    return partial(remote.call, "oci+" + world.applied.outputs["url"])


def become(world, monkeypatch, principal, grants):
    for name, value in world.cloud.function_environment(principal).items():
        monkeypatch.setenv(name, value)
    for grant in grants:
        what, _, condition = grant.partition(" where ")
        conditions = ", ".join(filter(None, [f"request.principal.id = '{principal}'", condition]))
        world.cloud.statements.append(f"Allow any-user {what} where all {{{conditions}}}")


def leaves(world):
    """Node -> local block, by the labels and by what slurmctld has loaded."""
    labelled = {name: labels.get(LEAF) for name, labels in world.kube.labels().items()}
    shown = world.slurm.run("scontrol", "show", "topology")
    return labelled, sorted(re.findall(r"Level=0 .*Nodes=(\S+)", shown))


def block(name):
    return label_value(ocid("computelocalblock", name))


@pytest.mark.fault("D40")
def test_the_log_has_entries_before_a_connector_is_made_on_it(world):
    refresh, connector = "oci_functions_invoke_function", "oci_sch_service_connector"
    assert world.applied.seconds_between("oci_logging_log", refresh) >= 0
    assert world.applied.seconds_between(refresh, connector) >= 120  # a cold start, and ingestion


@pytest.mark.fault("D48")
def test_an_image_has_only_the_parts_of_the_sdk_that_are_used(world):
    for folder in world.applied.folders.values():
        assert (folder / "oci/core").is_dir() and not (folder / "oci/database").exists()
        assert not (folder / "pytest").exists()


@pytest.mark.fault("D40")
def test_the_apply_starts_a_first_refresh(world):
    for name, place in {"gpu1": "i/n/a", "gpu2": "i/n/a", "gpu3": "i/n/b"}.items():
        world.ids[name] = world.cloud.compute.launch(name, place, address=f"10.0.0.{name[-1]}")
        world.kube.add_node(name, provider_id=world.ids[name])
    (refresh,) = world.applied.resources["oci_functions_invoke_function"]
    world.cloud.start(refresh["function_id"], refresh["invoke_function_body"].encode())
    world.platform.settle()
    labels = {"gpu1": block("a"), "gpu2": block("a"), "gpu3": block("b")}
    assert leaves(world) == (labels, ["gpu3", "gpu[1-2]"]), world.platform.log()
    assert world.slurm.reconfigures() == 1
    assert len(world.platform.later) == 5


@pytest.mark.fault("B33", "E42")
def test_the_apply_gets_doctors_verdict(world):
    def verdict(seconds):
        wait = {"eventType": "fabricmap.wait", "seconds": seconds}
        answer = world.platform.invoke("trigger", json.dumps(wait).encode())
        world.platform.settle()
        return json.loads(answer)["problems"]

    assert "source gpu: no step has ended" in verdict(1)
    assert verdict(120) == ""


def test_a_replaced_instance_a_doubled_event_and_a_late_node(world):
    world.platform.later.clear()
    world.cloud.compute.terminate(world.ids["gpu2"])
    world.kube.call("DELETE", "/api/v1/nodes/gpu2")
    new = world.cloud.compute.launch("gpu2", "i/n/b", address="10.0.0.2")
    assert world.platform.emit(instance_event(new)) == world.platform.emit(instance_event(new)) == 1
    world.platform.settle()
    world.kube.add_node("gpu2", provider_id=f"oci://{new}")
    world.platform.take_a_later_look()
    world.platform.settle()
    labels = {"gpu1": block("a"), "gpu2": block("b"), "gpu3": block("b")}
    assert leaves(world) == (labels, ["gpu1", "gpu[2-3]"]), world.platform.log()
    assert world.slurm.reconfigures() == 2


@pytest.mark.fault("D32")
def test_events_do_not_hide_that_the_schedule_has_stopped(world):
    assert world.platform.alarms() == {"fabricmap-silent"}


@pytest.mark.fault("D32", "D48")
def test_a_tick_repairs_drift_through_a_transient_failure(world):
    world.kube.call("PATCH", "/api/v1/nodes/gpu1", {"metadata": {"labels": {LEAF: "drifted"}}})
    world.cloud.faults["list_compute_hosts"] = [lambda _: "<html>"]
    world.platform.tick()
    world.platform.settle()
    head = json.loads(world.cloud.storage.buckets["fabricmap"]["v1/sources/gpu/head.json"][0])
    assert "unexpected shape" in world.platform.log() and not head.get("failure")
    assert leaves(world)[0]["gpu1"] == block("a")
    assert world.slurm.reconfigures() == 2
    assert world.platform.alarms() == set()


@pytest.mark.fault("D32")
def test_the_alert_passes_the_lines_of_stale_targets_only(world):
    _, alerts = world.platform.connected("notifications")
    assert {json.loads(line)["target"] for line in alerts} == {"text", "pulled"}  # no site ran yet
    lines = world.platform.log().splitlines()
    healthy = next(line for line in lines if "target health" in line and line not in alerts)
    for state in ALARMING:
        line = healthy.replace(f'"{state}": 0', f'"{state}": 1')
        assert world.platform.connected("notifications", [line])[1], state


def test_a_site_works_within_its_policy_and_its_head_wakes_a_function(world, api, monkeypatch):
    # The site has to read a request whose target is not configured.
    request = {"provider": {"name": "test"}, "engine": {"name": "slurm", "params": TREE}}
    assert api("POST", "/v1/generate", {}, json.dumps(request).encode())[0] == 202
    site = ocid("instance", "hall")
    become(world, monkeypatch, site, world.applied.outputs["site_policies"]["hall"])
    config = load_config(world.applied.outputs["config_url"])
    queue = SimpleNamespace(send=lambda message, delay: None)
    dispatcher = Dispatcher(config, open_store(config.store_url), queue=queue, site="hall")
    assert dispatcher.handle(Discover(name="hall", provider="test", due=1))
    assert dispatcher.handle(Publish(name="pulled", engine="graph"))
    assert not world.cloud.denials
    world.platform.settle()
    stored = world.cloud.storage.buckets["fabricmap"]
    assert {"v1/targets/text/output.json", "v1/targets/pulled/output.json"} <= set(stored)


def generate(world, api, request, **query):
    status, uid = api("POST", "/v1/generate", query, json.dumps(request).encode())
    assert status == 202, uid
    world.platform.settle()
    return api("GET", "/v1/topology", {"uid": uid.decode()})


REQUEST = {
    "provider": {"name": "oci", "params": {"compartments": [COMPARTMENT]}},
    "engine": {"name": "slurm"},
}


def test_a_remote_request_is_answered(world, api):
    status, text = generate(world, api, REQUEST, force="true")
    assert status == 200 and b"Nodes=gpu[2-3]" in text
    assert api("GET", "/v1/absent", {})[0] == 404
    assert api("POST", "/v1/generate", {}, b'{"provider": {"name": "aws"}}')[0] == 400


def test_a_reader_sees_the_status_and_changes_nothing(world, monkeypatch):
    outputs = world.applied.outputs
    become(world, monkeypatch, ocid("instance", "viewer"), [outputs["reader_policy"]])
    call = partial(remote.call, "oci+" + outputs["reader_url"])
    status, text = call("GET", "/v1/status", {})
    assert status == 200 and b"labels" in text
    assert call("POST", "/v1/lookup", {}, json.dumps(REQUEST).encode())[0] == 200
    status, text = call("POST", "/v1/generate", {}, b"{}")
    assert status == 403 and b"operator_policy" in text
    assert not any("manage" in each or " use " in each for each in outputs["policies"]["reader"])
    with pytest.raises(FabricmapError):
        remote.call("oci+" + outputs["url"], "GET", "/v1/status", {})
    assert world.cloud.denials.pop()[:2] == ("use", "fn-invocation")


def test_a_denied_call_reaches_the_caller_with_the_missing_policy(world, api):
    world.cloud.faults["list_instances"] = [Fault(404, "NotAuthorizedOrNotFound")]
    status, text = generate(world, api, REQUEST)
    assert status >= 400 and f"read instances in compartment id {COMPARTMENT}" in text.decode()


def test_an_answer_over_6_mb_comes_in_parts(world, api, monkeypatch):
    uid = api("POST", "/v1/generate", {}, json.dumps(REQUEST).encode())[1].decode()
    world.platform.settle()
    text, stored = 'SwitchName="é" Nodes=n\n' * 300_000, world.cloud.storage.buckets["fabricmap"]
    for key in [key for key in stored if key.endswith("/output.json")]:
        record = json.loads(stored[key][0]) | {"text": text}
        world.cloud.storage.put("fabricmap", key, json.dumps(record).encode())
    assert api("GET", "/v1/topology", {"uid": uid}) == (200, text.encode())


@pytest.mark.parametrize(
    "body", [b"\xff", b"[]", b'{"eventType": []}', b"[" * 10**5, b'{"path": 1}'], ids=range(5)
)
def test_what_is_malformed_is_dropped(world, body):
    before = world.cloud.calls["invoke_function"]
    for name in ("trigger", "wait", "discover-oci"):
        assert world.platform.invoke(name, body) == b"{}"
    assert json.loads(world.platform.invoke("api", body))["status"] == 400
    assert world.cloud.calls["invoke_function"] == before


def test_the_rule_and_the_trigger_agree_on_events(world):
    dropped = world.platform.log().count("dropped")
    for rule in world.applied.resources["oci_events_rule"]:
        for kind in json.loads(rule["condition"])["eventType"]:
            event = instance_event("i") | {"eventType": kind}
            world.platform.invoke("trigger", json.dumps(event).encode())
    world.platform.settle()
    assert world.platform.log().count("dropped") == dropped > 0
    assert not world.platform.emit(instance_event("i", compartment="ocid1.compartment.oc1..other"))
    assert world.applied.function("wait")["detached_mode_timeout_in_seconds"] > WAITER_SECONDS


@pytest.mark.fault("D48")
def test_each_step_may_prune_its_own_records_and_the_bucket_its_old_versions(world, monkeypatch):
    pruned = {
        "discover-oci": ["v1/sources/gpu/graphs/0.json.gz", "v1/requests/old/request.json"],
        "publish-k8s": ["v1/targets/labels/published/0.json.gz", "v1/requests/old/request.json"],
        "publish-slurm": ["v1/targets/slurm/published/0.json.gz"],
    }
    for name, keys in pruned.items():
        become(world, monkeypatch, world.applied.function(name)["id"], [])
        for key in keys:
            world.cloud.storage.put("fabricmap", key, b"{}")
            open_store(world.applied.outputs["store"]).delete(key)
            assert key not in world.cloud.storage.buckets["fabricmap"]
    (lifecycle,) = world.applied.resources["oci_objectstorage_object_lifecycle_policy"]
    rules = {(rule["target"], rule["action"]) for rule in lifecycle["rules"] if rule["is_enabled"]}
    assert ("previous-object-versions", "DELETE") in rules
    service = f"Allow service objectstorage-{REGION} to manage object-family"
    assert any(each.startswith(service) for each in world.cloud.statements)


def test_the_api_may_store_an_accepted_fault(world, monkeypatch):
    become(world, monkeypatch, world.applied.function("api")["id"], [])
    records = RecordStore(open_store(world.applied.outputs["store"]))
    for name in ("leaf1", "leaf2"):  # the first creates the record, and the second replaces it
        accept(records, "gpu", [name], 1)
    assert b"leaf2" in records.store.get(acceptances_key("gpu")).data


def test_no_call_was_denied_and_no_statement_is_idle(world):
    assert not world.cloud.denials
    ours = {each for each in world.cloud.statements if "'fnfunc'" in each}
    # Not met here: a publisher that runs out of time.
    for unused in ours - world.cloud.used_statements:
        assert any(world.applied.function(name)["id"] in unused for name in PUBLISHERS), unused
        assert world.applied.function("wait")["id"] in unused, unused


def test_logs_are_json_without_secrets_and_no_claim_is_left(world):
    lines = [json.loads(line) for line in world.platform.log().splitlines() if line]
    assert not any("stack" in line for line in lines)
    assert "PRIVATE KEY" not in world.platform.log() and "ST$" not in world.platform.log()
    assert not [key for key in world.cloud.storage.buckets["fabricmap"] if key.startswith("queue/")]


@pytest.mark.fault("D32")
def test_a_trigger_that_fails_raises_the_alarm(world):
    world.cloud.faults["invoke_function"] = [Fault(404, "NotAuthorizedOrNotFound")] * 20
    with pytest.raises(RuntimeError, match="502"):
        world.platform.invoke("trigger", b"")
    assert world.platform.alarms() == {"fabricmap-dead-letters"}
