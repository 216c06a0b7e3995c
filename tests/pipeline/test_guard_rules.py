"""The guard's rules at their bounds, without a scheduler. docs/configuration.md states them.

By default a change is held when more than 20 % of the nodes, and more than 2, lose their place.
"""

from dataclasses import replace

import pytest

from fabricmap.backends.store.folder import FolderStore
from fabricmap.config.model import Guard
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.hostlist import compress, expand
from fabricmap.graph.model import PARTIAL
from fabricmap.plugin import Grouping, Node, Output, Plan, State
from fabricmap.publishing.guard import Past, Verdict, check_losses, recall
from fabricmap.records.schema import GuardMemory, Override, Pin, Publication, TargetState, Version
from fabricmap.records.store import RecordStore

DAY = 86400
BOUNDS = Guard()
ALL = "the whole plan"
VERSION = Version(seq=1, digest="a", at=0, instances=1)


def places(text):
    """Read "a:n[1-5] b:n6" as each node's group. A list without a group has no place."""
    groups = (word.rpartition(":") for word in text.split())
    return {node: group for group, _, hosts in groups for node in expand(hosts)}


def change(before, after, **options):
    return Grouping(places(before), places(after), **options)


def holds(verdict):
    return compress(verdict.nodes) or (ALL if verdict.reason else "")


class Site:
    """A scheduler with n[1-100], each on a machine of its own, and the guard's memory of it."""

    def __init__(self):
        self.nodes = {name: Node(name, f"i-{name}") for name in expand("n[1-100]")}
        self.memory, self.now, self.graph = GuardMemory(target="settings"), 10 * DAY, Graph.of([])
        self.published, self.is_rolled_back, self.lists_nodes = None, False, True

    def set(self, hosts, **fields):
        for name in expand(hosts):
            self.nodes[name] = self.nodes[name]._replace(**fields)

    def judge(self, plan, placed, bounds=BOUNDS):
        """Return what is held of a plan that gives a place to the nodes in `placed`."""
        past = Past(self.memory, self.now, lambda: self.published, self.is_rolled_back)
        state = State(nodes=tuple(self.nodes.values()) if self.lists_nodes else None)
        output = Output(text="", placed={name: Instance(f"i-{name}") for name in placed})
        verdict = check_losses(bounds, past, self.graph, state, output, plan)
        self.memory, self.reason = past.memory, verdict.reason
        return holds(verdict)

    def check(self, before, after, *, bounds=BOUNDS, hold="", **options):
        """Return what is held of a change to one topology, named "tree"."""
        grouping = change(before, after, **options)
        placed = [name for name, group in grouping.after.items() if group]
        return self.judge(Plan(groupings={"tree": grouping}, hold=hold), placed, bounds)

    def shrink(self, had, keeps, **options):
        """Return what is held if the source placed the first `had` nodes, and now places fewer."""
        return self.check(f"a:n[1-{had}]", f"n[1-100] a:n[1-{keeps}]", **options)


@pytest.fixture
def site():
    return Site()


@pytest.mark.parametrize(
    ("had", "keeps", "held"), [(100, 80, ""), (100, 79, "n[80-100]"), (5, 3, ""), (5, 2, "n[3-5]")]
)
def test_a_loss_is_held_only_past_both_bounds(site, had, keeps, held):
    assert site.shrink(had, keeps) == held


def test_the_reason_counts_the_nodes_and_names_the_topology_if_it_has_a_name(site):
    site.shrink(100, 79)
    assert site.reason == "21 of 100 running nodes would lose their topology (tree): n[80-100]"
    site.judge(Plan(groupings={"": change("a:n[1-3]", "n[1-3]")}), [])
    assert site.reason == "3 of 3 running nodes would lose their topology: n[1-3]"


@pytest.mark.parametrize("fields", [{"running": False}, {"down": True}])
def test_nodes_that_are_not_up_neither_count_as_lost_nor_dilute_a_loss(site, fields):
    site.set("n[11-100]", **fields)
    assert site.shrink(100, 8) == ""
    assert site.shrink(100, 7) == "n[8-10]"


def test_nodes_that_left_the_topology_neither_count_as_lost_nor_dilute_a_loss(site):
    assert site.check("a:n[1-100]", "a:n[1-8] n[9-10]") == ""
    assert site.check("a:n[1-100]", "a:n[1-7] n[8-10]") == "n[8-10]"


def test_each_topology_is_judged_by_itself(site):
    groupings = {
        "unchanged": change("a:n[1-100]", "a:n[1-100]"),
        "small": change("a:n[1-5]", "a:n[1-2] n[3-5]"),
        "large": change("a:n[1-100]", "a:n[1-90] n[91-100]"),
        "other": change("a:n[11-15]", "n[11-15]"),
    }
    assert site.judge(Plan(groupings=groupings), []) == "n[3-5,11-15]"
    assert "(small)" in site.reason and "(other)" in site.reason and "(large)" not in site.reason


def test_each_gpu_type_is_judged_by_itself_and_cpu_nodes_are_not(site):
    site.set("n[86-90]", gpu_type="a100")
    site.set("n[91-95]", gpu_type="h100")
    site.set("n[96-100]", gpu_type="b200")
    assert site.shrink(100, 88) == "n[91-100]"
    assert "5 of 5 running nodes would lose their topology (tree, of type h100)" in site.reason

    site = Site()
    site.set("n[1-95]", gpu_type="h100")
    assert site.shrink(100, 95) == ""


@pytest.mark.parametrize(
    ("before", "turns_flat", "held"),
    [
        ("a:n[1-5] b:n[6-10]", True, ALL),
        ("a:n[1-5] b:n[6-10]", False, "n[1-10]"),
        ("a:n[1-10]", True, "n[1-10]"),  # one leaf is as flat as none
    ],
)
def test_a_topology_that_would_turn_flat_holds_the_whole_plan(site, before, turns_flat, held):
    assert site.check(before, "n[1-10]", turns_flat=turns_flat) == held


FOUR_LEAVES = "a:n[1-4] b:n[5-8] c:n[9-12] d:n[13-16]"


@pytest.mark.parametrize(
    ("before", "after", "held"),
    [
        (FOUR_LEAVES, "w:n[1-4] x:n[5-8] y:n[9-12] z:n[13-16]", ""),
        (FOUR_LEAVES, "a:n[1-8] c:n[9-12] d:n[13-16]", ""),  # half of the leaves are not most
        (FOUR_LEAVES, "a:n[1-12] d:n[13-16]", ALL),
        (FOUR_LEAVES, "a:n[1-10] c:n[11-12] d:n[13-16]", ""),  # half of leaf c stays
        (FOUR_LEAVES, "a:n[1-11] c:n12 d:n[13-16]", ALL),
        ("a:n[1-16] b:n[17-20]", "x:n[1-20]", ""),  # only the 4 nodes of b get other neighbours
        ("a:n[1-15] b:n[16-20]", "x:n[1-20]", ALL),
        ("a:n[1-20]", "x:n[1-10] y:n[11-20]", ""),
        (f"{FOUR_LEAVES} big:n[17-40]", "x:n[1-16] big:n[17-40]", ALL),
    ],
)
def test_most_leaves_that_collapse_into_one_hold_the_whole_plan(site, before, after, held):
    assert site.check(before, after) == held


@pytest.mark.fault("D2")
def test_a_loss_that_is_held_does_not_let_a_collapse_of_the_other_nodes_through(site):
    assert site.check(FOUR_LEAVES, "x:n[1-12] n[13-16]") == ALL
    assert "4 of 16 running nodes would lose their topology (tree): n[13-16]" in site.reason
    assert "3 of 3 leaves or domains (tree) would collapse into x" in site.reason
    assert "their 12 nodes" in site.reason


@pytest.mark.parametrize("others", ["e:n[17-100]", "e:n[17-70] n[71-100]"])
def test_the_leaves_of_one_gpu_type_cannot_collapse_among_many_other_nodes(site, others):
    site.set("n[1-16]", gpu_type="h100")
    assert site.check(f"{FOUR_LEAVES} e:n[17-100]", f"x:n[1-16] {others}") == ALL
    assert "4 of 4 leaves or domains (tree, of type h100)" in site.reason


def test_a_source_with_only_some_of_its_pages_takes_no_place_away(site):
    site.graph = replace(site.graph, findings=(Finding(PARTIAL, "page 1 of several"),))
    assert site.check("a:n[1-100]", "a:n[1-50] b:n[51-99]") == ""
    assert site.shrink(100, 99) == "n100"
    assert "only some of the pages" in site.reason and "(tree): n100" in site.reason


@pytest.mark.parametrize("lists_nodes", [True, False])
@pytest.mark.parametrize(("later", "held"), [(DAY - 1, "n80"), (DAY, "")])
def test_losses_add_up_for_a_day(site, lists_nodes, later, held):
    site.lists_nodes = lists_nodes
    assert site.shrink(100, 90) == site.shrink(90, 80) == ""
    site.now += later
    assert site.shrink(80, 79) == held
    if held:
        assert "1 of 100 running nodes would lose their topology (tree), after 20" in site.reason


def test_the_losses_of_one_gpu_type_add_up_without_those_of_other_nodes(site):
    site.set("n[81-90]", gpu_type="h100")
    assert site.shrink(100, 89) == site.shrink(89, 88) == ""
    assert site.shrink(88, 87) == "n88"
    assert "1 of 10 running nodes" in site.reason and "after 2 that" in site.reason


@pytest.mark.parametrize(
    "fields", [{"running": False}, {"down": True}, {"instance_id": "i-replacement"}]
)
def test_an_earlier_loss_does_not_count_once_its_machine_is_gone(site, fields):
    site.shrink(100, 80)
    site.set("n[81-100]", **fields)
    assert site.shrink(80, 64) == ""


def test_an_earlier_loss_does_not_count_once_its_node_has_left_the_topology(site):
    site.shrink(100, 80)
    assert site.check("a:n[1-80]", "a:n[1-64] n[65-80]") == ""


def test_an_earlier_loss_does_not_count_once_its_node_gets_a_place_again(site):
    site.shrink(100, 80)
    assert site.check("a:n[1-80]", "n[1-20] a:n[21-100]") == ""
    assert site.check("a:n[21-100]", "a:n[1-79] n[80-100]") == "n[80-100]"
    assert "21 of 100 running nodes would lose their topology (tree): " in site.reason


def test_earlier_losses_alone_hold_nothing(site):
    site.shrink(100, 80)
    site.set("n[1-50]", running=False)
    assert site.check("a:n[1-80]", "a:n[1-79] b:n80 n[81-100]") == ""


def test_only_the_losses_that_go_ahead_are_remembered(site):
    site.set("n[96-100]", gpu_type="h100")
    assert site.shrink(100, 90, hold="the engine's own reason") == "n[96-100]"
    assert compress(site.memory.lost["tree"]) == "n[91-95]"
    assert site.shrink(90, 89, hold="the engine's own reason") == ""
    assert site.check(FOUR_LEAVES, "x:n[1-15] n16") == ALL
    assert compress(site.memory.lost["tree"]) == "n[91-95]"
    site.now += DAY
    site.shrink(90, 90)
    assert site.memory.lost == {} and site.memory.target == "settings"


def test_a_down_node_is_remembered_while_the_engine_holds(site):
    site.set("n100", down=True)
    site.shrink(100, 99, hold="the engine's own reason")
    assert site.memory.kept == {"n100": "i-n100"}


def test_a_force_passes_and_clears_the_losses_of_the_day(site):
    assert site.shrink(100, 80) == site.shrink(80, 50, bounds=None) == site.shrink(50, 40) == ""
    assert site.memory.target == "settings"


@pytest.mark.parametrize(("lists_nodes", "held"), [(True, "n[11-100]"), (False, "")])
def test_a_rollback_is_held_only_where_a_scheduler_lists_the_nodes(site, lists_nodes, held):
    site.is_rolled_back, site.lists_nodes = True, lists_nodes
    assert site.shrink(100, 10) == held


def test_an_engine_that_gives_no_groupings_is_judged_by_the_nodes_that_it_says_are_losing(site):
    def lose(hosts, keeps):
        return site.judge(Plan(losing=frozenset(expand(hosts))), expand(f"n[1-{keeps}]"))

    assert lose("n[81-100]", keeps=80) == ""
    assert lose("n80", keeps=79) == "n80"
    assert "1 of 100 running nodes would lose their topology, after 20" in site.reason


@pytest.mark.parametrize(
    ("published", "machine", "id_pattern", "held"),
    [
        ("i-old", "i-old", "i-.*", "n[1-3]"),
        ("i-old", "i-new", "i-.*", ""),
        ("i-old", "", "i-.*", "n[1-3]"),  # nothing shows that the machine was replaced
        ("i-old", "asset-7", "i-.*", "n[1-3]"),  # the scheduler's ids are not the source's
        ("i-old", "i-new", "", "n[1-3]"),
        (None, "i-new", "i-.*", ""),  # the nodes were powered down at the last publication
    ],
)
def test_a_node_on_a_new_machine_has_no_place_to_lose(site, published, machine, id_pattern, held):
    site.graph = replace(site.graph, id_pattern=id_pattern)
    site.published = dict.fromkeys(expand("n[1-3]"), published) if published else {}
    site.set("n[1-3]", instance_id=machine)
    assert site.check("a:n[1-3]", "n[1-3]") == held


@pytest.mark.parametrize(("n4", "held"), [("i-n4", ""), ("", ""), ("asset-7", "n[1-3]")])
def test_a_new_id_shows_a_new_machine_if_the_scheduler_has_used_the_sources_ids(site, n4, held):
    site.set("n4", instance_id=n4)
    site.shrink(4, 4)
    site.published = {name: f"i-{name}" for name in expand("n[1-4]")}
    site.set("n[1-3]", instance_id="i-new")
    assert site.check("a:n[1-4]", "n[1-3] a:n4") == held


def test_where_no_scheduler_lists_the_nodes_a_published_place_is_always_their_own(site):
    site.lists_nodes = False
    site.shrink(3, 3)
    site.published = {name: f"i-{name}" for name in expand("n[1-3]")}
    assert site.check("a:n[1-3]", "n[1-3]") == "n[1-3]"
    assert site.memory.kept == {"n1": "", "n2": "", "n3": ""}


@pytest.mark.parametrize("why", ["held", "down"])
@pytest.mark.parametrize(
    ("first", "then", "held"),
    [("i-1", "i-1", "n[1-3]"), ("i-1", "", "n[1-3]"), ("", "i-1", "n[1-3]"), ("i-1", "i-2", "")],
)
def test_a_place_that_no_publication_lists_stays_its_machines_own(site, why, first, then, held):
    site.set("n[1-3]", instance_id=first, down=why == "down")
    site.check("a:n[1-3]", "n[1-3]")
    site.published = {}
    site.set("n[1-3]", instance_id=then, down=False)
    assert site.check("a:n[1-3]", "n[1-3]") == held


def test_only_running_nodes_that_are_down_and_unplaced_are_remembered_as_keeping_a_place(site):
    site.set("n[1,3-4]", down=True)
    site.set("n4", running=False)
    site.shrink(2, 2)
    assert site.memory.kept == {"n3": "i-n3"}


def test_nodes_that_are_held_for_their_jobs_are_remembered_beside_the_others():
    past = Past(GuardMemory(kept={"n1": "i-1"}))
    past.keep(State(nodes=(Node("n2", "i-2"), Node("n3", "i-3"))), {"n2"})
    assert past.memory.kept == {"n1": "i-1", "n2": "i-2"}


NOTHING, WHOLE = Verdict(), Verdict("flat")
N1, N2 = Verdict("one", frozenset({"n1"})), Verdict("two", frozenset({"n2"}))


@pytest.mark.parametrize(
    ("first", "second", "held", "reason"),
    [
        (NOTHING, NOTHING, "", ""),
        (N1, NOTHING, "n1", "one"),
        (N1, N2, "n[1-2]", "one; two"),
        (N1, WHOLE, ALL, "one; flat"),
    ],
)
def test_two_verdicts_together_hold_all_that_either_does(first, second, held, reason):
    joined = first.joined_with(second)
    assert (holds(joined), joined.reason) == (held, reason)


def test_a_hold_says_what_stays_and_which_command_forces_it():
    assert NOTHING.message == ""
    assert "They keep their places" in N1.message and "apply --force" in N1.message
    message = N1.joined_with(Verdict("jobs", verb="rollback")).message
    assert "Nothing is changed" in message and "rollback --force" in message


@pytest.fixture
def records(tmp_path):
    return RecordStore(FolderStore(tmp_path))


@pytest.mark.parametrize("is_pinned", [True, False])
@pytest.mark.parametrize("stored_for", ["settings", "other settings", None])
def test_the_memory_is_recalled_only_under_the_same_parameters(records, stored_for, is_pinned):
    stored = stored_for and GuardMemory(target=stored_for, kept={"n1": "i-1"})
    override = Override(pin=Pin(source="s", version=VERSION, graph={}) if is_pinned else None)
    past = recall(records, "t", "settings", TargetState(guard=stored), override, DAY)
    assert past.memory == (stored if stored_for == "settings" else GuardMemory(target="settings"))
    assert past.has_new_settings == (stored_for == "other settings")
    assert (past.rolled_back, past.now) == (is_pinned, DAY)


@pytest.mark.parametrize(
    ("number", "machines"),
    [(1, {"n1": "t-1"}), (2, {"n1": "t-2"}), (3, None), (4, None), (5, None)],
    ids=["an earlier one", "a later one", "a withdrawal", "damaged", "deleted"],
)
def test_the_machines_come_from_the_publication_that_the_state_names(records, number, machines):
    for target, count in ("a", 1), ("t", 1), ("t", 2), ("t", 3), ("t", 4), ("u", 1):
        version, nodes = None if count == 3 else VERSION, {"n1": f"{target}-{count}"}
        publication = Publication(
            at=0, source="s", version=version, observed_at=0, changes=1, nodes=nodes
        )
        records.add_publication(target, count, publication)
    damaged = records.publications("t")[-1].key
    records.store.replace(damaged, b"garbled", records.store.get(damaged).version)
    state = TargetState(guard=GuardMemory(target="settings"), publication=number, published_at=0)
    assert recall(records, "t", "settings", state, Override(), 0).read_published() == machines


@pytest.mark.parametrize(("at", "machines"), [(1, {"n1": "i-1"}), (2, {"n1": "i-2"}), (3, None)])
def test_a_stopped_publishers_record_with_the_same_number_is_not_taken(records, at, machines):
    for moment in (1, 2):
        nodes = {"n1": f"i-{moment}"}
        publication = Publication(
            at=moment, source="s", version=VERSION, observed_at=0, changes=1, nodes=nodes
        )
        records.add_publication("t", 1, publication)
    state = TargetState(guard=GuardMemory(target="settings"), publication=1, published_at=at)
    assert recall(records, "t", "settings", state, Override(), 0).read_published() == machines
