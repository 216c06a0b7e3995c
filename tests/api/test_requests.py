import json

import pytest

from fabricmap.limits import MAX_PENDING_REQUESTS, MAX_REQUEST_BYTES
from tests.samples import model, one_target

DEFAULTS = {"provider": "test", "engine": "slurm"}


def with_model(**params):
    return {"provider": {"params": params}}


def test_a_request_is_pending_then_done_under_one_id(stepper):
    steps = stepper(DEFAULTS)
    assert steps.client.post("/v1/lookup").status_code == 404
    accepted = steps.client.post("/v1/generate", data="{}", content_type="image/png")
    spelt_out = {"provider": {"name": "test", "params": {"trimTiers": 0}}, "nodes": None}
    assert steps.generate(spelt_out).text == accepted.text
    assert steps.generate(with_model(trimTiers=1)).text != accepted.text
    assert steps.result(accepted).status_code == 202
    steps.advance()
    assert "SwitchName=leaf1 Nodes=node[1-4]\n" in steps.result(accepted).text
    assert steps.client.post("/v1/lookup").text == steps.result(accepted).text
    assert steps.result(steps.generate()).status_code == 202


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/generate", 405),
        ("POST", "/v1/topology?uid=x", 405),
        ("GET", "/v1/topology", 400),
        ("GET", "/v1/topology?uid=../../x", 404),
        ("GET", "/v1/graph", 404),
        ("GET", "/healthz", 200),
    ],
)
def test_routes(stepper, method, path, status):
    assert stepper(DEFAULTS).client.open(path, method=method).status_code == status


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"provider": ', "bad YAML or JSON"),
        ("[]", "should be a mapping"),
        ('{"provider": {"name": "awz"}}', "did you mean 'aws'"),
        ('{"engine": {"params": {"blockSizes": "18"}}}', "engine.params.blockSizes"),
        ('{"nodes": [{"instances": {"i": "a\\nInclude x"}}]}', "nodes[0].instances.i"),
        ('{"nodes": [{"instances": {"i": "a", "j": "a"}}]}', "is also instance 'i'"),
    ],
)
def test_bad_input_is_refused_at_once(stepper, body, cause):
    steps = stepper(DEFAULTS)
    answer = steps.client.post("/v1/generate", data=body)
    assert answer.status_code == 400 and cause in answer.text
    assert steps.dispatcher.store.list("v1/") == steps.sent == []


def test_a_fault_that_only_the_run_finds_is_its_result(stepper):
    block_name = {"nodeNameRegexp": "^x", "format": "b"}
    params = {"plugin": "topology/block", "blockName": block_name}
    answer = stepper(DEFAULTS).run({"engine": {"params": params}})
    assert answer.status_code == 400 and "node1" in answer.text


def test_limits(stepper):
    steps = stepper(DEFAULTS)
    for excess in (1, 2):
        large = steps.client.post("/v1/generate", data=b" " * (MAX_REQUEST_BYTES + excess))
        assert large.status_code == 413 and "32 MB" in large.text
    for number in range(MAX_PENDING_REQUESTS):
        assert steps.generate(with_model(description=str(number))).status_code == 202
    assert steps.generate().status_code == 429
    assert steps.generate(with_model(description="0")).status_code == 202
    steps.advance()
    assert steps.generate().status_code == 202


def test_the_test_provider_fakes_answers(stepper):
    steps = stepper(DEFAULTS)
    refused = steps.generate(with_model(generateResponseCode=503, errorMessage="not now"))
    assert (refused.status_code, refused.text) == (503, "not now\n")
    failed = steps.run(with_model(topologyResponseCode=500, errorMessage="broken"))
    assert (failed.status_code, failed.text) == (500, "broken\n")
    assert steps.run(with_model(topologyResponseCode=202)).status_code == 202


@pytest.mark.fault("B34")
def test_the_last_request_for_a_destination_wins(stepper, tmp_path):
    file = tmp_path / "out.json"
    steps = stepper({"provider": "test", "allow": {"write": [f"{tmp_path}/*"]}})
    engine = {"engine": {"name": "graph", "params": {"topologyConfigPath": str(file)}}}
    first = steps.generate(engine | with_model(modelFileName="medium"))
    second = steps.generate(engine | with_model(modelFileName="nvl72"))
    steps.advance()
    assert steps.result(first).text == steps.result(second).text == "OK\n"
    assert len(json.loads(file.read_text())["instances"]) == 72
    assert len(steps.records.publications()) == 1


def test_a_request_uses_a_configured_target_and_cannot_overwrite_it(stepper, write, tmp_path):
    path, params = write("m.yaml", model(a="n1")), {"topologyConfigPath": f"{tmp_path}/out.json"}
    steps = stepper(one_target(path, "graph", params))
    engine = {"engine": {"name": "graph", "params": params}}
    same = engine | {"provider": {"name": "test", "params": {"input": path}}}
    assert steps.generate(same).text == steps.generate(engine).text == steps.generate().text
    other = steps.generate(engine | {"provider": {"name": "test", "params": {"trimTiers": 1}}})
    assert other.status_code == 409 and "configured target out" in other.text
    assert steps.run({"engine": {"name": "slurm"}}).text.endswith("SwitchName=a Nodes=n1\n")
    assert steps.records.names("sources") == ["fabric"]


def test_functions_refuse_what_is_not_deployed(stepper):
    steps = stepper({"provider": "aws", "engine": "slurm"}, deployed=True)
    for request, cause in [
        ({"engine": {"name": "k8s"}}, "no function is deployed for 'k8s'. Deployed: slurm"),
        ({"provider": {"name": "test"}}, "no function is deployed for 'test'"),
        ({"provider": {"creds": {"accessKeyId": "a", "secretAccessKey": "b"}}}, "no inline creds"),
    ]:
        answer = steps.generate(request)
        assert answer.status_code == 400 and cause in answer.text


def test_status_graph_page_and_metrics(stepper, write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    steps = stepper(one_target(write("m.yaml", model(a="n[1-2]")), "graph", params))
    assert steps.client.get("/v1/status").json["targets"][0]["stale"]
    steps.run()
    (status,) = steps.client.get("/v1/status").json["targets"]
    assert (status["placed"], status["stale"], status["age"]) == (2, False, 3)
    graph = steps.client.get("/v1/graph?source=fabric&at=1").json
    assert graph["digest"] == status["digest"] and graph["instances"][0]["path"] == ["a", "spine"]
    assert "Known: fabric" in steps.client.get("/v1/graph?source=x").text
    assert '"selected":["n1"]' in steps.client.get("/v1/page?nodes=n1").text
    steps.generate({"x": 1})
    metrics = steps.client.get("/metrics").text
    for sample in (
        "topograph_version{",
        'topograph_http_request_duration_seconds_count{method="POST",path="/v1/generate",status="202"} 1',  # noqa: E501
        'topograph_missing_topology{provider="test"} 0',
        'topograph_validation_error_total{type="BadInput"} 1',
        'fabricmap_target_age_seconds{target="out"} 3',
        'fabricmap_target_unplaced_nodes{target="out"} 0',
    ):
        assert sample in metrics


def test_a_later_failure_leaves_an_earlier_result_alone(stepper, write, tmp_path):
    (tmp_path / "folder").mkdir()
    params = {"topologyConfigPath": f"{tmp_path}/folder/out.json"}
    steps = stepper(one_target(write("m.yaml", model(a="n1")), "graph", params))
    accepted = steps.generate()
    steps.advance()
    (tmp_path / "folder").rename(tmp_path / "gone")
    steps.tick()
    assert "cannot write" in steps.dispatcher.statuses()[0].error
    assert steps.result(accepted).status_code == 200
