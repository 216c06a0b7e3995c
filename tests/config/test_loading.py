import json
import os

import pytest

from fabricmap.config import load_config
from tests.samples import one_target

TOPOGRAPHS_KEYS = """
http: {port: 49021, ssl: false}
provider: test
providerParams: {modelFileName: medium.yaml, trimTiers: 1}
engine: slurm
engineParams: {plugin: topology/block}
requestAggregationDelay: 1m30s
pageSize: 100
ssl: {cert: /absent/cert.pem, key: /absent/key.pem, ca_cert: /absent/ca.pem}
credentialsPath:
env:
"""


def test_topographs_file_gives_defaults_key_by_key(fabricmap, write):
    path = write("config.yaml", TOPOGRAPHS_KEYS)
    assert load_config(path).request_aggregation_delay == 90
    assert "BlockSizes=8,16,32,64" in fabricmap("render", "-c", path).out
    request = write("request.json", {"engine": {"params": {"blockSizes": [8]}}})
    assert fabricmap("render", request, "-c", path).out.endswith("BlockSizes=8\n")
    flagged = fabricmap("-c", path, "render", request, "--set", "engine.blockSizes=[8,16]")
    assert flagged.out.endswith("BlockSizes=8,16\n")
    other_engine = json.loads(fabricmap("render", "-c", path, "--engine", "graph").out)
    assert other_engine["instances"][0]["network_layers"] == ["leaf1", "spine1"]


def test_env_is_set_and_path_appended(fabricmap, write, monkeypatch):
    monkeypatch.setenv("PATH", "/bin")
    monkeypatch.setenv("SOME_SETTING", "")
    fabricmap("check", "-c", write("c", "env: {PATH: /opt/bin, SOME_SETTING: 5, UNSET: }"))
    assert (os.environ["PATH"], os.environ["SOME_SETTING"]) == ("/bin:/opt/bin", "5")


@pytest.mark.fault("B23")
def test_a_page_size_of_zero_means_the_default(fabricmap, write):
    path = write("config.yaml", "pageSize: 0")
    assert "pageSize is not positive" in fabricmap("check", "-c", path).err
    assert load_config(path).page_size is None


SOURCE = "sources:\n  s: {provider: test}\n"
FILE = "{source: s, engine: graph, params: {topologyConfigPath: /f}}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nshedule: 5m", "line 2: shedule: unknown key 'shedule'; did you mean 'schedule'?"),
        ("MaxAge: 5m", "did you mean 'maxAge'?"),
        ("schedule: 5", "'5' is not a duration"),
        ("schedule: 0s", "at least 10ms"),
        ("http: {port: '80'}", "http.port: Input should be a valid integer"),
        ("http: {ssl: true}", "needs ssl.cert and ssl.key"),
        ("auth: hunter2", "should be `none` or {tokenFile: FILE}"),
        ("- a", "should be a mapping"),
        ("engine: slurn", "line 1: engine: unknown engine 'slurn'"),
        ("provider: test\nproviderParams: {trimTiers: x}", "line 2: providerParams.trimTiers"),
        (
            "sources:\n  s:\n    provider: test\n    params:\n      x: 1",
            "line 5: sources.s.params.x",
        ),
        ("sources: {s: {provider: aws, creds: {secretAccessKey: hunter2}}}", "'credentials'"),
        ("sources: {../s: {provider: test}}", "should match pattern"),
        (SOURCE + "targets: {t: {source: z, engine: k8s}}", "unknown source 'z'"),
        (
            SOURCE + "targets: {t: {source: s, engine: k8s, params: {observeOnly: true}}}",
            "targets.t.params.observeOnly: this key belongs beside `engine`",
        ),
        (SOURCE + f"targets: {{a: {FILE}, b: {FILE}}}", "as target a does"),
    ],
)
def test_a_fault_is_named_with_its_place(fabricmap, write, content, message):
    status, out, err = fabricmap("check", "-c", write("config.yaml", content))
    assert (status, out) == (2, "")
    assert "config.yaml" in err and message in err and "hunter2" not in err


def test_functions_are_those_that_no_site_runs(write):
    config = one_target("model.yaml", "graph", {}) | {"engine": "k8s"}
    config["sources"]["fabric"]["runOn"] = "site"
    functions = load_config(write("config.yaml", config)).functions()
    assert sorted(functions) == [("publish", "graph"), ("publish", "k8s")]
    assert ("extras", "k8s") in functions["publish", "k8s"]
