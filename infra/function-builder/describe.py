"""Terraform's `external` program: checks a configuration, and says what its functions need."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recipes import Recipe, misfit, recipe_in, recipe_of, source_digest

from fabricmap import registry
from fabricmap.backends.queue import NOTIFY
from fabricmap.config import Config
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.inputs.params import Need
from fabricmap.operations.refusals import Platform, check_deployable, deployed

_KUBERNETES_PROVIDER = re.compile(
    r'^\s*(mock_)?provider\s+"?kubernetes\b|"provider"\s*:.*"kubernetes"', re.M | re.S
)
_KUBERNETES_VARIABLES = ("KUBE_HOST", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS")


def describe(config: Config, runtime: dict[str, Any]) -> dict[str, Any]:
    source = source_digest(runtime)
    needs_of = {f"{step}-{kind}": needs for (step, kind), needs in config.functions().items()}
    functions = {}
    for name in ("api", "trigger", *needs_of):
        needs = _by_kind(needs_of.get(name, ()))
        recipe = recipe_of(name, runtime, needs[Need.EXTRA], source)
        functions[name] = {"needs": needs, "recipe": recipe}
    return {
        "functions": functions,
        "sources": {name: _by_kind(source.needs()) for name, source in config.sources.items()},
        "targets": {name: _by_kind(target.needs()) for name, target in config.targets.items()},
    }


def load(document: str, platform: Platform, *, manage_rbac: bool) -> Config:
    config = check_deployable(document, platform)
    needs_rbac = any(need is Need.RBAC for _, spec in deployed(config) for need, _ in spec.needs())
    if needs_rbac and manage_rbac and not _has_kubernetes_provider():
        raise BadInput(
            "config: the functions need a role in the cluster, but Terraform has no way to reach "
            'it; add a `provider "kubernetes"` block for that cluster, or set manage_rbac = false '
            "and apply the rbac output yourself"
        )
    return config


def _has_kubernetes_provider() -> bool:
    """Without one, Terraform plans the roles and then sends them to localhost.

    A module cannot ask how its provider is configured, so this reads the files of the root
    module, where Terraform runs this program, and of the modules that it calls.
    """
    if any(map(os.environ.get, (*_KUBERNETES_VARIABLES, "KUBERNETES_SERVICE_HOST"))):
        return True
    manifest = Path(os.environ.get("TF_DATA_DIR", ".terraform"), "modules/modules.json")
    modules = json.loads(manifest.read_bytes())["Modules"] if manifest.exists() else []
    files = list(Path().glob("*/*.t*test.hcl"))  # a test's mock counts
    for folder in {".", *(module["Dir"] for module in modules)}:
        for pattern in ("*.tf", "*.tf.json", "*.tofu", "*.tofu.json", "*.t*test.hcl"):
            files += Path(folder).glob(pattern)
    texts = (file.read_text("utf-8", "replace") for file in files if file.is_file())
    return any(map(_KUBERNETES_PROVIDER.search, texts))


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
            raise BadInput(f"packages: {name} is not a function; choose from: {', '.join(recipes)}")
        built = recipe_in(Path(path)) if name in recipes else None
        if built and (problem := misfit(built, recipes[name])):
            raise BadInput(
                f"packages: {name} cannot run from {path}, which {problem}; "
                "give another package, or leave this one out so that the apply builds it"
            )


def main() -> None:
    query = json.load(sys.stdin)
    try:
        given = json.loads(query["platform"])
        platform = Platform(given["cloud"], given["account"])
        config = load(query["config"], platform, manage_rbac=given["manage_rbac"])
        described = describe(config, json.loads(query["runtime"]))
        recipes = {name: each["recipe"] for name, each in described["functions"].items()}
        check_packages(json.loads(query["packages"]), recipes)
    except FabricmapError as error:
        sys.exit(str(error))
    json.dump({"json": json.dumps(described)}, sys.stdout)


if __name__ == "__main__":
    main()
