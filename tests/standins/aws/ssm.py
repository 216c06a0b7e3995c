"""Run Command that checks parameters against the document, and really runs it on this machine."""

import json
import os
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

from werkzeug import Response

from tests.standins.aws.calls import refusal

_BUCKET_HOST = re.compile(r"https://([a-z0-9-]+)\.s3\.[a-z0-9-]+\.amazonaws\.com")


class Ssm:
    """`machines` maps each online instance to the variables of its shell."""

    def __init__(self, aws):
        self._aws = aws
        self.machines = {}
        self._runs = {}
        self._seen = set()

    def context_of(self, resource):
        """The condition keys that IAM would see."""
        _, is_instance, id_ = resource.partition(":instance/")
        if not is_instance:
            return {}
        filters = [{"Name": "resource-id", "Values": [id_]}]
        tags = self._aws.client("ec2").describe_tags(Filters=filters)["Tags"]
        return {f"ssm:resourceTag/{tag['Key']}": tag["Value"] for tag in tags}

    def send_command(self, call):
        (instance,) = call.params["InstanceIds"]
        ssm = self._aws.client("ssm")
        try:
            content = ssm.get_document(Name=call.params["DocumentName"])["Content"]
        except ssm.exceptions.InvalidDocument:
            return refusal("ssm", "InvalidDocument")
        assert len(content) <= 64 * 1024
        document = json.loads(content)
        if instance not in self.machines:
            return refusal("ssm", "InvalidInstanceId")
        given = {name: value for name, (value,) in call.params["Parameters"].items()}
        values = {
            name: given.get(name, rule.get("default"))
            for name, rule in document["parameters"].items()
        }
        if given.keys() - values.keys() or not all(
            _fits(values[name], rule) for name, rule in document["parameters"].items()
        ):
            return refusal("ssm", "InvalidParameters")
        (step,) = document["mainSteps"]
        script = "\n".join(step["inputs"]["runCommand"])
        script = re.sub(r"\{\{ *(\w+) *\}\}", lambda name: values[name[1]], script)
        script, hosts = _BUCKET_HOST.subn(rf"{self._aws.url}/\1", script)  # in place of DNS
        assert hosts == 1
        id_ = str(uuid.uuid4())
        self._runs[id_] = ThreadPoolExecutor(1).submit(
            subprocess.run,
            ["sh", "-c", script],
            env=os.environ | self.machines[instance],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return Response(json.dumps({"Command": {"CommandId": id_}}))

    def get_invocation(self, call):
        id_ = call.params["CommandId"]
        if id_ not in self._seen:
            self._seen.add(id_)
            return refusal("ssm", "InvocationDoesNotExist")
        answer = {"CommandId": id_, "Status": "InProgress"}
        if self._runs[id_].done():
            done = self._runs[id_].result()
            answer["Status"] = answer["StatusDetails"] = "Failed" if done.returncode else "Success"
            answer["StandardOutputContent"] = done.stdout[:24_000]
            answer["StandardErrorContent"] = done.stderr[:8_000]
        return Response(json.dumps(answer))


def _fits(value, rule):
    if value is None or value not in rule.get("allowedValues", [value]):
        return False
    return re.search(rule.get("allowedPattern", ""), value) is not None
