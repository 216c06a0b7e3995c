"""What a deployment's first refresh passes and fails, with real schedulers behind it."""

import pytest

from fabricmap.operations.first_refresh import FirstRefresh
from tests.samples import model, one_target

pytest_plugins = ["tests.standins.aws.fixtures"]
pytestmark = pytest.mark.fault("E42")


@pytest.fixture
def problems_of(stepper):
    def deploy(config):
        steps = stepper(config, deployed=True)
        steps.now += 3600 * len(deployments)
        deployments.append(steps)
        refresh = FirstRefresh(steps.dispatcher, steps.now, steps.dispatcher.queue_examination)
        steps.dispatcher.on_deployment()
        assert "no step has ended" in next(refresh.problems())
        steps.advance()
        assert "`doctor` has not answered" in next(refresh.problems())
        steps.advance()
        return "\n".join(refresh.problems())

    deployments = []
    return deploy


def test_an_empty_fleet_passes_until_the_scheduler_has_a_gpu_node(problems_of, aws, kube):
    def tagged(cluster):
        config = one_target("", "k8s", {})
        config["sources"]["fabric"] = {"provider": "aws", "params": {"tags": {"cluster": cluster}}}
        return config

    kube.add_node("system")
    assert problems_of(tagged("train")) == ""
    (instance,) = aws.ec2.launch(["nn-core", "nn-spine", "nn-a"], tags={"cluster": "train"})
    kube.add_node("gpu1", provider_id=f"aws:///us-east-1a/{instance['InstanceId']}", gpus=8)
    said = problems_of(tagged("trian"))
    assert "target out: join: the source has no place for these running GPU nodes: gpu1" in said
    assert "to mend it: check the source's scope" in said
    assert problems_of(tagged("train")) == ""


def test_a_held_target_fails_and_one_that_only_observes_passes(problems_of, write, start_slurm):
    slurm = start_slurm("n[1-4]")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True}
    config = one_target(write("model.yaml", model(a="n[1-2]", b="n[3-4]")), "slurm", params)
    slurm.topology_file.write_text("SwitchName=x Nodes=n1\nSwitchName=y Nodes=n[2-4]\n")
    assert "target out: published: held: " in problems_of(config)
    config["targets"]["out"]["observeOnly"] = True
    assert problems_of(config) == ""


def test_a_map_that_slurm_does_not_use_fails(problems_of, write, start_slurm):
    slurm = start_slurm("n[1-4]", "- topology: flat\n  flat: true\n", name="topology.yaml")
    params = {"topologyConfigPath": str(slurm.folder / "topology.conf"), "reconfigure": True}
    config = one_target(write("model.yaml", model(a="n[1-2]", b="n[3-4]")), "slurm", params)
    assert "topology.yaml" in problems_of(config)
