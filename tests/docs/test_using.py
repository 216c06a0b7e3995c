"""The examples of the pages on Kubernetes and on using the topology."""

import re
import shlex

import pytest
import yaml

from fabricmap.config import load_config
from tests.engines.kubernetes.support import Target, graph_of
from tests.rigs import PROJECT
from tests.rigs.crds import install_crds

USING = (PROJECT / "docs/using.md").read_text()
GRAPH = graph_of(a="leaf spine / domain")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


EXAMPLES = [item for block in blocks(USING, "yaml") for item in yaml.safe_load_all(block)]


def test_examples_with_a_schema_pass_a_server_side_dry_run(kube):
    install_crds(kube)
    paths = {
        "Job": "/apis/batch/v1/namespaces/default/jobs",
        "ResourceFlavor": "/apis/kueue.x-k8s.io/v1beta2/resourceflavors",
    }
    # A pod's `schedulingGroup` needs a later Kubernetes than the rig has.
    known = [
        item
        for item in EXAMPLES
        if item.get("kind") in paths and "/v1alpha1" not in item["apiVersion"]
        if "schedulingGroup" not in str(item)
    ]
    assert len(known) == 6
    for item in known:
        kube.call("POST", f"{paths[item['kind']]}?dryRun=All&fieldValidation=Strict", item)


def test_every_recipe_says_how_far_it_was_checked():
    sections = re.split(r"^##+ .*\n\n", USING, flags=re.MULTILINE)[2:]
    assert [
        text[:30] for text in sections if not re.match(r"\*\*(Run|Accepted|Read)\b", text)
    ] == []


@pytest.mark.fault("E41")
def test_the_podgroup_recipe_has_pods_that_join_it():
    [group] = [item for item in EXAMPLES if item.get("kind") == "PodGroup"]
    [job] = [item for item in EXAMPLES if "schedulingGroup" in str(item)]
    joined = job["spec"]["template"]["spec"]["schedulingGroup"]
    assert joined == {"podGroupName": group["metadata"]["name"]}
    assert group["spec"]["schedulingPolicy"]["gang"]["minCount"] == job["spec"]["parallelism"]


@pytest.mark.fault("E40")
def test_examples_name_only_what_the_first_configuration_publishes():
    labels, kueue, kai, grove = (
        Target(target["engine"], **target["params"]).render(GRAPH)
        for target in EXAMPLES[0]["targets"].values()
    )
    kueue, kai, grove = kueue.manifest, kai.manifest, grove.manifest
    named = set(re.findall(r"(?:fabricmap|\w+\.topograph\.run)/[\w-]+", USING))
    assert named == {level["nodeLabel"] for level in kueue["spec"]["levels"][:-1]}
    assert named == {key for key in labels.labels["i-a"] if key.startswith("fabricmap/")}
    names = re.findall(r"(?:topologyName|kai.scheduler/topology): (\S+)", USING)
    assert names == [item["metadata"]["name"] for item in (kueue, kai, grove)]
    [domain] = re.findall(r"pack: \{required: (\w+)", USING)
    assert domain in [level["domain"] for level in grove["spec"]["levels"]]


@pytest.mark.fault("D46")
def test_the_kai_and_grove_recipes_are_gangs_that_reach_kai():
    [job] = [item for item in EXAMPLES if "kai.scheduler/topology" in str(item.get("metadata"))]
    members = job["metadata"]["annotations"]["kai.scheduler/batch-min-member"]
    assert members == str(job["spec"]["parallelism"])
    [grove] = [item for item in EXAMPLES if item.get("kind") == "PodCliqueSet"]
    template = job["spec"]["template"]
    pods = [(template["metadata"]["labels"], template["spec"])]
    pods += [(c["labels"], c["spec"]["podSpec"]) for c in grove["spec"]["template"]["cliques"]]
    for labels, spec in pods:
        assert spec["schedulerName"] == "kai-scheduler" and labels["kai.scheduler/queue"]


@pytest.mark.parametrize("page", ["kubernetes", "schedulers"])
def test_the_configurations_load(page, write):
    examples = blocks((PROJECT / f"docs/engines/{page}.md").read_text(), "yaml")
    configurations = [each for each in examples if each.startswith("sources:")]
    assert configurations
    for example in configurations:
        assert load_config(write("config.yaml", example)).targets


def test_slurm_accepts_the_options(start_slurm, write):
    racks = [f"BlockName=b{rack} Nodes=n[{rack * 18 + 1}-{rack * 18 + 18}]" for rack in range(4)]
    topologies = [None, "\n".join([*racks, "BlockSizes=18\n"])]
    script = write("train.sh", "#!/bin/sh\n")
    for command, topology in zip(blocks(USING, "sh"), topologies, strict=True):
        program, *options, _ = shlex.split(command)
        slurm = start_slurm("n[1-72]", topology)
        assert "to start at" in slurm.run(program, "--test-only", *options, script)
