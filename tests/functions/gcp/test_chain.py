"""From an audit log entry, through the built packages, to a real kube-apiserver and slurmctld.

The tests share one deployment and run in order: the last one judges the calls of all the others.
"""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3

from fabricmap.backends.queue import Publish, decode_message
from fabricmap.backends.queue.cloud_tasks import CloudTasks, Route
from fabricmap.publishing.status import ALARMING
from tests.functions.gcp.first_apply import refusals
from tests.functions.gcp.services import matches, push_body
from tests.functions.gcp.world import OPERATOR, READER, SITE, add_node, deployed
from tests.rigs import wait_for
from tests.standins.gcp.cloud import PROJECT, TESTER
from tests.standins.gcp.compute import instance
from tests.standins.gcp.errors import refuse

LEAF = "fabric.topograph.run/tier-0"


def audit_entry(method, **operation):
    return {
        "logName": f"projects/{PROJECT}/logs/cloudaudit.googleapis.com%2Factivity",
        "resource": {"type": "gce_instance", "labels": {"zone": "us-central1-a"}},
        "protoPayload": {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
            "serviceName": "compute.googleapis.com",
            "methodName": method,
        },
    } | ({"operation": {"id": "operation-1", **operation}} if operation else {})


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("gcp")) as world:
        world.platform.settle()  # nothing but the deployment's own notification
        world.cloud.storage.write_interval = 0  # the first refresh has met the limit; now save time
        world.first = SimpleNamespace(labels=leaves(world.kube), slurm=loaded(world.slurm))
        yield world


def leaves(kube):
    return {node: labels.get(LEAF) for node, labels in kube.labels().items()}


def loaded(slurm):
    shown = slurm.run("scontrol", "show", "topology")
    return dict(re.findall(r"SwitchName=(\S+) Level=0 .*?Nodes=(\S+)", shown))


@pytest.mark.fault("D30")
def test_a_new_project_refuses_nothing_of_the_first_apply(world):
    assert list(refusals(world.applied.resources)) == []


def test_a_deployment_starts_the_first_refresh(world):
    assert world.first.labels == {"gpu-1": "s1", "gpu-2": "s1", "gpu-3": "s2", "gpu-4": "s2"}
    assert world.first.slurm == {"s1": "gpu-[1-2]", "s2": "gpu-[3-4]"}


@pytest.mark.fault("E42")
def test_the_trigger_leaves_doctors_verdict_for_the_apply(world):
    bucket = world.applied.outputs["store"].removeprefix("gs://")
    objects = world.cloud.storage.buckets[bucket]

    def is_acknowledged(body):
        with ThreadPoolExecutor(1) as pool:
            status = pool.submit(world.platform.post, "trigger", body)
            wait_for(lambda: world.platform.settle() or status.done(), "the trigger", 120)
        return status.result() == 204

    def deploy(seconds_left):
        key = "deployed/wait-600/new.json"
        world.cloud.storage.put(bucket, key, b"{}")
        world.cloud.storage.finalized.clear()
        began = datetime.now(UTC) - timedelta(seconds=600 - seconds_left)
        generation = str(objects[key].generation)
        event = {"eventType": "OBJECT_FINALIZE", "objectId": key, "objectGeneration": generation}
        body = push_body(event | {"eventTime": began.isoformat()})
        wait_for(lambda: is_acknowledged(body), "a final verdict", 300)
        verdict = json.loads(objects["first-refresh/verdict.json"].data)
        assert verdict["final"] and verdict["generation"] == generation
        return verdict["problems"], key in objects

    world.kube.add_node("stray", gpus=8)
    try:
        problems, is_kept = deploy(40)
    finally:
        world.kube.call("DELETE", "/api/v1/nodes/stray")
    assert "target labels: join: the source has no place for these running GPU nodes" in problems
    assert not is_kept, "the next apply would not start another refresh"
    assert deploy(600) == ("", True)


@pytest.mark.fault("A18", "B33")
def test_a_replaced_instance_with_a_repeated_event_and_a_late_node(world):
    reconfigures = world.slurm.reconfigures()
    replacement = instance(20, "c/b/s2", name="gpu-2")
    world.cloud.compute.instances[1] = replacement
    world.kube.call("DELETE", "/api/v1/nodes/gpu-2")
    for _ in range(2):
        assert world.platform.log_entry(audit_entry("v1.compute.instances.insert", last=True))
    world.platform.settle()
    assert loaded(world.slurm) == {"s1": "gpu-1", "s2": "gpu-[2-4]"}
    add_node(world.kube, replacement)
    world.platform.later_look()
    assert leaves(world.kube) == {"gpu-1": "s1", "gpu-2": "s2", "gpu-3": "s2", "gpu-4": "s2"}
    assert world.slurm.reconfigures() == reconfigures + 1


def alarm_conditions(world, kind):
    policies = world.applied.all("google_monitoring_alert_policy")
    return {
        policy["display_name"].removeprefix("fabricmap: "): condition["filter"]
        for policy in policies
        for condition in policy["conditions"][0][kind]
    }


@pytest.mark.fault("D32")
def test_events_do_not_hide_that_the_schedule_has_stopped(world):
    (query,) = alarm_conditions(world, "condition_absent").values()

    def silent():
        metric = {"type": "pubsub.googleapis.com/subscription/push_request_count"}
        metric["labels"] = {"response_class": "ack"}
        resources = [
            {"type": "pubsub_subscription", "labels": {"subscription_id": name}}
            for name in world.platform.acknowledged
        ]
        return not any(matches(query, {"resource": it, "metric": metric}) for it in resources)

    assert world.platform.acknowledged and silent()
    world.platform.tick()
    world.platform.settle()
    assert not silent()


@pytest.mark.fault("D32")
def test_the_schedule_repairs_drift_and_logs_what_the_alarms_match(world):
    world.kube.call("PATCH", "/api/v1/nodes/gpu-1", {"metadata": {"labels": {LEAF: "wrong"}}})
    world.platform.tick()
    world.platform.settle()
    assert leaves(world.kube)["gpu-1"] == "s1"

    alarms = alarm_conditions(world, "condition_matched_log")

    def logged():
        return world.platform.log_entries("trigger") + world.platform.log_entries("publish-k8s")

    def raising(alarm):
        return [entry for entry in logged() if matches(alarms[alarm], entry)]

    assert raising("a step was given up") == raising("a plan is held") == []
    gave_up = Publish(name="labels", engine="k8s").encode()
    (retries, *_) = (it["retry_config"][0] for it in world.applied.all("google_cloud_tasks_queue"))
    last_try = {"X-CloudTasks-TaskRetryCount": str(retries["max_attempts"] - 1)}
    assert world.platform.post("publish-k8s", gave_up, last_try) == 204
    assert len(raising("a step was given up")) == 1

    stale = {entry["jsonPayload"]["target"] for entry in raising("a target is older than maxAge")}
    assert "pulled" in stale and "labels" not in stale
    healthy = next(it for it in logged() if it.get("jsonPayload", {}).get("target") == "labels")
    assert not any(matches(query, healthy) for query in alarms.values())
    for state in ALARMING:
        entry = healthy | {"jsonPayload": healthy["jsonPayload"] | {state: 1}}
        assert sum(matches(query, entry) for query in alarms.values()) == 1, state


@contextmanager
def running(world, folder, account, *args):
    environment = os.environ | world.cloud.key_environment(folder, account)
    with subprocess.Popen(["fabricmap", *args], cwd=folder, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_remote_apply_reaches_the_functions_and_a_site(world, write, tmp_path):
    """The site pulls what a function found, and wakes a function with what it found itself."""
    write("model.yaml", {"switches": {"leaf": {}}, "blocks": [{"switch": "leaf", "nodes": ["n1"]}]})
    outputs, remote = world.applied.outputs, f"gcp+{world.platform.url('api')}"
    with (
        running(world, tmp_path, SITE, "serve", "--site", "hall", "-c", outputs["config_url"]),
        running(world, tmp_path, TESTER, "apply", "--remote", remote, "--force") as command,
    ):
        wait_for(lambda: world.platform.settle() or command.poll() is not None, "the request", 120)
    assert command.returncode == 0
    objects = world.cloud.storage.buckets[outputs["store"].removeprefix("gs://")]
    text, pulled = (
        json.loads(objects[f"v1/targets/{name}/output.json"].data)["text"]
        for name in ("text", "pulled")
    )
    assert "SwitchName=leaf Nodes=n1" in text
    assert json.loads(pulled)["instances"][0]["network_layers"] == ["s1", "b", "c"]


@pytest.mark.parametrize(
    ("method", "operation", "taken"),
    [
        ("v1.compute.instances.insert", {"first": True}, False),
        ("beta.compute.instances.bulkInsert", {"last": True}, True),
        ("v1.compute.regionInstances.bulkInsert", {"last": True}, True),
        ("v1.compute.instances.delete", {"last": True}, True),
        ("v1.compute.instances.start", {"last": True}, True),
        ("v1.compute.instances.stop", {"last": True}, True),
        ("compute.instances.preempted", {"first": True, "last": True}, True),
        ("compute.instances.hostError", {}, True),
        ("compute.instances.migrateOnHostMaintenance", {}, True),
        ("v1.compute.instances.setMetadata", {"last": True}, False),
        ("v1.compute.disks.insert", {"last": True}, False),
    ],
)
def test_the_sink_takes_what_can_move_an_instance(world, method, operation, taken):
    dropped = world.platform.log_text("trigger").count("dropped")
    assert world.platform.log_entry(audit_entry(method, **operation)) == taken
    assert world.platform.log_text("trigger").count("dropped") == dropped


@pytest.mark.parametrize("function", ["trigger", "discover-gcp"])
def test_what_is_malformed_is_logged_and_dropped(world, function):
    bodies = [b"", b"\xff", b"[]", b'{"message": 1}', b"[" * 10**5, push_body({}, b"{}")]
    bodies.append(push_body({}, json.dumps(audit_entry("v1.compute.disks.insert")).encode()))
    assert [world.platform.post(function, body) for body in bodies] == [204] * len(bodies)
    assert world.platform.log_text(function).count("dropped") == len(bodies)


def test_a_transient_failure_brings_the_task_back(world):
    task = Publish(name="labels", engine="k8s").encode()
    world.cloud.faults = [refuse(503, "Backend error", retry_after=0) for _ in range(6)]
    assert world.platform.post("publish-k8s", task) == 409
    assert world.platform.post("publish-k8s", task) == 204


@pytest.mark.fault("D48")
@pytest.mark.parametrize("engine", ["k8s", "slurm"])
def test_a_publisher_that_runs_out_of_time_can_send_to_itself(world, engine, monkeypatch, tmp_path):
    (service,) = world.applied.functions[f"publish-{engine}"]["service_config"]
    given, account = service["environment_variables"], service["service_account_email"]
    for name, value in world.cloud.key_environment(tmp_path, account).items():
        monkeypatch.setenv(name, value)
    routes = {name: Route(**it) for name, it in json.loads(given["FABRICMAP_QUEUES"]).items()}
    message = Publish(name="labels", engine=engine)
    CloudTasks(routes, given["FABRICMAP_INVOKER"]).send(message, 0)
    task = world.cloud.queues[routes[message.function].queue].pop()
    assert decode_message(task.http_request.body) == message


@pytest.mark.fault("E49")
def test_a_reader_has_a_function_that_changes_nothing_and_a_plain_binding(world):
    granted = {
        binding["member"]: (binding["name"], binding["role"], binding["condition"])
        for binding in world.applied.all("google_cloud_run_v2_service_iam_member")
    }
    assert granted[OPERATOR] == ("fabricmap-api", "roles/run.invoker", [])
    assert granted[READER] == ("fabricmap-reader", "roles/run.invoker", [])
    assert world.applied.outputs["reader_url"].startswith("https://fabricmap-reader-")

    def call(method, path):
        return urllib3.request(method, world.platform.url("reader") + path, timeout=120)

    assert "labels" in [status["target"] for status in call("GET", "/v1/status").json()["targets"]]
    for path in ("/v1/generate", "/v1/overrides", "/v1/questions"):
        assert call("POST", path).status == 403
    account = world.applied.outputs["service_accounts"]["reader"]
    permissions = {permission for permission, *_ in world.applied.grants(account)}
    assert permissions == {"storage.objects.get", "storage.objects.list"}


def test_each_account_may_do_what_it_did_and_little_else(world):
    applied, accounts = world.applied, world.applied.outputs["service_accounts"]
    assert [call for call in world.cloud.calls if not applied.allows(*call)] == []
    bucket = applied.outputs["store"].replace("gs://", "projects/_/buckets/")
    keys = ("config/a.json", "v1/sources/gpu/head.json", "v1/targets/labels/state.json")
    writers = {
        key: {
            name
            for name, account in (accounts | {"site": SITE}).items()
            for verb in ("create", "delete")
            if applied.allows(account, f"storage.objects.{verb}", f"{bucket}/objects/{key}")
        }
        for key in keys
    }
    assert list(writers.values()) == [set(), {"discover-gcp"}, {"publish-k8s", "publish-slurm"}]
    granted = {
        (name, permission)
        for name, account in accounts.items()
        for permission, *_ in applied.grants(account)
    }
    names = {account: name for name, account in accounts.items()}
    used = {(names.get(account), permission) for account, permission, _ in world.cloud.calls}
    # The api deletes only to overwrite, and only a DNS endpoint asks for `connect`.
    rare = {("api", "storage.objects.delete"), ("publish-k8s", "container.clusters.connect")}
    assert granted - used <= rare
