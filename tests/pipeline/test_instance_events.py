"""A cloud tells of every instance in the account, and most of them are other people's."""

import json

import pytest

from fabricmap.operations.doctor import examine
from tests.samples import model, one_target


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.json"


@pytest.fixture
def steps(stepper, write, output):
    path = write("model.yaml", model(a="n[1-4]"))
    steps = stepper(one_target(path, "graph", {"topologyConfigPath": str(output)}))
    steps.tick()
    return steps


@pytest.mark.fault("E45")
def test_an_event_without_news_leaves_the_scheduler_to_the_next_tick(steps, output):
    output.unlink()  # any publication would put it back
    for _ in range(20):
        steps.dispatcher.on_instance_event()
        steps.advance(10)
    assert sum(message.step == "publish" for message in steps.sent) > 10
    assert not output.exists()
    steps.tick()
    assert output.exists()


@pytest.mark.fault("E45")
@pytest.mark.parametrize("news", ["instance", "request", "deployment", "no tick"])
def test_news_is_published_even_beside_such_an_event(steps, output, write, news):
    output.unlink()
    steps.dispatcher.on_instance_event()
    match news:
        case "instance":
            write("model.yaml", model(a="n[1-5]"))
        case "request":
            steps.generate()
        case "deployment":
            steps.dispatcher.on_deployment()
    steps.advance(700 if news == "no tick" else 20)
    assert output.exists()


@pytest.mark.fault("E45")
def test_a_new_graph_that_failed_to_publish_stays_news(steps, output, write):
    output.unlink()
    output.mkdir()
    write("model.yaml", model(a="n[1-5]"))
    steps.dispatcher.on_instance_event()
    steps.advance(20)
    assert steps.records.state("out").failure
    output.rmdir()
    steps.advance(100)
    assert "n5" in output.read_text()


@pytest.mark.fault("E45")
def test_a_site_that_pulls_from_a_cloud_publishes_only_news_too(stepper, write, output):
    def event(instances):
        listed = [{"InstanceId": id_, "NetworkNodes": ["a", "b", "c"]} for id_ in instances]
        write("saved.json", json.dumps({"Instances": listed}))
        cloud.dispatcher.on_instance_event()
        cloud.advance()
        site.now = cloud.now
        output.unlink(missing_ok=True)
        site.dispatcher.on_stored("v1/sources/fabric/head.json")
        site.advance(0)
        return output.exists()

    config = one_target("", "graph", {"topologyConfigPath": str(output)})
    config["sources"]["fabric"] = {"provider": "aws", "params": {"input": write("saved.json", "")}}
    config["targets"]["out"]["runOn"] = "hall"
    cloud, site = stepper(config), stepper(config, site="hall")
    assert [event(["i-1"]), event(["i-1"]), event(["i-1", "i-2"])] == [True, False, True]


def test_doctor_tells_of_the_last_event_and_of_one_that_never_came(stepper, write):
    def launch(count):
        listed = [{"InstanceId": f"i-{n}", "NetworkNodes": ["a", "b", "c"]} for n in range(count)]
        return write("saved.json", json.dumps({"Instances": listed}))

    def events():
        return [check for check in examine(steps.dispatcher, "out") if check.link == "events"]

    config = one_target("", "graph", {})
    config["sources"]["fabric"] = {"provider": "aws", "params": {"input": launch(2)}}
    steps = stepper(config)
    steps.tick()
    assert events() == [], "only a cloud's functions get events"
    steps.dispatcher.on_deployment()
    assert [check[1:3] for check in events()] == [("ok", "no instance event has arrived yet")]

    steps.advance(3600)
    launch(3)
    steps.dispatcher.on_instance_event()
    steps.advance(900)
    ((_, result, message, _),) = events()
    assert result == "ok" and message.endswith("15m ago")

    steps.tick()
    launch(4)
    steps.tick()
    ((_, result, message, remedy),) = events()
    assert result == "warn" and "listed new instances" in message and "event rule" in remedy


@pytest.mark.fault("E50")
@pytest.mark.parametrize(("chains_rechecks", "most_waiting"), [(True, 1), (False, 41)])
def test_a_late_node_gets_its_place_however_rechecks_are_queued(
    stepper, write, kube, chains_rechecks, most_waiting
):
    config = one_target(write("model.yaml", model(a="n1")), "k8s", {})
    steps = stepper(config, chains_rechecks=chains_rechecks)
    kube.add_node("n1")
    steps.tick()
    write("model.yaml", model(a="n[1-2]"))
    steps.dispatcher.on_instance_event()
    waiting = []
    for _ in range(26):  # more steps than the chain of calls that Lambda allows
        steps.advance(15)
        waiting.append(sum(m.step == "recheck" and m.due > steps.now for m in steps.sent))
    assert max(waiting) == most_waiting
    steps.advance(50)  # between two follow-ups
    kube.add_node("n2")
    steps.advance(15)
    assert kube.labels()["n2"]
