#!/usr/bin/env bash
# The main job on a saved capture, with no scheduler: discover, publish, notice a change, undo it.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/{fabric.ibnet,fabric-later.ibnet,cliques.txt,fabricmap.yaml} "$work"
cd "$work"
export FABRICMAP_CONFIG=fabricmap.yaml

run() {
    printf '\n$ fabricmap %s\n' "$*"
    fabricmap "$@"
}

run render --target tree
run render --target blocks
run apply --target instances
printf '\n# A host is cabled into the other unit.\n'
cp fabric-later.ibnet fabric.ibnet
run apply --target instances
run diff
run explain 'gpu[01-04]' --target instances
run rollback --target instances
run status --target instances
