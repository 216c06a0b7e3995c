"""Finds a cluster's address and credentials, and renews the token for each call."""

import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from fabricmap.backends.clock import Deadline, within
from fabricmap.backends.clouds import CLOUDS
from fabricmap.backends.kubernetes.api import Access
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.errors import BadInput, Permanent, Transient, unknown
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.text import read_text

T = TypeVar("T")

_SIGN_IN_SECONDS = 180
# How long a token is reused. Checking it for every call would take a third of the call's CPU time.
_REUSE_SECONDS = 1


def signing_in(deadline: Deadline, work: Callable[[], T]) -> T:
    try:
        return within(deadline.remaining(_SIGN_IN_SECONDS), work)
    except TimeoutError:
        raise Transient(
            "signing in to the cluster hangs; does a credential plugin wait for a person?"
        ) from None


class Bearer:
    def __init__(self, settings: Any, deadline: Deadline) -> None:
        self._settings, self._deadline = settings, deadline
        self._lock = threading.Lock()
        self._value, self._asked_at = "", -math.inf

    def header(self) -> str:
        """Return the Authorization header, or "" for a user who has no token."""
        with self._lock:
            if time.monotonic() - self._asked_at >= _REUSE_SECONDS:
                self._value = signing_in(self._deadline, self._ask)
                self._asked_at = time.monotonic()
            return self._value

    def _ask(self) -> str:
        value: str = (self._settings.get_api_key_with_prefix("BearerToken") or "").strip()
        if not value.isprintable():
            raise Permanent("the cluster's token holds a line break or a control character")
        return value


_SECTIONS = ("clusters", "contexts", "users")


def configure(params: ClusterParams) -> Any:
    settings = Configuration()
    for cloud in CLOUDS:
        if name := getattr(params, cloud.kubernetes):
            sign_in = cloud.load(f"kubernetes.{cloud.kubernetes}").sign_in
            _use_access(settings, sign_in(name, *filter(None, [params.role_arn])))
            return settings
    listed = os.environ.get("KUBECONFIG")
    if params.kubeconfig:
        _use_kubeconfig(settings, [params.kubeconfig], params.context)
    elif listed or params.context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        _use_kubeconfig(settings, _existing(listed or "~/.kube/config"), params.context)
    else:
        try:
            load_incluster_config(settings)
        except (ConfigException, OSError) as error:
            raise Permanent(f"cannot sign in with this pod's service account: {error}") from None
    return settings


def _use_access(settings: Any, access: Access) -> None:
    def renew(_: object) -> None:
        settings.api_key["BearerToken"] = f"Bearer {access.token()}"

    settings.host = access.server.rstrip("/")
    settings.ca_cert_data = access.ca_pem
    settings.refresh_api_key_hook = renew


def _existing(listed: str) -> list[str]:
    paths = [path for path in listed.split(os.pathsep) if Path(path).expanduser().is_file()]
    if not paths:
        raise BadInput(
            f"no Kubernetes cluster: there is no file {listed}, and this is not a pod; "
            "set KUBECONFIG, or the parameter `cluster`"
        )
    return paths


def _use_kubeconfig(settings: Any, paths: list[str], context: str | None) -> None:
    """Load kubeconfig files, merging them as kubectl does.

    The client's own reader is not used, because it quotes tokens in its errors.
    """
    origin = ", ".join(paths)
    entries: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    try:
        for path in paths:
            document = parse_yaml(read_text(path, limit=2**24)) or {}
            context = context or document.get("current-context")
            for section in _SECTIONS:
                for entry in document.get(section) or ():
                    node = ConfigNode(section, entry, str(Path(path).expanduser()))
                    entries[section].setdefault(entry["name"], node)
        if not context:
            raise BadInput(f"{origin}: no current-context; set one, or give `cluster.context`")
        if context not in entries["contexts"]:
            raise BadInput(f"{origin}: {unknown('context', context, entries['contexts'])}")
        merged = {section: list(named.values()) for section, named in entries.items()}
        settings.host = ""
        KubeConfigLoader(merged, context, config_base_path=None).load_and_set(settings)
    except (ConfigException, OSError) as error:
        raise BadInput(f"{origin}: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{origin}: not a kubeconfig, or one with a damaged entry") from None
    if not settings.host.startswith(("https://", "http://")):
        raise BadInput(f"{origin}: the cluster of context {context!r} has no https:// server")
