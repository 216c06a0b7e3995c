"""The size of each Cloud Run function's zip, and its cold start against its bare libraries.

A cold start is the CPU time of functions-framework up to the end of a first real piece of work.
"""

import subprocess
from pathlib import Path

import urllib3

from fabricmap.backends.queue import Discover, Publish
from tests.bench.harness import Figure, cpu_seconds
from tests.functions.gcp.services import framework_command, push_body
from tests.functions.gcp.world import deployed
from tests.rigs import free_port, listening, wait_for

# pydantic imports most of itself only with the first model.
BARE = """
import pydantic, yaml
from google.cloud import storage
{imports}
class Model(pydantic.BaseModel):
    field: int = pydantic.Field(0)
def bare(request):
    return ""
"""
CALLS = {  # function -> the path and body of its first call, and the further libraries for it
    "api": ("/v1/generate", b"", "import prometheus_client, re2"),
    "trigger": ("/", push_body({"fabricmap": "schedule"}), ""),
    "discover-gcp": (
        "/",
        Discover(name="gpu", provider="gcp", due=2**32).encode(),
        "from google.cloud.compute_v1 import InstancesClient, ZonesClient",
    ),
    "publish-k8s": (
        "/",
        Publish(name="labels", engine="k8s").encode(),
        "from kubernetes.client import ApiClient",
    ),
    "publish-slurm": (
        "/",
        Publish(name="slurm", engine="slurm").encode(),
        "import paramiko, re2",
    ),
}


def figures(folder):
    with deployed(folder) as world:
        world.cloud.storage.write_interval = 0
        for name, (path, body, imports) in CALLS.items():
            argv, source, environment = framework_command(world.applied, world.cloud, name)
            (source / "bare.py").write_text(BARE.format(imports=imports))
            commands = argv, [*argv, "--source=bare.py", "--target=bare"]
            turns = [
                [_cold_start(command, source, environment, path, body) for command in commands]
                for _ in range(5)
            ]
            ours, bare = map(min, zip(*turns, strict=True))
            size = world.applied.package(name).stat().st_size
            yield Figure(f"{name}: zip", size / 2**20, "MB", 50)
            yield Figure(f"{name}: cold start with its first event", ours, "s of CPU")
            yield Figure(f"{name}: the same", ours / bare, "times its bare libraries", 1.5)
        assert all(world.kube.labels().values()) and world.slurm.reconfigures() == 1


def _cold_start(argv, source, environment, path, body):
    port = free_port()
    options = {"cwd": source, "env": environment, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*argv, f"--port={port}"], **options) as process:
        try:
            wait_for(lambda: listening(port), "the function")
            answer = urllib3.request(
                "POST", f"http://127.0.0.1:{port}{path}", body=body, timeout=60
            )
            assert answer.status < 300, answer.data
            workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            return sum(map(cpu_seconds, [process.pid, *workers]))
        finally:
            process.terminate()
