#!/usr/bin/env bash
# Adopts a hand-kept topology.conf, finds its mistake, notices a change, and undoes it.
# The fabric is a saved capture, and slurm/scontrol stands in for Slurm.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")"/. "$work"
cd "$work"
export FABRICMAP_CONFIG=fabricmap.yaml SLURM_CONF=$work/slurm/slurm.conf PATH=$work/slurm:$PATH
scontrol reconfigure

run() {
    printf '\n$ fabricmap %s\n' "$*"
    fabricmap "$@"
}

run plan --diff
run apply
printf '\n# A host is cabled into the other unit.\n'
cp fabric-later.ibnet fabric.ibnet
run apply
run diff
run explain 'gpu[01-04]'
run cables
run rollback
run status
run render --engine slurm --set engine.plugin=topology/block
