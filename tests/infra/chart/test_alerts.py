"""The chart's alert rules, evaluated by the real promtool."""

import re
import subprocess

import pytest
import yaml

from fabricmap.publishing.status import ALARMING
from tests.infra.chart.release import one, rendered
from tests.rigs import require
from tests.samples import model, one_target

OURS = 'namespace="maps",service="fabricmap"'
VALUES = {"provider": {"name": "crusoe"}, "serviceMonitor": {"enabled": True}}


@pytest.fixture(scope="module")
def rules():
    return one(rendered(VALUES), "PrometheusRule")["spec"]


def series(name, values, pod="a", owner=OURS):
    target = ',target="k8s"' * name.startswith("fabricmap_target")
    return {"series": f'{name}{{{owner},pod="{pod}"{target}}}', "values": values}


def alive(values="1x60", **labels):
    stale = values.replace("1x", "0x")
    return [
        series("topograph_version", values, **labels),
        series("fabricmap_target_stale", stale, **labels),
    ]


@pytest.fixture
def expect_firing(rules, write):
    """Checks that exactly these alerts fire at each minute. The series have a sample a minute."""

    def expect(inputs, alerts_by_minute):
        checks = [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{a}"}}', "value": 1} for a in alerts],
            }
            for minute, alerts in alerts_by_minute.items()
        ]
        case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
        test = write("test.yaml", {"rule_files": [write("rules.yaml", rules)], "tests": [case]})
        command = [require("prometheus", "promtool"), "test", "rules", test]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return expect


@pytest.mark.fault("E38")
def test_an_alert_fires_when_the_last_replica_is_dead(expect_firing):
    another_release = alive(owner='namespace="other",service="fabricmap"')
    replicas = alive("1x10 stale") + alive("1x30 stale", pod="b")
    expect_firing(replicas + another_release, {25: [], 34: [], 37: ["FabricmapDown"]})


def test_an_alert_fires_when_the_store_cannot_be_read(expect_firing):
    inputs = [series("topograph_version", "1x60"), series("fabricmap_target_stale", "0x10 stale")]
    expect_firing(inputs, {9: [], 17: ["FabricmapStoreUnreadable"]})


def test_an_alert_fires_for_a_node_that_stays_tainted_and_not_for_churn(expect_firing):
    inputs = alive() + alive(pod="b")
    for pod in "ab":
        inputs.append(series("fabricmap_target_tainted_nodes", "3x60", pod))
        inputs.append(series("fabricmap_target_taint_overdue_seconds", "0x40 60+60x20", pod))
    expect_firing(inputs, {40: [], 44: [], 47: ["FabricmapNodeStaysTainted"]})


@pytest.mark.parametrize("state", ALARMING)
def test_each_alarming_state_has_an_alert(expect_firing, state):
    inputs = [*alive(), series(f"fabricmap_target_{state}", "0x5 1x30", pod="b")]
    expect_firing(inputs, {12: [], 17: [f"FabricmapTarget{state.title()}"]})


def test_the_rules_of_the_open_metrics_name_only_series_that_exist(rules, stepper, write):
    steps = stepper(one_target(write("model.yaml", model(a="n1")), "graph", {}))
    steps.tick()
    exposed = set(re.findall(r"^(\w+)\{", steps.client.get("/metrics").text, re.MULTILINE))
    (group,) = (group for group in rules["groups"] if group["name"] == "fabricmap")
    used = set(re.findall(r"(\w+)\{namespace", yaml.safe_dump(group)))
    assert "fabricmap_target_tainted_nodes" in used and used <= exposed
