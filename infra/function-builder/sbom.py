"""Writes a CycloneDX bill of materials: each artifact, and the libraries that it really holds."""

import hashlib
import json
import re
import subprocess
import zipfile
from pathlib import Path
from typing import Any

_SUFFIXES = (".zip", ".whl", ".tgz", ".deb", ".rpm")
_LISTERS = {".deb": ("dpkg-deb", "--contents"), ".rpm": ("rpm", "--query", "--list", "--package")}
_DIST_INFO = re.compile(r"([\w.]+)-([\w.+!]+)\.dist-info/METADATA")


def write_sbom(folder: Path, version: str) -> None:
    """Describe every artifact in the folder. There is no date, so equal builds give equal bytes."""
    artifacts = {
        file: _libraries_in(file)
        for file in sorted(folder.glob("fabricmap*"))
        if file.suffix in _SUFFIXES
    }
    libraries = sorted(set().union(*artifacts.values()))
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": {"type": "application", "name": "fabricmap", "version": version}},
        "components": [*map(_file, artifacts), *(_library(*library) for library in libraries)],
        "dependencies": [
            {"ref": file.name, "dependsOn": [_purl(*library) for library in sorted(held)]}
            for file, held in artifacts.items()
        ],
    }
    (folder / f"fabricmap-{version}.cdx.json").write_text(json.dumps(document, indent=1) + "\n")


def _libraries_in(artifact: Path) -> set[tuple[str, str]]:
    """Return the name and version of each Python distribution in an artifact, but our own."""
    if artifact.suffix in _LISTERS:
        listing = subprocess.check_output([*_LISTERS[artifact.suffix], artifact], text=True)
    elif artifact.suffix == ".zip":
        with zipfile.ZipFile(artifact) as archive:
            listing = "\n".join(archive.namelist())
    else:
        return set()
    found = _DIST_INFO.findall(listing)
    return {(re.sub("[_.]", "-", name.lower()), at) for name, at in found if name != "fabricmap"}


def _file(artifact: Path) -> dict[str, Any]:
    digest = {"alg": "SHA-256", "content": hashlib.sha256(artifact.read_bytes()).hexdigest()}
    return {"type": "file", "bom-ref": artifact.name, "name": artifact.name, "hashes": [digest]}


def _library(name: str, version: str) -> dict[str, Any]:
    purl = _purl(name, version)
    return {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}


def _purl(name: str, version: str) -> str:
    return f"pkg:pypi/{name}@{version}"
