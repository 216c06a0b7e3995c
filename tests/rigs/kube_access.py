"""Identities on the real kube-apiserver that hold given needs and nothing more."""

import uuid

from tests.rigs import wait_for
from tests.rigs.rbac import rbac_objects
from tests.standins.kube_front import kubeconfig


def ensure_namespace(kube, name):
    if not kube.call("GET", f"/api/v1/namespaces?fieldSelector=metadata.name={name}")["items"]:
        kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})


def kubeconfig_granting(kube, needs):
    """Of a new service account, so that no test sees another's grants."""
    name, accounts = f"test-{uuid.uuid4().hex}", "/api/v1/namespaces/default/serviceaccounts"
    kube.call("POST", accounts, {"metadata": {"name": name}})
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    objects = rbac_objects(name, needs, [subject])
    for item in objects:
        namespace = item["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace else ""
        kube.call("POST", f"/apis/{item['apiVersion']}{scope}/{item['kind'].lower()}s", item)
    for role in objects[::2]:
        wait_for(lambda role=role: _holds(kube, name, role), "the role to take effect")
    token = kube.call("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
    return kubeconfig(kube.server, {"token": token}, **{"certificate-authority": str(kube.ca_file)})


def _holds(kube, account, role):
    rule = role["rules"][0]
    resource, _, subresource = rule["resources"][0].partition("/")
    asked = {
        "namespace": role["metadata"].get("namespace"),
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "verb": rule["verbs"][0],
    }
    spec = {"user": f"system:serviceaccount:default:{account}", "resourceAttributes": asked}
    review = kube.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return review["status"]["allowed"]
