"""Two real `serve` processes on one bucket: how soon a killed lease holder is replaced."""

import json
import time

import yaml

from tests.bench.harness import Figure
from tests.rigs import wait_for
from tests.rigs.kube import running_kube
from tests.samples import model, one_target
from tests.serving import running_serve
from tests.standins.aws import running_aws
from tests.standins.kube_front import fronted, kubeconfig

TAINT = "example.com/no-topology"


def figures(folder):
    with running_kube(folder / "kube") as kube, running_aws() as aws, fronted(kube) as front:
        aws.client("s3").create_bucket(Bucket="maps")
        kube.add_node("n1")
        taints = {"spec": {"taints": [{"key": TAINT, "effect": "NoSchedule"}]}}
        kube.call("PATCH", "/api/v1/nodes/n1", taints)
        (folder / "model.yaml").write_text(yaml.safe_dump(model(a="n1")))
        params = {"startupTaint": {"key": TAINT}}
        config = one_target(str(folder / "model.yaml"), "k8s", params, store="s3://maps")
        (folder / "config.yaml").write_text(yaml.safe_dump(config | {"http": {"port": 0}}))
        (folder / "hanging").write_text(json.dumps(kubeconfig(front.url)))

        def hang_at_a_write(request):
            if request.method == "PATCH":
                wait_for(lambda: holder.process.poll(), "the holder to be killed", 300)
                raise ConnectionAbortedError

        def replica(access):
            env = {"AWS_ENDPOINT_URL": aws.url, "KUBECONFIG": str(access)}
            return running_serve("-c", folder / "config.yaml", env=env)

        def is_released():
            return TAINT not in str(kube.call("GET", "/api/v1/nodes/n1")["spec"])

        front.intercept = hang_at_a_write
        with replica(folder / "hanging") as holder:
            wait_for(lambda: front.writes, "the holder's first write", 120)
            with replica(kube.kubeconfig) as standby:
                wait_for(lambda: "another worker holds v1/targets" in standby.log_text(), "a try")
                time.sleep(35)
                assert not is_released(), "the standby took a lease that was being renewed"
                holder.process.kill()
                killed = time.monotonic()
                wait_for(is_released, "the standby to release the node", 400)
                seconds = time.monotonic() - killed
                yield Figure(
                    "from killing the lease's holder to a node's release", seconds, "s", 45
                )
