"""The mixed site's capture, cliques and slurm.conf all tell its truth."""

import re
from collections import defaultdict

import pytest

from fabricmap.graph.hostlist import expand
from tests.rigs.site import RACKS, SWAPPED, UNITS, Site, running_site


def true_groups(site, names):
    groups = defaultdict(set)
    for host in site.hosts.values():
        if host.on and host.group in names:
            groups[host.group].add(host.name)
    return groups


def listed(text):
    return sorted(sorted(expand(nodes)) for nodes in re.findall(r"Nodes=(\S+)", text))


@pytest.mark.parametrize(("plugin", "names"), [("tree", UNITS + RACKS), ("block", RACKS)])
def test_its_scan_renders_as_its_truth(fabricmap, write, plugin, names):
    site = Site()
    site.hosts["gpu001"].group = "su03"
    site.hosts["gpu002"].on = False
    site.dead_switches.add("su02-leaf0")
    site.cut.add(("gpu003", 1))
    cliques = write("cliques.txt", site.cliques())
    result = fabricmap(
        *("render", "--provider=infiniband", "--input", write("scan.txt", site.capture())),
        *("--set", f"provider.accelerator={{source: nvidia-smi, input: {cliques}}}"),
        *("--engine=slurm", "--set", f"engine.plugin=topology/{plugin}"),
    )
    assert listed(result.out) == sorted(map(sorted, true_groups(site, names).values())), result


def test_slurm_runs_it_on_a_file_with_two_nodes_swapped(tmp_path):
    site = Site()
    with running_site(tmp_path, site) as slurm:
        states = slurm.run("sinfo", "-hp", "all", "-o%t %D").splitlines()
        assert sorted(states) == ["idle 296", "idle~ 4"]
        slurm.run("sbatch", "--test-only", "--wrap=true", "-N300")
        [su02] = listed(slurm.run("scontrol", "show", "topology", "switch=su02"))
    assert set(su02) ^ true_groups(site, UNITS)["su02"] == set(SWAPPED)
