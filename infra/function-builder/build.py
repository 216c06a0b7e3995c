"""Builds the packages that describe.py's recipes name, unless they are there already.

It runs under the functions' own version of Python, which the bytecode must match.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from recipes import LOCK, RECIPE_FILE, REPOSITORY, Recipe

UV = os.environ.get("UV", "uv")  # `uv run` sets it to its own path

# These record the building machine's paths or tools, or are never run by a function.
_LEFT_OUT = (
    ".lock",
    "bin",
    "*.dist-info/RECORD",
    "*.dist-info/direct_url.json",
    "*.dist-info/uv_*.json",
    "fabricmap-*.dist-info/WHEEL",
)
_BYTECODE: dict[tuple[Path, bytes], bytes] = {}  # the functions share most of their libraries


def build_wheel(folder: Path) -> Path:
    run(
        *(UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", folder),
        *("--require-hashes", "--build-constraints", LOCK),
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


def build(recipe: Recipe, wheel: Path, destination: Path) -> None:
    with TemporaryDirectory(dir=destination.parent) as scratch:
        package = Path(scratch, "package")
        libraries = package / recipe["libraries"]
        _install(recipe, wheel, libraries)
        _prune(libraries, [*_LEFT_OUT, *recipe["prune"]], recipe["keep"])
        _add_files(recipe, package)
        _compile(package)
        built = _zip(package) if recipe["format"] == "zip" else package
        built.replace(destination)


def run(*argv: str | Path, **environment: str) -> None:
    done = subprocess.run(argv, env=os.environ | environment, cwd=REPOSITORY)
    if done.returncode:
        sys.exit(f"the package build failed in: {' '.join(map(str, argv[:3]))}")


def _install(recipe: Recipe, wheel: Path, libraries: Path) -> None:
    """Install only locked downloads. The lock cannot have a plugin's, so those go unchecked."""
    digest = sha256(wheel.read_bytes()).hexdigest()
    run(
        *(UV, "pip", "install", "--quiet", "--link-mode=copy", "--only-binary=:all:"),
        *("--python", sys.executable, "--python-platform", recipe["platform"]),
        *("--constraints", LOCK, "--target", libraries),
        *(f"--group={group}" for group in recipe["groups"]),
        f"fabricmap[{','.join(recipe['extras'])}] @ {wheel.as_uri()}#sha256={digest}",
        *(recipe["plugins"] or ["--require-hashes"]),
        UV_COMPILE_BYTECODE="0",
    )
    # The README follows the headers, and is not part of the fingerprint.
    (metadata,) = libraries.glob("fabricmap-*.dist-info/METADATA")
    metadata.write_bytes(metadata.read_bytes().partition(b"\n\n")[0] + b"\n")


def _prune(libraries: Path, prune: list[str], keep: list[str]) -> None:
    kept = {path for pattern in keep for path in libraries.glob(pattern)}
    above_kept = {parent for path in kept for parent in path.parents}

    def remove(path: Path) -> None:
        if path in kept or kept.intersection(path.parents):
            return
        if path in above_kept:
            for child in list(path.iterdir()):
                remove(child)
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    for path in [path for pattern in prune for path in libraries.glob(pattern)]:
        remove(path)


def _add_files(recipe: Recipe, package: Path) -> None:
    for name in (*recipe["files"], *recipe["contents"]):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
    for name, source in recipe["files"].items():
        if (REPOSITORY / source).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / source, package / name, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(REPOSITORY / source, package / name)
    for name, text in recipe["contents"].items():
        (package / name).write_bytes(text.encode())
    (package / RECIPE_FILE).write_bytes(json.dumps(recipe, sort_keys=True).encode())


def _compile(package: Path) -> None:
    """A function's disk is read-only, and its files' times say nothing: so, unchecked hashes."""
    sources = {
        path: (path.relative_to(package), sha256(path.read_bytes()).digest())
        for path in sorted(package.rglob("*.py"))
    }
    listing = package.with_suffix(".txt")
    listing.write_text("".join(f"{p}\n" for p, key in sources.items() if key not in _BYTECODE))
    run(
        *(sys.executable, "-m", "compileall", "-q", "-f", "-s", package),
        *("--invalidation-mode", "unchecked-hash", "-i", listing),
        PYTHONHASHSEED="0",
        PYTHONOPTIMIZE="",
        PYTHONPYCACHEPREFIX="",
        PYTHONWARNINGS="ignore",
    )
    for path, key in sources.items():
        compiled = path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc"
        if key in _BYTECODE:
            compiled.parent.mkdir(exist_ok=True)
            compiled.write_bytes(_BYTECODE[key])
        else:
            _BYTECODE[key] = compiled.read_bytes()


def _zip(package: Path) -> Path:
    """Sorted, with one date and two modes."""
    archive = package.with_suffix(".zip")
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*")}
    with zipfile.ZipFile(archive, "w") as output:
        for name, path in sorted(files.items()):
            if path.is_file():
                entry = zipfile.ZipInfo(name)
                entry.create_system = 3  # Unix, so that the mode counts
                entry.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
                output.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return archive


def main() -> None:
    folder = Path(os.environ["FABRICMAP_PACKAGES"]).resolve()
    recipes = {folder / each["file"]: each for each in json.loads(os.environ["FABRICMAP_RECIPES"])}
    missing = [path for path in recipes if not path.exists()]
    if not missing:
        return
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        for path in missing:
            build(recipes[path], wheel, path)
            print(f"built {path.name} with the extras {', '.join(recipes[path]['extras'])}")


if __name__ == "__main__":
    main()
