"""Terraform's `external` program: checks a configuration, and says what its functions need."""

import hashlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from refusals import Platform, deployed, refusals

from fabricmap.backends.controller.params import Ssm
from fabricmap.config import Config, load_config
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.inputs.params import Need

REPOSITORY = Path(__file__).resolve().parents[2]
SOURCE = ("shared/fabricmap", "pyproject.toml", "requirements/all.txt", "infra/packaging/build.py")
_PATH = "topologyConfigPath"


def describe(document: str, runtime: dict[str, Any], platform: Platform) -> dict[str, Any]:
    config = load(document, platform)
    source = _digest([*SOURCE, *runtime["files"].values()])
    needs_of = {f"{step}-{kind}": needs for (step, kind), needs in config.functions().items()}
    functions = {}
    for name in ("api", "trigger", *needs_of):
        needs = _by_kind(needs_of.get(name, ()))
        recipe = _recipe(name, runtime, needs[Need.EXTRA], source)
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


def _recipe(name: str, runtime: dict[str, Any], extras: list[str], source: str) -> dict[str, Any]:
    """What build.py takes. Equal fingerprints give equal bytes."""
    recipe: dict[str, Any] = runtime | {"extras": sorted({*runtime["extras"], *extras})}
    others = [globs for owner, globs in recipe.pop("only_for").items() if owner != name]
    spared = runtime["only_for"].get(name, ())
    recipe["prune"] = sorted({*runtime["prune"], *set().union(*others).difference(spared)})
    content = json.dumps([recipe, source], sort_keys=True)
    fingerprint = hashlib.sha256(content.encode()).hexdigest()[:32]
    suffix = ".zip" if runtime["format"] == "zip" else ""
    return recipe | {"fingerprint": fingerprint, "file": fingerprint + suffix}


def _digest(paths: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for top in (REPOSITORY / path for path in paths):
        for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(file.relative_to(REPOSITORY).as_posix().encode())
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def main() -> None:
    query = json.load(sys.stdin)
    try:
        platform = Platform(**json.loads(query["platform"]))
        described = describe(query["config"], json.loads(query["runtime"]), platform)
    except FabricmapError as error:
        sys.exit(str(error))
    json.dump({"json": json.dumps(described)}, sys.stdout)


if __name__ == "__main__":
    main()
