"""From `terraform apply` to real schedulers. The tests are one story, and run in this order."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from fabricmap.backends import remote
from fabricmap.publishing.status import ALARMING
from tests.bench.harness import FABRICMAP
from tests.infra.aws.deployment import Deployment, root_module
from tests.infra.workspace import copy_repository
from tests.rigs import wait_for
from tests.rigs.slurm import running_slurm
from tests.rigs.token_webhook import kube_with_token_webhook
from tests.standins.aws import refusal, running_aws
from tests.standins.aws.awslambda import function_url
from tests.standins.aws.calls import ACCOUNT
from tests.standins.aws.eks import signer_of
from tests.standins.aws.iam import allows, listed, unpublished
from tests.standins.server import serving

pytestmark = pytest.mark.timeout(1200)

LEAF = "fabric.topograph.run/tier-0"
FAR = "210987654321"
TAGS = {"cluster": "train"}
TICK = {"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}
FABRIC = """
Switch 36 "S-0000000000000a01" # "leaf1" enhanced port 0 lid 1 lmc 0
[1] "H-0000000000000001"[1](1) # "ib1 mlx5_0" lid 2 4xNDR
[2] "H-0000000000000002"[1](2) # "ib2 mlx5_0" lid 3 4xNDR

Ca 1 "H-0000000000000001" # "ib1 mlx5_0"
[1](1) "S-0000000000000a01"[1] # lid 2 lmc 0 "leaf1" lid 1 4xNDR

Ca 1 "H-0000000000000002" # "ib2 mlx5_0"
[1](2) "S-0000000000000a01"[2] # lid 3 lmc 0 "leaf1" lid 1 4xNDR
"""


def slurm_target(slurm, **params):
    params |= {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    return {"source": "gpu", "engine": "slurm", "params": params}


def state_change(instance, state):
    return {
        "source": "aws.ec2",
        "detail-type": "EC2 Instance State-change Notification",
        "detail": {"instance-id": instance, "state": state},
    }


class World(SimpleNamespace):
    def launch(self, leaf):
        (instance,) = self.aws.ec2.launch(["nn-core", "nn-spine", leaf], tags=TAGS)
        return instance["InstanceId"]

    def register(self, name, instance):
        self.instances[name] = instance
        self.kube.add_node(name, provider_id=f"aws:///us-east-1a/{instance}")
        self.slurm.run("scontrol", "update", f"NodeName={name}", f"InstanceId={instance}")

    def labelled(self):
        return {name: labels.get(LEAF) for name, labels in self.kube.labels().items()}

    def logged(self, function, message):
        return [
            line for line in self.deployed.functions[function].logs() if line["message"] == message
        ]


def loaded(slurm):
    """Leaf -> nodes, as slurmctld has them."""
    lines = slurm.run("scontrol", "show", "topology").splitlines()
    switches = [dict(field.split("=") for field in line.split()) for line in lines]
    return {each["SwitchName"]: each["Nodes"] for each in switches if each["Level"] == "0"}


def far_role(aws):
    """In a second account, as the example with two clusters makes it."""
    iam = aws.client("iam", key=aws.admin_of(FAR))
    trust = {"Action": "sts:AssumeRole", "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"}}
    rights = {"Action": ["ec2:DescribeInstances", "ec2:DescribeInstanceTopology"], "Resource": "*"}
    trust, rights = (
        json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each}]})
        for each in (trust, rights)
    )
    role = iam.create_role(RoleName="far", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    iam.put_role_policy(RoleName="far", PolicyName="p", PolicyDocument=rights)
    return role


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("deployed"), World(instances={})

    def identify(token):
        key = signer_of(token, "train")
        groups = key and world.deployed.groups_of(key, "train")
        return (key, groups) if groups else None

    with ExitStack() as stack:
        aws = world.aws = stack.enter_context(running_aws())
        world.kube = stack.enter_context(kube_with_token_webhook(folder / "kube", identify))
        world.slurm = stack.enter_context(running_slurm(folder / "slurm", "gpu[1-4]"))
        aws.eks.add("train", world.kube.server, world.kube.ca_file)
        (head,) = aws.ec2.launch(None, tags={"role": "head"})
        aws.ssm.machines[head["InstanceId"]] = world.slurm.env
        secret = aws.client("secretsmanager").create_secret(
            Name="other", SecretString='{"accessKeyId": "other", "secretAccessKey": "hunter2"}'
        )
        world.config = {
            "requestAggregationDelay": "1s",
            "sources": {
                "far": {"provider": "aws", "params": {"roleArn": far_role(aws)}},
                "gpu": {"provider": "aws", "params": {"tags": TAGS}},
                "other": {
                    "provider": "aws",
                    "params": {"regions": ["us-west-2"]},
                    "credentials": secret["ARN"],
                },
            },
            "targets": {
                "labels": {
                    "source": "gpu",
                    "engine": "k8s",
                    "params": {"cluster": {"eks": "train"}},
                },
                "slurm": slurm_target(world.slurm, controller={"ssm": {"tags": {"role": "head"}}}),
            },
        }
        main = root_module(copy_repository(folder / "repository"), world.kube.kubeconfig)
        world.deployed = stack.enter_context(Deployment(aws, folder, main))
        world.deployed.apply_saved_plan(world.config)
        yield world


@pytest.mark.fault("D39")
def test_the_apply_fails_with_a_targets_error_and_passes_with_no_gpu_instance(world):
    deployed, entries = world.deployed, world.aws.eks.access_entries
    world.aws.eks.access_entries = {}
    deployed.start_refresh(wait=0)  # without waiting it passes, and the functions are then warm
    deployed.settle()
    with pytest.raises(AssertionError, match=r"target labels: .*access entry"):
        deployed.start_refresh(wait=30)
    world.aws.eks.access_entries = entries
    deployed.forget_later_looks()
    deployed.start_refresh()
    deployed.forget_later_looks()


def test_a_second_accounts_event_leads_to_its_instances(world):
    aws, deployed = world.aws, world.deployed
    (instance,) = aws.ec2.launch(["nn-1", "nn-2", "nn-far"], key=aws.admin_of(FAR))
    assert FAR in aws.client("events").describe_event_bus()["Policy"]
    assert deployed.put_event(state_change(instance["InstanceId"], "running") | {"account": FAR})
    deployed.settle()
    deployed.forget_later_looks()
    listed = {e["source"]: e["instances"] for e in world.logged("discover-aws", "discovered")}
    assert listed == {"far": 1, "gpu": 0, "other": 0}


def test_the_first_refresh_and_then_an_event_reach_both_schedulers(world):
    deployed = world.deployed
    for name, leaf in {"gpu1": "nn-a", "gpu2": "nn-a", "gpu3": "nn-b"}.items():
        world.register(name, world.launch(leaf))
    deployed.start_refresh()
    deployed.settle()
    assert world.labelled() == {"gpu1": "nn-a", "gpu2": "nn-a", "gpu3": "nn-b"}

    deployed.forget_later_looks()
    world.register("gpu4", world.launch("nn-b"))
    assert deployed.put_event(state_change(world.instances["gpu4"], "pending")) == 0
    assert deployed.put_event(state_change(world.instances["gpu4"], "running")) == 1
    deployed.settle()
    assert world.labelled()["gpu4"] == "nn-b"
    assert loaded(world.slurm) == {"nn-a": "gpu[1-2]", "nn-b": "gpu[3-4]"}


@pytest.mark.fault("A18", "B17", "B33")
def test_a_replacement_that_registers_late_costs_one_reconfigure(world):
    deployed, before = world.deployed, world.slurm.reconfigures()
    deployed.forget_later_looks()
    world.aws.ec2.terminate(world.instances["gpu2"])
    world.kube.call("DELETE", "/api/v1/nodes/gpu2")
    replacement = world.launch("nn-b")
    for _ in range(2):
        deployed.put_event(state_change(replacement, "running"))
    deployed.settle()
    assert world.slurm.reconfigures() == before

    world.register("gpu2", replacement)
    deployed.settle(200)  # no further event: only the looks that the first one left
    assert world.labelled() == {"gpu1": "nn-a", "gpu2": "nn-b", "gpu3": "nn-b", "gpu4": "nn-b"}
    assert loaded(world.slurm) == {"nn-a": "gpu1", "nn-b": "gpu[2-4]"}
    assert world.slurm.reconfigures() == before + 1
    deployed.forget_later_looks()


@pytest.mark.fault("E45")
def test_an_event_about_somebody_elses_instance_calls_no_scheduler(world):
    aws, deployed = world.aws, world.deployed
    (other,) = aws.ec2.launch(["nn-core", "nn-spine", "nn-c"], tags={"cluster": "other"})
    before = len(aws.calls)
    deployed.put_event(state_change(other["InstanceId"], "running"))
    deployed.settle()
    deployed.forget_later_looks()
    actions = {call.action for call in aws.calls[before:]}
    assert "ec2:DescribeInstanceTopology" in actions
    assert not actions & {"ssm:SendCommand", "eks:DescribeCluster"}


def test_a_failure_comes_back_and_a_tick_logs_what_the_alarms_read(world):
    aws, deployed = world.aws, world.deployed
    world.kube.call("PATCH", "/api/v1/nodes/gpu1", {"metadata": {"labels": {LEAF: "wrong"}}})
    aws.faults["eks:DescribeCluster"] = [refusal("eks", "ServerException", 500)] * 3
    deployed.put_event(TICK)
    deployed.settle()
    assert aws.made("sqs:ChangeMessageVisibility")
    deployed.settle(2)  # far less than the queue's own timeout
    assert world.labelled()["gpu1"] == "nn-a"

    health = world.logged("trigger", "target health")
    assert {line["target"] for line in health} == {"labels", "slurm"}
    filters = aws.client("logs").describe_metric_filters(
        logGroupName="/aws/lambda/fabricmap-trigger"
    )
    for each in filters["metricFilters"]:
        assert each["filterPattern"] == '{ $.message = "target health" }'
        assert health[0][each["metricTransformations"][0]["metricValue"].removeprefix("$.")] == 0
    assert {each["filterName"] for each in filters["metricFilters"]} == set(ALARMING)


@pytest.mark.fault("E44")
def test_the_command_calls_the_api_and_a_long_answer_comes_by_the_bucket(world, write, monkeypatch):
    deployed = world.deployed
    names = {f"i-{number:017x}": f"node{number}" for number in range(3)}
    request = {"provider": {"name": "aws"}, "engine": {"name": "slurm"}}
    request["nodes"] = [{"instances": names | {world.instances["gpu1"]: "first"}}]

    def remotely(*args):
        status, printed = deployed.command(*args, "--remote", f"aws+{url}")
        assert status == 0
        return printed

    with serving(function_url(deployed.functions["api"].invoke)) as url:
        assert remotely("apply", "--force") == "OK\n"
        assert "- node gpu2" in remotely("rollback", "--target=labels")
        assert world.labelled()["gpu2"] is None
        assert "+ node gpu2" in remotely("rollback", "--target=labels", "--release")
        on_demand = request | {"engine": {"name": "graph"}}
        assert "nn-spine" in remotely("apply", write("graph.yaml", on_demand))
        assert "SwitchName=nn-a Nodes=first\n" in remotely("apply", write("request.yaml", request))

        # What a cluster of some 100,000 nodes would leave there.
        s3, text = world.aws.client("s3"), "SwitchName=s Nodes=n\n" * 400_000
        objects = s3.list_objects_v2(Bucket=deployed.bucket, Prefix="v1/targets/")["Contents"]
        for key in (each["Key"] for each in objects if each["Key"].endswith("/output.json")):
            body = json.dumps({"format": 1, "text": text})
            s3.put_object(Bucket=deployed.bucket, Key=key, Body=body)
        answer = remote.call(f"aws+{url}", "POST", "/v1/lookup", {}, json.dumps(request).encode())
        assert answer == (200, text.encode())

    # The same by Invoke, as an install without a URL is called.
    arn = f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:fabricmap-api"
    monkeypatch.setenv("AWS_ENDPOINT_URL", world.aws.url)
    monkeypatch.setattr(
        world.aws, "invoke", lambda _, event: deployed.functions["api"].invoke(event)
    )
    assert remote.call(arn, "POST", "/v1/lookup", {}, json.dumps(request).encode()) == answer
    status, printed = deployed.command("doctor", "--target=labels", "--remote", arn)
    assert status == 0 and "the last instance event arrived at" in printed


@contextmanager
def site(world, name, env):
    env = os.environ | env | {"AWS_ACCESS_KEY_ID": name, "AWS_ENDPOINT_URL": world.aws.url}
    command = [FABRICMAP, "serve", "--site", name, "-c", world.deployed.outputs["config_url"]]
    process = subprocess.Popen(command, env=env)
    try:
        yield
    finally:
        process.terminate()
        process.wait(60)


def test_sites_push_and_pull_through_the_bucket_after_a_change_of_configuration(
    world, write, start_slurm
):
    deployed, config, puller = world.deployed, world.config, start_slurm("gpu[1-4]")
    for name, instance in world.instances.items():
        puller.run("scontrol", "update", f"NodeName={name}", f"InstanceId={instance}")
    world.kube.clear()
    for name in ("ib1", "ib2"):
        world.kube.add_node(name)
    config["http"] = {"port": 0}
    config["sources"]["ib"] = {
        "provider": "infiniband",
        "params": {"input": write("fabric.txt", FABRIC)},
        "runOn": "hall",
    }
    config["targets"]["labels"]["source"] = "ib"
    config["targets"]["pulled"] = slurm_target(puller) | {"runOn": "controller"}
    before = len(world.aws.calls)
    said = deployed.apply(config)
    actions = [call.action for call in world.aws.calls[before:]]
    moved = max(index for index, action in enumerate(actions) if action.endswith("/configuration"))
    assert "s3:DeleteObject" not in actions[:moved], "a function would have lost its configuration"
    assert "terraform_data.build[0]: Creating" not in said and "Modifying" in said
    assert not re.search(r"(aws_sqs_queue|aws_s3_object.package).*Modifying", said)
    deployed.start_refresh()
    deployed.settle()
    deployed.forget_later_looks()
    assert world.labelled() == {"ib1": None, "ib2": None}

    with site(world, "hall", {}), site(world, "controller", puller.env):
        wait_for(lambda: deployed.deliver() and all(world.labelled().values()), "labels", 200)
        assert len(set(world.labelled().values())) == 1
        wait_for(lambda: puller.reconfigures(), "the controller to pull", 200)
    assert loaded(puller) == {"nn-a": "gpu1", "nn-b": "gpu[2-4]"}


def test_every_call_was_allowed_and_no_other_action_is(world):
    aws = world.aws
    # A new source asks what its target was fed before. A site may not know, and goes on without.
    denied = {(call.key, call.action, call.resources[0].split("/", 1)[-1]) for call in aws.denied}
    assert denied == {("hall", "s3:GetObject", "v1/sources/gpu/head.json")}
    # Lambda itself does these with the role.
    platforms = {"logs:CreateLogStream", "logs:PutLogEvents", "sqs:GetQueueAttributes"}
    # Any worker retries and prunes, by the same code; here only one of each step had cause to.
    workers = {"sqs:ChangeMessageVisibility", "s3:DeleteObject", "sqs:SendMessage"}
    for name in world.deployed.functions:
        allowed = {a for each in aws.policies[name]["Statement"] for a in listed(each["Action"])}
        made = {call.action for call in aws.calls if call.key == name}
        assert made <= allowed
        assert allowed - made <= platforms | (workers if "-" in name else set()), name
    assert workers <= {call.action for call in aws.calls if call.key.startswith(("disc", "pub"))}


def test_the_roles_stop_at_their_own(world):
    aws, bucket = world.aws, world.deployed.bucket
    url = aws.client("lambda").get_function_url_config(FunctionName="fabricmap-api")
    assert url["AuthType"] == "AWS_IAM"
    config = world.deployed.outputs["config_url"].partition(f"{bucket}/")[2]
    refused = [(key, config) for key in aws.policies] + [
        ("trigger", "v1/sources/gpu/head.json"),
        ("api", "v1/targets/slurm/state.json"),
        ("discover-aws", "v1/targets/slurm/order.json"),
        ("publish-k8s", "v1/sources/gpu/head.json"),
        ("publish-k8s", "ssm/a.in"),
        ("publish-slurm", "packages/api.zip"),
        ("hall", "v1/sources/gpu/head.json"),
        ("controller", "v1/targets/slurm/state.json"),
    ]
    for key, name in refused:
        s3 = aws.client("s3", key=key)
        with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
            s3.put_object(Bucket=bucket, Key=name, Body=b"")
    ssm, (head,) = aws.client("ssm", key="publish-slurm"), aws.ssm.machines
    for document, instance in (("AWS-RunShellScript", head), (bucket, world.instances["gpu1"])):
        with pytest.raises(ssm.exceptions.ClientError, match="AccessDenied"):
            ssm.send_command(DocumentName=document, InstanceIds=[instance])
    role = world.kube.call(
        "GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/fabricmap-publish-k8s"
    )
    granted = {(rule["apiGroups"][0], *rule["resources"]): rule["verbs"] for rule in role["rules"]}
    assert granted == {
        ("", "nodes"): ["list", "patch"],
        # With these, it can tell that a scheduler still uses a label that it would remove.
        ("grove.io", "clustertopologybindings"): ["get", "list"],
        ("grove.io", "podcliquesets"): ["list"],
        ("kai.scheduler", "topologies"): ["get"],
        ("kueue.x-k8s.io", "resourceflavors"): ["list"],
        ("kueue.x-k8s.io", "topologies"): ["get"],
        ("scheduling.run.ai", "podgroups"): ["list"],
    }


def test_the_secret_reached_only_the_sdk(world):
    assert any(call.key == "other" for call in world.aws.made("ec2:DescribeInstances"))
    folder, s3 = world.deployed.folder, world.aws.client("s3")
    kept = [path.read_bytes() for path in [*folder.glob("*.log"), *folder.glob("*/*.tfstate")]]
    for each in s3.list_objects_v2(Bucket=world.deployed.bucket, Prefix="v1/")["Contents"]:
        kept.append(s3.get_object(Bucket=world.deployed.bucket, Key=each["Key"])["Body"].read())
    assert not any(b"hunter2" in content for content in kept)


@pytest.mark.fault("D48")
def test_the_roles_have_what_lambda_itself_needs_and_the_rule_takes_an_instances_end(world):
    aws, where = world.aws, f"us-east-1:{ACCOUNT}"
    for name in world.deployed.functions:
        queue = f"arn:aws:sqs:{where}:fabricmap-{'dead-letters' if name == 'trigger' else name}"
        stream = f"arn:aws:logs:{where}:log-group:/aws/lambda/fabricmap-{name}:log-stream:s"
        needs = {"logs:PutLogEvents": stream}
        needs |= {"sqs:GetQueueAttributes": queue} if "-" in name else {}
        needs |= {"sqs:SendMessage": queue} if name.startswith(("trigger", "publish")) else {}
        assert [a for a, on in needs.items() if not allows(aws.policies[name], a, on)] == [], name
    for state in ("stopped", "terminated"):
        assert world.deployed.put_event(state_change("i-0", state)) == 1


def test_every_action_resource_and_condition_is_in_awss_own_table(world):
    outputs = world.deployed.outputs
    callers = (json.loads(outputs[f"{each}_policy"]) for each in ("reader", "operator"))
    for policy in (*world.aws.policies.values(), *callers):
        assert list(unpublished(policy)) == []
    wrong = {"Action": ["s3:Get", "sqs:SendMessage"], "Resource": "arn:aws:s3:::b"}
    assert (
        len(list(unpublished({"Statement": [wrong | {"Condition": {"Bool": {"s3:x": 1}}}]}))) == 3
    )


@pytest.mark.fault("D38")
def test_destroy_leaves_nothing_and_makes_nothing_on_the_way(world):
    prepared, destroyed = world.deployed.destroy()
    assert " 0 added, 1 changed" in prepared and "Destroy complete" in destroyed
    assert world.aws.client("s3").list_buckets()["Buckets"] == []
    assert world.aws.client("lambda").list_functions()["Functions"] == []
