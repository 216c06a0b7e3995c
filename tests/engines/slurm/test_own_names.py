"""The verbs name switches and blocks as the real slurmctld does."""

import json
import re

import pytest

from fabricmap.engines.slurm import SlurmParams
from fabricmap.engines.slurm.places import places_in_slurm
from fabricmap.engines.slurm.topology import Block, Switch, Topology
from fabricmap.graph import Graph, Instance
from tests.samples import model, one_target

SITES_FILE = """SwitchName=h100-su1 Nodes=n[1-2]
SwitchName=h100-su2 Nodes=n3
SwitchName=by-hand Nodes=n4
SwitchName=top Switches=h100-su[1-2],by-hand
"""


@pytest.mark.fault("E59")
@pytest.mark.parametrize("observe_only", [False, True], ids=["published", "observed"])
def test_every_verb_uses_slurms_names_and_its_hand_placed_nodes(
    start_slurmd, fabricmap, write, observe_only
):
    slurm = start_slurmd("n[1-4]")
    slurm.topology_file.write_text(SITES_FILE)
    slurm.run("scontrol", "reconfigure")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    source = write("model.yaml", model(ndr1="n[1-2]", ndr2="n3"))
    settings = one_target(source, "slurm", params | {"statusFile": True})
    settings["targets"]["out"]["observeOnly"] = observe_only
    config = write("config.yaml", settings)

    def said(*args):
        result = fabricmap(*args, "-c", config)
        assert result.status == 0, result.err
        return result.out

    said("apply")
    loaded = set(re.findall(r"SwitchName=(\S+)", slurm.run("scontrol", "show", "topology")))
    explained = json.loads(said("explain", "n[1-4]", "--json"))
    assert {name for place in explained["places"].values() for name in place["path"]} == loaded
    assert explained["unplaced"] == [] and list(explained["placed_by_scheduler"]) == ["n4"]
    assert json.loads(said("fit", "--json"))["largest"]["leaf"]["name"] == "h100-su1"
    for tree in (said("show"), said("show", "--target=out")):
        assert all(name in tree for name in loaded) and " ndr" not in tree
    if not observe_only:
        status = json.loads(slurm.topology_file.with_name("topology.conf.status.json").read_text())
        assert any(re.fullmatch(r"nodes [1-9]\d*,0 n4", row) for row in status["job_map"])


PLACED = {
    f"n{n}": Instance(f"i{n}", path=(f"leaf{n // 2}", "spine"), domain=f"uuid{n // 2}")
    for n in range(4)
}


def located(params, *topologies):
    by_name = {topology.name: topology for topology in topologies}
    places = places_in_slurm(Graph.of(PLACED.values()), PLACED, by_name, SlurmParams.parse(params))
    return {node: (*place.path, place.domain) for node, place in places.items()}


def test_a_domain_goes_by_its_blocks_and_stays_one_domain():
    blocks = [Block("b1", ["n0"]), Block("b2", ["n1"]), Block("b3", ["n2", "n3", "spare"])]
    places = located({"plugin": "topology/block"}, Topology(blocks=blocks))
    assert places["n0"] == places["n1"] == ("leaf0", "spine", "b[1-2]")
    assert (places["n2"][-1], places["spare"]) == ("b3", ("b3",))
    places = located({"plugin": "topology/block", "blocksFrom": "leaf"}, Topology(blocks=blocks))
    assert (places["n2"], places["spare"]) == (("b3", "spine", "uuid1"), ("b3", "spine", ""))


def test_two_trees_neither_split_a_leaf_nor_join_two():
    tree = {"plugin": "topology/tree", "nodes": ["n[0-3]"]}
    first = Topology("a", default=True, switches=[Switch("s1", nodes=["n0"])])
    switches = [Switch("s2", nodes=["n0", "n1"]), Switch("s1", nodes=["n2", "n3"])]
    second = Topology("b", switches=[*switches, Switch("no-topology", nodes=["lost"])])
    places = located({"topologies": {"a": tree, "b": tree}}, first, second)
    leaves = {node: place[0] for node, place in places.items()}
    assert leaves == {"n0": "s1", "n1": "s1", "n2": "b:s1", "n3": "b:s1"}
