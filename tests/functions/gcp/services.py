"""Plays Cloud Run, Cloud Tasks, Pub/Sub and Logging for what the module deployed."""

import base64
import json
import os
import re
import subprocess
import time
from contextlib import ExitStack

import urllib3

from tests.infra.workspace import python312
from tests.rigs import free_port, listening, wait_for

_SOON = 10  # seconds; the follow-ups are minutes away
_SPECIAL = re.compile(r"severity|time|logging\.googleapis\.com/.*")  # moved out of the payload


def framework_command(applied, cloud, function):
    """(argv, folder, environment) of a function's container, without its port."""
    source, framework = applied.workspace(function)
    (service,) = applied.functions[function]["service_config"]
    environment = {
        **{name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
        **cloud.cloud_run_environment(service["service_account_email"]),
        **service["environment_variables"],
        "LOG_EXECUTION_ID": "true",
        "PYTHONPATH": str(framework),
    }
    target = applied.functions[function]["build_config"][0]["entry_point"]
    argv = [python312(), "-s", "-m", "functions_framework", "--host", "127.0.0.1"]
    return [*argv, "--target", target], source, environment


def provision(applied, cloud):
    """Gives the stand-in the module's objects, queues and IAM."""
    cloud.allows = applied.allows
    for it in applied.all("google_storage_bucket_object"):
        # The deployment is announced as one that nobody waits for. A test plays the waiting.
        name = re.sub(r"wait-\d+/", "", it["name"])
        if not name.startswith("packages/"):
            cloud.storage.put(it["bucket"], name, it["content"].encode())
    for it in applied.all("google_cloud_tasks_queue"):
        cloud.queues["projects/{project}/locations/{location}/queues/{name}".format(**it)] = []


def push_body(attributes, data=b""):
    message = {"attributes": attributes, "data": base64.b64encode(data).decode(), "messageId": "1"}
    return json.dumps({"message": message, "subscription": "projects/p/subscriptions/s"}).encode()


class Platform(ExitStack):
    def __init__(self, folder, applied, cloud):
        super().__init__()
        self._folder, self._applied, self._cloud = folder, applied, cloud
        self._ports = {}
        self.acknowledged = []  # a subscription's name for each push that it delivered
        self._by_url = {
            "https://{name}-123456789012.{location}.run.app".format(**function): name
            for name, function in applied.functions.items()
        }
        provision(applied, cloud)

    def url(self, function):
        """Starts the function when it is first called."""
        if function not in self._ports:
            port = self._ports[function] = free_port()
            argv, source, environment = framework_command(self._applied, self._cloud, function)
            log = self.enter_context((self._folder / f"{function}.log").open("w"))
            options = {"cwd": source, "env": environment, "stdout": log, "stderr": log}
            process = self.enter_context(subprocess.Popen([*argv, f"--port={port}"], **options))
            self.callback(process.terminate)
            wait_for(lambda: listening(port) or process.poll() is not None, function)
            assert process.poll() is None, self.log_text(function)
        return f"http://127.0.0.1:{self._ports[function]}"

    def post(self, function, body, headers=None):
        options = {"body": body, "headers": headers, "timeout": 120, "retries": False}
        return urllib3.request("POST", self.url(function), **options).status

    def log_text(self, function):
        return (self._folder / f"{function}.log").read_text()

    def log_entries(self, function):
        """As Cloud Logging keeps them: a line with nothing but a message becomes text."""
        service = self._applied.functions[function]
        labels = {"location": service["location"], "service_name": service["name"]}
        entries = []
        for line in map(json.loads, self.log_text(function).splitlines()):
            fields = {key: value for key, value in line.items() if not _SPECIAL.fullmatch(key)}
            text_only = fields.keys() == {"message"}
            payload = {"textPayload": line["message"]} if text_only else {"jsonPayload": fields}
            entries.append({"resource": {"type": "cloud_run_revision", "labels": labels}} | payload)
        return entries

    def log_entry(self, entry):
        """Whether the sink took it."""
        (sink,) = self._applied.all("google_logging_project_sink")
        if taken := matches(sink["filter"], entry):
            stamp = {"logging.googleapis.com/timestamp": "2026-01-01T00:00:00Z"}
            topic = sink["destination"].removeprefix("pubsub.googleapis.com/")
            self._publish(topic, stamp, json.dumps(entry).encode())
        return taken

    def tick(self):
        (job,) = self._applied.all("google_cloud_scheduler_job")
        (target,) = job["pubsub_target"]
        self._publish(target["topic_name"], target["attributes"])

    def settle(self):
        """Delivers notifications, and the tasks of the next seconds, until there are none."""
        while True:
            self._notify()
            task = self._next_task(time.time() + _SOON)
            if task is None:
                return
            time.sleep(max(0, task.schedule_time.ToNanoseconds() / 1e9 - time.time()))
            self._dispatch(task)

    def later_look(self):
        """Delivers each publisher's next look early, in place of waiting for it."""
        for queue in self._cloud.queues.values():
            rechecks = sorted(
                filter(_is_recheck, queue), key=lambda e: e.schedule_time.ToNanoseconds()
            )
            for task in rechecks[:1]:
                queue.remove(task)
                self._dispatch(task)
        self.settle()

    def _next_task(self, until):
        queues = self._cloud.queues.values()
        waiting = [(queue, task) for queue in queues for task in queue if not _is_recheck(task)]
        waiting.sort(key=lambda each: each[1].schedule_time.ToNanoseconds())
        for queue, task in waiting[:1]:
            if task.schedule_time.ToSeconds() < until:
                queue.remove(task)
                return task
        return None

    def _dispatch(self, task):
        request, token = task.http_request, task.http_request.oidc_token
        self._deliver(request.url, token.service_account_email, token.audience, request.body)

    def _notify(self):
        while self._cloud.storage.finalized:
            name = self._cloud.storage.finalized.pop(0)
            for it in self._applied.all("google_storage_notification"):
                if name.startswith(it["object_name_prefix"]):
                    self._publish(it["topic"], {"eventType": "OBJECT_FINALIZE", "objectId": name})

    def _publish(self, topic, attributes, data=b""):
        subscriptions = self._applied.all("google_pubsub_subscription")
        (subscription,) = (each for each in subscriptions if each["topic"] == topic)
        (push,) = subscription["push_config"]
        (token,) = push["oidc_token"]
        sender = token["service_account_email"], token["audience"]
        self._deliver(push["push_endpoint"], *sender, push_body(attributes, data))
        self.acknowledged.append(subscription["name"])

    def _deliver(self, url, account, audience, body):
        function = self._by_url[url]
        service = self._applied.functions[function]["name"]
        assert audience == url and self._applied.allows(account, "run.routes.invoke", service)
        assert self.post(function, body) == 204, self.log_text(function)


def _is_recheck(task):
    message = json.loads(task.http_request.body)
    return message["step"] == "recheck"


def matches(query, entry):
    """Logging's query language, as far as the module uses it: terms, and groups of alternatives."""
    value = r'"[^"]*"|\w+'
    term = rf"(NOT )?([\w.]+) (=~?) ({value}|\([^)]*\))"

    def holds(negated, path, operator, literals):
        found = entry
        for key in path.split("."):
            found = found.get(key, {})
        wanted = map(json.loads, re.findall(value, literals.replace('" OR "', '" "')))
        met = any(re.search(it, str(found)) if operator == "=~" else found == it for it in wanted)
        return met != bool(negated)

    clause = rf"\({term}(?: OR {term})*\)|{term}"
    assert not re.sub(rf"{clause}|\bAND\b", "", query).strip(), query
    return all(
        any(holds(*each) for each in re.findall(term, group[0]))
        for group in re.finditer(clause, query)
    )
