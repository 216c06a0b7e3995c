"""`/v1/metrics`, and every shipped query on a real Prometheus that scrapes `serve`."""

import json
import re
import subprocess
import time
from contextlib import contextmanager

import pytest
import urllib3
import yaml

from fabricmap.graph.hostlist import expand
from tests.infra.chart.release import one, rendered
from tests.quarantine.support import NODES, Site
from tests.rigs import PROJECT, free_port, listening, require, wait_for
from tests.serving import running_serve

SHIPPED = PROJECT / "infra/chart/monitoring"
TOKEN = "a-token-for-this-test-only"
CHART = {"provider": {"name": "crusoe"}, "serviceMonitor": {"enabled": True}}


@pytest.fixture
def troubled(kube, write, fabricmap, stepper):
    """Four days ago n2 was taken for the third time, n7 once, and there was no room for n11."""
    for name in expand(NODES):
        kube.add_node(f"{name}.example.com")
    site, began = Site(write, fabricmap, "k8s", {}), time.time() - 4 * 86400
    steps = stepper(site.config(), token=TOKEN)
    steps.now = began

    def refresh():
        site.config()
        steps.tick(300)

    for change in (site.slow, site.repair, site.slow, site.repair, site.slow):
        change("n2")
        refresh()
    site.slow("n7", "n11")
    site.fabric.remove("su1-leaf0")
    refresh()
    return site, steps


def test_only_the_route_that_needs_the_token_names_nodes(troubled):
    client = troubled[1].client
    assert client.get("/v1/metrics").status_code == 401
    anybody = client.get("/metrics").text
    assert 'fabricmap_target_quarantined_nodes{target="out"} 2.0' in anybody
    assert not re.search(r"\bn[0-9]|example\.com|leaf", anybody)

    named = client.get("/v1/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    assert named.count("\nfabricmap_node_info{") == 12
    for series in (
        'fabricmap_target_quarantined_nodes{target="out"} 2.0',
        'fabricmap_target_tainted_nodes{target="out"} 0.0',
        'fabricmap_node_quarantined{node="n7.example.com",target="out"} 1.0',
        'fabricmap_node_fault{kind="slow-link",node="n11.example.com",target="out"} 1.0',
        'fabricmap_fault_age_seconds{kind="switch-gone",source="ib",subject="su1-leaf0"}',
    ):
        assert series in named


@contextmanager
def running_prometheus(folder, port, rule_files):
    """Scrapes `serve` with the labels that the chart's and the plain rules each expect."""
    labels = {"namespace": "maps", "service": "fabricmap"}
    job = {
        "job_name": "fabricmap",
        "metrics_path": "/v1/metrics",
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [f"127.0.0.1:{port}"], "labels": labels}],
    }
    intervals = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    config = {"global": intervals, "scrape_configs": [job], "rule_files": rule_files}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    own_port = free_port()
    command = [require("prometheus", "prometheus"), "--config.file=prometheus.yaml"]
    command += ["--storage.tsdb.path=tsdb", f"--web.listen-address=127.0.0.1:{own_port}"]
    server = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)

    def ask(path, **fields):
        answer = urllib3.request("GET", f"http://127.0.0.1:{own_port}{path}", fields=fields)
        assert answer.status == 200, (fields, answer.data)
        return answer.json()["data"]

    def is_ready():
        url = f"http://127.0.0.1:{own_port}/-/ready"
        return listening(own_port) and urllib3.request("GET", url).status == 200

    try:
        wait_for(is_ready, "Prometheus")
        yield ask
    finally:
        server.kill()
        server.wait()


def test_every_rule_and_every_panel_gives_the_right_answer(troubled, write, tmp_path):
    site, _ = troubled
    config = site.config() | {"http": {"port": 0}, "requestAggregationDelay": "100ms"}
    never_seen = {"provider": "infiniband", "params": {"input": str(tmp_path / "absent.txt")}}
    config["sources"]["broken"] = never_seen
    output = {"topologyConfigPath": str(tmp_path / "graph.json")}
    config["targets"]["stale"] = {"source": "broken", "engine": "graph", "params": output}
    charts_rules = write("chart.yaml", one(rendered(CHART), "PrometheusRule")["spec"])
    rule_files = [str(SHIPPED / "alerts.yaml"), charts_rules]
    arguments = ("serve", "-c", write("config.yaml", config))

    with running_serve(*arguments, env={"FABRICMAP_TOKEN": TOKEN}) as server:
        wait_for(lambda: server.logged("published"), "the first refresh")
        with running_prometheus(tmp_path, server.port, rule_files) as ask:

            def query(expression):
                return ask("/api/v1/query", query=expression.replace("$target", ".*"))["result"]

            def active_alerts():
                groups = ask("/api/v1/rules")["groups"]
                assert all(rule["health"] != "err" for group in groups for rule in group["rules"])
                return {
                    (group["file"], rule["name"]): rule["alerts"]
                    for group in groups
                    for rule in group["rules"]
                    if rule["alerts"]
                }

            expected = {
                "FabricmapSwitchGone": "Source ib has lost 1 of its switches.",
                "FabricmapQuarantineFull": "The quarantine of target out has no room for 1 faulty",
                "FabricmapNodesInQuarantine": "Target out keeps new jobs off 2 nodes.",
                "FabricmapNodesAwaitAcceptance": "Target out has taken 1 nodes for the third time",
                "FabricmapFaultyNodesInService": "New jobs can start on 4 faulty nodes of target",
                "FabricmapFaultNotRepaired": "fault of su1-leaf0 has been open for 3d 23h",
            }
            shared = yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["groups"][-1]
            assert expected.keys() == {rule["alert"] for rule in shared["rules"]}
            down = (rule_files[0], "FabricmapDown")
            wanted = {(file, name) for file in rule_files for name in expected}
            wanted.add((rule_files[0], "FabricmapTargetNeedsAttention"))
            wait_for(lambda: wanted <= active_alerts().keys(), "the alerts")
            alerts = active_alerts()
            assert down not in alerts
            for file in rule_files:
                for name, summary in expected.items():
                    said = [alert["annotations"]["summary"] for alert in alerts[file, name]]
                    assert any(summary in sentence for sentence in said), said

            dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
            shown = {}
            for panel in dashboard["panels"]:
                answers = [query(target["expr"]) for target in panel["targets"]]
                assert all(answers), f"{panel['title']} has a query without a result"
                shown[panel["title"]] = answers[0]
            for title, count in {
                "Targets that need attention": 1,
                "Nodes with a place": 12,
                "In quarantine": 2,
                "Over the cap": 1,
                "Awaiting acceptance": 1,
            }.items():
                assert [series["value"][1] for series in shown[title]] == [str(count)], title
            for title, nodes in {
                "Nodes in quarantine": "n[2,7]",
                "Faulty nodes that take jobs": "n[1,3-4,11]",
            }.items():
                names = {series["metric"]["node"] for series in shown[title]}
                assert names == {f"{node}.example.com" for node in expand(nodes)}
            choice = dashboard["templating"]["list"][1]["query"]
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", choice).groups()
            assert ask(f"/api/v1/label/{label}/values", **{"match[]": metric}) == ["out", "stale"]

            server.process.kill()
            wait_for(lambda: down in active_alerts(), "the alert for a dead server")


def test_the_chart_gives_prometheus_the_token_and_grafana_the_dashboard():
    monitor = {"enabled": True, "path": "/v1/metrics", "tokenSecret": "copy"}
    objects = rendered(CHART | {"serviceMonitor": monitor, "grafanaDashboard": {"enabled": True}})
    (endpoint,) = one(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert endpoint["authorization"] == {"credentials": {"name": "copy", "key": "token"}}
    (holder,) = (item for item in objects if "grafana_dashboard" in item["metadata"]["labels"])
    assert holder["data"]["fabricmap.json"] == (SHIPPED / "dashboard.json").read_text()
