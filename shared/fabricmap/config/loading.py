"""Loads a configuration, and checks that its sources and targets are consistent."""

import logging
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from fabricmap.backends.store import open_store
from fabricmap.config.model import Config
from fabricmap.config.specs import Source, Target, check_part
from fabricmap.errors import BadInput, unknown
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import fault_at
from fabricmap.inputs.text import Text, decode_text, read_text
from fabricmap.limits import MAX_REQUEST_BYTES

log = logging.getLogger(__name__)


def load_config(location: str) -> Config:
    """Load the configuration from a file, or from Terraform's `STORE/config/NAME.json`."""
    if "://" not in location:
        return parse_config(read_text(location, MAX_REQUEST_BYTES))
    store_url, _, name = location.rpartition("/config/")
    stored = open_store(store_url).get(f"config/{name}") if store_url else None
    if stored is None:
        raise BadInput(f"{location}: no such configuration; expected STORE/config/NAME.json")
    # Skip the checks of `parse_config`. They ran at upload, and a function can load only the
    # provider or engine that it runs.
    text = decode_text(location, stored.data)
    return Config.parse(parse_yaml(text), text=text).model_copy(update={"store": store_url})


def parse_config(text: Text) -> Config:
    config = Config.parse(parse_yaml(text), text=text)
    for name, source in config.sources.items():
        check_part("provider", source.provider, source.params, ["sources", name], text)
    _check_merges(config, text)
    writers: dict[str, Target] = {}
    for name, target in config.targets.items():
        place = ["targets", name]
        check_part("engine", target.engine, target.params, place, text)
        if target.source not in config.sources:
            problem = unknown("source", target.source, config.sources)
            raise fault_at([*place, "source"], problem, text)
        if target.destination and not target.observe_only:
            for problem in _clashes(config, target, writers):
                raise fault_at(place, problem, text)
            writers[name] = target
    _check_targets_together(config, text)
    _check_defaults(config, text)
    _check_on_demand(config, text)
    if config.http.ssl and not (config.ssl.cert and config.ssl.key):
        raise fault_at(["http", "ssl"], "needs ssl.cert and ssl.key", text)
    if config.page_size is not None and config.page_size <= 0:
        log.warning("%s: pageSize is not positive, so each API's default is used", text.origin)
        return config.model_copy(update={"page_size": None})
    return config


def _check_targets_together(config: Config, text: Text) -> None:
    for name, target in config.targets.items():
        others = [other.settings for other in config.targets.values() if other is not target]
        try:
            target.settings.check_beside(others)
        except ValueError as error:
            raise fault_at(["targets", name, "params"], str(error), text) from None


def _check_merges(config: Config, text: Text) -> None:
    for name, source in config.sources.items():
        for index, each in enumerate(source.inputs):
            if each not in config.sources:
                problem = unknown("source", each, config.sources)
                raise fault_at(["sources", name, "params", "sources", index], problem, text)
        if source.inputs and source.grace is not None:
            problem = "a merge has no grace period of its own; set it on the sources that it merges"
            raise fault_at(["sources", name, "grace"], problem, text)
    try:
        TopologicalSorter({name: each.inputs for name, each in config.sources.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        problem = f"sources merge each other in a cycle: {' -> '.join(reversed(cycle))}"
        raise fault_at(["sources", cycle[0]], problem, text) from None


def _clashes(config: Config, target: Target, writers: dict[str, Target]) -> Iterator[str]:
    writes = target.destination
    for name, other in writers.items():
        if target.clashes_with(other):
            yield f"writes to {writes}, as target {name} does{target.settings.how_to_share}"
        if other.destination == target.rival_destination:
            yield (
                f"writes to {writes}, and target {name} to {target.rival_destination}, but the "
                "scheduler reads only one of the two; remove one target, or give it "
                "`observeOnly: true`"
            )
    for name in config.with_inputs([target.source]):
        source, own = config.sources[name], target.settings.destination() or ""
        is_near = source.run_on == target.run_on or " localhost:" not in own
        if is_near and source.settings.reads_back(own):
            yield (
                f"writes to the controller that its own source {name} reads, so a mistake would "
                "confirm itself; give that source an `input` file"
            )


def _check_defaults(config: Config, text: Text) -> None:
    """Check the default provider and engine, and their default parameters if any are given.

    Without default parameters, each request must supply the required ones.
    """
    for kind, spec in (("provider", config.default_source()), ("engine", config.default_target())):
        if spec is None:
            continue
        try:
            part = spec.provider_class if isinstance(spec, Source) else spec.engine_class
        except BadInput as error:
            raise fault_at([kind], str(error), text) from None
        if spec.params:
            part.Params.parse(spec.params, [f"{kind}Params"], text)


def _check_on_demand(config: Config, text: Text) -> None:
    for index, engine in enumerate(config.on_demand):
        try:
            writes = Target.parse({"source": "request", "engine": engine}).destination
        except BadInput as error:
            raise fault_at(["onDemand", index], str(error), text) from None
        if writes:
            problem = f"{engine} always writes to a scheduler, so give it a target instead"
            raise fault_at(["onDemand", index], problem, text)
