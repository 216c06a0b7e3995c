#!/usr/bin/env bash
# Writes all.txt: exact versions of every extra and group, with no download address.
# Everything else (the demo, function packages, the deb) installs with it as a constraint.
set -euo pipefail
cd "$(dirname "$0")/.."
uv pip compile pyproject.toml --all-extras --group dev --group fuzz --universal --python-version 3.11 \
    --no-header --no-annotate --quiet --output-file requirements/all.txt "$@"
