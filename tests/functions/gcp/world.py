"""A deployment with four instances, a real kube-apiserver, and a real slurmctld behind sshd."""

import json
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from tests.functions.gcp.applied import Applied
from tests.functions.gcp.services import Platform
from tests.rigs import free_port
from tests.rigs.slurm import running_slurm
from tests.rigs.sshd import running_sshd
from tests.rigs.token_webhook import kube_with_token_webhook
from tests.standins.gcp.cloud import PROJECT, google_cloud
from tests.standins.gcp.compute import instance

CLUSTER = f"projects/{PROJECT}/locations/us-central1/clusters/train"
SECRET = f"projects/{PROJECT}/secrets/ssh-key"
SITE = "hall@example.com"
OPERATOR, READER = "user:operator@example.com", "user:reader@example.com"


def configuration(slurm, sshd):
    ssh = sshd.login | {"keySecret": SECRET, "hostKey": sshd.host_key}
    file = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    return {
        "requestAggregationDelay": "500ms",
        "http": {"port": free_port()},  # the site's
        "sources": {
            "gpu": {"provider": "gcp", "params": {"regions": ["us-central1"]}},
            "far": {"provider": "test", "runOn": "hall", "params": {"input": "model.yaml"}},
        },
        "targets": {
            "labels": {"source": "gpu", "engine": "k8s", "params": {"cluster": {"gke": CLUSTER}}},
            "slurm": {
                "source": "gpu",
                "engine": "slurm",
                "params": file | {"controller": {"ssh": ssh}},
            },
            "text": {"source": "far", "engine": "slurm"},
            "pulled": {"source": "gpu", "engine": "graph", "runOn": "hall"},
        },
    }


def add_node(kube, record):
    kube.add_node(
        record["name"],
        provider_id=f"gce://{PROJECT}/us-central1-a/{record['name']}",
        annotations={"container.googleapis.com/instance_id": record["id"]},
    )


def apply_rbac(applied, kube):
    """Makes in the real cluster what the mocked kubernetes provider was asked for."""
    kinds = {
        "ClusterRole": "cluster_role",
        "ClusterRoleBinding": "cluster_role_binding",
        "Role": "role",
        "RoleBinding": "role_binding",
    }
    items = []
    for kind, type_ in kinds.items():
        for it in applied.all(f"kubernetes_{type_}_v1"):
            metadata = {key: it["metadata"][0].get(key) for key in ("name", "namespace")}
            item = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind}
            if "rule" in it:
                item["rules"] = [
                    {"apiGroups": r["api_groups"], "resources": r["resources"], "verbs": r["verbs"]}
                    for r in it["rule"]
                ]
            else:
                item["roleRef"] = {key: it["role_ref"][0][key] for key in ("kind", "name")}
                item["subjects"] = [{"kind": s["kind"], "name": s["name"]} for s in it["subject"]]
            items.append(item | {"metadata": metadata})
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    kube.kubectl("create", "--validate=false", "-f", "-", stdin=json.dumps(listed))


@contextmanager
def deployed(folder):
    with ExitStack() as stack:
        enter = stack.enter_context
        cloud = enter(google_cloud())
        slurm = enter(running_slurm(folder / "slurm", "gpu-[1-4]"))
        sshd = enter(running_sshd(folder / "sshd", slurm.env))
        members = {"hall": f"serviceAccount:{SITE}"}
        callers = {"api_invokers": [OPERATOR], "api_readers": [READER]}
        config = configuration(slurm, sshd)
        applied = Applied(folder, config=config, site_members=members, **callers)
        kube = enter(kube_with_token_webhook(folder / "kube", cloud.identify))
        apply_rbac(applied, kube)
        cloud.add_cluster(CLUSTER, kube)
        cloud.secrets[f"{SECRET}/versions/latest"] = sshd.key_file.read_bytes()
        cloud.compute.instances = [instance(n, f"c/b/s{(n + 1) // 2}") for n in (1, 2, 3, 4)]
        for record in cloud.compute.instances:
            add_node(kube, record)
        platform = enter(Platform(folder, applied, cloud))
        yield SimpleNamespace(
            cloud=cloud, slurm=slurm, kube=kube, applied=applied, platform=platform
        )
