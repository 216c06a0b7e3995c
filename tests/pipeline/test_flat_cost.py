"""Store calls are counted here; time and memory are the benchmarks'."""

import pytest

from fabricmap.api.metrics import Metrics
from fabricmap.runner.workers import Poller
from tests.counting import aged_requests, aged_targets, counting
from tests.samples import large_model, model, one_target


@pytest.fixture
def config(write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    return one_target(write("model.yaml", model(a="n[1-4]")), "graph", params)


def test_a_tick_and_an_event_that_change_nothing(config, stepper):
    steps = stepper(config)
    steps.tick(300)
    with counting(steps) as calls:
        steps.tick()
    assert calls == {"lists": 1, "reads": 8, "writes": 4}
    with counting(steps) as calls:
        steps.dispatcher.on_event()
        steps.advance(700)
    assert 0 < calls.total() <= 84


def test_a_request_on_a_store_that_holds_many(config, stepper):
    aged_requests(stepper(config), 500)
    steps = stepper(config)
    steps.now += 1000
    with counting(steps) as calls:
        assert steps.run({"engine": {"name": "slurm"}}).status_code == 200
    assert calls["reads"] <= 60


def test_scrapes_and_polls_cost_the_same_on_an_old_store(config, stepper):
    steps = stepper(config)
    steps.tick()

    def cost(scrapes):
        metrics = Metrics(steps.dispatcher)
        with counting(steps) as calls:
            for _ in range(scrapes):
                list(metrics.collect())
            Poller(steps.dispatcher).poll()
        return calls

    new = cost(1)
    aged_targets(steps, 2500)
    assert cost(3) == new


def test_the_store_stays_within_its_megabytes(config, stepper, write):
    steps = stepper(config | {"retention": {"megabytes": 1}})
    for nodes in range(3000, 3060):
        write("model.yaml", large_model(nodes))
        steps.tick()
    assert 2 <= len(steps.records.publications("out")) < 30
    assert sum(each.stat().st_size for each in steps.folder.rglob("*.gz")) <= 2**20
