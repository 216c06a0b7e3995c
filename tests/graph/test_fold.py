import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.graph.fold import Switch, fold
from fabricmap.graph.hostlist import expand
from tests.graph.shapes import found, tiers


def cables_of(text):
    """`a:n[1-2] s:a,b` cables each device before a colon to each after it. Hosts start with n."""
    return [
        cable for term in text.split() for cable in itertools.product(*map(expand, term.split(":")))
    ]


def folded(cables, **options):
    cabling = {}
    for switch, other in cables_of(cables) if isinstance(cables, str) else cables:
        near = cabling.setdefault(switch, Switch(switch.upper()))
        if other.startswith("n"):
            near.hosts.append(other)
        else:
            near.peers.append(other)
            cabling.setdefault(other, Switch(other.upper())).peers.append(switch)
    return fold(cabling, **options)


TWO = ["n[1-4]", "n[5-8]"]
PODS = "a:n[01-04] b:n[05-08] c:n[09-12] d:n[13-16] p[1-2]:a,b q[1-2]:c,d x[1-4]:p1,q1 y[1-4]:p2,q2"
POD_TIERS = [
    ["n[01-04]", "n[05-08]", "n[09-12]", "n[13-16]"],
    ["n[01-08]", "n[09-16]"],
    ["n[01-16]"],
]


def case(name, cables, expected, findings=(), fault=()):
    marks = [pytest.mark.fault(*fault)] if fault else []
    return pytest.param(cables, expected, list(findings), id=name, marks=marks)


@pytest.mark.parametrize(
    ("cables", "expected", "findings"),
    [
        case("rails", "a[1-4]:n[1-4] b[1-4]:n[5-8] s[1-2]:a[1-4],b[1-4]", [TWO, ["n[1-8]"]]),
        case("one switch", "a:n[1-4]", [["n[1-4]"]]),
        case("one leaf and a spine", "a:n[1-4] s:a", [["n[1-4]"], ["n[1-4]"]]),
        case("two ports on a leaf", "a:n1,n1,n2", [["n[1-2]"]], fault=["B18"]),
        case("three tiers", PODS, POD_TIERS, fault=["C12"]),
        case(
            "hosts on a spine",
            "a:n[1-4] b:n[5-8] s[1-2]:a,b s1:n9",
            [["n9", *TWO], ["n[1-9]"]],
            fault=["A4"],
        ),
        case(
            "a host on a spine with more cores than leaves",
            f"{PODS} p1:n17",
            [["n17", *POD_TIERS[0]], ["n[01-08,17]", "n[09-16]"], ["n[01-17]"]],
        ),
        case("a leaf without uplinks", "a:n[1-4] s:a b:n[5-8]", [TWO, ["n[1-4]"]], fault=["A5"]),
        case("two fabrics", "a:n[1-4] s:a b:n[5-8] t:b", [TWO, TWO], fault=["C6"]),
        case("two linked leaves", "a:n[1-4],b b:n[5-8]", [TWO, ["n[1-8]"]], fault=["A6"]),
        case(
            "leaves chained to a leaf",
            "a:n[1-3] b:n[4-6] s:a,b c:n[7-8],b d:n9,c",
            [["n9", "n[1-3]", "n[4-6]", "n[7-8]"], ["n[1-9]"]],
        ),
        case("linked spines", "a:n[1-4] b:n[5-8] s:a,t t:b", [TWO, TWO, ["n[1-8]"]]),
        case("an empty leaf", "a:n[1-4] b:n[5-8] s:a,b,e", [TWO, ["n[1-8]"]]),
        case("many empty leaves in a pod", f"{PODS} e[1-9]:p[1-2] f[1-9]:q[1-2]", POD_TIERS),
        case(
            "a storage leaf",
            "a:n[1-4] b:n[5-8] st:n[1-8] s:a,b,st",
            [TWO, ["n[1-8]"]],
            [("miscabled", "n[1-8]")],
            fault=["A11"],
        ),
        case(
            "a storage subnet that two fabrics share",
            "a[1-2]:n[1-4] s:a[1-2] b[1-2]:n[5-8] t:b[1-2] u:n[1-4] v:n[5-8] w:u,v",
            [TWO, TWO],
            fault=["C6"],
        ),
        case(
            "rails that are subnets of their own, and a dead port",
            "a1:n[2-4] b1:n[5-8] s1:a1,b1 a2:n[1-4] b2:n[5-7] s2:a2,b2",
            [TWO, ["n[1-8]"]],
        ),
        case(
            "a host's cable in the wrong unit",
            "a[1-2]:n[1-4] a3:n[2-4] b[1-3]:n[5-8] b3:n1 s:a[1-3],b[1-3]",
            [TWO, ["n[1-8]"]],
            [("miscabled", "n1")],
        ),
        case(
            "an uplink in the wrong pod", f"{PODS} p3:a,b q3:c,d,a", POD_TIERS, [("miscabled", "")]
        ),
        case("an uplink to a core", f"{PODS} x1:a", POD_TIERS, [("miscabled", "")]),
    ],
)
def test_groups_follow_the_cables(cables, expected, findings):
    graph = folded(cables)
    assert tiers(graph) == expected
    assert found(graph) == findings


def striped(cards, width, uplinks=2):
    """As many leaves as line cards. Each leaf is on `width` cards, from its own number on."""
    cables = cables_of(f"back[1-2]:card[0-{cards - 1}]")
    for leaf in range(cards):
        cables += cables_of(f"leaf{leaf}:n{leaf}[1-2]")
        cables += [(f"leaf{leaf}", f"card{(leaf + n) % cards}") for n in range(width)] * uplinks
    return cables


@pytest.mark.fault("D18")
@pytest.mark.parametrize(("cards", "width"), [(4, 2), (9, 2), (9, 3), (12, 5)])
def test_uplinks_striped_over_line_cards_give_one_parent_whichever_is_down(cards, width):
    cables = striped(cards, width)
    graph = folded(cables)
    assert [len(tier) for tier in tiers(graph)] == [cards, 1] and not graph.findings
    for dead in (at for at, (_, far) in enumerate(cables) if far.startswith("card")):
        assert folded(cables[:dead] + cables[dead + 1 :]) == graph


@pytest.mark.fault("D18")
def test_spines_striped_over_cores_keep_their_pods():
    pods = " ".join(
        f"a{n}:n{n}1 b{n}:n{n}2 s{n}:a{n},b{n} s{n}:core{n},core{(n + 1) % 4}" for n in range(4)
    )
    graph = folded(pods)
    assert [len(tier) for tier in tiers(graph)] == [8, 4, 1] and not graph.findings


@pytest.mark.fault("D18")
@pytest.mark.parametrize(("own", "groups", "findings"), [(4, [4, 2, 1], 4), (3, [4, 1], 0)])
def test_a_tier_stands_from_four_fifths_of_its_uplinks(own, groups, findings):
    hosts, strays = "a:n[1-2] b:n[3-4] c:n[5-6] d:n[7-8]", "w:c x:d y:a z:b top:p,q,w,x,y,z"
    graph = folded(f"{hosts} {strays} " + "p:a,b q:c,d " * own)
    assert ([len(tier) for tier in tiers(graph)], len(graph.findings)) == (groups, findings)


def test_a_group_is_named_after_its_smallest_switch():
    graph = folded("a[1-2]:n[1-4] b:n[5-8] s[1-2]:a[1-2],b s2:n9", named=True)
    assert {each.path for each in graph.instances} == {
        ("a1", "s1"),
        ("b", "s1"),
        ("s2-hosts", "s1"),
    }
    assert graph.switch_names == {"a1": "A1", "b": "B", "s1": "S1", "s2-hosts": "S2-hosts"}


def test_a_long_chain_of_switches_stays_within_the_limit_of_tiers():
    chain = [(f"s{number}", f"s{number + 1}") for number in range(200)]
    graph = folded([("s0", "n1"), ("s200", "n2"), *chain])
    assert tiers(graph)[-1] == ["n[1-2]"]


@st.composite
def fat_trees(draw):
    """All cables, and those that are left when every switch loses under a third of its lower ones.

    Every host and switch keeps most of its upper ones.
    """
    pods, units, rails = (draw(st.integers(*span)) for span in ((1, 3), (2, 5), (3, 4)))
    cables = []
    for pod, unit in itertools.product(range(pods), range(units)):
        leaves, hosts = f"l{pod}-{unit}-[1-{rails}]", draw(st.integers(4, 9))
        cables += cables_of(f"{leaves}:n{pod}-{unit}-[1-{hosts}] s{pod}-[1-4]:{leaves}")
    for pod, plane in itertools.product(range(pods if pods > 1 else 0), range(1, 5)):
        cables += cables_of(f"c{plane}-[1-3]:s{pod}-{plane}") * 2
    cut = []
    for cable in draw(st.lists(st.sampled_from(cables), unique=True, max_size=60)):
        whole, lost = (
            [sum(c[end] == cable[end] for c in of) for end in (0, 1)] for of in (cables, cut)
        )
        if 3 * (lost[0] + 1) < whole[0] and 2 * (lost[1] + 1) < whole[1]:
            cut.append(cable)
    left = list(cables)
    for cable in cut:
        left.remove(cable)
    return cables, left


@given(fat_trees())
def test_cutting_a_minority_of_cables_changes_nothing(fabrics):
    whole, damaged = map(folded, fabrics)
    assert damaged == whole
    assert len(tiers(whole)[0]) == len({each.id.rpartition("-")[0] for each in whole.instances})


@pytest.mark.fault("C8")
@given(
    st.lists(
        st.tuples(st.sampled_from(expand("s[0-9]")), st.sampled_from(expand("s[0-9],n[0-9]"))),
        max_size=40,
    ),
    st.randoms(),
)
def test_any_cabling_gives_one_tree_per_fabric_in_any_order(cables, random):
    graph = folded(cables)
    assert folded(random.sample(cables, len(cables))) == graph
    assert {each.id for each in graph.instances} == {end for _, end in cables if end[0] == "n"}
    leaves = {each.path[0] for each in graph.instances}
    assert not leaves & set(graph.parents.values())
    joined = folded([*cables, *((f"s{number}", f"s{number + 1}") for number in range(9))])
    assert len({each.path[-1] for each in joined.instances}) <= 1
