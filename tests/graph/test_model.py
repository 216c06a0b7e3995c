import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph, Instance, codec
from fabricmap.graph.model import graft

INSTANCES = st.lists(
    st.builds(
        Instance,
        id=st.text(min_size=1),
        path=st.sampled_from([(), ("a",), ("b", "a"), ("c", "a"), ("d", "b", "a")]),
        domain=st.text(),
        names=st.lists(st.text()).map(tuple),
        labels=st.dictionaries(st.text(), st.text()).map(lambda d: tuple(sorted(d.items()))),
    ),
    unique_by=lambda each: each.id,
    max_size=8,
)


@pytest.mark.fault("C8")
@given(INSTANCES, st.randoms())
def test_the_digest_and_the_encoding_keep_everything_but_order(instances, random):
    graph = Graph.of(instances, [Finding("kind", "text", ("n",))], switch_names={"a": "top"})
    assert codec.decode(json.loads(codec.canonical_json(codec.encode(graph)))) == graph
    random.shuffle(instances)
    assert codec.digest(Graph.of(instances, switch_names={"a": "top"})) == codec.digest(graph)


@pytest.mark.parametrize(
    ("instances", "message"),
    [
        ([Instance("a"), Instance("a")], "listed twice"),
        ([Instance("a", path=("s", "x")), Instance("b", path=("s", "y"))], "'s' has two places"),
        ([Instance("a", path=("s", "t", "s"))], "'s' has two places"),
        ([Instance("a", path=tuple(map(str, range(33))))], "limit of 32"),
    ],
)
def test_what_is_no_forest_is_refused(instances, message):
    with pytest.raises(BadInput, match=message):
        Graph.of(instances)


def test_a_remembered_path_follows_todays_ancestors():
    parents = {"spine": "new-core", "new-core": None}
    assert graft(("leaf", "spine", "old-core"), parents) == ("leaf", "spine", "new-core")
    assert "old-core" not in parents


@pytest.mark.parametrize("advice", ["", "Jobs wait. Check: the cables"])
def test_a_findings_advice_follows_its_nodes_and_survives_a_change_of_them(advice):
    problem, ending = "no answer (first cause: n1: refused)", advice and f". {advice}"
    finding = Finding.about("unanswered", problem, ["n2", "n1"], advice)
    assert finding.message == f"{problem}: n[1-2]{ending}"
    assert finding.without_advice == f"{problem}: n[1-2]"
    assert finding.only_about(["n1"]) == ("unanswered", f"{problem}: n1{ending}", ("n1",))
    assert Finding("unread", "line 3: left out. Mend it").without_advice.endswith("Mend it")
