#!/bin/sh
# install.sh FOLDER EXTRAS: makes the image's virtual environment, from the locked downloads.
set -eu
cd "$(dirname "$0")/../.."
uv venv --quiet --python python3 "$1"
uv pip install --quiet --python "$1/bin/python" \
    --constraints requirements/hashes.txt --build-constraints requirements/hashes.txt ".[$2]"
"$1/bin/fabricmap" --version
