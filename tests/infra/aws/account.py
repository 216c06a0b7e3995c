"""An AWS account with an EKS cluster, which runs whatever Terraform deploys in it.

A test of `Deployment` delivers each message itself. Here a thread does, when the message is due,
so that commands can be typed as they would be against AWS.
"""

import itertools
import threading
import traceback
from contextlib import contextmanager

from tests.infra.aws.deployment import Deployment
from tests.rigs.token_webhook import kube_with_token_webhook
from tests.standins.aws import refusal, running_aws
from tests.standins.aws.awslambda import function_url
from tests.standins.aws.calls import ACCOUNT
from tests.standins.aws.eks import signer_of
from tests.standins.server import serving

SPINE_OF = {f"nn-leaf{number + 1}": f"nn-spine{number // 2 + 1}" for number in range(4)}


class Account(Deployment):
    """Hold `delivering` to keep messages and events from the functions.

    `errors` has the traceback of each delivery that failed.
    """

    def __init__(self, aws, folder, cluster):
        super().__init__(aws, folder, main="")
        self.cluster, self.kube, self.instances, self.errors = cluster, None, {}, []
        self.delivering, self._answering = threading.RLock(), threading.Lock()
        self._numbers = itertools.count(11)
        aws.invoke = self._answer_invocation
        aws.faults["sqs:DeleteQueue"] = [self._delete_queue_at_once] * 100

    def add_node(self, leaf, taints=()):
        """Start an instance, join it to the cluster, and return the node's name.

        With a leaf it has GPUs. Without one it has none, and EC2 does not tell its place.
        """
        kind = "p5.48xlarge" if leaf else "m6i.xlarge"
        tags = {"aws:eks:cluster-name": self.cluster}
        (instance,) = self.aws.ec2.launch(leaf and _path_to(leaf), tags=tags, kind=kind)
        name = f"ip-10-0-0-{next(self._numbers)}.ec2.internal"
        self.instances[name] = instance["InstanceId"]
        self.kube.add_node(
            name,
            provider_id=f"aws:///us-east-1a/{instance['InstanceId']}",
            labels={"kubernetes.io/hostname": name, "node.kubernetes.io/instance-type": kind},
            taints=taints,
            gpus=8 if leaf else 0,
        )
        return name

    def move(self, node, leaf):
        """Put a node's instance under another leaf, as a stop and a start may."""
        records, instance = self.aws.ec2.records["us-east-1"], self.instances[node]
        records[instance] = _path_to(leaf), *records[instance][1:]

    def put_event(self, event):
        with self.delivering:
            return super().put_event(event) if self.functions else 0

    def call_api(self, event):
        with self._answering:
            return self.functions["api"].invoke(event)

    def deliver_until(self, stopped):
        """Look into moto's memory for work, since polling its queues would keep a core busy."""
        from moto.awslambda.utils import get_backend

        while not stopped.wait(0.25):
            with self.delivering:
                with self.aws.moto_lock:
                    deployed = get_backend(ACCOUNT, "us-east-1").list_functions()
                    due = {queue.name for queue in self._moto_queues() if queue.messages}
                if len(deployed) < len(self.functions):
                    self.stop_functions()
                try:
                    if self.functions:
                        self._announce_writes()
                    if due.intersection(self._queues.values()):
                        self._deliver_messages()
                except Exception:
                    self.errors.append(traceback.format_exc())

    def _answer_invocation(self, name, event):
        """Terraform invokes the trigger after each change of code or configuration."""
        if name == "fabricmap-api":
            return self.call_api(event)
        with self.delivering:
            self.start_functions()
            return self.invoke(name, event)

    def _delete_queue_at_once(self, call):
        """Answer that the queue is gone already, or the provider polls it for two minutes."""
        from moto.sqs.models import sqs_backends

        with self.aws.moto_lock:
            sqs_backends[ACCOUNT]["us-east-1"].delete_queue(call.resources[0].rpartition(":")[2])
        return refusal("sqs", "AWS.SimpleQueueService.NonExistentQueue")


def _path_to(leaf):
    return ["nn-core", SPINE_OF[leaf], leaf]


@contextmanager
def running_account(folder, cluster, **kube_options):
    """Yield an account whose cluster has two GPU nodes under each leaf, and two other nodes."""

    def identify(token):
        key = signer_of(token, cluster)
        groups = key and account.groups_of(key, cluster)
        return (key, groups) if groups else None

    with running_aws() as aws, Account(aws, folder, cluster) as account:
        kube = kube_with_token_webhook(folder / "kube", identify, **kube_options)
        account.kube = account.enter_context(kube)
        aws.eks.add(cluster, account.kube.server, account.kube.ca_file)
        aws.function_url = f"aws+{account.enter_context(serving(function_url(account.call_api)))}/"
        for leaf in [*sorted([*SPINE_OF] * 2), None, None]:
            account.add_node(leaf)
        stopped = threading.Event()
        thread = threading.Thread(target=account.deliver_until, args=(stopped,), daemon=True)
        thread.start()
        try:
            yield account
        finally:
            stopped.set()
            thread.join(60)
