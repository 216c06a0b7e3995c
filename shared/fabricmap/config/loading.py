"""Reads a configuration, and checks what lies across its parts."""

import logging

from fabricmap.backends.store import open_store
from fabricmap.config.model import Config
from fabricmap.config.specs import Source, check_part
from fabricmap.errors import BadInput, unknown
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.params import fault_at
from fabricmap.inputs.text import Text, decode_text, read_text
from fabricmap.limits import MAX_REQUEST_BYTES

log = logging.getLogger(__name__)


def load_config(location: str) -> Config:
    """A file, or `STORE/config/NAME.json` as Terraform uploads it."""
    if "://" not in location:
        return parse_config(read_text(location, MAX_REQUEST_BYTES))
    store_url, _, name = location.rpartition("/config/")
    stored = open_store(store_url).get(f"config/{name}") if store_url else None
    if stored is None:
        raise BadInput(f"{location}: no such configuration; expected STORE/config/NAME.json")
    # Checked when it was uploaded; a function loads only the provider or engine that it runs.
    text = decode_text(location, stored.data)
    return Config.parse(parse_yaml(text), text=text).model_copy(update={"store": store_url})


def parse_config(text: Text) -> Config:
    config = Config.parse(parse_yaml(text), text=text)
    for name, source in config.sources.items():
        check_part("provider", source.provider, source.params, ["sources", name], text)
    destinations: dict[str, str] = {}
    for name, target in config.targets.items():
        place = ["targets", name]
        check_part("engine", target.engine, target.params, place, text)
        if target.source not in config.sources:
            problem = unknown("source", target.source, config.sources)
            raise fault_at([*place, "source"], problem, text)
        writes = None if target.observe_only else target.destination
        if writes and (other := destinations.setdefault(writes, name)) != name:
            raise fault_at(place, f"writes to {writes}, as target {other} does", text)
        if writes and (rival := destinations.get(target.rival_destination or "")):
            problem = (
                f"writes to {writes}, and target {rival} to {target.rival_destination}, but the "
                "scheduler reads only one of the two; remove one target, or give it "
                "`observeOnly: true`"
            )
            raise fault_at(place, problem, text)
    _check_defaults(config, text)
    if config.http.ssl and not (config.ssl.cert and config.ssl.key):
        raise fault_at(["http", "ssl"], "needs ssl.cert and ssl.key", text)
    if config.page_size is not None and config.page_size <= 0:
        log.warning("%s: pageSize is not positive, so each API's default is used", text.origin)
        return config.model_copy(update={"page_size": None})
    return config


def _check_defaults(config: Config, text: Text) -> None:
    """Where no default parameters are given, requests bring the required ones."""
    for kind, spec in (("provider", config.default_source()), ("engine", config.default_target())):
        if spec is None:
            continue
        try:
            part = spec.provider_class if isinstance(spec, Source) else spec.engine_class
        except BadInput as error:
            raise fault_at([kind], str(error), text) from None
        if spec.params:
            part.Params.parse(spec.params, [f"{kind}Params"], text)
