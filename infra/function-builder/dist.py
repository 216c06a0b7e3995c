"""Builds everything that a release ships into one folder, with checksums and an SBOM.

`make dist` runs it under the functions' own version of Python, as build.py does.
"""

import hashlib
import json
import shutil
import sys
import tomllib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from build import UV, build, build_wheel, run
from recipes import REPOSITORY, Recipe, Runtime, recipe_of, source_digest
from sbom import write_sbom

CLOUDS = ("aws", "gcp", "oci")
PARTS = ("wheel", "chart", "deb", "rpm", *CLOUDS)
_TOOLS = {"chart": "helm", "deb": "dpkg-deb", "rpm": "rpmbuild"}
_PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
# Terraform fills these in from variables.tf.
_DEFAULTS: Runtime = {
    "python": "3.12",
    "groups": [],
    "libraries": "",
    "contents": {},
    "keep": [],
    "only_for": {},
    "plugins": [],
}
# Whether a worker needs these depends on its parameters, which are not known yet.
_WORKER_EXTRAS = ("k8s", "ssh")


def runtime_of(cloud: str, architecture: str) -> Runtime:
    given = json.loads((REPOSITORY / "infra" / cloud / "runtime.json").read_text())
    runtime: Runtime = _DEFAULTS | given | {"format": "zip"}
    if cloud != "gcp":  # Cloud Run has no Arm
        runtime["platform"] = runtime["platform"].replace("x86_64", architecture)
    return runtime


def packages_of(cloud: str, runtime: Runtime) -> Iterator[tuple[str, str, Recipe]]:
    """Each function, the name of its package, and the recipe. Most functions share one."""
    source = source_digest(runtime)
    for function in ("api", "trigger"):
        yield function, "api", recipe_of(function, runtime, (), source)
    yield "publish-notify", "api", recipe_of("publish-notify", runtime, (), source)
    for step, group in (("discover", "fabricmap.providers"), ("publish", "fabricmap.engines")):
        for kind in _PROJECT["entry-points"][group]:
            if kind in CLOUDS and kind != cloud:
                continue  # another cloud's SDK is large, and seldom wanted
            function = f"{step}-{kind}"
            sdk = {kind} & _PROJECT["optional-dependencies"].keys() - {cloud, *_WORKER_EXTRAS}
            package = function if sdk or function in runtime["only_for"] else "worker"
            yield function, package, recipe_of(function, runtime, {*_WORKER_EXTRAS, *sdk}, source)


def _build_functions(cloud: str, wheel: Path, args: Namespace) -> None:
    runtime = runtime_of(cloud, args.architecture)
    version, architecture = wheel.name.split("-")[1], runtime["platform"].partition("-")[0]
    files: dict[str, str] = {}
    for function, package, recipe in packages_of(cloud, runtime):
        file = f"fabricmap-{version}-{cloud}-{architecture}-{package}.zip"
        if file not in files.values():
            build(recipe, wheel, args.output / file)
            print(args.output / file, flush=True)
        files[function] = file
    index = args.output / f"fabricmap-{cloud}-{architecture}.json"
    index.write_text(json.dumps(files, indent=2) + "\n")


def _write_checksums(folder: Path) -> None:
    """Write SHA256SUMS, also for what earlier runs left, such as another processor's packages."""
    lines = [
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
        for file in sorted(folder.glob("fabricmap*"))
        if file.is_file()
    ]
    (folder / "SHA256SUMS").write_text("".join(lines))


def _arguments() -> Namespace:
    parser = ArgumentParser(description="Builds fabricmap's artifacts, and their checksums.")
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="build only these")
    add("--output", type=Path, default=Path("dist"), help="folder (default: %(default)s)")
    add("--architecture", choices=("x86_64", "aarch64"), default="x86_64")
    add("--extras", default="", help="SDKs for the deb and the rpm, such as aws,ssh")
    args = parser.parse_args()
    for part, tool in _TOOLS.items():
        if part in args.only and not shutil.which(tool):
            parser.error(f"the {part} needs {tool}; install it, or choose other parts with --only")
    if not shutil.which(UV):
        parser.error("uv is not installed")
    python = _DEFAULTS["python"]
    if set(CLOUDS) & set(args.only) and not sys.version.startswith(f"{python}."):
        parser.error(f"the functions' packages need Python {python}; run `make dist`")
    args.output = args.output.resolve()
    return args


def main() -> None:
    args = _arguments()
    args.output.mkdir(parents=True, exist_ok=True)
    if formats := [part for part in ("deb", "rpm") if part in args.only]:
        run(
            *(sys.executable, "infra/packages/build.py", "--format", *formats),
            *("--output", args.output, "--architecture", args.architecture),
            f"--extras={args.extras}",
        )
    if "chart" in args.only:
        run("helm", "package", "infra/chart", "--destination", args.output)
    with TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        if "wheel" in args.only:
            print(shutil.copy(wheel, args.output), flush=True)
        for cloud in CLOUDS:
            if cloud in args.only:
                _build_functions(cloud, wheel, args)
    write_sbom(args.output, wheel.name.split("-")[1])
    _write_checksums(args.output)


if __name__ == "__main__":
    main()
