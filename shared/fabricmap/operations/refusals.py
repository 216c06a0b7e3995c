"""Refuses a configuration that works on a machine, but could not work in a cloud's functions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fabricmap import registry
from fabricmap.backends.clouds import aws_account_of
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.backends.secrets import platform_of
from fabricmap.backends.shell import SshLogin
from fabricmap.config import Config, Source, Target
from fabricmap.config.loading import parse_config
from fabricmap.engines.kubernetes.labels import KubernetesParams
from fabricmap.engines.kubernetes.levels import LevelsParams
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text


class Platform(NamedTuple):
    """Where the functions run. Only AWS needs its account here."""

    cloud: str
    account: str = ""


class _Cloud(NamedTuple):
    name: str
    cluster_key: str
    cluster_form: str
    cluster_pattern: str
    secret_form: str
    secret_pattern: str


_CLOUDS = {
    "aws": _Cloud(
        "AWS",
        "eks",
        "its name or ARN",
        r".",
        "the ARN of a Secrets Manager secret",
        r"arn:[^:]+:secretsmanager:[^:]+:[0-9]{12}:secret:.",
    ),
    "gcp": _Cloud(
        "Google Cloud",
        "gke",
        "projects/P/locations/L/clusters/C",
        r"projects/[^/]+/locations/[^/]+/clusters/.",
        "a global Secret Manager secret, projects/PROJECT/secrets/NAME",
        r"projects/[^/]+/secrets/.",
    ),
    "oci": _Cloud(
        "OCI",
        "oke",
        "its OCID",
        r"ocid1\.cluster\.",
        "the OCID of a Vault secret",
        r"ocid1\.vaultsecret\.",
    ),
}


def check_deployable(document: str, platform: Platform) -> Config:
    """Check a module's `config` whole, and raise BadInput at its first fault."""
    try:
        config = parse_config(Text("config", document))
    except BadInput as error:
        # The module encodes the configuration as one line, so a line's number means nothing.
        raise BadInput(str(error).replace("config, line 1", "config")) from None
    for refusal in _refusals(config, platform):
        raise BadInput(f"config: {refusal}")
    return config


def _refusals(config: Config, platform: Platform) -> Iterator[str]:
    """Yield each refusal, with its place in the configuration and the remedy."""
    if config.max_age < config.schedule:
        yield (
            "maxAge: it is shorter than schedule, so every target would be stale between two "
            "refreshes; raise it, or leave it out"
        )
    cloud, secret = _CLOUDS[platform.cloud], config.notify and config.notify.url_secret
    if secret and not re.match(cloud.secret_pattern, str(secret)):
        yield f"notify.urlSecret: a function on {cloud.name} needs {cloud.secret_form}"
    for place, entry in deployed(config):
        for obstacle in (*_lacks(entry, platform), *_cannot_reach(entry, config, platform)):
            yield f"{place}: a function {obstacle}, or leave it to a site (runOn)"
        if isinstance(entry, Target):
            yield from (f"{place}: {problem}" for problem in _other_label_keys(entry, config))


def deployed(config: Config) -> Iterator[tuple[str, Source | Target]]:
    """Yield the sources and targets that functions run, each with its configuration path."""
    entries: dict[str, Source | Target | None] = {
        **{f"sources.{name}": source for name, source in config.sources.items()},
        **{f"targets.{name}": target for name, target in config.targets.items()},
        "providerParams": config.default_source(),
        "engineParams": config.default_target(),
    }
    return ((place, entry) for place, entry in entries.items() if entry and not entry.run_on)


def _lacks(entry: Source | Target, platform: Platform) -> Iterator[str]:
    """Yield an obstacle for each file, program or device that only a machine would have."""
    needs = sorted(set(entry.needs()))
    kinds, given = {kind for kind, _ in needs}, entry.settings.model_dump()
    controllers_file = given.get("topologyConfigPath")
    for kind, value in needs:
        if kind is Need.READ and not (Need.HOST in kinds and value == controllers_file):
            yield f"cannot read the file {value}; remove it"
        if kind is Need.SECRET and not platform_of(value):
            yield f"cannot read the file {value}; name a secret of the cloud's secret store"
        if kind is Need.WRITE and Need.HOST not in kinds:
            yield f"has no lasting disk for {value}; name a controller"
    if any(not login.key_secret for login in entry.settings.parts(SshLogin)):
        yield "has no ssh program; give keySecret"
    clusters = entry.settings.parts(ClusterParams)
    if Need.RBAC in kinds and not any(
        cluster.eks or cluster.gke or cluster.oke for cluster in clusters
    ):
        yield f"has no kubeconfig; give cluster.{_CLOUDS[platform.cloud].cluster_key}"

    if _is_like(entry, "provider", "infiniband") and not given["ssh"]:
        yield "has no InfiniBand adapter; give ssh, with a host on the fabric"
    if _is_like(entry, "provider", "oci-imds") and not (given["ssh"] and given["hosts"]):
        yield "has no pdsh and no sinfo; give hosts and ssh.keySecret"
    if _is_like(entry, "provider", "lldp") and not (
        given["ssh"] and (given["hosts"] or given["switchHosts"])
    ):
        yield "has no pdsh and no sinfo; give hosts and ssh.keySecret"
    if _is_like(entry, "provider", "sharp") and not given["ssh"]:
        yield "has no pdsh; give ssh.keySecret"
    if _is_like(entry, "provider", "slurm") and Need.HOST not in kinds:
        yield "has no scontrol; name a controller"
    if _is_like(entry, "provider", "nscale") and given["hosts"] and not given["ssh"]:
        yield "has no pdsh; give ssh.keySecret"
    accelerator = given.get("accelerator") or {}
    if accelerator.get("source") == "nvidia-smi" and not any(
        accelerator[key] for key in ("ssh", "cluster", "input")
    ):
        yield "has no pdsh; give accelerator.ssh or accelerator.cluster"
    if _is_like(entry, "engine", "slurm") and given["reconfigure"] and Need.HOST not in kinds:
        yield "has no scontrol for reconfigure; name a controller"


def _cannot_reach(entry: Source | Target, config: Config, platform: Platform) -> Iterator[str]:
    """Yield an obstacle for each secret, cluster or cloud that the function cannot sign in to."""
    cloud, needs = _CLOUDS[platform.cloud], sorted(set(entry.needs()))
    for kind, value in needs:
        if kind is Need.SECRET and not re.match(cloud.secret_pattern, value):
            yield f"on {cloud.name} cannot read the secret {value}; give {cloud.secret_form}"
    for part in entry.settings.parts(ClusterParams):
        if part.identity != "default":
            own = getattr(part, cloud.cluster_key) or ""
            if not re.match(cloud.cluster_pattern, own):
                yield (
                    f"on {cloud.name} cannot sign in to the cluster {part.identity}; give "
                    f"cluster.{cloud.cluster_key} with {cloud.cluster_form}"
                )
            elif not part.role_arn and aws_account_of(own) not in (None, platform.account):
                yield (
                    f"in the account {platform.account} cannot sign in to the cluster {own}; "
                    "give cluster.roleArn, with a role in that cluster's account"
                )
    takes_keys = isinstance(entry, Source) and entry.provider_class.Credentials is not None
    has_keys = isinstance(entry, Source) and takes_keys and entry.credentials
    for other in sorted({kind.value for kind, _ in needs} & _CLOUDS.keys() - {platform.cloud}):
        if not has_keys and not (other == "aws" and "AWS_ACCESS_KEY_ID" in config.env):
            remedy = "give credentials" if takes_keys else "deploy it with that cloud's module"
            yield f"on {cloud.name} cannot sign in to {_CLOUDS[other].name}; {remedy}"


def _is_like(entry: Source | Target, kind: registry.Kind, name: str) -> bool:
    """Return whether an entry uses this provider or engine, or an alias such as infiniband-bm."""
    return isinstance(entry.settings, registry.load(kind, name).Params)


def _other_label_keys(target: Target, config: Config) -> Iterator[str]:
    """Yield a problem if a target's levels use a label that the `k8s` target does not write.

    No node would get that label, so every workload would stay pending.
    """
    levels = target.settings
    if not isinstance(levels, LevelsParams):
        return
    for name, other in config.targets.items():
        labels = other.settings
        if (
            not isinstance(labels, KubernetesParams)
            or other.observe_only
            or labels.cluster.identity != levels.cluster.identity
        ):
            continue
        domain = levels.accelerator_domain_source_label or levels.domain_key
        present = {*labels.written, labels.accelerator_domain_source_label, *levels.omit_levels}
        # Another tool writes this label, so nodes have it whatever the `k8s` target writes.
        present.add(levels.accelerator_domain_source_label)
        tiers = levels.fabric_labels or levels.tier_keys[: len(labels.tier_keys)]
        if absent := [key for key in (*tiers, domain) if key not in present]:
            yield (
                f"it uses the label {absent[0]}, which the target {name} does not write; give both "
                "the same fabricLabels, acceleratorLabel and acceleratorDomainSourceLabel"
            )
