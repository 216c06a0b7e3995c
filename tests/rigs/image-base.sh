#!/usr/bin/env bash
# image-base.sh ARCHIVE PYTHON: a root file system that stands in for both Dockerfiles' base images,
# so that they build with no registry. It is Debian 13, with the Python in the folder PYTHON.
set -euo pipefail
archive=$1 python=$2
certificates=/etc/ssl/certs/ca-certificates.crt # this machine's, in case a proxy serves packages
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
    awk -v r="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$2 == r && !n++ {print $1}')

mkdir -p "$(dirname "$archive")"
mmdebstrap --quiet --variant=apt --include=passwd --format=tar \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
    --customize-hook="mkdir -p \"\$1$python\" \"\$1${certificates%/*}\"" \
    --customize-hook="sync-in $python $python" \
    --customize-hook="upload $certificates $certificates" \
    trixie "$archive.part" "$mirror"
mv "$archive.part" "$archive"
