"""The module applied against the stand-in, and the platform's part in running what it deployed.

Everything is read back from the account: code, environment, policies, rules and queue mappings.
"""

import io
import json
import os
import platform
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.bench.harness import FABRICMAP
from tests.infra.workspace import build_environment
from tests.rigs import PROJECT, wait_for
from tests.rigs.terraform import run_tool
from tests.standins.aws.awslambda import install_runtime, running_function
from tests.standins.aws.calls import ACCOUNT

ARCHITECTURE = "x86_64" if platform.machine() == "x86_64" else "arm64"
PROVIDER = """
provider "aws" {
  skip_metadata_api_check = true
  s3_use_path_style       = true
  max_retries             = 1
  default_tags { tags = { for number in range(11) : "tag${number}" => "value" } }
}
"""
_ROOT = """
provider "kubernetes" { config_path = "%(kubeconfig)s" }
variable "config" {}
variable "force_destroy" { default = false }
module "fabricmap" {
  source       = "%(repository)s//infra/aws"
  config       = var.config
  architecture = "%(architecture)s"

  force_destroy          = var.force_destroy
  on_demand              = ["graph"]
  event_accounts         = ["210987654321"]
  wait_for_first_refresh = true
}
output "all" { value = module.fabricmap }
"""
_PLATFORM_VARIABLES = (
    "AWS_SECRET",
    "AWS_DEFAULT",
    "AWS_EC2",
    "http_proxy",
    "https_proxy",
    "no_proxy",
)


def root_module(address, kubeconfig):
    return PROVIDER + _ROOT % {
        "kubeconfig": kubeconfig,
        "repository": address,
        "architecture": ARCHITECTURE,
    }


class Deployment(ExitStack):
    """Each function signs with its own name as the access key, and gets its role's policy.

    `main` is the root module, whose output `all` has the module's outputs.
    """

    def __init__(self, aws, folder, main, environment=None):
        super().__init__()
        self.aws, self.folder, self._main = aws, folder, main
        self._environment = environment or build_environment()
        self._runtime = install_runtime(folder / "runtime")
        self._running = self.enter_context(ExitStack())
        self.functions, self._queues, self._roles, self._restart = {}, {}, {}, {}

    def apply_saved_plan(self, config):
        """Plans in one folder and applies in another, as a CI system does."""
        planned, self.root = self.new_root("planned"), self.new_root("applied")
        self.terraform("plan", "-out=plan", self._variables(config), cwd=planned)
        shutil.move(planned / "plan", self.root)
        shutil.rmtree(planned)
        self._apply("plan")

    def apply(self, config):
        """From a folder that has the state, but has never built a package."""
        shutil.rmtree(self.root / ".terraform/fabricmap")
        # moto reads some settings back in another form, which a refresh would take for drift.
        return self._apply("-refresh=false", self._variables(config))

    def destroy(self):
        """As the manual says."""
        self.delete_queues()
        page = (PROJECT / "docs/platforms/aws.md").read_text()
        (commands,) = re.findall(r"```sh\n(terraform apply -target.*?)```", page, re.DOTALL)
        given = ("-auto-approve", "-refresh=false", "-parallelism=99", "-var=force_destroy=true")
        for command in commands.splitlines():
            variables = f"-var-file={self.folder / 'config.tfvars.json'}"
            yield self.terraform(*command.split()[1:], *given, variables)

    def delete_queues(self):
        """Before a destroy, or the provider polls each queue for two minutes."""
        for url in self.aws.client("sqs").list_queues()["QueueUrls"]:
            self.aws.client("sqs").delete_queue(QueueUrl=url)

    def terraform(self, *args, cwd=None):
        # The provider sends some calls to ACCOUNT.127.0.0.1, which only a proxy can reach.
        env = self._environment | dict.fromkeys(("AWS_ENDPOINT_URL", "HTTP_PROXY"), self.aws.url)
        return run_tool("terraform", *args, cwd=cwd or self.root, env=env).stdout

    def new_root(self, name):
        (self.folder / name).mkdir()
        (self.folder / name / "main.tf").write_text(self._main)
        self.terraform("init", cwd=self.folder / name)
        return self.folder / name

    def _variables(self, config):
        (self.folder / "config.tfvars.json").write_text(json.dumps({"config": config}))
        return f"-var-file={self.folder / 'config.tfvars.json'}"

    def _apply(self, *args):
        before = len(self.aws.calls)
        said = self.terraform("apply", "-auto-approve", "-parallelism=30", *args)
        self.invocations = [
            call for call in self.aws.calls[before:] if call.action == "lambda:InvokeFunction"
        ]
        self.outputs = json.loads((self.root / "terraform.tfstate").read_text())["outputs"]["all"][
            "value"
        ]
        self.start_functions()
        for site, policy in self.outputs["site_policies"].items():
            self.aws.policies[site] = json.loads(policy)
        return said

    def stop_functions(self):
        self._running.close()
        self.functions, self._queues, self._restart = {}, {}, {}

    def start_functions(self):
        self.stop_functions()
        for described in self.aws.client("lambda").list_functions()["Functions"]:
            self._start(described)
        for mapping in self.aws.client("lambda").list_event_source_mappings()[
            "EventSourceMappings"
        ]:
            assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
            name = mapping["FunctionArn"].rpartition(":fabricmap-")[2]
            self._queues[name] = mapping["EventSourceArn"].rpartition(":")[2]
        for queue in self._moto_queues():
            queue.lambda_event_source_mappings.clear()  # or moto would pretend to deliver
        self._announced = len(self.aws.calls)

    def _start(self, described):
        name = described["FunctionName"].removeprefix("fabricmap-")
        self._roles[name] = described["Role"]
        role = described["Role"].rpartition("/")[2]
        iam = self.aws.client("iam")
        assert not iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        (policy,) = iam.list_role_policies(RoleName=role)["PolicyNames"]
        self.aws.policies[name] = iam.get_role_policy(RoleName=role, PolicyName=policy)[
            "PolicyDocument"
        ]
        self.bucket = described["Environment"]["Variables"]["FABRICMAP_CONFIG"].split("/")[2]
        zipped = self.aws.client("s3").get_object(Bucket=self.bucket, Key=f"packages/{name}.zip")
        package = self.folder / zipped["ETag"].strip('"')
        if not package.exists():
            zipfile.ZipFile(io.BytesIO(zipped["Body"].read())).extractall(package)
        env = {
            key: value for key, value in os.environ.items() if key.startswith(_PLATFORM_VARIABLES)
        }
        env |= {"AWS_ACCESS_KEY_ID": name, "AWS_ENDPOINT_URL": self.aws.url}
        env |= described["Environment"]["Variables"]
        process = self._running.enter_context(ExitStack())
        handler, timeout = described["Handler"], described["Timeout"]

        def restart():
            process.close()
            function = running_function(self._runtime, package, handler, env, timeout)
            self.functions[name] = process.enter_context(function)

        self._restart[name] = restart
        restart()

    def groups_of(self, key, cluster):
        """The Kubernetes groups that the cluster's access entries give a function."""
        entry = self.aws.eks.access_entries.get((ACCOUNT, cluster, self._roles.get(key)))
        return entry and entry["kubernetesGroups"]

    def start_refresh(self, **changes):
        """Runs the invocation that Terraform made, which moto only echoed, until it returns."""
        (call,) = self.invocations
        assert call.resources[0].endswith(":fabricmap-trigger")
        event = json.loads(call.params["body"])
        assert event["wait"] == 300
        self.invoke("fabricmap-trigger", event | changes)

    def invoke(self, name, event):
        """Returns a function's reply, and delivers the messages that are due meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(self.functions[name.removeprefix("fabricmap-")].invoke, event)
            wait_for(lambda: not self._deliver_messages() and reply.done(), name, 400)
            return reply.result()

    def command(self, *args, key="admin"):
        """Runs `fabricmap` while messages are delivered. Returns its status and what it printed."""
        env = os.environ | {"AWS_ACCESS_KEY_ID": key, "AWS_ENDPOINT_URL": self.aws.url}
        with (self.folder / "out").open("w+") as out:
            process = subprocess.Popen([FABRICMAP, *args], stdout=out, env=env)
            wait_for(lambda: not self.deliver() and process.poll() is not None, "the API", 200)
        return process.returncode, (self.folder / "out").read_text()

    def put_event(self, event):
        """Delivers it through each rule that matches, and returns how many did."""
        from moto.events.models import EventPattern

        events = self.aws.client("events")
        rules = [
            rule["Name"]
            for rule in events.list_rules()["Rules"]
            if (
                EventPattern.load(rule["EventPattern"]).matches_event(event)
                if rule.get("EventPattern")
                else event["detail-type"] == "Scheduled Event" and rule["ScheduleExpression"]
            )
        ]
        for rule in rules:
            for target in events.list_targets_by_rule(Rule=rule)["Targets"]:
                self._invoke(target["Arn"], event)
        return len(rules)

    def _invoke(self, arn, event):
        self.functions[arn.rpartition(":fabricmap-")[2]].invoke(event)

    def deliver(self):
        """One round of bucket events and due messages. Returns whether there was any."""
        return self._announce_writes() | self._deliver_messages()

    def _deliver_messages(self):
        delivered = False
        for name, queue in self._queues.items():
            sqs, url = self.aws.client("sqs", key=name), f"{self.aws.url}/{ACCOUNT}/{queue}"
            for message in sqs.receive_message(QueueUrl=url).get("Messages", ()):
                record = {key[0].lower() + key[1:]: value for key, value in message.items()}
                if not self.functions[name].invoke({"Records": [record]})["batchItemFailures"]:
                    sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
                delivered = True
        return delivered

    def _announce_writes(self):
        calls, self._announced = self.aws.calls[self._announced :], len(self.aws.calls)
        keys = {call.params["Key"] for call in calls if call.action == "s3:PutObject"}
        if not keys:
            return False
        notifications = self.aws.client("s3").get_bucket_notification_configuration(
            Bucket=self.bucket
        )
        for each in notifications.get("LambdaFunctionConfigurations", ()):
            rules = {
                rule["Name"].lower(): rule["Value"] for rule in each["Filter"]["Key"]["FilterRules"]
            }
            for key in keys:
                if key.startswith(rules["prefix"]) and key.endswith(rules["suffix"]):
                    record = {"eventName": "ObjectCreated:Put", "s3": {"object": {"key": key}}}
                    self._invoke(each["LambdaFunctionArn"], {"Records": [record]})
        return True

    def settle(self, seconds=10):
        """Delivers all that is due within `seconds`, without waiting for it."""
        with self.aws.moto_lock:
            for queue in self._moto_queues():
                for message in queue._messages:
                    message.delayed_until -= seconds * 1000
                    message.visible_at -= seconds * 1000
        for _ in range(100):
            if not self.deliver():
                return
        raise AssertionError("the functions keep each other busy")

    def forget_later_looks(self):
        """Empties the queues. A warm trigger would not queue those slots again, so it restarts."""
        with self.aws.moto_lock:
            for queue in self._moto_queues():
                queue._messages.clear()
        self._restart["trigger"]()

    def _moto_queues(self):
        from moto.sqs.models import sqs_backends

        return sqs_backends[ACCOUNT]["us-east-1"].queues.values()
