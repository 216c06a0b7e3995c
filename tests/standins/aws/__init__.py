"""AWS on loopback: moto, behind stand-ins for what it lacks or only pretends to do."""

import io
import json
import os
import re
import threading
from contextlib import contextmanager

import boto3
from werkzeug import Request, Response

from tests.standins.aws.calls import ACCOUNT, Call, FunctionError, read_call, refusal
from tests.standins.aws.ec2 import Ec2
from tests.standins.aws.eks import Eks
from tests.standins.aws.iam import allows
from tests.standins.aws.ssm import Ssm
from tests.standins.aws.sts import assume_role
from tests.standins.server import serving

__all__ = ["Aws", "Call", "refusal", "running_aws"]

_MOTO_FUNCTION_URL = rb"https://\w+\.lambda-url\.[\w-]+\.on\.aws"
_KEY_ACTIONS = dict.fromkeys(("s3:GetObject", "sqs:ReceiveMessage"), "kms:Decrypt")
_KEY_ACTIONS |= dict.fromkeys(("s3:PutObject", "sqs:SendMessage"), "kms:GenerateDataKey")


class Aws:
    """`policies` binds an access key to a policy; any other key may do everything.

    `faults` maps an action to answers that it gives first. None there lets one call through.
    `invoke(name, event)` runs a function for Lambda's Invoke; without it, moto echoes the event.
    `function_url` replaces the public address that moto makes up for a function.
    `keys` gives a bucket or a queue its KMS key, which a caller must then be allowed to use.
    `accounts` and `principals` give an access key another account, and its user's or role's ARN.
    """

    def __init__(self):
        os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
        from moto.awslambda.models import LambdaFunction
        from moto.core.config import default_user_config
        from moto.s3.models import FakeDeleteMarker
        from moto.server import DomainDispatcherApplication, create_backend_app

        FakeDeleteMarker.dispose = lambda _: None  # moto calls it when a bucket is emptied
        default_user_config["lambda"] = {"use_docker": False}
        # That covers Invoke, but a bucket's or a queue's event would still go to Docker.
        LambdaFunction._invoke_lambda = lambda *_, **__: ("", False, "")
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.moto_lock = threading.RLock()  # its conditional writes are not atomic
        self.url = None
        self._clients = {}
        self.reset()

    def reset(self):
        from moto.moto_api._internal.models import moto_api_backend

        moto_api_backend.reset()
        self.calls, self.denied, self.faults, self.policies = [], [], {}, {}
        self.bucket_policies, self.accounts, self.principals = {}, {}, {}
        self.invoke, self.function_url, self.keys = None, None, {}
        self.ec2, self.eks, self.ssm = Ec2(self), Eks(), Ssm(self)

    def client(self, service, region="us-east-1", key="admin"):
        if (service, region, key) not in self._clients:
            self._clients[service, region, key] = boto3.client(
                service,
                region,
                endpoint_url=self.url,
                aws_access_key_id=key,
                aws_secret_access_key="test",
            )
        return self._clients[service, region, key]

    def admin_of(self, account):
        """An access key that may do everything there."""
        key = "admin" if account == ACCOUNT else f"admin-{account}"
        self.accounts[key] = account
        return key

    def made(self, action):
        return [c for c in self.calls if c.action == action and not c.key.startswith("admin")]

    @Request.application
    def __call__(self, request):
        call = read_call(request, self.accounts)
        self.calls.append(call)
        if call.key in self.policies and not self._is_allowed(call):
            self.denied.append(call)
            code = {"ec2": "UnauthorizedOperation", "s3": "AccessDenied", "sts": "AccessDenied"}
            return refusal(call.service, code.get(call.service, "AccessDeniedException"), 403)
        if self.faults.get(call.action) and (fault := self.faults[call.action].pop(0)):
            return fault(call) if callable(fault) and not isinstance(fault, Response) else fault
        own = {
            "ec2:DescribeInstanceTopology": self.ec2.describe_topology,
            "eks:CreateAccessEntry": self.eks.access_entry,
            "eks:DeleteAccessEntry": self.eks.access_entry,
            "eks:DescribeAccessEntry": self.eks.access_entry,
            "eks:DescribeCluster": self.eks.describe_cluster,
            "ssm:GetCommandInvocation": self.ssm.get_invocation,
            "ssm:SendCommand": self.ssm.send_command,
            "sts:AssumeRole": lambda call: assume_role(self, call),
        }
        if self.invoke and call.action == "lambda:InvokeFunction":
            return answer_invocation(self.invoke, call)
        if call.action in own:
            return own[call.action](call)
        if call.action == "ec2:DescribeInstances" and (refused := self.ec2.check_listing(call)):
            return refused
        if call.service == "s3" and "policy" in request.args:
            # moto ignores conditions, so it would take "deny without TLS" for "deny".
            if request.method == "PUT":
                self.bucket_policies[request.path] = request.get_data()
            if request.method == "DELETE":
                del self.bucket_policies[request.path]
                return Response(status=204)
            kept = self.bucket_policies.get(request.path)
            return Response(kept) if kept else refusal("s3", "NoSuchBucketPolicy", 404)
        if request.headers.get("X-Amz-Tagging", "").count("=") > 10:
            return refusal("s3", "BadRequest", 400, "Object tags cannot be greater than 10")
        request.environ["HTTP_X_MOTO_ACCOUNT_ID"] = call.account
        request.environ["wsgi.input"] = io.BytesIO(request.get_data())
        with self.moto_lock:
            answer = Response.from_app(self._moto, request.environ, buffered=True)
        if call.action == "ec2:DescribeInstances" and self.ec2.managed:
            answer.data = self.ec2.mark_managed(call, answer.data)
        if call.service == "lambda" and self.function_url:
            answer.data = re.sub(_MOTO_FUNCTION_URL, self.function_url.encode(), answer.data)
        if call.action == "sqs:GetQueueAttributes":
            # SQS writes a redrive policy without spaces; Terraform takes moto's for a change.
            answer.data = answer.data.replace(b'\\": ', b'\\":').replace(b', \\"', b',\\"')
        return answer

    def _is_allowed(self, call):
        policy = self.policies[call.key]
        if "If-Match" in call.headers and not allows(policy, "s3:GetObject", call.resources[0]):
            return False
        key = self.keys.get(call.resources[0].partition("/")[0])
        if key and call.action in _KEY_ACTIONS:
            via = {"kms:ViaService": f"{call.service}.{call.region}.amazonaws.com"}
            if not allows(policy, _KEY_ACTIONS[call.action], key, via):
                return False
        return all(
            allows(policy, call.action, resource, self.ssm.context_of(resource))
            for resource in call.resources
        )


def answer_invocation(invoke, call):
    """A function that raises is a 200 with a header, and its error as the body."""
    name = call.resources[0].rpartition(":")[2]
    try:
        return Response(json.dumps(invoke(name, json.loads(call.params["body"]))))
    except FunctionError as error:
        return Response(error.reply, headers={"X-Amz-Function-Error": "Unhandled"})


@contextmanager
def running_aws():
    aws = Aws()
    with serving(aws) as aws.url:
        yield aws
