"""What `decide` makes of each override, alone and together. docs/operating.md states the rules."""

import pytest

from fabricmap.config import Target
from fabricmap.errors import BadInput
from fabricmap.publishing.decide import (
    SUSPENDED,
    ForeignGraph,
    Publish,
    Refuse,
    Settings,
    Skip,
    TargetView,
    Withdraw,
    decide,
)
from fabricmap.records.schema import FOR_EVER, Head, Override, Pin, TargetState, Version

NOW = 86400  # 1970-01-02T00:00:00Z
OLD = Version(seq=1, digest="old", at=0, instances=1)
NEW = Version(seq=2, digest="new", at=NOW, instances=1, previous_attempt_at=NOW - 300)
HEAD = Head(history=[OLD, NEW], observed_at=NOW)
TARGET = Target(source="fabric", engine="graph", params={"topologyConfigPath": "/graph.json"})
SETTINGS = Settings(TARGET)
PIN = Pin(source="fabric", version=OLD, graph={})
PIN_IN_PAUSE = PIN.model_copy(update={"during_pause": True})
FORCE = {"force": NOW, "force_digest": "new"}
PAUSED = Skip("fabricmap's writes to it are paused until `fabricmap pause --release`")


def decision(override, state=(), settings=SETTINGS, head=HEAD, **fields):
    state, override = TargetState(**dict(state)), Override(**override)
    return decide(TargetView("out", settings, state, override, head, **fields), NOW)


@pytest.mark.parametrize(
    ("override", "state", "expected"),
    [
        ({}, {}, Publish(NEW, force=False)),
        (FORCE, {}, Publish(NEW, force=True)),
        (FORCE, {"forced": NOW}, Publish(NEW, force=False)),
        (FORCE | {"force": NOW - 1799}, {}, Publish(NEW, force=True)),
        (FORCE | {"force": NOW - 1800}, {}, Publish(NEW, force=False)),
        (FORCE | {"force_digest": "old"}, {}, Publish(NEW, force=False)),
        ({"pin": PIN}, {}, Publish(OLD, force=False)),
        ({"pin": PIN, "force": NOW}, {}, Publish(OLD, force=True)),
        ({"suspended": NOW}, {}, Withdraw(force=False)),
        ({"suspended": NOW, "force": NOW}, {}, Withdraw(force=True)),
        ({"suspended": NOW}, {"withdrawn": NOW}, Skip(SUSPENDED)),
        ({"suspended": NOW}, {"withdrawn": NOW - 1}, Withdraw(force=False)),
        ({"suspended": NOW, "paused_until": FOR_EVER, "pin": PIN}, {}, Withdraw(force=False)),
        ({"paused_until": NOW}, {}, Publish(NEW, force=False)),
        ({"paused_until": FOR_EVER}, {}, PAUSED),
        ({"paused_until": FOR_EVER, **FORCE}, {}, PAUSED),
        ({"paused_until": FOR_EVER, "pin": PIN}, {}, PAUSED),
        ({"paused_until": FOR_EVER, "pin": PIN_IN_PAUSE}, {}, Publish(OLD, force=False)),
        ({"paused_until": FOR_EVER, "pin": PIN_IN_PAUSE}, {"digest": "old"}, PAUSED),
    ],
)
def test_each_override_leads_to_its_decision(override, state, expected):
    assert decision(override, state) == expected


def test_a_pause_says_when_it_ends():
    skip = decision({"paused_until": NOW + 1})
    assert skip.reason.endswith("paused until 1970-01-02T00:00:01Z, or `fabricmap pause --release`")


def test_a_target_that_writes_nowhere_has_nothing_to_withdraw():
    nowhere = Settings(Target(source="fabric", engine="graph"))
    assert decision({"suspended": NOW}, settings=nowhere) == Skip(SUSPENDED)


def test_settings_that_are_refused_withdraw_nothing_either():
    refusal = BadInput("this destination is not allowed")
    settings = Settings(TARGET, refusal=refusal)
    assert decision({"suspended": NOW}, settings=settings) == Refuse(refusal)


def test_a_graph_from_before_the_request_is_not_published():
    assert decision({}, settings=Settings(TARGET, valid_from=NOW)) == Publish(NEW, force=False)
    assert "no graph yet" in decision({}, settings=Settings(TARGET, valid_from=NOW + 1)).reason


@pytest.mark.parametrize(("asked_at", "is_forced"), [(NOW - 15, True), (NOW - 30, False)])
def test_a_requests_force_is_not_for_an_earlier_requests_settings(asked_at, is_forced):
    override = {"force": NOW - 15, "force_awaits": NOW - 15}
    settings = Settings(TARGET, asked_at, asked_at)
    assert decision(override, settings=settings) == Publish(NEW, is_forced)


def test_another_configurations_graph_is_refused_but_a_pin_is_still_published():
    foreign = {"head": Head(), "has_only_foreign_graphs": True}
    error = decision({}, **foreign).error
    assert isinstance(error, ForeignGraph)
    assert "source fabric" in str(error) and "out keeps its topology" in str(error)
    assert decision({"pin": PIN}, **foreign) == Publish(OLD, force=False)
