"""Runs the controller script by SSM Run Command, with the SSM document that infra/aws creates.

SSM cuts output at 24,000 characters, so input and output travel through the bucket, by signed
URLs and with checksums. The controller needs no permission of its own.
"""

import hashlib
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlsplit

from fabricmap.backends.aws import calling, client
from fabricmap.backends.context import Context
from fabricmap.backends.controller.params import Ssm
from fabricmap.backends.shell import Completed
from fabricmap.backends.store.s3 import S3Store
from fabricmap.errors import BadInput, FabricmapError, OutOfTime, Permanent, Refused, Transient

_RECEIPT = re.compile(r"^fabricmap ([0-9]+) ([0-9a-f]{64})\b", re.MULTILINE)
_UNDER_WAY = ("Pending", "InProgress", "Delayed", "Cancelling")
_ADVICE = {
    "InvalidDocument": "the SSM document named after the bucket is missing; apply the module again",
    "InvalidParameters": "the module's document does not allow this path; apply the module again",
}


class SsmController:
    def __init__(self, params: Ssm, context: Context) -> None:
        store = urlsplit(context.store_url)
        if store.scheme != "s3":
            raise BadInput(
                "controller.ssm passes files through the bucket of the AWS module: "
                "give its `store` output as the store"
            )
        self._params = params
        self._deadline = context.deadline
        self._bucket = S3Store(store.netloc, "ssm/")
        self._ssm = client("ssm", deadline=context.deadline, attempts=5)

    def call(
        self, verb: str, path: str, words: Sequence[str] = (), stdin: bytes = b""
    ) -> Completed:
        name = uuid.uuid4().hex
        given, answered = f"{name}.in", f"{name}.out"
        parameters = {"Verb": verb, "Path": path, "Name": name}
        parameters["Output"] = self._signature("put", answered)
        if words:
            parameters["Words"] = " ".join(words)
        try:
            if stdin:
                self._bucket.create(given, stdin)
                parameters["Input"] = self._signature("get", given)
                parameters["InputSha256"] = hashlib.sha256(stdin).hexdigest()
            return self._collect(self._await(self._send(parameters)), answered)
        finally:
            # Delete the input, so that a command which starts late finds nothing to install.
            for key in (given, answered) if stdin else (answered,):
                with suppress(FabricmapError):  # a lifecycle rule deletes any leftovers
                    self._bucket.delete(key)

    def _signature(self, verb: Literal["get", "put"], key: str) -> str:
        """Return the query of a signed URL. The SSM document supplies its host and folder."""
        return urlsplit(self._bucket.signed_url(verb, key, self._deadline.remaining(3600))).query

    @cached_property
    def _instance(self) -> str:
        if self._params.instance:
            return self._params.instance
        wanted = {f"tag:{key}": value for key, value in self._params.tags.items()}
        wanted["instance-state-name"] = "running"
        filters = [{"Name": name, "Values": [value]} for name, value in wanted.items()]
        paginator = client("ec2", deadline=self._deadline).get_paginator("describe_instances")
        with calling("ec2:DescribeInstances"):
            pages = paginator.paginate(Filters=filters, PaginationConfig={"PageSize": 100})
            ids: list[str] = sorted(pages.search("Reservations[].Instances[].InstanceId || `[]`"))
        if not ids:
            raise Transient(f"no running instance has the tags {self._params.identity}")
        if len(ids) > 1:
            raise Permanent(
                f"{len(ids)} running instances have the tags {self._params.identity} "
                f"({', '.join(ids[:5])}); add a tag that only the controller has"
            )
        return ids[0]

    def _send(self, parameters: dict[str, str]) -> str:
        instance = self._instance
        try:
            with calling("ssm:SendCommand", instance, **_ADVICE):
                answer = self._ssm.send_command(
                    InstanceIds=[instance],
                    DocumentName=self._bucket.bucket,
                    Parameters={name: [value] for name, value in parameters.items()},
                    TimeoutSeconds=30,
                    Comment=f"fabricmap {parameters['Verb']}",
                )
        except Refused as error:
            if error.code != "InvalidInstanceId":
                raise
            raise Transient(
                f"{instance} is not online in Systems Manager: it must be running, with the "
                "SSM agent, and a role that has AmazonSSMManagedInstanceCore"
            ) from None
        return str(answer["Command"]["CommandId"])

    def _await(self, command: str) -> Any:
        pause, status = 0.2, "Pending"
        try:
            while True:
                time.sleep(self._deadline.remaining(pause))
                pause = min(pause * 1.5, 2)
                invocation = self._invocation(command)
                if invocation and (status := invocation["Status"]) not in _UNDER_WAY:
                    return invocation
        except OutOfTime:
            raise OutOfTime(
                f"SSM command {command} on {self._instance} was still {status} at the deadline"
            ) from None

    def _invocation(self, command: str) -> Any:
        try:
            with calling("ssm:GetCommandInvocation", self._instance):
                return self._ssm.get_command_invocation(
                    CommandId=command, InstanceId=self._instance
                )
        except Refused as error:
            # The API is eventually consistent, so it may not know a new command yet.
            if error.code != "InvocationDoesNotExist":
                raise
        return None

    def _collect(self, invocation: Any, key: str) -> Completed:
        stderr = invocation.get("StandardErrorContent", "").strip()
        receipt = _RECEIPT.search(invocation.get("StandardOutputContent", ""))
        if invocation["Status"] != "Success" or not receipt:
            raise Transient(
                f"SSM command {invocation['CommandId']} on {self._instance} ended as "
                f"{invocation.get('StatusDetails') or invocation['Status']}: "
                f"{stderr[-500:] or 'it printed nothing'}"
            )
        output = self._bucket.get(key)
        if output is None or hashlib.sha256(output.data).hexdigest() != receipt[2]:
            raise Transient(f"the answer of {self._instance} does not match its checksum")
        return Completed(int(receipt[1]), output.data, stderr)
