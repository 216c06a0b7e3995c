"""Two long stories on the AWS stand-in. Run them with `make clouds`.

Here Terraform's own invocation runs the real trigger, so an apply passes or fails as it would.
"""

import hashlib
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.infra.aws.deployment import PROVIDER, Deployment, root_module
from tests.infra.aws.test_deployed import TAGS, TICK, loaded, slurm_target, state_change
from tests.infra.workspace import build_dist, copy_repository, terraform_alone
from tests.rigs import PROJECT
from tests.rigs.slurm import running_slurm
from tests.standins.aws import running_aws
from tests.standins.aws.calls import ACCOUNT
from tests.standins.aws.iam import unpublished
from tests.upgrade.release import SECOND_RELEASE

MAP = {"nn-a": "gpu[1-2]", "nn-b": "gpu[3-4]"}
APPLY = ("apply", "-auto-approve", "-parallelism=30")


@pytest.fixture
def world(tmp_path):
    """An account with a controller, and four GPU instances that Slurm knows."""
    with running_aws() as aws, running_slurm(tmp_path / "slurm", "gpu[1-4]") as slurm:
        nodes = slurm.folder / "nodes.conf"
        gpu_nodes = nodes.read_text().replace("CPUs=1", "CPUs=1 Gres=gpu:8")
        nodes.write_text(f"GresTypes=gpu\n{gpu_nodes}")
        slurm.run("scontrol", "reconfigure")
        (head,) = aws.ec2.launch(None)
        aws.ssm.machines[head["InstanceId"]] = slurm.env
        for number, leaf in enumerate(["nn-a", "nn-a", "nn-b", "nn-b"], 1):
            (instance,) = aws.ec2.launch(["nn-core", "nn-spine", leaf], tags=TAGS)
            settings = f"NodeName=gpu{number}", f"InstanceId={instance['InstanceId']}"
            slurm.run("scontrol", "update", *settings)
        yield SimpleNamespace(aws=aws, slurm=slurm, head=head["InstanceId"])


def run_invocations(deployed):
    def invoke(name, event):
        if name == "fabricmap-trigger":
            deployed.start_functions()
            return deployed.invoke(name, event)
        return deployed.functions["api"].invoke(event)

    deployed.aws.invoke = invoke


def company_of(aws):
    """What the company has before fabricmap, as the example's variables."""
    s3, ec2 = aws.client("s3"), aws.client("ec2")
    key = aws.client("kms").create_key()["KeyMetadata"]["Arn"]
    for bucket in ("company-maps", "company-logs"):
        s3.create_bucket(Bucket=bucket)
    s3.put_bucket_acl(Bucket="company-logs", ACL="log-delivery-write")
    s3.put_object(Bucket="company-maps", Key="theirs.txt", Body=b"theirs")
    s3.put_bucket_notification_configuration(
        Bucket="company-maps", NotificationConfiguration={"EventBridgeConfiguration": {}}
    )
    queues = ("discover-aws", "publish-slurm", "dead-letters")
    encrypted = [f"arn:aws:sqs:us-east-1:{ACCOUNT}:fabricmap-{queue}" for queue in queues]
    aws.keys = dict.fromkeys(["arn:aws:s3:::company-maps", *encrypted], key)
    statement = {"Effect": "Allow", "Action": "*", "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    boundary = aws.client("iam").create_policy(PolicyName="bound", PolicyDocument=document)
    return {
        "kms_key": key,
        "bucket": "company-maps",
        "access_log_bucket": "company-logs",
        "permissions_boundary": boundary["Policy"]["Arn"],
        "vpc": {
            "subnet_ids": [ec2.describe_subnets()["Subnets"][0]["SubnetId"]],
            "security_group_ids": [ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]],
        },
    }


def check_checksums_and_sbom(dist):
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=dist, check=True)
    assert len((dist / "SHA256SUMS").read_text().splitlines()) == len(list(dist.iterdir())) - 1
    (sbom,) = (json.loads(path.read_text()) for path in dist.glob("*.cdx.json"))
    files = {it["name"]: it["hashes"][0]["content"] for it in sbom["components"] if "hashes" in it}
    assert files == {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in dist.glob("*.zip")}
    libraries = {f"{it['name']}=={it['version']}" for it in sbom["components"] if "purl" in it}
    locked = set((PROJECT / "requirements/all.txt").read_text().split())
    assert libraries <= locked and any(library.startswith("boto3==") for library in libraries)


def test_the_locked_down_example_from_apply_to_destroy(world, tmp_path):
    aws, slurm = world.aws, world.slurm
    slurm.topology_file.unlink()
    check_checksums_and_sbom(dist := build_dist(tmp_path / "dist", "aws"))
    copy_repository(tmp_path / "repository")
    example = tmp_path / "repository/infra/aws/examples/locked-down"
    (example / "provider.tf").write_text(PROVIDER)
    (example / "hurry_override.tf").write_text('module "fabricmap" { first_refresh_seconds = 150 }')
    given = company_of(aws) | {"dist": str(dist)}
    given["controller"] = {"instance": world.head, "topology_file": str(slurm.topology_file)}

    def set_tags(tags):
        (example / "terraform.tfvars.json").write_text(json.dumps(given | {"cluster_tags": tags}))

    with Deployment(aws, tmp_path, "", terraform_alone()) as deployed:
        deployed.root = example
        run_invocations(deployed)
        deployed.terraform("init")
        set_tags({"cluster": "trian"})
        with pytest.raises(AssertionError) as failed:
            deployed.terraform(*APPLY)
        said = " ".join(str(failed.value).split())
        assert "join: the source has no place for these running GPU nodes: gpu[1-4]" in said
        set_tags(TAGS)
        deployed.terraform(*APPLY, "-refresh=false")
        assert loaded(slurm) == MAP

        functions = aws.client("lambda")
        for function in functions.list_functions()["Functions"]:
            name, role = function["FunctionName"], function["Role"].rpartition("/")[2]
            assert function["KMSKeyArn"] == given["kms_key"]
            reserved = functions.get_function_concurrency(FunctionName=name)
            assert reserved["ReservedConcurrentExecutions"] == 4
            role = aws.client("iam").get_role(RoleName=role)["Role"]
            assert role["Path"] == "/fabricmap/"
            assert given["permissions_boundary"] in role["PermissionsBoundary"].values()
        for group in aws.client("logs").describe_log_groups()["logGroups"]:
            assert group["kmsKeyId"] == given["kms_key"]
        for url in aws.client("sqs").list_queues()["QueueUrls"]:
            queue = aws.client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["All"])
            assert queue["Attributes"]["KmsMasterKeyId"] == given["kms_key"]
        logging = aws.client("s3").get_bucket_logging(Bucket="company-maps")
        assert logging["LoggingEnabled"]["TargetBucket"] == "company-logs"
        assert not any(call.action.endswith("/url") for call in aws.calls)

        outputs = json.loads(deployed.terraform("output", "-json"))
        aws.policies["operator"] = json.loads(outputs["operator_policy"]["value"])

        def operate(*args):
            status, printed = deployed.command(
                *args, "--remote", outputs["url"]["value"], key="operator"
            )
            assert status == 0, (args, printed)
            return printed

        deployed.put_event(state_change("i-0", "running"))
        deployed.forget_later_looks()
        report = operate("doctor", "--redact")
        assert "the last instance event arrived" in report
        assert not re.search(f"{world.head}|{ACCOUNT}|nn-|{tmp_path}", report)
        assert "current" in operate("status", "--check")
        assert operate("apply") == "OK\n"
        for verb in (["history"], ["show"], ["explain", "gpu[1-2]"], ["fit"], ["pause"]):
            assert operate(*verb)
        operate("pause", "--release")
        written = {
            "bucket": {"name": "company-maps"},
            "object": {"key": "v1/targets/slurm/order.json"},
        }
        event = {"source": "aws.s3", "detail-type": "Object Created", "detail": written}
        sent = len(aws.made("sqs:SendMessage"))
        assert deployed.put_event(event) == 1 and len(aws.made("sqs:SendMessage")) > sent
        operate("unpublish", "--force")
        assert "nn-a" not in slurm.run("scontrol", "show", "topology")
        assert aws.denied == []
        assert [line for policy in aws.policies.values() for line in unpublished(policy)] == []

        deployed.delete_queues()
        assert "Destroy complete" in deployed.terraform("destroy", *APPLY[1:], "-refresh=false")
    assert functions.list_functions()["Functions"] == aws.client("iam").list_roles()["Roles"] == []
    left = aws.client("s3").list_objects_v2(Bucket="company-maps")["Contents"]
    assert {item["Key"].partition("/")[0] for item in left} == {"theirs.txt", "v1"}


def test_an_upgrade_in_place_keeps_the_bucket_the_queues_and_the_url(world, tmp_path):
    aws, slurm = world.aws, world.slurm
    release = tmp_path / "release"
    subprocess.run(["git", "clone", "-q", PROJECT, release], check=True)
    before = root_module(f"git::file://{release}", "/dev/null")
    before = before.replace('//infra/aws"', f'//infra/aws?ref={SECOND_RELEASE}"')
    config = {
        "requestAggregationDelay": "1s",
        "sources": {"gpu": {"provider": "aws", "params": {"tags": TAGS}}},
        "targets": {"slurm": slurm_target(slurm, controller={"ssm": world.head})},
    }

    def lasting():
        sqs, buckets = aws.client("sqs"), aws.client("s3").list_buckets()["Buckets"]
        queues = {
            url: sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["CreatedTimestamp"])[
                "Attributes"
            ]
            for url in sqs.list_queues()["QueueUrls"]
        }
        url = aws.client("lambda").get_function_url_config(FunctionName="fabricmap-api")
        return buckets, queues, url["FunctionUrl"]

    with Deployment(aws, tmp_path, before) as deployed:
        run_invocations(deployed)
        deployed.root = deployed.new_root("root")
        (deployed.root / "terraform.tfvars.json").write_text(json.dumps({"config": config}))
        deployed.terraform(*APPLY)
        assert loaded(slurm) == MAP
        kept, file, reconfigures = lasting(), slurm.topology_file.read_text(), slurm.reconfigures()

        today = root_module(copy_repository(tmp_path / "repository"), "/dev/null")
        (deployed.root / "main.tf").write_text(today)
        deployed.terraform("init", "-upgrade")
        said = deployed.terraform(*APPLY, "-refresh=false")
        assert 'aws_lambda_function.this["api"]: Modifying' in said
        deployed.put_event(TICK)
        deployed.settle(700)  # the messages that the old functions left, too
        assert lasting() == kept
        assert (slurm.topology_file.read_text(), slurm.reconfigures()) == (file, reconfigures)
        store = f"s3://{deployed.bucket}/config/current.json"
        assert deployed.command("status", "--check", "-c", store)[0] == 0
        assert aws.denied == []
