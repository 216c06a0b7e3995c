"""What goes into a function's package. build.py follows a recipe, and leaves it in the package."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
RECIPE_FILE = "recipe.json"
LOCK = "requirements/hashes.txt"
_SOURCE = ("shared/fabricmap", "pyproject.toml", LOCK, "infra/function-builder/build.py")

Runtime = dict[str, Any]  # the variable `runtime`, with `plugins`
Recipe = dict[str, Any]


def source_digest(runtime: Runtime) -> str:
    digest = hashlib.sha256()
    for top in (REPOSITORY / path for path in (*_SOURCE, *runtime["files"].values())):
        for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(file.relative_to(REPOSITORY).as_posix().encode())
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def recipe_of(function: str, runtime: Runtime, extras: Iterable[str], source: str) -> Recipe:
    """Equal fingerprints give equal bytes."""
    recipe: Recipe = runtime | {"extras": sorted({*runtime["extras"], *extras})}
    others = [globs for owner, globs in recipe.pop("only_for").items() if owner != function]
    spared = runtime["only_for"].get(function, ())
    recipe["prune"] = sorted({*runtime["prune"], *set().union(*others).difference(spared)})
    content = json.dumps([recipe, source], sort_keys=True)
    fingerprint = hashlib.sha256(content.encode()).hexdigest()[:32]
    suffix = ".zip" if runtime["format"] == "zip" else ""
    return recipe | {"fingerprint": fingerprint, "file": fingerprint + suffix}


def recipe_in(package: Path) -> Recipe | None:
    """None for a package that was made in another way."""
    try:
        with zipfile.ZipFile(package) as archive:
            recipe: Recipe = json.loads(archive.read(RECIPE_FILE))
    except (zipfile.BadZipFile, KeyError, OSError):
        return None
    return recipe


def misfit(built: Recipe, wanted: Recipe) -> str | None:
    """Why a function that wants one recipe would not start from a package of the other."""
    if built["files"].keys() != wanted["files"].keys():
        return "was built for another cloud, or from another version of this module"
    if built["platform"] != wanted["platform"]:
        return f"was built for {built['platform']}, not {wanted['platform']}"
    lacking = {
        *set(wanted["extras"]).difference(built["extras"]),
        *set(wanted["plugins"]).difference(built["plugins"]),
        *set(built["prune"]).difference(wanted["prune"]),
    }
    return f"lacks {', '.join(sorted(lacking))}" if lacking else None
