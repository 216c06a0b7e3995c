"""What requests make for themselves, beside the configured sources and targets."""

import json

import pytest

from fabricmap.records import overrides
from fabricmap.records.store import target_key
from fabricmap.requests.records import PATIENCE, pending, request_key
from fabricmap.runner.workers import Poller
from tests.samples import model, one_target
from tests.simulation.platform import SiteView

AS_TEXT = {"engine": {"name": "slurm"}}


@pytest.fixture
def open_config(tmp_path):
    return {
        "provider": "test",
        "engine": "graph",
        "engineParams": {"topologyConfigPath": f"{tmp_path}/out.json"},
        "allow": {"read": [f"{tmp_path}/*"]},
    }


@pytest.fixture
def standing(write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    return one_target(write("model.yaml", model(a="n1")), "graph", params)


@pytest.fixture
def leaf(tmp_path):
    def read():
        file = tmp_path / "out.json"
        return file.exists() and json.loads(file.read_text())["instances"][0]["network_layers"][0]

    return read


def reading(path):
    return {"provider": {"params": {"input": path}}}


@pytest.mark.fault("B34")
@pytest.mark.parametrize("files", [1, 61], ids=["the same request", "ever other requests"])
def test_a_request_every_second_starves_nothing(stepper, open_config, write, leaf, files):
    steps, seen = stepper(open_config), []
    for second in range(61):
        steps.generate(reading(write(f"{second % files}.yaml", model(**{f"at{second}": "n1"}))))
        steps.advance(1)
        seen.append(leaf())
    # Each slot's last request, or the file as it was when that slot's discovery ran.
    seconds = (14, 29, 44) if files > 1 else (16, 31, 46)
    assert list(dict.fromkeys(seen)) == [False, *(f"at{second}" for second in seconds)]
    steps.advance()
    assert leaf() == "at60"


def test_a_request_is_done_only_once_it_or_a_later_one_is_published(
    stepper, open_config, write, leaf
):
    steps = stepper(open_config)
    first = steps.generate(reading(write("a.yaml", model(a="n1"))))
    steps.advance(16)
    second = steps.generate(reading(write("b.yaml", model(b="n1"))))
    steps.now += 15  # the first discovery begins only after the second is due
    steps.advance(0)
    assert (steps.result(first).status_code, steps.result(second).status_code) == (200, 202)
    assert leaf() == "a"
    steps.advance()
    assert (steps.result(second).status_code, leaf()) == (200, "b")


def test_a_later_requests_force_lets_no_earlier_one_pass_the_guard(stepper, kube, write):
    for number in range(1, 5):
        kube.add_node(f"n{number}")
    steps = stepper({"provider": "test", "engine": "k8s", "allow": {"read": ["*"]}})
    assert steps.run(reading(write("all.yaml", model(a="n[1-4]")))).status_code == 200
    careless = steps.generate(reading(write("one.yaml", model(a="n1"))))
    steps.advance(11)
    meant = steps.generate(reading(write("other.yaml", model(a="n2"))), "?force=true")
    steps.advance(5)
    assert steps.result(careless).status_code == 409
    steps.advance()
    assert steps.result(meant).status_code == 200


def test_a_request_that_lost_its_slot_gets_the_winners_failure(stepper, open_config, write):
    steps = stepper(open_config)
    steps.run(reading(write("a.yaml", model(a="n1"))))
    loser = steps.generate(reading(write("b.yaml", model(b="n1"))))
    assert steps.run(reading(write("c.yaml", "blocks: ["))).status_code == 400
    assert "c.yaml" in steps.result(loser).text


def test_a_request_from_a_clock_that_is_behind_strands_no_other(stepper, open_config, write, leaf):
    ahead, behind = stepper(open_config), stepper(open_config)
    ahead.now += 15
    later = ahead.generate(reading(write("a.yaml", model(a="n1"))))
    earlier = behind.generate(reading(write("b.yaml", model(b="n1"))))
    behind.advance()
    ahead.advance()
    assert (ahead.result(later).text, ahead.result(earlier).text, leaf()) == ("OK\n", "OK\n", "a")


def test_a_request_that_was_given_up_is_not_carried_out_later(stepper, standing, tmp_path):
    config = standing | {"allow": {"write": ["*"]}}
    params = {"topologyConfigPath": f"{tmp_path}/late.json"}
    accepted = stepper(config).generate({"engine": {"name": "graph", "params": params}})
    restarted = stepper(config)
    restarted.advance(PATIENCE + 60)
    restarted.tick()
    assert "send it again" in restarted.result(accepted).text
    assert not (tmp_path / "late.json").exists()


def test_a_tick_clears_what_is_left_of_a_request_that_was_given_up(stepper, standing):
    stepper(standing).generate({})
    restarted = stepper(standing)
    restarted.advance(PATIENCE + 60)
    assert pending(restarted.dispatcher.store)
    restarted.tick()
    assert not pending(restarted.dispatcher.store)


def test_a_corrupt_request_holds_up_no_source(stepper, standing, leaf, tmp_path):
    steps = stepper(standing)
    accepted = steps.generate(AS_TEXT)
    (tmp_path / "state/fabricmap" / request_key(accepted.text)).write_text("{")
    steps.tick()
    assert leaf() == "a" and "is corrupt" in steps.result(accepted).text


@pytest.mark.parametrize("told_by", ["the bucket's event", "polling"])
def test_a_request_is_fed_by_a_source_at_another_site(stepper, standing, told_by, caplog):
    standing["sources"]["fabric"]["runOn"] = "lab"
    home, site = stepper(standing), stepper(standing, site="lab")
    site.dispatcher.store = site.records.store = SiteView(
        site.records.store, ("v1/sources/fabric/",), ()
    )
    accepted = home.generate(AS_TEXT)
    Poller(site.dispatcher).poll()
    site.advance()
    assert "is denied" not in caplog.text  # the site leaves the request's target to its home
    home.now = site.now
    if told_by == "polling":
        Poller(home.dispatcher).poll()
    else:
        home.dispatcher.on_stored("v1/sources/fabric/head.json")
    home.advance()
    assert home.result(accepted).text.endswith("SwitchName=a Nodes=n1\n")


def test_a_request_to_a_site_survives_its_restart(stepper):
    config = {"provider": "test", "engine": "slurm"}
    accepted = stepper(config, site="lab").generate()
    restarted = stepper(config, site="lab")
    restarted.dispatcher.resume_requests()
    restarted.advance()
    assert "SwitchName=leaf1" in restarted.result(accepted).text


def test_serve_carries_out_an_order_for_a_requests_target(stepper, open_config, leaf):
    steps = stepper(open_config)
    poller = Poller(steps.dispatcher)
    steps.run()
    assert leaf() == "leaf1"
    (name,) = steps.records.names("targets")
    overrides.suspend(steps.records, name, steps.now)
    poller.poll()
    steps.advance()
    assert not leaf()
    steps.sent.clear()
    poller.poll()
    assert steps.sent == [] and steps.dispatcher.store.get(target_key(name, "order"))


def test_a_provider_without_parameters_is_its_configured_source_with_its_nodes(stepper, standing):
    standing["sources"]["fabric"]["nodes"] = [{"instances": {"i-n1": "n1"}}]
    steps = stepper(standing)
    assert steps.run(AS_TEXT).status_code == 200
    assert steps.records.names("sources") == ["fabric"]


@pytest.mark.fault("D37")
def test_a_bare_kubernetes_engine_means_the_configured_target(kube, stepper, write, monkeypatch):
    kube.add_node("n1")
    monkeypatch.delenv("KUBECONFIG")
    params = {"cluster": {"kubeconfig": str(kube.kubeconfig)}}
    steps = stepper(one_target(write("model.yaml", model(a="n1")), "k8s", params), deployed=True)
    assert steps.run({"provider": {"name": "test"}, "engine": {"name": "k8s"}}).text.strip() == "OK"
    assert kube.labels()["n1"]
    before = steps.dispatcher.store.list("v1/")
    refused = steps.generate({"engine": {"name": "k8s", "params": {"fabricLabels": ["a/b"]}}})
    assert refused.status_code == 400 and steps.dispatcher.store.list("v1/") == before
