"""`fabricmap agent`: annotates its own Node. It runs on each node, as a DaemonSet."""

import os
import signal
from argparse import ArgumentParser, Namespace

from fabricmap.cli import terminal
from fabricmap.errors import BadInput
from fabricmap.inputs.durations import parse_duration
from fabricmap.plugin.accelerator.params import NvidiaSmi
from fabricmap.runner.agent import AgentParams, NodeAgent


def add_arguments(parser: ArgumentParser) -> None:
    add, plugin = parser.add_argument, NvidiaSmi()
    add("--node", help="this machine's Node (default: $NODE_NAME)")
    add(
        "--kubeconfig",
        metavar="FILE",
        help="the cluster's kubeconfig (default: $KUBECONFIG, else the pod's service account)",
    )
    add(
        "--cloud",
        choices=["nebius", "nscale"],
        help="the cloud whose metadata service --imds-url points to",
    )
    add("--imds-url", metavar="URL", help="read the instance id and region from this document")
    add(
        "--nvidia-smi",
        choices=["none", "local", "device-plugin"],
        default="none",
        help="where to run nvidia-smi for the NVLink clique (default: %(default)s)",
    )
    add(
        "--gpu-operator-namespace",
        default=plugin.gpu_operator_namespace,
        metavar="NAME",
        help="the device plugin's namespace (default: %(default)s)",
    )
    add(
        "--device-plugin-daemon-set",
        default=plugin.device_plugin_daemon_set,
        metavar="NAME",
        help="the device plugin's DaemonSet (default: %(default)s)",
    )
    add(
        "--lldp",
        action="store_true",
        help="also record the LLDP neighbours, for the provider lldp-k8s",
    )
    add("--interval", default="5m", help="time between checks (default: %(default)s)")
    add("--once", action="store_true", help="check once, and exit 1 if anything could not be read")


def run(args: Namespace) -> int:
    node = args.node or os.environ.get("NODE_NAME")
    if not node:
        raise BadInput("set NODE_NAME (from the pod's spec.nodeName), or give --node")
    try:
        interval = parse_duration(args.interval)
    except ValueError as error:
        raise BadInput(f"--interval: {error}") from None
    if not 0.1 <= interval <= 86400:
        raise BadInput("--interval should be from 100ms to 24h")
    params = {
        "node": node,
        "cluster": {"kubeconfig": args.kubeconfig},
        "cloud": args.cloud,
        "imdsUrl": args.imds_url,
        "lldp": args.lldp,
        "nvidiaSmi": args.nvidia_smi,
        "gpuOperatorNamespace": args.gpu_operator_namespace,
        "devicePluginDaemonSet": args.device_plugin_daemon_set,
    }
    agent = NodeAgent(AgentParams.parse(params), terminal.tell)
    if args.once:
        return 0 if agent.refresh() else 1
    # The agent's only write is atomic, so SIGTERM may interrupt it anywhere, even in a call that
    # hangs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        agent.keep_current(interval)
    except KeyboardInterrupt:
        return 0
