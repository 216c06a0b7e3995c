import json

import pytest

from fabricmap.graph import Graph, Instance
from fabricmap.graph.tiers import pad_bottom


def padded(depth, **paths):
    graph = Graph.of(Instance(name, path=tuple(path.split())) for name, path in paths.items())
    result = pad_bottom(graph, depth)
    assert result.parents  # still a forest
    return {each.id: " ".join(each.path) for each in result.instances}, result.findings


@pytest.mark.fault("D43")
def test_a_switch_has_one_tier_whatever_else_runs():
    paths = {"deep": "d c b a", "short": "c b a", "top": "b a", "head": ""}
    wanted = paths | {"short": "c-pad0 c b a", "top": "b-pad0 b-pad1 b a"}
    assert padded(4, **paths) == (wanted, ())
    assert padded(4, short="c b a") == ({"short": wanted["short"]}, ())


def test_a_unit_never_takes_the_id_of_a_switch():
    assert padded(2, a="c", b="c-pad0 s")[0] == {"a": "c-pad0x c", "b": "c-pad0 s"}


def test_a_longer_path_stays_and_is_reported():
    paths, (finding,) = padded(2, deep="c b a", short="a")
    assert paths == {"deep": "c b a", "short": "a-pad0 a"}
    assert finding.nodes == ("deep",) and "Set `depth: 3`" in finding.message


def test_depth_counts_the_tiers_that_trimming_leaves(fabricmap):
    options = ["--provider=test", "--set=provider.trimTiers=9", "--set=provider.depth=2"]
    for each in json.loads(fabricmap("render", *options, "--engine=graph").out)["instances"]:
        unit, leaf = each["network_layers"]
        assert unit == f"{leaf}-pad0"
