"""The size of the Lambda packages, and each function's cold start against its bare libraries."""

import json
import os
import platform
import zipfile
from pathlib import Path

from fabricmap.backends.queue import Discover, Publish
from tests.bench.harness import Figure, cpu_seconds
from tests.infra.workspace import build_environment, copy_repository
from tests.rigs import PROJECT
from tests.rigs.terraform import run_tool
from tests.rigs.tls import make_certificate
from tests.standins.aws import running_aws
from tests.standins.aws.awslambda import install_runtime, running_function, url_event

SLURM = {"topologyConfigPath": "/etc/slurm/topology.conf", "controller": {"ssm": "i-0a"}}
CONFIG = {
    "sources": {"gpu": {"provider": "aws"}},
    "targets": {
        "labels": {"source": "gpu", "engine": "k8s", "params": {"cluster": {"eks": "train"}}},
        "slurm": {"source": "gpu", "engine": "slurm", "params": SLURM},
    },
}
# For each function: the clients that it makes, and what else it imports.
LIBRARIES = {
    "api": ("s3 sqs", "flask, prometheus_client"),
    "trigger": ("s3 sqs", "json"),
    "discover-aws": ("s3 sqs ec2", "json"),
    "publish-k8s": ("s3 sqs eks sts", "kubernetes"),
    "publish-slurm": ("s3 sqs ssm", "re2"),
}
BARE = """
import boto3, pydantic, yaml, {modules}
class Model(pydantic.BaseModel):  # pydantic imports most of itself on first use
    field: int
def handler(event, context):
    for service in "{services}".split():
        boto3.client(service)
"""


def _build(folder):
    copy_repository(folder / "repository")
    runtime = json.loads((PROJECT / "infra/aws/runtime.json").read_text())
    runtime["platform"] = f"{platform.machine()}-manylinux_2_34"
    module = folder / "repository/infra/function-builder"
    (module / "terraform.tfvars.json").write_text(
        json.dumps({"config": CONFIG, "runtime": runtime, "platform": {"cloud": "aws"}})
    )
    run_tool("terraform", "init", cwd=module)
    run_tool("terraform", "apply", "-auto-approve", cwd=module, env=build_environment())
    packages = json.loads(run_tool("terraform", "output", "-json", "packages", cwd=module).stdout)
    return {name: module / package["path"] for name, package in packages.items()}


def _event(name):
    step, _, kind = name.partition("-")
    if not kind:
        tick = {"source": "aws.events", "detail-type": "Scheduled Event"}
        return url_event("POST", "/v1/generate") if name == "api" else tick
    subject = {"aws": "gpu", "k8s": "labels", "slurm": "slurm"}[kind]
    if step == "discover":  # one that is due so late is never taken for a repeat
        body = Discover(name=subject, provider=kind, due=2**32).encode()
    else:
        body = Publish(name=subject, engine=kind).encode()
    return {"Records": [{"messageId": "1", "receiptHandle": "1", "body": body}]}


def _cold_start(runtime, package, handler, env, event):
    """CPU seconds from the start of the process to its first reply."""
    with running_function(runtime, package, handler, env) as function:
        function.invoke(event)
        return cpu_seconds(function.pid)


def figures(folder):
    zips, runtime = _build(folder), install_runtime(folder / "runtime")
    with running_aws() as aws:
        aws.client("s3").create_bucket(Bucket="maps")
        aws.client("s3").put_object(Bucket="maps", Key="config/a.json", Body=json.dumps(CONFIG))
        queue = aws.client("sqs").create_queue(QueueName="any")["QueueUrl"]
        aws.ec2.launch(["nn-spine", "nn-leaf"])
        # The publishers load everything and call their scheduler, which is not there.
        certificate, _ = make_certificate(folder)
        aws.eks.add("train", f"{aws.url}/absent", Path(certificate))
        env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        env |= {
            "AWS_ENDPOINT_URL": aws.url,
            "FABRICMAP_CONFIG": "s3://maps/config/a.json",
            "FABRICMAP_QUEUES": json.dumps(dict.fromkeys(LIBRARIES, queue)),
        }
        for name, (services, modules) in LIBRARIES.items():
            package = folder / zips[name].stem
            if not package.exists():
                zipfile.ZipFile(zips[name]).extractall(package)
            (package / "bare.py").write_text(BARE.format(services=services, modules=modules))
            handlers = f"functions.aws.{'worker' if '-' in name else name}.handler", "bare.handler"
            runs = [
                [_cold_start(runtime, package, each, env, _event(name)) for each in handlers]
                for _ in range(4)
            ]
            ours, bare = map(min, zip(*runs, strict=True))
            yield Figure(f"{name}: zip", zips[name].stat().st_size / 2**20, "MB", 50)
            yield Figure(f"{name}: cold start with its first event", ours, "s of CPU")
            yield Figure(f"{name}: the same", ours / bare, "times its libraries and clients", 1.5)
        assert aws.made("eks:DescribeCluster") and aws.made("ssm:SendCommand")
