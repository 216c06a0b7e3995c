"""Each OCI function's size, and its cold start against the bare import of its libraries.

A cold start is the CPU time from the process's start to the end of its first real piece of work.
"""

import io
import json
import os
import re
import tarfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fabricmap.backends.queue import Discover, Publish
from tests.bench.harness import Figure, measure
from tests.functions.oci.module import Applied
from tests.functions.oci.runtime import Platform, apply_rbac, image_command
from tests.rigs.token_webhook import kube_with_token_webhook
from tests.standins.oci import ocid, running_oci

CLUSTER = ocid("cluster", "train")
CONFIG = {
    "sources": {"gpu": {"provider": "oci"}},
    "targets": {
        "labels": {"source": "gpu", "engine": "k8s", "params": {"cluster": {"oke": CLUSTER}}}
    },
}
# pydantic imports most of itself only with the first model.
COMMON = "import fdk, oci.functions, oci.object_storage, pydantic, yaml\n"
COMMON += "class Model(pydantic.BaseModel): field: int = pydantic.Field(0)\n"
CALLS = {  # function -> its first call, and the further libraries that this needs
    "wait": (json.dumps({"function": "trigger", "body": "{}"}), ""),
    "trigger": ('{"eventType": "com.oraclecloud.computeapi.launchinstance.end"}', ""),
    "api": ('{"path": "/v1/status"}', "import flask, prometheus_client"),
    "discover-oci": (Discover(name="gpu", provider="oci", due=4e9), "import oci.core"),
    "publish-k8s": (
        Publish(name="labels", engine="k8s"),
        "import oci.container_engine; from kubernetes import client, config; client.ApiClient",
    ),
}


def figures(folder):
    with ExitStack() as stack:
        cloud = stack.enter_context(running_oci(folder / "cloud"))
        applied = Applied(folder, CONFIG, cloud.url)
        identify = partial(cloud.identify, cluster=CLUSTER)
        kube = stack.enter_context(kube_with_token_webhook(folder / "kube", identify))
        apply_rbac(applied, kube)
        cloud.clusters[CLUSTER] = (kube.ca_file.read_text(), {"PRIVATE_ENDPOINT": kube.server})
        kube.add_node("gpu1", provider_id=cloud.compute.launch("gpu1", "i/n/l"))
        platform = Platform(applied, cloud)
        stack.callback(platform.stop)
        cloud.functions = dict.fromkeys(cloud.functions, lambda *_: b"{}")  # one at a time
        for name in ("trigger", "publish-k8s"):  # the others have the trigger's
            megabytes = _layer(applied.folders[applied.function(name)["image"]])
            yield Figure(f"{name}: its layer, compressed", megabytes, "MB", 50)
        for name, (call, libraries) in CALLS.items():
            function = applied.function(name)
            cpu, peak = min(_cold_start(platform, function, call.encode()) for _ in range(3))
            argv, options = image_command(applied, function)
            bare = measure([*argv[:-2], "-c", COMMON + libraries], **options).cpu
            yield Figure(f"{name}: cold start", cpu / bare, "bare imports", 1.5)
            yield Figure(f"{name}: memory", peak, "MB", int(function["memory_in_mbs"]))
        assert kube.labels()["gpu1"], platform.log()


def _layer(folder):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        archive.add(folder, ".")
    return packed.tell() / 2**20


def _cold_start(platform, function, body):
    container = platform.start_container(function)
    container.call(body.encode() if isinstance(body, str) else body)
    process = Path("/proc", str(container.process.pid))
    ticks = sum(map(int, (process / "stat").read_text().split()[13:15]))
    peak = int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) / 1024
    container.process.kill()
    return ticks / os.sysconf("SC_CLK_TCK"), peak
