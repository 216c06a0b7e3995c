"""Limits an HTTP request to the files, hosts and secrets that the configuration allows."""

import glob
import json
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from fabricmap.config.model import Config
from fabricmap.config.specs import Source, Target
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need, Needs, Params
from fabricmap.requests.resolve import Work, stored_credentials

_REACHES = (Need.READ, Need.WRITE, Need.HOST, Need.CLUSTER, Need.SECRET, Need.ROLE)
_SLURM_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/opt/slurm/etc", "/usr/local/etc")


class NotAllowed(BadInput):
    """A request names a file, host, cluster, secret or role that is not allowed."""


def check_allowed(config: Config, work: Work) -> None:
    for name, source in work.sources.items():
        if name not in config.sources:
            if source.credentials not in (None, stored_credentials(config, source)):
                raise NotAllowed("the configuration keeps no such credentials for this provider")
            same = [s for s in config.sources.values() if s.provider == source.provider]
            applies = config.provider in (None, source.provider)
            _check(config, source, same, config.provider_params if applies else {})
    for name, target in work.targets.items():
        if name not in config.targets:
            alike = [t for t in config.targets.values() if t.engine == target.engine]
            applies = config.engine in (None, target.engine)
            _check(config, target, alike, config.engine_params if applies else {})


def check_deployed(config: Config, work: Work) -> None:
    """Raise if a cloud's functions cannot carry out a request.

    Functions are deployed only for the configured providers and engines, with only the SDKs that
    those need.
    """
    if work.inline:
        raise BadInput(
            "functions take no inline creds: give the function's role access, or put them in "
            "a secret and name it as a source's `credentials`"
        )
    specs: list[tuple[str, str, Source | Target]] = [
        ("discover", s.provider, s) for n, s in work.sources.items() if n not in config.sources
    ]
    specs += [("publish", t.engine, t) for n, t in work.targets.items() if n not in config.targets]
    functions = config.functions() if specs else {}
    for step, kind, spec in specs:
        deployed = (
            ", ".join(sorted(name for its_step, name in functions if its_step == step)) or "none"
        )
        if (step, kind) not in functions:
            raise BadInput(f"no function is deployed for {kind!r}. Deployed: {deployed}")
        needs = set(spec.needs())
        for need, extra in needs - functions[step, kind]:
            if need is Need.EXTRA:
                raise BadInput(f"these parameters need [{extra}], which the {kind} function lacks")
        kinds = {need for need, _ in needs}
        if Need.RBAC in kinds and Need.CLUSTER not in kinds:
            raise BadInput(
                f"a function has no default cluster; give {kind} the parameter `cluster`"
            )
        if Need.WRITE in kinds and Need.HOST not in kinds:
            raise BadInput(
                "a function has no disk to write to; leave out topologyConfigPath to get the text"
            )


def _check(
    config: Config,
    spec: Source | Target,
    configured: Sequence[Source | Target],
    defaults: dict[str, object],
) -> None:
    """Raise if a requested source or target names something that requests may not reach.

    A value from the configuration is allowed only under the same parameter, so that a key file
    cannot be read as an input. It is also allowed only at the same site, since the same path on
    another machine is another file.
    """
    known = [defaults, *(other.params for other in configured if other.run_on == spec.run_on)]
    own = {k: v for k, v in spec.params.items() if all(params.get(k) != v for params in known)}
    own_text = _strings_in(own)
    inherited = cache(lambda: set(_needs_without(spec.settings, set(own))))
    for need, value in spec.settings.needs():
        if need not in _REACHES or _is_listed(config, need, value):
            continue
        if need is Need.WRITE and _is_slurms_own(spec, value):
            continue
        if value not in own_text and (need, value) in inherited():
            continue
        raise NotAllowed(
            f"the configuration does not allow requests to name {value[:300]!r}. To allow it, add:"
            f"\nallow: {{{need.value}: [{json.dumps(value[:300])}]}}"
        )


def _strings_in(value: object) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {text for item in items for text in _strings_in(item)}
    return {value} if isinstance(value, str) else set()


def _needs_without(settings: Params, keys: set[str]) -> Needs:
    fields = type(settings).model_fields.items()
    cleared = {
        name: None if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in fields
        if field.alias in keys
    }
    return settings.model_copy(update=cleared).needs()


def _is_listed(config: Config, need: Need, value: str) -> bool:
    patterns: list[str] = getattr(config.allow, need.value)
    if value in patterns:
        return True
    if need is Need.HOST and "://" in value:
        try:
            value = parse_url(value).host or ""
        except LocationParseError:
            return False
    elif need is Need.WRITE and ".." in value.split("/"):
        return False  # a path with `..` could hide that a configured target writes the same file
    elif need in (Need.READ, Need.WRITE) and value != "-":
        path = value.replace("\0", "")
        # Readers expand `~` to the home folder, but writers take it as an ordinary name.
        value = os.path.realpath(os.path.expanduser(path) if need is Need.READ else path)  # noqa: PTH111
        patterns = [*patterns, *map(_through_links, patterns)]
    return ".." not in value.split("/") and any(fnmatchcase(value, pattern) for pattern in patterns)


def _through_links(pattern: str) -> str:
    """Resolve symbolic links in a pattern's folder, such as `/var/run`, to match real paths."""
    folder = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
    if not folder.startswith("/"):
        return pattern
    return glob.escape(os.path.realpath(folder).rstrip("/")) + pattern[len(folder) :]


def _is_slurms_own(spec: Source | Target, path: str) -> bool:
    folders = [*_SLURM_FOLDERS, Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")).parent]
    files = [f"{folder}/topology.{form}" for folder in folders for form in ("conf", "yaml")]
    return isinstance(spec, Target) and spec.engine == "slurm" and path in files
