"""From an audit log entry, through the built packages, to a real kube-apiserver and slurmctld.

The tests share one deployment and run in order: the last one judges the calls of all the others.
"""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from fabricmap.backends.queue import Message
from fabricmap.pipeline.status import ALARMING
from tests.functions.gcp.services import push_body
from tests.functions.gcp.world import SITE, add_node, deployed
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


def test_a_deployment_starts_the_first_refresh(world):
    assert world.first.labels == {"gpu-1": "s1", "gpu-2": "s1", "gpu-3": "s2", "gpu-4": "s2"}
    assert world.first.slurm == {"s1": "gpu-[1-2]", "s2": "gpu-[3-4]"}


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


def test_the_schedule_repairs_drift_and_logs_what_the_alarms_match(world):
    world.kube.call("PATCH", "/api/v1/nodes/gpu-1", {"metadata": {"labels": {LEAF: "wrong"}}})
    world.platform.tick()
    world.platform.settle()
    assert leaves(world.kube)["gpu-1"] == "s1"

    gave_up = Message(step="publish", name="labels", kind="k8s").encode()
    (retries, *_) = (it["retry_config"][0] for it in world.applied.all("google_cloud_tasks_queue"))
    last_try = {"X-CloudTasks-TaskRetryCount": str(retries["max_attempts"] - 1)}
    assert world.platform.post("publish-k8s", gave_up, last_try) == 204
    lines = world.platform.logs("trigger") + world.platform.logs("publish-k8s")

    def raising(alarm):
        policy = world.applied.named("google_monitoring_alert_policy", "logged")[alarm]
        query = policy["conditions"][0]["condition_matched_log"][0]["filter"]
        terms = re.findall(r'jsonPayload\.(\w+) =~? ("[^"]+"|\d+)', query)
        return [
            line
            for line in lines
            if all(re.match(want.strip('"'), str(line.get(key))) for key, want in terms)
        ]

    assert len(raising("a step was given up")) == 1
    assert "pulled" in {line["target"] for line in raising("a target is older than maxAge")}
    assert "labels" not in {line["target"] for line in raising("a target is older than maxAge")}
    assert raising("a plan is held") == []
    alarms = world.applied.named("google_monitoring_alert_policy", "logged")
    healthy = next(line for line in lines if line.get("stale") == 0)
    for state in ALARMING:
        lines = [healthy | {state: 1}]
        assert healthy[state] == 0 and sum(len(raising(alarm)) for alarm in alarms) == 1, state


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
    task = Message(step="publish", name="labels", kind="k8s").encode()
    world.cloud.faults = [refuse(503, "Backend error", retry_after=0) for _ in range(6)]
    assert world.platform.post("publish-k8s", task) == 409
    assert world.platform.post("publish-k8s", task) == 204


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
    # A publisher sends only when it runs out of time, and the api deletes only to overwrite.
    rare = {
        (name, permission)
        for name in ("publish-k8s", "publish-slurm")
        for permission in ("cloudtasks.tasks.create", "iam.serviceAccounts.actAs")
    }
    rare |= {("api", "storage.objects.delete"), ("publish-k8s", "container.clusters.connect")}
    assert granted - used <= rare
