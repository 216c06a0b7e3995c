import pytest

from tests.fuzz.targets import SEEDS


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_the_seeds_are_accepted_so_fuzzing_starts_deep(target):
    for seed in SEEDS[target][: 1 if target.__name__ == "model" else None]:
        assert target(seed) is None
