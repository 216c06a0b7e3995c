"""The chart under helm, and its pods as processes: no kubelet runs here."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp

import yaml

from tests.rigs import PROJECT
from tests.rigs.terraform import run_tool
from tests.serving import running_serve
from tests.standins.kube_front import kubeconfig

CHART = PROJECT / "infra/chart"
NAME = "fabricmap"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def helm(*args, values=None, kube=None, check=True):
    with NamedTemporaryFile("w") as file:
        json.dump(values, file)
        file.flush()
        flags = [] if values is None else ["--values", file.name]
        flags += ["--kubeconfig", kube.kubeconfig] if kube else []
        return run_tool("helm", *args, *flags, cwd=CHART, check=check)


def documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def rendered(values, namespace="maps", *, with_check=False):
    """Renders the chart, by default without the hook that checks an upgrade."""
    objects = documents(helm("template", NAME, ".", "-n", namespace, values=values).stdout)
    return [item for item in objects if with_check or item["metadata"]["name"] != f"{NAME}-check"]


def one(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def example(name):
    return yaml.safe_load((CHART / f"examples/{name}.yaml").read_text())


class Release:
    def __init__(self, kube, namespace, folder, labels=RESTRICTED):
        self.kube, self.namespace, self._folder = kube, namespace, folder
        kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})

    def helm(self, *args, values=None):
        return helm(*args, "-n", self.namespace, values=values, kube=self.kube).stdout

    def install(self, values, *flags):
        return self.helm("upgrade", "--install", NAME, ".", *flags, values=values)

    def path(self, plural, name=""):
        root = "/apis/apps/v1" if plural in ("deployments", "daemonsets") else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def get(self, plural, name):
        return self.kube.call("GET", self.path(plural, name))

    def secret(self, name, key):
        return base64.b64decode(self.get("secrets", name)["data"][key]).decode()

    def pod_of(self, plural, name):
        template = self.get(plural, name)["spec"]["template"]
        return {"metadata": template["metadata"] | {"name": name}, "spec": template["spec"]}

    def admit(self, pod):
        """Pod Security only warns about a workload. It is pods that it refuses."""
        self.kube.call("POST", f"{self.path('pods')}?dryRun=All", pod)

    def process_of(self, pod, bound=None, container=None):
        """A pod's arguments and variables, with its volumes in a folder and its account's token."""
        root = Path(mkdtemp(dir=self._folder))
        (container,) = [container] if container else pod["spec"]["containers"]
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        mounts = {m["mountPath"]: volumes[m["name"]] for m in container.get("volumeMounts", ())}

        def moved(text):
            for path in mounts.keys() - {"/tmp"}:
                text = text.replace(f'"{path}/', f'"{root}{path}/')
            return text

        for path, volume in mounts.items():
            Path(f"{root}{path}").mkdir(parents=True)
            for name, text in self._files(volume).items():
                Path(f"{root}{path}", name).write_text(moved(text))
        env = {each["name"]: self._value(each, pod) for each in container.get("env", ())}
        env = json.loads(moved(json.dumps(env)))
        if pod["spec"].get("automountServiceAccountToken") is False:
            return container["args"], env | {"KUBECONFIG": str(root / "no-kubeconfig")}
        account = self.path("serviceaccounts", pod["spec"]["serviceAccountName"])
        request = {"spec": {"boundObjectRef": bound}}
        token = self.kube.call("POST", f"{account}/token", request)["status"]["token"]
        trust = {"certificate-authority": str(self.kube.ca_file)}
        access = kubeconfig(self.kube.server, {"token": token}, **trust)
        (root / "kubeconfig").write_text(json.dumps(access))
        return container["args"], env | {"KUBECONFIG": str(root / "kubeconfig")}

    @contextmanager
    def runner(self, env=None, pod=None):
        """Only the address differs from the pod's: any free port, on loopback."""
        args, own = self.process_of(pod or self.pod_of("deployments", NAME))
        file = Path(own["FABRICMAP_CONFIG"])
        config = json.loads(file.read_text()) | {"http": {"host": "127.0.0.1", "port": 0}}
        file.write_text(json.dumps(config))
        with running_serve(*args, env=own | (env or {})) as server:
            yield server

    def _files(self, volume):
        if "configMap" in volume:
            return self.get("configmaps", volume["configMap"]["name"])["data"]
        if "secret" in volume:
            name = volume["secret"]["secretName"]
            return {key: self.secret(name, key) for key in self.get("secrets", name)["data"]}
        if "persistentVolumeClaim" in volume:
            self.get("persistentvolumeclaims", volume["persistentVolumeClaim"]["claimName"])
        return {}

    def _value(self, variable, pod):
        source = variable.get("valueFrom", {})
        if "secretKeyRef" in source:
            return self.secret(**source["secretKeyRef"])
        if source:
            assert source["fieldRef"]["fieldPath"] == "spec.nodeName"
            return pod["spec"]["nodeName"]
        return variable["value"]
