"""`fabricmap token`: gives the chart's Secret a token, where the chart could not make one."""

import secrets
from argparse import ArgumentParser, Namespace
from base64 import b64encode
from contextlib import suppress

from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import Conflict, Resource, Write
from fabricmap.backends.kubernetes.params import ClusterParams, is_namespace
from fabricmap.cli import terminal
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.graph.names import is_object_name

_SECRETS = Resource("", "v1", "secrets", "Secret")
_ATTEMPTS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("secret", metavar="NAMESPACE/NAME", help="the Secret, which must exist")


def run(args: Namespace) -> int:
    namespace, _, name = args.secret.partition("/")
    if not (is_namespace(namespace) and is_object_name(name)):
        raise BadInput("name the Secret as NAMESPACE/NAME, in lower case")
    cluster = connect(ClusterParams(), Context())
    for _attempt in range(_ATTEMPTS):
        if (secret := cluster.get(_SECRETS, name, namespace)) is None:
            raise Permanent(f"Secret {args.secret} does not exist")
        if (secret.get("data") or {}).get("token"):
            terminal.say(f"Secret {args.secret} has a token.")
            return 0
        # Replicas start together, and `resourceVersion` lets only one of them write.
        patch = {
            "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
            "data": {"token": b64encode(secrets.token_hex(20).encode()).decode()},
        }
        with suppress(Conflict):
            cluster.write_all([Write("patch", _SECRETS, name, patch, namespace)])
    raise Transient(f"Secret {args.secret} keeps changing, and still has no token")
