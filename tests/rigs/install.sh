#!/usr/bin/env bash
# Installs the real servers and tools that the tests run. Needs Debian 12, root and micromamba.
set -euo pipefail
rigs=${FABRICMAP_RIGS:-$HOME/.cache/fabricmap-rigs}
die() { echo "install: $*" >&2; exit 1; }

install_debian() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# install_conda NAME PACKAGE...: installs again whenever the list of packages changes.
install_conda() {
    local prefix=$rigs/$1
    shift
    [ "$(cat "$prefix/ready" 2>/dev/null)" != "$*" ] || return 0
    rm -rf "${prefix:?}"
    micromamba create -y -q -p "$prefix" -c conda-forge "$@"
    echo "$*" >"$prefix/ready"
}

# install_slurm NAME SUITE PACKAGE...: unpacks Slurm and its own libc, and leaves the host unchanged.
install_slurm() {
    local suite=$2 home=$rigs/slurm/$1 packages=("${@:3}")
    local mirror apt=$home/apt root=$home/root lib loader f
    lib=$root/usr/lib/$(uname -m)-linux-gnu
    [ "$(cat "$home/ready" 2>/dev/null)" != "${packages[*]}" ] || return 0
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk -v r="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$2 == r && !n++ {print $1}')
    [ -n "$mirror" ] || die "no Debian mirror in the apt configuration"
    rm -rf "$root" "$apt" "${home:?}/bin"
    mkdir -p "$apt"/{lists/partial,cache/archives/partial,empty} "$root" "$home/bin"
    : >"$apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
    local o=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/empty"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache"
        -o Acquire::Languages=none -o DPkg::Lock::Timeout=600)
    apt-get "${o[@]}" update --error-on=any
    apt-get "${o[@]}" install -y --download-only --no-install-recommends "${packages[@]}"
    for f in "$apt"/cache/archives/*.deb; do dpkg-deb -x "$f" "$root"; done
    [ ! -d "$root/lib/${lib##*/}" ] || cp -a "$root/lib/${lib##*/}/." "$lib" # bookworm
    # slurmctld re-executes itself at reconfigure, so a loader wrapper won't do.
    loader=$(echo "$lib"/ld-linux*.so.*)
    for f in "$root"/usr/sbin/slurm{ctld,d,restd,stepd}* \
        "$root"/usr/bin/{scontrol,sbatch,salloc,srun,squeue,sinfo,scancel,sacct,sacctmgr}; do
        [ -f "$f" ] && [ ! -L "$f" ] || continue
        "$loader" --library-path "$lib" "$root/usr/bin/patchelf" --set-interpreter "$loader" "$f"
        "$loader" --library-path "$lib" "$root/usr/bin/patchelf" --force-rpath --set-rpath "$lib/slurm-wlm:$lib" "$f"
        mv "$f" "$home/bin/$(basename "$f" -wlm)" # 24.11 must be named slurmctld
    done
    rm -rf "$apt"
    echo "${packages[*]}" >"$home/ready"
}

# Terraform and OpenTofu find providers here, and contact nothing. The names are only folders.
mirror_providers() {
    local tools=$rigs/terraform registry
    rm -rf "$tools/mirror"
    for registry in "$tools"/mirror/registry.{terraform.io,opentofu.org}; do
        mkdir -p "$registry/oracle"
        cp -rs "$tools"{,-time}/plugins/*/hashicorp "$registry/"
        mv "$registry/hashicorp/oci" "$registry/oracle/"
    done
    printf 'provider_installation {\n  filesystem_mirror { path = "%s" }\n}\n' "$tools/mirror" \
        >"$tools/terraformrc"
}

mkdir -p "$rigs"
install_debian chromium curl ibsim-utils infiniband-diags iproute2 lldpd mariadb-server-core \
    opensm openssh-client openssh-server openssl pdsh prometheus rpm shellcheck systemd time
controller=(slurmctld slurmdbd slurm-client slurmrestd slurm-wlm-{jwt,mysql}-plugin patchelf)
install_slurm forky forky "${controller[@]}"   # 26.05
install_slurm trixie trixie "${controller[@]}" # 24.11
install_slurm slurmd forky slurmctld slurmd slurm-client patchelf
install_conda kube kubernetes-server=1.34 kubernetes-client=1.34 etcd
install_conda minio minio-server=2024.02.06.21.36.22
install_conda python312 python=3.12
install_conda terraform terraform opentofu tflint kubernetes-helm \
    terraform-provider-{aws,google,oci,kubernetes,archive,random,helm,null,local,external}
install_conda terraform-time terraform-provider-time
mirror_providers
