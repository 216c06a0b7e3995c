"""A real kube-apiserver, with etcd and, on request, kube-scheduler and kube-controller-manager."""

import json
import os
import subprocess
from contextlib import contextmanager

import urllib3
import yaml

from tests.rigs import RIGS, SCRIPTS, require


class Kube:
    """The kubeconfig's contexts are `admin` (the default) and `app`, which has no rights."""

    def __init__(self, folder):
        self.kubeconfig = folder / "kubeconfig"
        self.ca_file = folder / "kube-run/tls.crt"
        config = yaml.safe_load(self.kubeconfig.read_text())
        self.server = config["clusters"][0]["cluster"]["server"]
        self.token = config["users"][0]["user"]["token"]
        self._http = urllib3.PoolManager(ca_certs=str(self.ca_file), maxsize=16)

    def call(self, method, path, body=None):
        """Calls the API as admin, much faster than kubectl. A PATCH is a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        answer = self._http.request(
            method,
            self.server + path,
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": kind},
        )
        assert answer.status < 300, answer.data
        return answer.json()

    def kubectl(self, *args, stdin=None):
        command = [RIGS / "kube/bin/kubectl", "--kubeconfig", self.kubeconfig, *args]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add_node(
        self,
        name,
        *,
        provider_id=None,
        labels=None,
        annotations=None,
        address=None,
        taints=(),
        gpus=0,
    ):
        node = {
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {
                "providerID": provider_id,
                "taints": [{"key": key, "effect": "NoSchedule"} for key in taints],
            },
            "status": {
                "allocatable": {
                    "pods": "10",
                    "cpu": "1",
                    "memory": "8Gi",
                    **({"nvidia.com/gpu": str(gpus)} if gpus else {}),
                },
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [{"type": "InternalIP", "address": address}] if address else [],
            },
        }
        return self.call("POST", "/api/v1/nodes", node)

    def labels(self):
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        return {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in nodes}

    def taints(self, name):
        spec = self.call("GET", f"/api/v1/nodes/{name}")["spec"]
        return [taint["key"] for taint in spec.get("taints", ())]

    def clear(self):
        """Deletes every node and pod."""
        self.call("DELETE", "/api/v1/nodes")
        pods = self.call("GET", "/api/v1/pods")["items"]
        for namespace in {pod["metadata"]["namespace"] for pod in pods}:
            self.call("DELETE", f"/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")


@contextmanager
def running_kube(folder, *, scheduler=False, controllers=False, api_flags=()):
    require("kube", RIGS / "kube/bin/kube-apiserver")
    script = [SCRIPTS / "kube-up.sh", folder]
    env = {**os.environ, "KUBE_ENV": str(RIGS / "kube"), "KUBE_API_FLAGS": " ".join(api_flags)}
    mode = ["--controllers"] if controllers else ["--scheduler"] * scheduler
    subprocess.run(script + mode, env=env, check=True)
    try:
        yield Kube(folder)
    finally:
        subprocess.run([*script, "down"], env=env, check=True)
