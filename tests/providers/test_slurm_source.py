"""A Slurm map as a source."""

import pytest

from fabricmap.errors import BadInput
from tests.graph.shapes import domains, tiers
from tests.providers.cabling import discovered, parsed

CLEAN = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b\n"
GROUPS = [["n[1-2]", "n[3-4]"], ["n[1-4]"]]
TWO = """---
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - {switch: a, nodes: "n[1-2]"}
      - {switch: b, nodes: "n[3-4]"}
      - {switch: top, children: "a,b"}
- topology: racks
  block:
    blocks:
      - {block: r1, nodes: "n[1-4]"}
"""


def test_a_file_as_people_keep_it_becomes_labels(kube, fabricmap, write):
    write("leaves.conf", "SWITCHNAME=b nodes=n3,\\\nn4 LinkSpeed=100 # new\n")
    kept = "\ufeff# ours\r\n\r\nswitchname=a NODES=n[1-2]\r\nInclude /etc/slurm/leaves.conf\r\n"
    file = write("topology.conf", kept + "SwitchName=top Switches=a,b\r\n")
    for name in ("n1", "n4"):
        kube.add_node(name)
    assert fabricmap("apply", "--provider=slurm", "--input", file, "--engine=k8s").status == 0
    assert [list(labels.values()) for labels in kube.labels().values()] == [
        ["a", "top"],
        ["b", "top"],
    ]


def test_several_topologies_need_a_choice():
    with pytest.raises(BadInput, match="`topology`: fabric, racks"):
        parsed("slurm", TWO)
    both = parsed("slurm", TWO, topology=["fabric", "racks"])
    assert (tiers(both), set(domains(both).values())) == (GROUPS, {"r1"})


def test_a_file_that_slurm_would_not_load_is_refused():
    with pytest.raises(BadInput, match="Slurm would not load it"):
        parsed("slurm", CLEAN.replace("a,b", "a,c"))


def test_without_a_file_it_reads_what_slurm_has_loaded(start_slurm, fabricmap, write):
    slurm = start_slurm("n[1-4]", CLEAN)
    slurm.topology_file.write_text("SwitchName=edited Nodes=n[1-4]\n")
    params = {"topologyConfigPath": str(slurm.topology_file)}
    assert tiers(discovered("slurm", **params)) == GROUPS
    config = {
        "sources": {"own": {"provider": "slurm", "params": params}},
        "targets": {"t": {"source": "own", "engine": "slurm", "params": params}},
    }
    done = fabricmap("check", "-c", write("config.yaml", config))
    assert done.status == 2 and "`input`" in done.err


@pytest.mark.fault("E25")
def test_saved_output_of_scontrol_gives_what_the_file_does(start_slurm):
    blocks = (
        "BlockName=r1 Nodes=n[1-2]\nBlockName=r2 Nodes=n[3-4]\nBlockName=spare\nBlockSizes=2,4\n"
    )
    for content in (CLEAN, blocks):
        slurm = start_slurm("n[1-4]", content)
        shown = slurm.run("scontrol", "show", "topology")
        assert parsed("slurm", f"$ scontrol show topology\n{shown}") == parsed("slurm", content)
    assert "AggregatedBlock=" in shown


def test_of_parallel_spines_the_one_with_most_nodes_is_the_parent():
    graph = parsed("slurm", f"SwitchName=half Switches=a\n{CLEAN}SwitchName=twin Switches=b,a\n")
    assert {instance.path for instance in graph.instances} == {("a", "top"), ("b", "top")}


@pytest.mark.fault("E27")
def test_a_file_that_is_too_costly_to_read_is_refused_with_the_limit(fabricmap, write):
    write("notes.conf", "# notes\n")
    for lines, words in (
        ((f"SwitchName=s{n + 1} Switches=s{n}" for n in range(15_000)), "limit of 32"),
        (
            (f"SwitchName=t{n} Switches=s0,l{n}\nSwitchName=l{n} Nodes=m{n}" for n in range(2000)),
            "limit of 10,000,000 steps",
        ),
        (["Include notes.conf"] * 9000, "limit of 10 times"),
    ):
        file = write("topology.conf", "\n".join(["SwitchName=s0 Nodes=n1", *lines]))
        refused = fabricmap("render", "--provider=slurm", "--input", file, "--engine=graph")
        assert refused.status == 2 and words in refused.err
