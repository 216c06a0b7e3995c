"""Terraform's `external` program: checks a configuration, and says what its functions need."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recipes import Recipe, misfit, recipe_in, recipe_of, source_digest
from refusals import Platform, deployed, refusals

from fabricmap import registry
from fabricmap.backends.controller.params import Ssm
from fabricmap.backends.queue import NOTIFY
from fabricmap.config import Config, load_config
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.inputs.params import Need

_PATH = "topologyConfigPath"


def describe(document: str, runtime: dict[str, Any], platform: Platform) -> dict[str, Any]:
    config = load(document, platform)
    source = source_digest(runtime)
    needs_of = {f"{step}-{kind}": needs for (step, kind), needs in config.functions().items()}
    functions = {}
    for name in ("api", "trigger", *needs_of):
        needs = _by_kind(needs_of.get(name, ()))
        recipe = recipe_of(name, runtime, needs[Need.EXTRA], source)
        functions[name] = {"needs": needs, "recipe": recipe}
    return {
        "functions": functions,
        "sources": {
            name: {"needs": _by_kind(each.needs())} for name, each in config.sources.items()
        },
        "targets": {
            name: {"needs": _by_kind(each.needs()), "source": each.source}
            for name, each in config.targets.items()
        },
        "ssm_controllers": [
            {
                "instance": part.instance,
                "tags": part.tags,
                "path": entry.settings.model_dump()[_PATH],
            }
            for _, entry in deployed(config)
            for part in entry.settings.parts(Ssm)
        ],
        "seconds": {
            "deadline": config.deadline,
            "lease": config.lease,
            "schedule": config.schedule,
            "max_age": config.max_age,
            "request_aggregation_delay": config.request_aggregation_delay,
        },
    }


def load(document: str, platform: Platform) -> Config:
    if json.loads(document).get("store"):
        raise BadInput("config: leave out `store`; the module makes its own bucket")
    with TemporaryDirectory() as folder:
        file = Path(folder, "config")
        file.write_text(document, encoding="utf-8")
        try:
            config = load_config(str(file))
        except BadInput as error:
            # Neither the file nor its one line means anything to the module's user.
            message = str(error).replace(f"{file}, line 1", "config")
            raise BadInput(message.replace(str(file), "config")) from None
    for refusal in refusals(config, platform):
        raise BadInput(f"config: {refusal}")
    return config


def _by_kind(needs: Iterable[tuple[Need, str]]) -> dict[str, list[str]]:
    distinct = sorted(set(needs))
    return {kind: [value for each, value in distinct if each is kind] for kind in Need}


def check_packages(packages: dict[str, str], recipes: dict[str, Recipe]) -> None:
    """`packages` may list functions that are not deployed, as the index of `make dist` does."""
    known = {"api", "trigger", f"publish-{NOTIFY}"}
    known.update(f"discover-{name}" for name in registry.installed("provider"))
    known.update(f"publish-{name}" for name in registry.installed("engine"))
    for name, path in packages.items():
        if name not in known:
            raise BadInput(f"packages: {name} is no function; these are: {', '.join(recipes)}")
        built = recipe_in(Path(path)) if name in recipes else None
        if built and (problem := misfit(built, recipes[name])):
            raise BadInput(
                f"packages: {name} cannot run from {path}, which {problem}; "
                "give another package, or leave this one out so that the apply builds it"
            )


def main() -> None:
    query = json.load(sys.stdin)
    try:
        platform = Platform(**json.loads(query["platform"]))
        described = describe(query["config"], json.loads(query["runtime"]), platform)
        recipes = {name: each["recipe"] for name, each in described["functions"].items()}
        check_packages(json.loads(query["packages"]), recipes)
    except FabricmapError as error:
        sys.exit(str(error))
    json.dump({"json": json.dumps(described)}, sys.stdout)


if __name__ == "__main__":
    main()
