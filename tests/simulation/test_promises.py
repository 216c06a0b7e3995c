import pytest

from tests.simulation.rules import RULES, run_without, simulate


@pytest.mark.fault("B34", "C13", "D11")
def test_the_promises_hold():
    assert simulate(240) == "the promises held over 240 seeds"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_simulation_notices_a_missing_rule(rule):
    assert f": {rule.promise}: " in run_without(rule, 1000)
