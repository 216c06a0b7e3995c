# The tree is complete: nothing is to be stripped, compiled or scanned for dependencies.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: fabricmap
Version: @VERSION@
Release: 1
Summary: Keeps a GPU cluster's scheduler told how its nodes are wired
License: NOASSERTION
AutoReqProv: no
Requires: (@RPM_PYTHONS@)
Requires: glibc >= 2.28, libstdc++, findutils
Suggests: infiniband-diags, openssh-clients, pdsh

%description
Discovers the topology of a fabric or a cloud, and publishes it to Slurm and Kubernetes.

%install
cp -a "%{tree}/." "%{buildroot}"

# After the old version's files have gone.
%posttrans
/usr/libexec/fabricmap/maintain installed

%preun
if [ "$1" = 0 ]; then step=removing; else step=upgrading; fi
/usr/libexec/fabricmap/maintain "$step"

%files
%defattr(-,root,root,-)
%dir /etc/fabricmap
%config(noreplace) /etc/fabricmap/config.yaml
%config(noreplace) /etc/default/fabricmap
%ghost %attr(0640,root,root) /etc/fabricmap/token.env
/usr/bin/fabricmap
/usr/bin/fabricmap-slurm
/usr/bin/fabricmap-strigger
/usr/bin/fabricmap-task-prolog
/usr/lib/fabricmap
/usr/lib/systemd/system/fabricmap.service
/usr/libexec/fabricmap
