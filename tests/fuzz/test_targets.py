import pytest

from fabricmap.backends.context import Context
from fabricmap.engines.slurm import SlurmEngine
from fabricmap.errors import BadInput
from tests.fuzz.targets import GRAPH, SEEDS, model


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_the_seeds_are_accepted_so_fuzzing_starts_deep(target):
    for seed in SEEDS[target][: 1 if target.__name__ == "model" else None]:
        assert target(seed) is None


@pytest.mark.parametrize("text", ["a: &a 1\nb: &a 2\n", "a: 1\n---\n"])
def test_a_fault_is_reported_in_yaml_that_only_we_accept(text):
    with pytest.raises(BadInput, match="unknown key 'a'"):
        model(text)


def test_a_controller_with_no_nodes_gets_no_tree():
    settings = {"topologyConfigPath": "/t/topology.conf", "commonRoot": True}
    engine = SlurmEngine(SlurmEngine.Params.parse(settings), Context())
    with pytest.raises(BadInput, match="no node has a place"):
        engine.render(GRAPH, SlurmEngine.State(nodes=()))
