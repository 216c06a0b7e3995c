"""`fabricmap kwok-nodes`: a model's nodes as a manifest of fake Nodes, for KWOK."""

import json
import re
from argparse import ArgumentParser, Namespace

from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes.api import Object
from fabricmap.backends.kubernetes.nodes import (
    HOSTNAME_LABEL,
    INSTANCE_ANNOTATION,
    REGION_ANNOTATION,
)
from fabricmap.cli import terminal
from fabricmap.errors import BadInput
from fabricmap.graph import Instance
from fabricmap.graph.names import is_label_key, is_label_value, is_object_name
from fabricmap.plugin.provider import Scope
from fabricmap.providers.model import DOMAIN, SUBDOMAIN, ModelParams, ModelProvider

_FAKE = {"kwok.x-k8s.io/node": "fake"}
_CAPACITY = {"cpu": "96", "memory": "1024Gi", "pods": "110", "ephemeral-storage": "10Gi"}


def add_arguments(parser: ArgumentParser) -> None:
    def add(name: str, help_: str, metavar: str, default: str, kind: type = str) -> None:
        # Accept a single dash too, as Topograph's tool does.
        parser.add_argument(
            f"--{name}",
            f"-{name}",
            default=default,
            type=kind,
            metavar=metavar,
            help=f"{help_} (default: {default})",
        )

    add("model", "a model file, or the name of a built-in one", "MODEL", "small-tree")
    add("output", "where to write; - is standard output", "FILE", "-")
    add("gpus", "GPUs of each node", "N", "0", int)
    add(
        "gpu-resource-name",
        "the resource name by which pods request GPUs",
        "NAME",
        "nvidia.com/gpu",
    )
    for resource, amount in _CAPACITY.items():
        add(resource, f"each node's {resource}", "QUANTITY", amount)


def run(args: Namespace) -> int:
    capacity = _capacity(args)
    params = ModelParams.parse({"modelFileName": args.model})
    graph = ModelProvider(params, Context()).discover(Scope())
    named: dict[str, Instance] = {}
    for instance in graph.instances:
        own = instance.names[0]
        name = re.sub(r"[^a-z0-9.-]", "-", own.lower()).strip("-.")
        if not is_object_name(name):
            raise BadInput(f"{args.model}: {own!r} cannot be made the name of a Node")
        if (other := named.setdefault(name, instance)) is not instance:
            raise BadInput(f"{args.model}: {other.names[0]!r} and {own!r} are both Node {name!r}")
    for key, value in sorted({pair for instance in graph.instances for pair in instance.labels}):
        if not (is_label_key(key) and is_label_value(value)):
            raise BadInput(
                f"{args.model}: {key[:80]!r}: {value[:80]!r} is not a Kubernetes label, such as "
                "`example.com/rack: r1`"
            )
    # Each item is JSON, so that no YAML reader mistakes text such as `1e3` or `y`.
    items = (
        f"- {json.dumps(_node(name, instance, capacity))}\n" for name, instance in named.items()
    )
    manifest = "apiVersion: v1\nkind: List\nitems:\n" + "".join(items)
    if args.output == "-":
        terminal.say_verbatim(manifest)
    else:
        terminal.save(args.output, manifest)
    return 0


def _capacity(args: Namespace) -> dict[str, str]:
    capacity = {resource: getattr(args, resource.replace("-", "_")) for resource in _CAPACITY}
    for resource, amount in capacity.items():
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?([mkMGTPE]|[KMGTPE]i)?", amount):
            raise BadInput(f"--{resource} should be a quantity such as {_CAPACITY[resource]}")
    if args.gpus < 0:
        raise BadInput("--gpus should be 0 or more")
    if "/" not in args.gpu_resource_name or not is_label_key(args.gpu_resource_name):
        raise BadInput("--gpu-resource-name should be DOMAIN/NAME, such as nvidia.com/gpu")
    return capacity | ({args.gpu_resource_name: str(args.gpus)} if args.gpus else {})


def _node(name: str, instance: Instance, capacity: dict[str, str]) -> Object:
    hostname = {HOSTNAME_LABEL: name} if is_label_value(name) else {}
    annotations = {
        INSTANCE_ANNOTATION: instance.id,
        REGION_ANNOTATION: instance.region,
        DOMAIN: instance.domain,
        SUBDOMAIN: instance.subdomain,
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": hostname | dict(instance.labels) | _FAKE,
            "annotations": {key: value for key, value in annotations.items() if value} | _FAKE,
        },
        "spec": {"providerID": f"kwok://{name}"},
        "status": {"capacity": capacity, "allocatable": capacity},
    }
