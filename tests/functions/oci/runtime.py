"""Runs an applied module as OCI would: each function's staged folder under the real fdk."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.infra.workspace import python312
from tests.rigs import wait_for
from tests.standins.oci import COMPARTMENT, iam
from tests.standins.oci.storage import NAMESPACE


def image_command(applied, function):
    """(argv, options for Popen) of what its Dockerfile starts, with no library but its own."""
    dockerfile, folder = applied.dockerfiles[function["image"]], applied.folders[function["image"]]
    inside = re.search(r"^COPY .* \. (\S+)$", dockerfile, re.M)[1]
    dockerfile = dockerfile.replace(f"={inside}\n", f"={folder}\n")
    program, *arguments = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.M)[1])
    assert "python:3.12\n" in dockerfile
    # In the base image, `python3` may be the system's: the tests' own 3.11 plays that.
    program = {"python3.12": python312(), "python3": sys.executable}[program]
    env = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    env |= dict(re.findall(r"^ENV (\w+)=(.*)", dockerfile, re.M)) | function["config"]
    return [program, "-S", "-B", *arguments], {"cwd": folder, "env": env}


class Container:
    def __init__(self, applied, function, identity, log):
        self._folder = TemporaryDirectory()  # a socket's path must be short
        self._socket = Path(self._folder.name, "fn.sock")
        argv, options = image_command(applied, function)
        options["env"] |= identity | {"FN_FORMAT": "http-stream"}
        options["env"]["FN_LISTENER"] = f"unix:{self._socket}"
        self.process = subprocess.Popen(argv, stdout=log, stderr=log, **options)

    def call(self, body, seconds=300):
        wait_for(lambda: self._socket.exists() or self.process.poll() is not None, "fdk")
        deadline = (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%FT%T.%f123Z")
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self._socket))
            connection.request("POST", "/call", body, {"Fn-Call-Id": "1", "Fn-Deadline": deadline})
            answer = connection.getresponse()
            if answer.status != 200:
                raise RuntimeError(f"the function answered {answer.status}")
            return answer.read()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()


def matches(condition, event):
    """An Events rule: a list is a choice, and a value may hold `*`."""
    if isinstance(condition, dict):
        return all(key in event and matches(part, event[key]) for key, part in condition.items())
    return any(fnmatchcase(event, pattern) for pattern in condition)


class Platform:
    """Deliveries that are due in over a minute wait in `later`, until the test lets them go."""

    def __init__(self, applied, cloud):
        self.applied, self.cloud = applied, cloud
        self.later = []
        self.invoked, self.errors = [], []  # a function's id for each run, and each that failed
        self._log = cloud.folder / "functions.log"
        self._idle, self._all = defaultdict(list), []
        self._lock = threading.Lock()
        self._identities = {}
        for function in applied.resources["oci_functions_function"]:
            self._identities[function["id"]] = cloud.function_environment(function["id"])
            cloud.add_function(function["id"], partial(self._run, function))
        for stored in applied.resources["oci_objectstorage_object"]:
            cloud.storage.put(stored["bucket"], stored["object"], stored["content"].encode())
        policies = applied.resources["oci_identity_policy"]
        cloud.statements = [each for policy in policies for each in policy["statements"]]
        cloud.storage.on_write = self._object_written

    def start_container(self, function):
        with self._log.open("ab") as log:
            self._all.append(
                Container(self.applied, function, self._identities[function["id"]], log)
            )
            return self._all[-1]

    def _run(self, function, body, detached):
        delivery = json.loads(body) if b'"notBefore"' in body else {"notBefore": 0}
        is_look = (delivery.get("slot") or "").endswith(".0") and delivery["notBefore"]
        if is_look or delivery["notBefore"] > time.time() + 60:
            return self.later.append(delivery)
        with self._lock:
            idle = self._idle[function["id"]]
            container = idle.pop() if idle else self.start_container(function)
        self.invoked.append(function["id"])
        longer = detached and function["display_name"] == "wait"
        seconds = function["detached_mode_timeout_in_seconds" if longer else "timeout_in_seconds"]
        try:
            return container.call(body, seconds)
        except RuntimeError:
            self.errors.append(function["id"])
            raise
        finally:
            idle.append(container)

    def invoke(self, name, body):
        return self._run(self.applied.function(name), body, False)

    def service_may(self, kind, resource, verb, on, variables):
        """Whether the policies let one of OCI's own services, as `resource`, do something."""
        who = {"request.principal.type": kind, "request.principal.id": resource["id"]}
        asked = (verb, on, COMPARTMENT, who | variables)
        return any(iam.allows(statement, *asked) for statement in self.cloud.statements)

    def tick(self):
        """A schedule that no policy lets call its function does nothing."""
        (schedule,) = self.applied.resources["oci_resource_scheduler_schedule"]
        function = schedule["resources"][0]["id"]
        target = {"target.function.id": function}
        if self.service_may("resourceschedule", schedule, "use", "functions-family", target):
            self.cloud.start(function, b"")

    def connected(self, kind, lines=None):
        """The connector's target of this kind, and the lines of the log that reach it."""
        connectors = self.applied.resources["oci_sch_service_connector"]
        (connector,) = (each for each in connectors if each["target"][0]["kind"] == kind)
        (target,) = connector["target"]
        on = {"notifications": "ons-topics", "monitoring": "metrics"}[kind]
        namespace = {"target.metrics.namespace": target["metric_namespace"] or ""}
        assert self.service_may("serviceconnector", connector, "use", on, namespace)
        patterns = re.findall(r"data\.message = '([^']*)'", connector["tasks"][0]["condition"])
        lines = self.log().splitlines() if lines is None else lines
        return target, [line for line in lines if any(fnmatchcase(line, it) for it in patterns)]

    def alarms(self):
        """The names of those that fire, taking the whole run for one interval."""
        target, lines = self.connected("monitoring")
        points = {
            ("oci_faas", "FunctionInvocationCount"): self.invoked,
            ("oci_faas", "FunctionResponseCount"): self.errors,
            (target["metric_namespace"], target["metric"]): [""] * len(lines),
        }
        firing = set()
        for alarm in self.applied.resources["oci_monitoring_alarm"]:
            query = alarm["query"]
            ids = re.search(r'resourceId =~? "([^"]*)"', query)
            found = points[alarm["namespace"], query.partition("[")[0]]
            present = any(not ids or each in ids[1].split("|") for each in found)
            if present != (".absent(" in query):
                firing.add(alarm["display_name"])
        return firing

    def emit(self, event):
        """Returns how many rules it matched."""
        rules = self.applied.resources["oci_events_rule"]
        matched = [rule for rule in rules if matches(json.loads(rule["condition"]), event)]
        for rule in matched:
            (action,) = rule["actions"][0]["actions"]
            self.cloud.start(action["function_id"], json.dumps(event).encode())
        return len(matched)

    def _object_written(self, bucket, name, created):
        kind = "createobject" if created else "updateobject"
        details = {"namespace": NAMESPACE, "bucketName": bucket}
        data = {"resourceName": name, "additionalDetails": details}
        self.emit({"eventType": f"com.oraclecloud.objectstorage.{kind}", "data": data})

    def take_a_later_look(self):
        delivery = self.later.pop(0) | {"notBefore": 0}
        self.cloud.start(self.applied.function("wait")["id"], json.dumps(delivery).encode())

    def settle(self):
        """Waits for every run, and for those that they start."""
        while self.cloud.detached:
            self.cloud.detached[0].join(120)
            assert not self.cloud.detached.pop(0).is_alive(), self.log()
        assert not self.cloud.failed_runs, self.log()

    def log(self):
        return self._log.read_text()

    def stop(self):
        for container in self._all:
            container.stop()


def apply_rbac(applied, kube):
    """Makes what the mocked `kubernetes` provider only recorded."""
    base = "/apis/rbac.authorization.k8s.io/v1"
    for namespaced in (False, True):
        kind = "role" if namespaced else "cluster_role"
        for role in applied.resources[f"kubernetes_{kind}_v1"]:
            rules = [
                {"apiGroups": r["api_groups"], "resources": r["resources"], "verbs": r["verbs"]}
                for r in role["rule"]
            ]
            _create(kube, base, kind, role, {"rules": rules})
        for binding in applied.resources[f"kubernetes_{kind}_binding_v1"]:
            (role,) = binding["role_ref"]
            subjects = [{"kind": s["kind"], "name": s["name"]} for s in binding["subject"]]
            body = {"roleRef": {"kind": role["kind"], "name": role["name"]}, "subjects": subjects}
            _create(kube, base, f"{kind}binding", binding, body)


def _create(kube, base, kind, resource, body):
    (metadata,) = resource["metadata"]
    where = "" if kind.startswith("cluster") else f"/namespaces/{metadata['namespace']}"
    path = f"{base}{where}/{kind.replace('_', '')}s"
    kube.call("POST", path, {"metadata": {"name": metadata["name"]}, **body})
