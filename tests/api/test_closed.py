"""A request reaches only what the configuration allows, and its credentials go nowhere else."""

import gzip
import logging

import pytest
import yaml
from werkzeug import Request, Response

from fabricmap.config import Config
from fabricmap.requests.resolve import Request as Payload
from fabricmap.requests.resolve import resolve_source
from tests.samples import model, one_target
from tests.standins.server import serving

SECRET = "s3cr3t-planted-value"


def provider(name, creds=None, **params):
    return {
        "provider": {"name": name, "params": params, "creds": creds},
        "engine": {"name": "graph"},
    }


def engine(name, **params):
    return {"provider": {"name": "test"}, "engine": {"name": name, "params": params}}


@pytest.mark.parametrize(
    "request_",
    [
        provider("test", modelFileName="/data/model.yaml"),
        provider("aws", input="/data/saved.json"),
        provider("infiniband", nodeNameMap="/data/map"),
        provider("infiniband", ssh="127.0.0.1"),
        provider("test", accelerator={"source": "nvidia-smi", "input": "/data/cliques"}),
        provider("netq", apiUrl="https://127.0.0.1:9"),
        provider("lambdai", url="https://127.0.0.1:9"),
        engine("graph", topologyConfigPath="/data/out.json"),
        engine("graph", topologyConfigPath="/etc/slurm/topology.conf"),
        engine("slurm", topologyConfigPath="/etc/slurm/slurm.conf"),
        engine("slurm", controller={"ssh": "127.0.0.1"}),
        engine("k8s", cluster={"kubeconfig": "/data/kubeconfig"}),
    ],
    ids=range(12),
)
def test_a_refusal_prints_the_line_that_allows_it(stepper, request_):
    refusal = stepper({}).generate(request_)
    assert refusal.status_code == 403, refusal.text
    assert (
        stepper(yaml.safe_load(refusal.text.splitlines()[-1])).generate(request_).status_code == 202
    )


def test_slurms_own_file_and_what_the_configuration_names_are_allowed(stepper, write):
    path = write("model.yaml", model(a="n1"))
    steps = stepper({"provider": "test", "providerParams": {"modelFileName": path}})
    own_file = engine("slurm", topologyConfigPath="/etc/slurm/topology.conf")
    assert steps.generate(own_file).status_code == 202
    assert steps.generate(provider("test", trimTiers=1)).status_code == 202
    assert steps.generate(provider("test", input=path)).status_code == 403


def test_a_pattern_is_not_left_by_dots_or_links(stepper, tmp_path):
    (tmp_path / "open").mkdir()
    (tmp_path / "open/link").symlink_to(tmp_path / "private")
    steps = stepper({"allow": {"read": [f"{tmp_path}/open/*"], "hosts": ["*.localhost"]}})
    for path, status in (("open/a", 202), ("open/../private", 403), ("open/link", 403)):
        assert steps.generate(provider("test", input=f"{tmp_path}/{path}")).status_code == status
    assert (
        steps.generate(provider("netq", apiUrl="https://127.0.0.1/a.localhost")).status_code == 403
    )


def test_a_tilde_is_the_home_folder_only_where_the_reader_takes_it_so(stepper, monkeypatch):
    monkeypatch.setenv("HOME", "/data")
    steps = stepper({"allow": {"read": ["/data/*"], "write": ["/data/*"]}})
    assert steps.generate(provider("test", input="~/model.yaml")).status_code == 202
    assert steps.generate(engine("graph", topologyConfigPath="~/out.json")).status_code == 403


def test_workers_check_a_stored_request_again(stepper, tmp_path):
    request = engine("graph", topologyConfigPath=f"{tmp_path}/out.json")
    accepted = stepper({"allow": {"write": ["*"]}}).generate(request)
    stricter = stepper({})
    stricter.dispatcher.resume_requests()
    stricter.advance()
    assert "does not allow" in stricter.result(accepted).text
    assert not (tmp_path / "out.json").exists()


@pytest.fixture
def echo():
    """An API that repeats the credentials in its error, as careless ones do."""
    heard = []

    @Request.application
    def app(request):
        heard.append(request.headers.get("Authorization", ""))
        return Response(
            f'{{"error": {{"message": "bad {heard[-1]}"}}}}', 400, None, "application/json"
        )

    with serving(app) as url:
        yield url, heard


NODES = {"nodes": [{"region": "r", "instances": {"i": "n"}}]}


def test_a_planted_credential_is_found_nowhere(stepper, echo, caplog):
    caplog.set_level(logging.DEBUG, "fabricmap")
    url, heard = echo
    steps = stepper({"allow": {"hosts": ["127.0.0.1"]}})
    request = provider("lambdai", {"workspaceId": "w", "token": SECRET}, url=url) | NODES
    answers = [steps.run(request).text, steps.client.get("/metrics").text]
    for creds in ({"token": [SECRET]}, {"tokn": SECRET}, SECRET):
        answers.append(steps.generate(provider("lambdai", creds, url=url)).text)
    assert heard and all(SECRET in each for each in heard)

    store = steps.dispatcher.store
    objects = {key: store.get(key).data for key in store.list("v1/")}
    texts = [
        (gzip.decompress(v) if k.endswith(".gz") else v).decode() + k for k, v in objects.items()
    ]
    texts += [*answers, caplog.text, *(message.encode() for message in steps.sent)]
    assert "400" in answers[0]
    assert [text for text in texts if SECRET in text] == []


@pytest.mark.fault("B33")
def test_creds_that_a_restart_lost_are_asked_for_again(stepper, echo):
    config = {"allow": {"hosts": ["127.0.0.1"]}}
    request = provider("lambdai", {"workspaceId": "w", "token": SECRET}, url=echo[0]) | NODES
    accepted = stepper(config).generate(request)
    restarted = stepper(config)
    restarted.dispatcher.resume_requests()
    restarted.advance()
    assert "send the request again" in restarted.result(accepted).text
    assert echo[1] == []


def test_stored_credentials_go_only_to_the_configured_endpoint(stepper, echo, write):
    url, heard = echo
    steps = stepper(
        {
            "provider": "lambdai",
            "providerParams": {"url": f"{url}/configured"},
            "credentialsPath": write("creds.yaml", {"workspaceId": "w", "token": SECRET}),
            "allow": {"hosts": ["127.0.0.1"]},
        }
    )
    assert steps.run(provider("lambdai", url=f"{url}/other") | NODES).status_code >= 400
    assert heard == []
    steps.run(provider("lambdai") | NODES)
    assert SECRET in heard[0]


@pytest.mark.parametrize("content", [f"token {SECRET}", f"{SECRET}: x", f"token: [{SECRET}"])
def test_a_mistyped_credentials_file_is_not_quoted(fabricmap, write, content):
    source = {"provider": "lambdai", "providerParams": {"url": "https://127.0.0.1:9"}}
    config = write("config.yaml", source | {"credentialsPath": write("creds.yaml", content)})
    status, _, err = fabricmap("render", "-c", config, "--engine=graph")
    assert status == 2 and "creds.yaml" in err and SECRET not in err


def test_the_token_guards_all_but_health_and_metrics(stepper):
    client = stepper({}, token="letmein").client
    assert [client.get(path).status_code for path in ("/healthz", "/metrics")] == [200, 200]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
        assert client.get("/v1/status", headers=headers).status_code == 401
    assert client.post("/v1/generate").status_code == client.get("/x").status_code == 401
    assert client.get("/v1/status", headers={"Authorization": "Bearer letmein"}).status_code == 200
    assert client.get("/v1/status", auth=("anyone", "letmein")).status_code == 200


@pytest.mark.parametrize("token", ["a=b", "YWJj==", "pässword"])
def test_any_word_can_be_the_token(stepper, token):
    client, on_the_wire = stepper({}, token=token).client, token.encode().decode("latin-1")
    for sent, status in ((on_the_wire, 200), (on_the_wire[:-1], 401)):
        answer = client.get("/v1/status", headers={"Authorization": f"bearer {sent}"})
        assert answer.status_code == status
    assert client.get("/v1/status", auth=("", token)).status_code == 200


def test_a_patterns_own_folder_may_lie_behind_a_link(stepper, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    steps = stepper({"allow": {"read": [f"{tmp_path}/link/*.yaml"]}})
    for path, status in (("link/a.yaml", 202), ("link/a.key", 403), ("link/../a.yaml", 403)):
        assert steps.generate(provider("test", input=f"{tmp_path}/{path}")).status_code == status


def test_a_configured_targets_file_is_not_reached_by_another_spelling(stepper, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    steps = stepper(one_target("m.yaml", "graph", params, allow={"write": [f"{tmp_path}/*"]}))
    for path, status in (("./out.json", 409), (f"../{tmp_path.name}/out.json", 403)):
        request = engine("graph", topologyConfigPath=f"{tmp_path}/{path}")
        request["provider"]["params"] = {"trimTiers": 1}
        assert steps.generate(request).status_code == status


def test_a_path_that_is_configured_for_another_site_is_not_allowed_here(stepper):
    source = {"provider": "test", "params": {"input": "/data/model.yaml"}, "runOn": "lab"}
    request = provider("test", input="/data/model.yaml", trimTiers=1)
    config = {"sources": {"fabric": source}}
    assert stepper(config).generate(request).status_code == 403
    assert stepper(config, site="lab").generate(request).status_code == 202


RADAR, IMDS = "https://radar.localhost", "http://imds.localhost"
NSCALE = {"radarApiUrl": RADAR, "imdsUrl": IMDS, "hosts": "n[1-2]"}


@pytest.mark.parametrize("as_default", [True, False])
@pytest.mark.parametrize(
    ("name", "configured", "changes", "given"),
    [
        ("nscale", NSCALE, {"trimTiers": 1}, True),
        ("nscale", NSCALE, {"radarApiUrl": IMDS, "imdsUrl": RADAR}, False),
        ("nebius", {"endpoint": RADAR}, {"trimTiers": 1}, True),
        ("nebius", {"endpoint": RADAR}, {"endpoint": None}, False),
    ],
)
def test_stored_credentials_need_the_same_endpoints_under_the_same_keys(
    as_default, name, configured, changes, given
):
    source = {"provider": name, "params": configured, "credentials": "creds.yaml"}
    defaults = {"provider": name, "providerParams": configured, "credentialsPath": "creds.yaml"}
    config = Config.parse(defaults if as_default else {"sources": {"fabric": source}})
    request = Payload.parse(provider(name, **configured | changes))
    assert resolve_source(config, request)[1].credentials == ("creds.yaml" if given else None)


@pytest.mark.fault("E17")
def test_without_a_token_a_caller_reads_gets_text_and_refreshes_and_no_more(
    stepper, write, tmp_path
):
    out = tmp_path / "out.json"
    config = one_target(write("m", model(a="n1")), "graph", {"topologyConfigPath": str(out)})
    config["allow"] = {"overrides": True, "write": ["*"]}
    steps = stepper(config, is_open=False)
    assert steps.run().status_code == 200 and out.exists()
    assert "SwitchName" in steps.run(engine("slurm")).text
    assert steps.client.get("/v1/status").status_code == 200

    before = steps.dispatcher.store.list("v1/")
    refusals = [
        steps.generate(query="?force=true"),
        steps.generate(engine("slurm", topologyConfigPath="/etc/slurm/topology.conf")),
        steps.generate(engine("graph", topologyConfigPath=f"{tmp_path}/other.json")),
        steps.generate(engine("k8s")),
        steps.client.post("/v1/overrides", json={"verb": "unpublish"}),
    ]
    for refusal in refusals:
        assert refusal.status_code == 403 and "without a token" in refusal.text
    assert steps.dispatcher.store.list("v1/") == before
    assert stepper(config).generate(engine("k8s"), "?force=true").status_code == 202


@pytest.mark.fault("E17")
@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((name, 200) for name in ("localhost", "LocalHost:49021", "127.0.0.1:1", "[::1]:49021")),
        *((name, 403) for name in ("rebound.example", "localhost.example:1", "127.0.0.1.example")),
    ],
)
def test_without_a_token_only_a_loopback_host_is_answered(stepper, host, status):
    answer = stepper({}, is_open=False).client.get("/v1/status", headers={"Host": host})
    assert answer.status_code == status
