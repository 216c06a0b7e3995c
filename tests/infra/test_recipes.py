import pytest

from tests.rigs import PROJECT


@pytest.mark.fault("E51")
@pytest.mark.parametrize(
    ("cloud", "tool"), [("aws", "PCS"), ("gcp", "Cluster Toolkit"), ("oci", "oci-hpc")]
)
def test_a_slurm_recipe_opens_with_whether_it_is_needed(cloud, tool):
    recipes = [path.read_text() for path in PROJECT.glob(f"infra/{cloud}/examples/*/main.tf")]
    openings = [text.partition("terraform {")[0] for text in recipes if '"slurm"' in text]
    assert len(openings) == 3 and all("need" in opening for opening in openings)
    assert sum(tool in opening for opening in openings) >= 2
