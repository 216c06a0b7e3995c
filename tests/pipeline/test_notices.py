"""`notify`, against a webhook on loopback."""

from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from tests.rigs.genfabric import two_tiers
from tests.standins.server import serving


@pytest.fixture
def site(write, tmp_path):
    site = SimpleNamespace(told=[], status=200, fabric=two_tiers(rails=4))

    @Request.application
    def hook(request):
        if site.status == 200:
            site.told.append(request.json)
        return Response(status=site.status)

    scan, params = write("scan", site.fabric.capture()), {"topologyConfigPath": f"{tmp_path}/out"}
    with serving(hook) as url:
        site.config = {
            "sources": {"ib": {"provider": "infiniband", "params": {"input": scan}}},
            "targets": {"out": {"source": "ib", "engine": "graph", "params": params}},
            "notify": {"urlSecret": write("url", f"{url}/hunter2\n")},
        }
        yield site


def test_one_message_for_each_change_however_many_workers_see_it(site, stepper, write):
    workers = [stepper(site.config) for _ in range(3)]

    def news():
        for each in workers * 2:
            each.now = max(other.now for other in workers)
            each.tick(200)
        told, site.told = site.told, []
        return told

    assert news() == []
    write("scan", "")
    failing, stale = news()
    assert (failing["states"], set(stale["states"])) == (["failing"], {"failing", "stale"})
    site.fabric.slow(site.fabric.named["n2 mlx5_1"])
    site.fabric.named["su1-leaf1"].description = "MF0;<!channel>:MQM9700/U1"
    write("scan", site.fabric.capture())
    state, cables = news()
    assert state["text"].startswith("fabricmap: target out is current")
    assert cables["nodes"] == ["n2"] and "n2 mlx5_1 - &lt;!channel&gt;/2" in cables["text"]
    site.fabric.slow(site.fabric.named["n2 mlx5_1"], rate="4xHDR")
    write("scan", site.fabric.capture())
    assert [each["gone"] for each in news()] == [cables["new"]]


@pytest.mark.parametrize("status", [404, 503])
def test_a_receiver_that_refuses_delays_nothing_and_is_told_later(
    site, stepper, write, caplog, status
):
    steps, site.status = stepper(site.config), status
    steps.tick()
    site.fabric.slow(site.fabric.named["n2 mlx5_1"])
    site.fabric.adapter("n9 mlx5_0", site.fabric.named["su1-leaf0"])
    write("scan", site.fabric.capture())
    steps.tick()
    assert len(steps.records.publications("out")) == 2 and not steps.dispatcher.statuses()[0].causes
    assert f"answered {status}" in caplog.text and "hunter2" not in caplog.text
    site.status = 200
    steps.tick()
    assert [each["nodes"] for each in site.told] == [["n2"]]
