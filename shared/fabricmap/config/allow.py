"""What an HTTP request may reach: only what the configuration names or allows."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from fabricmap.config.model import Config
from fabricmap.config.request import Work, stored_credentials, strings_in
from fabricmap.config.specs import Source, Target
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need, Needs, Params

_REACHES = (Need.READ, Need.WRITE, Need.HOST, Need.CLUSTER, Need.SECRET)
_SLURM_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/opt/slurm/etc", "/usr/local/etc")


class Forbidden(BadInput):
    """A request names a file, host, cluster or secret that the configuration does not allow."""


def check_allowed(config: Config, work: Work) -> None:
    for name, source in work.sources.items():
        if name not in config.sources:
            if source.credentials not in (None, stored_credentials(config, source)):
                raise Forbidden("the configuration keeps no such credentials for this provider")
            same = [s for s in config.sources.values() if s.provider == source.provider]
            applies = config.provider in (None, source.provider)
            _check(config, source, same, config.provider_params if applies else {})
    for name, target in work.targets.items():
        if name not in config.targets:
            alike = [t for t in config.targets.values() if t.engine == target.engine]
            applies = config.engine in (None, target.engine)
            _check(config, target, alike, config.engine_params if applies else {})


def check_deployed(config: Config, work: Work) -> None:
    """Functions exist only for what is configured, with only the SDKs that it needs."""
    if work.inline:
        raise BadInput(
            "functions take no inline creds: give the function's role access, or put them in "
            "a secret and name it as a source's `credentials`"
        )
    wanted = [
        ("discover", s.provider, s) for n, s in work.sources.items() if n not in config.sources
    ]
    specs: list[tuple[str, str, Source | Target]] = [*wanted]
    specs += [("publish", t.engine, t) for n, t in work.targets.items() if n not in config.targets]
    functions = config.functions() if specs else {}
    for step, kind, spec in specs:
        deployed = ", ".join(sorted(name for each, name in functions if each == step)) or "none"
        if (step, kind) not in functions:
            raise BadInput(f"no function is deployed for {kind!r}. Deployed: {deployed}")
        for need, extra in set(spec.needs()) - functions[step, kind]:
            if need is Need.EXTRA:
                raise BadInput(f"these parameters need [{extra}], which the {kind} function lacks")


def _check(
    config: Config,
    spec: Source | Target,
    configured: Sequence[Source | Target],
    defaults: dict[str, object],
) -> None:
    """A configured value counts only under its own key, so a key file cannot become an input."""
    known = [defaults, *(each.params for each in configured)]
    own = {k: v for k, v in spec.params.items() if all(params.get(k) != v for params in known)}
    own_text = strings_in(own)
    for need, value in spec.settings.needs():
        if need not in _REACHES or _is_listed(config, need, value):
            continue
        if need is Need.WRITE and _is_slurms_own(spec, value):
            continue
        if value not in own_text and (need, value) in _needs_without(spec.settings, set(own)):
            continue
        raise Forbidden(
            f"the configuration does not allow requests to name {value[:300]!r}. To allow it, add:"
            f"\nallow: {{{need.value}: [{json.dumps(value[:300])}]}}"
        )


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
        with suppress(LocationParseError):
            value = parse_url(value).host or value
    elif need in (Need.READ, Need.WRITE) and value != "-":
        value = os.path.realpath(os.path.expanduser(value.replace("\0", "")))  # noqa: PTH111
    return ".." not in value.split("/") and any(fnmatchcase(value, each) for each in patterns)


def _is_slurms_own(spec: Source | Target, path: str) -> bool:
    folders = [*_SLURM_FOLDERS, Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")).parent]
    files = [f"{folder}/topology.{form}" for folder in folders for form in ("conf", "yaml")]
    return isinstance(spec, Target) and spec.engine == "slurm" and path in files
