"""The flags that verbs share. Flags override the request, which overrides the configuration."""

import os
from argparse import ArgumentParser, Namespace, _ActionsContainer
from typing import Any

from fabricmap.config import Config, Source, Target, load_config
from fabricmap.config.names import source_name, target_name
from fabricmap.config.specs import check_part
from fabricmap.errors import BadInput, unknown
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.text import Text, read_text
from fabricmap.limits import MAX_REQUEST_BYTES
from fabricmap.requests.resolve import Request, Work, parse_request, resolve


def add_config(parser: ArgumentParser, *, store: bool = True) -> None:
    parser.add_argument(
        "-c", "--config", metavar="FILE", help="configuration (default: $FABRICMAP_CONFIG)"
    )
    if store:
        parser.add_argument(
            "--store",
            metavar="URL",
            help="where the state is kept: s3://, gs://, oci:// or a folder",
        )


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--provider",
        metavar="NAME",
        help="where the topology comes from, such as aws or infiniband",
    )
    parser.add_argument(
        "--input",
        metavar="FILE",
        help="read saved output, such as ibnetdiscover's, from this file (- for stdin)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set a parameter: provider.KEY=VALUE or engine.KEY=VALUE, with a YAML value",
    )


def add_work(parser: ArgumentParser, *, store: bool = True) -> None:
    parser.add_argument("request", nargs="?", help="a request file, as Topograph takes them")
    add_config(parser, store=store)
    add_source(parser)
    parser.add_argument(
        "--engine", metavar="NAME", help="the form of the output, such as slurm or k8s"
    )
    add_targets(parser)


def add_targets(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", action="append", default=[], metavar="NAME", help="only this target"
    )


def add_json(parser: _ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def config_location(args: Namespace) -> str | None:
    return args.config or os.environ.get("FABRICMAP_CONFIG") or None


def config_of(args: Namespace) -> Config:
    location = config_location(args)
    config = load_config(location) if location else Config.model_construct()
    config.export_environment()
    store = getattr(args, "store", None)
    return config.model_copy(update={"store": store}) if store else config


def request_of(args: Namespace) -> tuple[Request, Text | None]:
    """Return the request file with the flags applied, and the file's text.

    The text is None if a flag changed the request, since its line numbers could then mislead.
    """
    text = read_text(args.request, MAX_REQUEST_BYTES) if args.request else None
    request = parse_request(text) if text else Request.model_construct()
    changes = {}
    for kind, name in (("provider", args.provider), ("engine", args.engine)):
        part = getattr(request, kind)
        params = with_flags(part.params, kind, args)
        if name or params != part.params:
            changes[kind] = part.model_copy(update={"name": name or part.name, "params": params})
    return request.model_copy(update=changes), None if changes else text


def work_of(args: Namespace, config: Config) -> Work:
    for name in args.target:
        if name not in config.targets:
            raise BadInput(unknown("target", name, config.targets))
    if args.target and (args.request or args.provider or args.engine):
        raise BadInput(
            "--target names a configured target, so it cannot be combined with "
            "a request, --provider or --engine"
        )
    if args.request or args.provider or args.engine or not config.targets:
        return resolve(config, *request_of(args))
    work = Work.configured(config, args.target or list(config.targets))
    return _override(work, args) if args.input or args.set else work


def _override(work: Work, args: Namespace) -> Work:
    """Apply --input and --set to configured sources and targets.

    A changed source, or a target with a changed destination, gets a new name and so its own
    records.
    """
    sources, targets = {}, dict[str, Target]()
    writers: dict[str, str] = {}
    for name, target in work.targets.items():
        feeder, source = target.source, work.sources[target.source]
        if (params := with_flags(source.params, "provider", args)) != source.params:
            if source.inputs:
                raise BadInput(f"source {feeder} is a merge, so --input and --set cannot change it")
            check_part("provider", source.provider, params, ["provider"], None)
            source = Source.parse(source.model_dump() | {"params": params})
            feeder = source_name(source)
        params = with_flags(target.params, "engine", args)
        check_part("engine", target.engine, params, ["engine"], None)
        sources[feeder] = source
        changed = Target.parse(target.model_dump() | {"params": params, "source": feeder})
        place = changed.destination
        other = writers.setdefault(place, name) if place else name
        if other != name and changed.clashes_with(targets.get(other, changed)):
            raise BadInput(
                f"--set makes both {other} and {name} write to {place}; choose one with --target"
            )
        rival = writers.get(changed.rival_destination or "")
        if rival and not (changed.observe_only or work.targets[rival].observe_only):
            raise BadInput(
                f"--set makes {name} write to {place} and {rival} to {changed.rival_destination}, "
                "but the scheduler reads only one of the two; choose one with --target"
            )
        targets[name if place == target.destination else target_name(changed)] = changed
    return Work(sources, targets)


def with_flags(params: dict[str, Any], kind: str, args: Namespace) -> dict[str, Any]:
    for setting in args.set:
        key, has_value, value = setting.partition("=")
        part, *keys = key.strip().split(".")
        if part not in ("provider", "engine") or not has_value or not keys or not all(keys):
            raise BadInput(f"--set {key}: write provider.KEY=VALUE or engine.KEY=VALUE")
        if part == kind:
            params = _with_value(params, keys, parse_yaml(Text(f"--set {key}", value)))
    return params | {"input": args.input} if kind == "provider" and args.input else params


def _with_value(params: object, keys: list[str], value: object) -> dict[str, Any]:
    mapping = params if isinstance(params, dict) else {}
    inner = _with_value(mapping.get(keys[0]), keys[1:], value) if keys[1:] else value
    return mapping | {keys[0]: inner}


def add_site(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--site", metavar="NAME", help="run the sources and targets that have `runOn: NAME`"
    )


def site_of(args: Namespace, config: Config) -> str | None:
    specs: list[Source | Target] = [*config.sources.values(), *config.targets.values()]
    sites = {spec.run_on for spec in specs if spec.run_on}
    if args.site and args.site not in sites:
        raise BadInput(unknown("site", args.site, sites))
    return args.site or None
