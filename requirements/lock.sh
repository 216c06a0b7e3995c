#!/usr/bin/env bash
# Rewrites every lock file. None of them names a download address.
#   all.txt          the exact version of every extra and group; pip takes it as a constraint
#   hashes.txt       the same versions with their hashes; every build installs with this one
#   installer.txt    uv alone, which pip installs first
#   gcp-runtime.txt  what Cloud Build installs beside a function's zip
#   checkov.txt      checkov, which runs in an environment of its own
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
    uv pip compile --universal --python-version 3.11 --no-header --no-annotate --quiet \
        --output-file "requirements/$1.txt" "${@:2}"
}

lock all pyproject.toml --all-extras --group build --group dev --group fuzz --group mutants "$@"
lock hashes requirements/all.txt --no-deps --generate-hashes
for group in installer gcp-runtime; do
    lock "$group" --group "$group" --constraints requirements/all.txt --generate-hashes
done
lock checkov --group checkov --generate-hashes "$@"
