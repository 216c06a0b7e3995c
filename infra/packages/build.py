"""Builds a deb and an rpm that hold every library, so that they install with no network.

    python infra/packages/build.py [--extras aws,k8s] [--output dist]

Needs uv, and dpkg-deb and rpmbuild for the formats asked for.
"""

import os
import platform
import shutil
import subprocess
import sys
import tomllib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
UV = os.environ.get("UV", "uv")  # `uv run` sets it to its own path

_PYTHONS = ["3.13", "3.12", "3.11"]
_DEB_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_TOOLS = {"deb": "dpkg-deb", "rpm": "rpmbuild"}
# These hold the building machine's paths.
_LEFT_OUT = shutil.ignore_patterns(".lock", "RECORD", "direct_url.json", "uv_*.json")

Words = dict[str, str]  # what each @NAME@ in a template stands for


def _run(*argv: str | Path) -> None:
    done = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"error: {argv[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")


def _install_libraries(args: Namespace, wheel: Path, libraries: Path) -> None:
    """An extension module's name holds its version of Python, so one folder serves them all."""
    for version in args.python:
        with TemporaryDirectory() as installed:
            _run(
                *(UV, "pip", "install", "--link-mode=copy", "--only-binary=:all:"),
                *("--no-compile-bytecode", "--python", sys.executable, "--python-version", version),
                *("--python-platform", f"{args.architecture}-manylinux_2_28"),
                *("--constraints", "requirements/hashes.txt", "--target", installed),
                f"fabricmap[{args.extras}] @ {wheel.as_uri()}",
                *args.plugin,
            )
            shutil.rmtree(Path(installed, "bin"))
            shutil.copytree(installed, libraries, ignore=_LEFT_OUT, dirs_exist_ok=True)


def _fill(template: Path, destination: Path, words: Words) -> None:
    text = template.read_text()
    for name, value in words.items():
        text = text.replace(f"@{name}@", value)
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_text(text)
    destination.chmod(0o755 if text.startswith("#!") else 0o644)


def _fill_all(templates: Path, folder: Path, words: Words) -> None:
    for template in filter(Path.is_file, templates.rglob("*")):
        _fill(template, folder / template.relative_to(templates), words)


def _stage(args: Namespace, scratch: Path, tree: Path) -> Words:
    _run(
        *(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", scratch),
        *("--require-hashes", "--build-constraints", "requirements/hashes.txt"),
    )
    (wheel,) = scratch.glob("*.whl")
    libraries = tree / "usr/lib/fabricmap"
    _install_libraries(args, wheel, libraries)
    paths = [tree, *tree.rglob("*")]
    for path in paths:  # whatever the builder's umask and cache held
        path.chmod(0o755 if path.is_dir() else 0o644)
    pythons = [f"python{version}" for version in args.python]
    words = {
        "VERSION": wheel.name.split("-")[1],
        "PYTHONS": " ".join(f"/usr/bin/{python}" for python in pythons),
        "DEB_PYTHONS": " | ".join(pythons),
        "RPM_PYTHONS": " or ".join(pythons),
        "ARCHITECTURE": args.architecture,
        "DEB_ARCHITECTURE": _DEB_ARCHITECTURES[args.architecture],
        "KILOBYTES": str(sum(path.stat().st_size for path in paths) // 1024),
    }
    _fill_all(HERE / "root", tree, words)
    for script in ("backends/controller/fabricmap-slurm", "engines/slurm/fabricmap-task-prolog"):
        _fill(libraries / "fabricmap" / script, tree / "usr/bin" / Path(script).name, {})
    return words


def _deb(tree: Path, words: Words, output: Path) -> Path:
    package = output / f"fabricmap_{words['VERSION']}_{words['DEB_ARCHITECTURE']}.deb"
    _fill_all(HERE / "deb", tree / "DEBIAN", words)
    _run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", tree, package)
    shutil.rmtree(tree / "DEBIAN")
    return package


def _rpm(tree: Path, words: Words, output: Path) -> Path:
    top = tree.with_name("rpm")
    _fill(HERE / "fabricmap.spec", top / "fabricmap.spec", words)
    macros = {"_topdir": top, "_dbpath": top / "db", "_tmppath": top, "tree": tree}
    _run(
        *("rpmbuild", "-bb", f"--target={words['ARCHITECTURE']}-linux", top / "fabricmap.spec"),
        *(f"--define={name} {value}" for name, value in macros.items()),
        *("--define=_binary_payload w6.gzdio", "--define=_buildhost localhost"),
    )
    (package,) = top.glob("RPMS/*/*.rpm")
    return Path(shutil.copy(package, output))


def _arguments() -> Namespace:
    parser = ArgumentParser(description="Builds fabricmap's deb and rpm.")
    add = parser.add_argument
    add("--output", type=Path, default=Path("dist"), help="folder (default: %(default)s)")
    add("--extras", default="", help="SDKs to include: aws,gcp,oci,nebius,k8s,ssh, or all")
    add("--plugin", action="append", default=[], help="a further package, or a wheel's full path")
    add("--format", nargs="+", choices=_TOOLS, default=list(_TOOLS))
    add("--python", nargs="+", default=_PYTHONS, help="versions it runs on (default: %(default)s)")
    add("--architecture", choices=_DEB_ARCHITECTURES, default=platform.machine())
    args = parser.parse_args()
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    known = project["optional-dependencies"]
    for extra in filter(None, args.extras.split(",")):
        if extra not in known:  # uv would only warn
            parser.error(f"no extra {extra!r}; there are {', '.join(known)}")
    for tool in (UV, *(_TOOLS[name] for name in args.format)):
        if not shutil.which(tool):
            parser.error(f"{tool} is not installed")
    return args


def main() -> None:
    args = _arguments()
    os.umask(0o022)
    args.output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        words = _stage(args, Path(scratch), tree)
        for name in args.format:
            print({"deb": _deb, "rpm": _rpm}[name](tree, words, args.output.resolve()))


if __name__ == "__main__":
    main()
