"""Adopting what a site has kept by hand, and blocks from leaves, on the real slurmctld."""

import json
import random
import re

import pytest

from fabricmap.graph.hostlist import compress
from tests.engines.slurm.support import BLOCK, Target, graph_of, rendered, row, slurm_engine
from tests.rigs.site import SWAPPED, Site, running_site, site_config

NODES = [f"n{number}" for number in range(1, 25)]


def shown(slurm):
    """Slurm lists a switch's children in the file's order, which means nothing."""
    lines = slurm.run("scontrol", "show", "topology").splitlines()
    return sorted(re.sub(r" (Switches|LinkSpeed)=\S+", "", line).strip() for line in lines)


def test_the_first_plan_on_the_mixed_site_names_its_two_mistakes(
    tmp_path, monkeypatch, fabricmap, write
):
    site = Site()
    with running_site(tmp_path / "slurm", site) as slurm:
        for name, value in slurm.env.items():
            monkeypatch.setenv(name, value)
        config = write("config.yaml", site_config(write, site, slurm))
        plan = fabricmap("plan", "-c", config)
        assert re.findall(r"gpu\d+", plan.out) == sorted(SWAPPED)
        assert "su03 < pod2 -> su02 < pod1" in plan.out and "will be reconfigured" in plan.out
        assert "0 to add, 2 to change, 0 to remove (counting only nodes)." in plan.out
        assert "S-2c5" not in plan.out + plan.err
        places, names, uneven = plan.err.splitlines()
        assert "in partition all, the leaves" in uneven and "can crash slurmctld" in uneven
        assert "keep their places in your file" in places and "stay as they are" in names
        by_hand = sum(not host.on_infiniband for host in site.hosts.values())
        assert f"from the source, {by_hand} with one from the adopted file." in plan.out
        assert "+SwitchName=su02" in fabricmap("plan", "--diff", "-c", config).out

        assert fabricmap("apply", "-c", config).status == 0
        adopted = shown(slurm)
        site.hosts["gpu001"].group = "su04"
        write("fabric.txt", site.capture())
        target = json.loads(fabricmap("apply", "--json", "-c", config).out)["targets"]["slurm"]
        assert [each["name"] for each in target["changes"] if each["kind"] == "node"] == ["gpu001"]
        moved = shown(slurm)
        for expected, wiring in ((adopted, Site()), (moved, site)):
            slurm.topology_file.write_text(wiring.hand_kept(swapped=()))
            slurm.run("scontrol", "reconfigure")
            assert shown(slurm) == expected


def agreeing_file(pick, blocks):
    """A source, and a file that has its groups under other names, among nodes that it lacks."""
    nodes = pick.sample(NODES, len(NODES))
    cuts = sorted(pick.sample(range(2, 18), pick.randint(1, 4)))
    groups = [nodes[a:b] for a, b in zip([0, *cuts], [*cuts, 19], strict=True)]
    spines = [pick.randrange(2) for _ in groups]
    racks = (f"{compress(g)} l{n}<s{spines[n]}<core d{n}" for n, g in enumerate(groups))
    names = pick.sample(["su1", "SU2", "l0", "l1", "rack-9", "x", "007"], len(groups))
    key = "BlockName" if blocks else "SwitchName"
    units = [*zip(names, groups, strict=True), ("cpus", nodes[19:])]
    lines = [f"{key}={name} Nodes={','.join(members)}" for name, members in units]
    if not blocks:
        for spine in set(spines):
            below = ",".join(name for name, s in zip(names, spines, strict=True) if s == spine)
            twins = range(pick.randint(1, 2))  # parallel spines
            lines += [f"SwitchName=up{spine}{twin} Switches={below}" for twin in twins]
        uppers = [line.split()[0].partition("=")[2] for line in lines[len(units) :]]
        lines.append(f"SwitchName=root Switches={','.join(uppers)},cpus")
    pick.shuffle(lines)
    lines += [f"BlockSizes={max(map(len, [*groups, nodes[19:]]))}"] * blocks
    text = "# ours\n" + "\n".join(lines) + "\n"
    return graph_of(*racks), pick.choice((text, text.replace("Nodes=", "nodes=")))


@pytest.mark.parametrize("blocks", [False, True], ids=["tree", "blocks"])
def test_adopting_a_file_that_agrees_changes_nothing_that_slurm_shows(start_slurm, blocks):
    slurm = start_slurm(compress(NODES), agreeing_file(random.Random(0), blocks)[1])
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    for seed in range(12):
        graph, text = agreeing_file(random.Random(seed), blocks)
        slurm.topology_file.write_text(text)
        slurm.run("scontrol", "reconfigure")
        before, target = (
            shown(slurm),
            Target(slurm_engine(**params, **{"plugin": BLOCK} if blocks else {})),
        )
        for _ in range(2):
            assert target.publish(graph).hold == "", text
        slurm.run("scontrol", "reconfigure")
        assert shown(slurm) == before, text


def test_blocks_from_leaves():
    graph = graph_of("n[1-2] a<s", "n[3-4] b<s")
    assert row(rendered(graph, plugin=BLOCK, blocksFrom="leaf").text) == (
        "block001=n[1-2] block002=n[3-4] 2,4"
    )


def test_an_aggregate_across_two_spines_is_a_finding_until_it_is_aligned(start_slurm):
    spines = "sssttt"
    graph = graph_of(*(f"n[{2 * n}-{2 * n + 1}] l{n}<{s}<core d{n}" for n, s in enumerate(spines)))
    params = {"plugin": BLOCK, "blockSizes": [2, 4, 8]}
    (finding,) = rendered(graph, **params).findings
    assert "block[001-004] into one larger block, which spans s and t" in finding.message
    aligned = rendered(graph, **params, alignBlocks=True)
    assert "unaligned" not in {each.kind for each in aligned.findings}
    slurm = start_slurm("n[0-11]", aligned.text)
    aggregates = re.findall(r"Nodes=(\S+) BlockSize=8", slurm.run("scontrol", "show", "topology"))
    assert aggregates == ["n[0-5]", "n[6-11]"]
