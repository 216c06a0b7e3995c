"""With real processes."""

import os
import subprocess
from pathlib import Path

import pytest
import urllib3

from tests.rigs import wait_for
from tests.rigs.tls import make_certificate
from tests.samples import model, one_target
from tests.serving import running_serve

QUICK = {"http": {"port": 0}, "requestAggregationDelay": "300ms"}
REQUEST = {"provider": {"name": "test"}, "engine": {"name": "slurm"}}

CURL = """
id=$(curl -s -X POST -H "Content-Type: application/json" -d @payload.json $URL/v1/generate)
while [ "$(curl -s -o /dev/null -w '%{http_code}' "$URL/v1/topology?uid=$id")" = 202 ]; do
    sleep 0.1
done
curl -s "$URL/v1/topology?uid=$id"
"""


def test_topographs_start_up_and_curl_sequence_then_a_clean_stop(write, tmp_path):
    absent = {name: f"/absent/{name}.pem" for name in ("cert", "key", "ca_cert")}
    config = write("config.yaml", QUICK | {"pageSize": 100, "ssl": absent, "env": None})
    write("payload.json", '{\n"provider": {"name": "test"},\n"engine": {"name": "slurm"}\n}\n')
    with running_serve("-c", config) as server:
        env = os.environ | {"URL": f"http://localhost:{server.port}"}
        out = subprocess.check_output(["bash", "-c", CURL], cwd=tmp_path, env=env, timeout=60)
        assert b"SwitchName=leaf2 Nodes=node[5-8]\n" in out
        assert server.host == "127.0.0.1"
        server.process.terminate()
        assert server.process.wait(60) == 0
        (key,) = server.logged("accepted")[0]["requests"]
        for step in ("discovered", "published"):
            assert server.logged(step)[0]["requests"] == [key]


@pytest.mark.fault("B33")
def test_a_request_survives_kill_9_in_the_middle_of_its_discovery(write, tmp_path):
    fifo = tmp_path / "model.yaml"
    os.mkfifo(fifo)  # reading it blocks, with the lease held
    config = write("config.yaml", QUICK | {"providerParams": {"input": str(fifo)}})
    with running_serve("serve", "-c", config) as server:
        key = server.generate(REQUEST)
        sources = tmp_path / "state/fabricmap/v1/sources"
        head = wait_for(lambda: next(sources.glob("*/head.json"), None), "the lease")
    assert '"lease"' in head.read_text()
    fifo.unlink()
    write("model.yaml", model(leaf="n[1-2]"))
    with running_serve("serve", "-c", config) as server:
        status, text = server.result(key)
    assert status == 200 and "SwitchName=leaf Nodes=n[1-2]" in text


def test_the_first_refresh_waits_for_no_slot(write, tmp_path, fabricmap):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = one_target(write("m", model(a="n1")), "graph", params, http={"port": 0})
    path = write("config.yaml", config | {"requestAggregationDelay": "5m"})
    too_soon = fabricmap("show", "-c", path)
    assert too_soon.status == 2 and "nothing has been discovered yet" in too_soon.err
    with running_serve("-c", path) as server:
        wait_for(lambda: server.logged("published"), "the first refresh", 20)
    assert "n1" in fabricmap("show", "-c", path).out


def test_two_processes_on_one_store_publish_once(write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = write("config.yaml", one_target(write("m", model(a="n1")), "graph", params, **QUICK))
    with running_serve("-c", config) as one, running_serve("-c", config) as two:
        for nodes in ("n1", "n[1-2]", "n[1-3]"):
            Path(write("next", model(a=nodes))).replace(tmp_path / "m")
            keys = [(server, server.generate()) for server in (one, two)]
            assert [server.result(key) for server, key in keys] == [(200, "OK\n")] * 2
        writes = [each["changes"] for server in (one, two) for each in server.logged("published")]
    assert sum(writes) == 3
    assert len(list(tmp_path.glob("state/fabricmap/v1/targets/out/published/*"))) == 3


def test_waiting_for_another_process_counts_as_no_failure(write, tmp_path):
    os.mkfifo(tmp_path / "m")  # reading it blocks, with the lease held
    config = write("config.yaml", one_target(f"{tmp_path}/m", "graph", {}, **QUICK))
    with running_serve("-c", config):
        wait_for(lambda: list(tmp_path.glob("state/fabricmap/v1/sources/*/head.json")), "the lease")
        with running_serve("-c", config) as other:
            wait_for(lambda: other.log_text().count("another worker holds") > 1, "two tries")
            metrics = urllib3.request("GET", f"{other.url}/metrics").data.decode()
    assert "topograph_version" in metrics and 'status="500"' not in metrics


def test_the_schedule_sites_orders_and_remote(write, tmp_path, fabricmap, monkeypatch):
    out = tmp_path / "out.json"
    config = one_target(write("m", model(a="n1")), "graph", {"topologyConfigPath": str(out)})
    config["targets"]["out"]["runOn"] = "lab"
    config |= QUICK | {"schedule": "1s", "maxAge": "5m", "http": {"port": 0, "host": "127.0.0.1"}}
    path = write("config.yaml", config)
    monkeypatch.setenv("FABRICMAP_TOKEN", "letmein")
    with running_serve("-c", path) as hub, running_serve("serve", "-c", path, "--site=lab"):
        wait_for(out.exists, "the site to pull")
        done = fabricmap("apply", "--remote", hub.url, "--force")
        assert done[:2] == (0, "OK\n") and "`fabricmap history` tells what it changed" in done.err
        assert "out: current" in fabricmap("status", "--check", "--remote", hub.url).out
        assert fabricmap("apply", "--remote", hub.url, "--engine=nonsense").status == 2
        assert "Its publisher will apply it" in fabricmap("unpublish", "-c", path).out
        wait_for(lambda: not out.exists(), "the site to unpublish")
        monkeypatch.setenv("FABRICMAP_TOKEN", "wrong")
        assert "401" in fabricmap("status", "--remote", hub.url).err


@pytest.mark.fault("E17")
def test_a_token_without_tls_stays_on_loopback(write):
    config = write("config.yaml", QUICK)
    with running_serve("-c", config, env={"FABRICMAP_TOKEN": "letmein"}) as server:
        assert server.host == "127.0.0.1"
    with running_serve("serve", "-c", config, "--host=127.0.0.2") as server:
        assert server.host == "127.0.0.2"


def test_tls_with_a_token_file(write, tmp_path):
    certificate, key = make_certificate(tmp_path)
    settings = {
        "http": {"port": 0, "host": "127.0.0.1", "ssl": True},
        "ssl": {"cert": certificate, "key": key},
        "auth": {"tokenFile": write("token", "\ufeffletmein\r\n")},
    }
    with running_serve("-c", write("config.yaml", settings)) as server:
        https = urllib3.PoolManager(ca_certs=certificate)
        url = f"https://127.0.0.1:{server.port}/v1/status"
        assert https.request("GET", url).status == 401
        assert https.request("GET", url, headers={"Authorization": "Bearer letmein"}).status == 200


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"http": {"host": "0.0.0.0"}}, "needs a token"),
        ({"auth": {"tokenFile": os.devnull}}, "should hold the API token"),
        ({"http": {"ssl": True}, "ssl": {"cert": "/absent", "key": "/absent"}}, "cannot load"),
    ],
)
def test_it_does_not_start_open_by_mistake(fabricmap, write, settings, cause):
    status, _, err = fabricmap("serve", "-c", write("config.yaml", settings))
    assert status == 2 and cause in err


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    settings = QUICK | {"auth": "none", "http": {"host": "127.0.0.1", "port": 0}}
    config = write(
        "config.yaml", one_target(write("m", model(a="n1")), "graph", params, **settings)
    )
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    with running_serve("-c", config) as server:
        server.result(server.generate())
        command = ["schemathesis", "run", f"{server.url}/v1/openapi.yaml", "--checks", checks]
        command += ["--seed=1", "--max-examples=30", "--phases=examples,coverage,fuzzing"]
        done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-4000:]
