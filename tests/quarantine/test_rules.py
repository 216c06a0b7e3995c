"""The pure function that takes and returns nodes."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.errors import BadInput
from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import compress, expand
from fabricmap.graph.join import Node
from fabricmap.graph.model import CableFault, Task
from fabricmap.plugin import Change, Marks, QuarantineParams
from fabricmap.publishing.quarantine_rules import Evidence, Lift, decide_quarantine, explain_stay
from fabricmap.records.schema import QuarantineRecord

HOSTS = expand("n[1-100]")
GRAPH = Graph.of(Instance(f"i-{host}", path=("leaf",), names=(host,)) for host in HOSTS)
DAY = 86400


def fault(hosts, kind="errors", since=0, message="a bad cable"):
    return CableFault(kind, hosts, message, tuple(expand(hosts)), since)


class Cluster:
    """A scheduler that shows what the last verdict asked for, until a test changes `marked`."""

    def __init__(self, **params):
        self.params, self.nodes, self.accepted = params, list(HOSTS), {}
        self.record, self.now = QuarantineRecord(), 1000.0
        self.graph, self.marked, self.foreign = GRAPH, set(), set()

    def decide(self, basis):
        marks = Marks(tuple(map(Node, self.nodes)), frozenset(self.marked), frozenset(self.foreign))
        self.record, self.changes = decide_quarantine(self.record, marks, basis, self.now)
        self.marked = set(self.record.stays)
        return compress(self.record.stays)

    def scan(self, *faults, after=300, off=(), age=0):
        self.now += after
        missing = frozenset(f"i-{host}" for host in off)
        graph = replace(self.graph, faults=faults, missing=missing)
        params = QuarantineParams.parse(self.params)
        return self.decide(Evidence(params, graph, self.now - age, self.accepted))

    def findings(self):
        return " ".join(finding.message for finding in self.record.findings)


def test_a_node_returns_only_after_an_unbroken_healthy_time_and_the_record_says_why():
    cluster = Cluster()
    assert cluster.scan(fault("n7"), fault("n8", "wrong-rail"), fault("storage1")) == "n7"
    assert cluster.scan() == cluster.scan(after=1500) == cluster.scan(fault("n7")) == "n7"
    assert cluster.scan() == cluster.scan(after=1799) == "n7"
    assert cluster.scan(after=1) == ""
    assert [event[1:] for event in cluster.record.events] == [
        ("taken", ("n7",), "errors: a bad cable"),
        ("returned", ("n7",), "it has had no fault for 30m"),
    ]


def test_only_scans_prove_health_and_not_the_clock_or_a_host_that_is_off():
    cluster = Cluster()
    cluster.scan(fault("n7"))
    assert cluster.scan() == cluster.scan(after=2000, age=2000) == "n7"
    assert cluster.scan(off=["n7"]) == cluster.scan(off=["n7"], after=DAY) == cluster.scan() == "n7"
    assert cluster.scan(after=1800) == ""


def test_an_absence_counts_only_when_a_later_scan_shows_the_same():
    cluster = Cluster()
    one, other = (fault("n7", "missing-rail", message=f"lacks mlx5_{rail}") for rail in (1, 2))
    assert cluster.scan(one) == cluster.scan(one, after=90) == ""
    assert "as they also do during a reboot" in cluster.findings()
    assert cluster.scan(one, off=["n7"]) == cluster.scan(one) == cluster.scan(other) == ""
    assert cluster.scan(other) == "n7" and not cluster.findings()


def test_a_rail_that_is_missing_only_because_its_switch_is_off_again_is_not_confirmed():
    cluster = Cluster()
    late = fault("n7", "missing-rail")._replace(work=(Task("", ("n7", "mlx5_0", "leaf0", "7")),))
    restarting = CableFault("switch-gone", "leaf0", "", tuple(HOSTS), devices=("leaf0",))
    assert cluster.scan(late) == cluster.scan(late, restarting) == cluster.scan(late) == ""
    assert cluster.scan(late) == "n7"


def test_a_fault_that_would_pass_the_cap_takes_no_node_and_the_oldest_go_first():
    cluster = Cluster()
    faults = [fault("n[11-14]", since=3), fault("n[21-26]", since=1), fault("n[1-2]", since=2)]
    assert cluster.scan(*faults, fault("n3", since=4)) == "n[1-3]"
    assert "can still start on these faulty nodes: n[11-14,21-26]" in cluster.findings()
    assert "cap of 5 nodes" in cluster.findings()


def test_a_lowered_cap_returns_healthy_nodes_first_and_then_the_newest():
    cluster = Cluster()
    cluster.scan(fault("n1"), fault("n8"), fault("n9"))
    cluster.scan(fault("n2"), fault("n8"), fault("n9"))
    cluster.params["atMost"] = 2
    assert cluster.scan(fault("n2"), fault("n8"), fault("n9")) == "n[8-9]"


@pytest.mark.parametrize(("days_apart", "third"), [(3, "n7"), (4, "")])
def test_a_node_that_is_taken_a_third_time_in_a_week_stays_until_it_is_accepted(days_apart, third):
    cluster = Cluster(healthyFor="0s")
    cluster.accepted["n7"] = cluster.now  # an earlier acceptance does not count
    for _ in range(3):
        assert cluster.scan(fault("n7"), after=days_apart * DAY) == "n7"
        still_taken = cluster.scan()
    assert still_taken == cluster.scan(after=30 * DAY) == third
    if third:
        assert "cables --accept n7" in explain_stay("n7", cluster.record.stays["n7"])
        cluster.accepted["n7"] = cluster.now
        assert cluster.scan() == ""
        assert (cluster.scan(fault("n7")), cluster.scan()) == ("n7", "")


@pytest.mark.parametrize(("span", "third"), [(7 * DAY - 1, "n7"), (7 * DAY, "")])
def test_a_stay_is_forgotten_after_exactly_a_week(span, third):
    cluster = Cluster(healthyFor="0s")
    for after in (0, DAY, span - DAY):
        cluster.scan(fault("n7"), after=after)
        still_taken = cluster.scan(after=0)
    assert still_taken == third


def test_stays_that_an_operator_ended_do_not_make_the_next_one_a_third():
    cluster = Cluster(healthyFor="0s")
    for _ in range(2):
        cluster.scan(fault("n7"))
        cluster.accepted["n7"] = cluster.now
        assert cluster.scan() == ""
    assert (cluster.scan(fault("n7")), cluster.scan()) == ("n7", "")


def test_unpublishing_twice_does_not_make_the_next_stay_a_third():
    cluster = Cluster(healthyFor="0s")
    for _ in range(2):
        assert (cluster.scan(fault("n7")), cluster.decide(Lift("unpublished"))) == ("n7", "")
    assert (cluster.scan(fault("n7")), cluster.scan()) == ("n7", "")


def test_a_node_returns_at_once_when_it_leaves_or_its_kind_no_longer_counts():
    cluster = Cluster()
    faults = fault("n1"), fault("n2", "slow-link"), fault("n3")
    cluster.scan(*faults)
    cluster.nodes.remove("n1")
    cluster.params["kinds"] = ["errors"]
    assert cluster.scan(*faults) == "n3"


@pytest.mark.parametrize("kind", ["errors", "flapping", "slow-link", "wrong-rail", "miscabled"])
def test_a_fault_on_a_link_that_is_up_takes_its_node_at_the_first_scan(kind):
    cluster = Cluster(kinds=[kind, "left-domain"])
    assert cluster.scan(fault("n7", kind), fault("n8", "left-domain")) == "n7"


def test_the_changes_are_those_that_the_schedulers_marks_need():
    cluster = Cluster(healthyFor="0s")
    cluster.scan(fault("n[1-4]"))
    cluster.marked -= {"n2", "n4"}  # somebody removed these marks by hand
    assert cluster.scan(fault("n[3-5]")) == "n[3-5]"
    assert cluster.changes == (
        Change("remove", "quarantine", "n1", before="it has had no fault for 0s"),
        Change("add", "quarantine", "n4", after="errors: a bad cable"),
        Change("add", "quarantine", "n5", after="errors: a bad cable"),
    )


def test_nodes_are_listed_in_the_order_of_their_numbers():
    cluster = Cluster()
    cluster.scan(fault("n[9-10]"))
    assert tuple(cluster.record.stays) == cluster.record.events[0].nodes == ("n9", "n10")


def test_the_oldest_fault_gets_the_room_and_may_fill_the_cap_exactly():
    cluster = Cluster()
    assert cluster.scan(fault("n[1-2]", since=2), fault("n[3-7]", since=1)) == "n[3-7]"
    assert [finding.nodes for finding in cluster.record.findings] == [("n1", "n2")]


def test_an_absence_is_confirmed_after_four_minutes_even_behind_one_that_cannot_be():
    cluster = Cluster()
    faults = fault("n1", "missing-rail", since=1), fault("n2", "missing-rail", since=2)
    taken = [cluster.scan(*faults, off=["n1"], after=after) for after in (0, 239, 1)]
    assert taken == ["", "", "n2"]


def test_only_nodes_that_are_still_in_service_are_said_to_await_a_second_scan():
    cluster = Cluster()
    cluster.scan(fault("n1"))
    cluster.scan(fault("n2"), fault("n[1-3]", "missing-rail"))
    assert [finding.nodes for finding in cluster.record.findings] == [("n3",)]


def test_a_switch_that_stays_away_takes_its_nodes_if_that_kind_counts():
    cluster = Cluster(kinds=["switch-gone"])
    work = (Task("", ("n7", "mlx5_0", "leaf0", "7")),)
    gone = CableFault("switch-gone", "leaf0", "", ("n7",), devices=("leaf0",), work=work)
    assert (cluster.scan(gone), cluster.scan(gone)) == ("", "n7")


@pytest.mark.parametrize(
    ("accepted", "taken"), [("n7", ""), ("n7.site", ""), ("i-n7", ""), ("leaf0", ""), ("n8", "n7")]
)
def test_accepting_the_node_its_host_or_the_faults_switch_returns_it_at_once(accepted, taken):
    cluster = Cluster()
    cluster.graph = Graph.of([Instance("i-n7", path=("leaf0",), names=("n7.site",))])
    assert cluster.scan(fault("n7.site")._replace(devices=("leaf0",))) == "n7"
    cluster.accepted[accepted] = cluster.now
    assert cluster.scan() == taken


@pytest.mark.parametrize(("open_faults", "taken"), [([fault("n7")], "n7"), ([fault("x")], "")])
def test_a_host_that_the_source_has_dropped_stays_while_its_fault_is_open(open_faults, taken):
    cluster = Cluster(healthyFor="0s")
    cluster.scan(fault("n7"))
    cluster.graph = Graph.of([])
    assert cluster.scan(*open_faults) == taken


def test_a_stay_keeps_its_first_reason_for_as_long_as_that_kind_counts():
    cluster = Cluster()
    cluster.scan(fault("n7"))
    slow = fault("n7", "slow-link", message="it runs at 1xSDR")._replace(devices=("leaf0",))
    cluster.scan(slow)
    assert explain_stay("n7", cluster.record.stays["n7"]) == "errors: a bad cable"
    cluster.params["kinds"] = ["slow-link"]
    cluster.scan(slow)
    assert explain_stay("n7", cluster.record.stays["n7"]) == "slow-link: it runs at 1xSDR"
    cluster.accepted["leaf0"] = cluster.now
    assert cluster.scan() == ""


def test_a_mark_whose_record_is_lost_stays_until_its_node_has_been_healthy():
    cluster = Cluster()
    cluster.marked.add("n7")
    assert cluster.scan() == "n7" and not cluster.changes
    assert explain_stay("n7", cluster.record.stays["n7"]).startswith("it has fabricmap's mark")
    assert cluster.scan(after=1800) == ""


def test_a_node_that_an_administrator_has_marked_is_theirs():
    cluster = Cluster()
    cluster.scan(fault("n7"))
    cluster.foreign |= {"n7", "n8"}
    assert cluster.scan(fault("n[7-9]")) == "n9"
    assert "an administrator" in cluster.record.events[1].reason


@pytest.mark.parametrize(
    ("at_most", "nodes", "cap"), [("5%", 4096, 204), ("5%", 8, 2), ("0.5 %", 1000, 5), (1, 100, 2)]
)
def test_the_cap(at_most, nodes, cap):
    assert QuarantineParams.parse({"atMost": at_most}).cap(nodes) == cap


@pytest.mark.parametrize("at_most", [0, -1, 0.05, True, "5", "101%", "0%", "half", [5]])
def test_a_cap_that_could_be_misread_is_refused(at_most):
    with pytest.raises(BadInput, match="atMost: should be a number of nodes such as 8"):
        QuarantineParams.parse({"atMost": at_most})


def test_a_mistyped_kind_is_refused():
    with pytest.raises(BadInput, match="slow-link"):
        QuarantineParams.parse({"kinds": ["slowlink"]})


FAULTS = st.builds(
    lambda first, more, kind: fault(f"n[{first}-{first + more}]", kind),
    st.integers(1, 12),
    st.integers(0, 6),
    st.sampled_from(["errors", "missing-rail", "few-uplinks"]),
)
SCANS = st.tuples(st.lists(FAULTS, max_size=6), st.sampled_from([0, 300, 2000]), st.integers(2, 9))


@given(st.lists(SCANS, max_size=8))
def test_the_cap_always_holds_only_faulty_nodes_are_taken_and_a_repeat_changes_nothing(scans):
    cluster = Cluster()
    for faults, after, cap in scans:
        cluster.params["atMost"] = cap
        cluster.scan(*faults, after=after)
        faulty = {node for found in faults if found.kind != "few-uplinks" for node in found.nodes}
        assert len(cluster.record.stays) <= cap
        assert {change.name for change in cluster.changes if change.action == "add"} <= faulty
        cluster.scan(*faults, after=0)
        assert not cluster.changes
