"""The skeleton of the cabled providers, through the smallest reader."""

import pytest

from fabricmap.plugin import BadInput, Text
from fabricmap.plugin.cables import Cable, CabledParams, CabledProvider, Wiring

CABLES = [
    Cable("gpu1", "eth0", "leaf1", "1"),
    Cable("leaf1", "1", "gpu1", "eth0"),
    Cable("leaf2", "1", "gpu2", "eth0", 4, "NDR"),
    Cable("leaf1", "9", "spine", "1"),
    Cable("leaf2", "9", "spine", "2"),
    Cable("gpu1", "eth7", "gpu1", "eth8"),
    Cable("gpu1", "eth9", "gpu2", "eth9"),
]
SWITCHES = {"leaf1", "leaf2", "spine"}
PATHS = {"gpu1": ("leaf1", "spine"), "gpu2": ("leaf2", "spine")}


def folded(wiring, **params):
    class Reader(CabledProvider):
        def parse_cables(self, text):
            return wiring

    return Reader(CabledParams.parse(params), None).parse(Text("cables.txt", ""))


@pytest.mark.parametrize(
    ("roles", "params"),
    [
        ({"switches": SWITCHES}, {}),
        ({"hosts": PATHS}, {}),
        ({}, {"switches": "leaf|spine"}),
        ({"switches": {"spine"}}, {"switches": "^leaf"}),
    ],
)
def test_roles_come_from_the_reader_or_the_pattern(roles, params):
    graph = folded(Wiring(CABLES, **roles), **params)
    assert {each.id: each.path for each in graph.instances} == PATHS
    assert graph.switches.keys() == SWITCHES
    assert graph.cables.cables == [
        CABLES[0],
        Cable("gpu2", "eth0", "leaf2", "1", 4, "NDR"),
        *CABLES[3:5],
    ]


def test_a_device_without_a_role_is_left_out_when_both_roles_are_given():
    cables = [*CABLES, Cable("pdu", "0", "leaf1", "5")]
    graph = folded(Wiring(cables, SWITCHES | {"dead"}, {*PATHS, "gpu3"}))
    assert graph.by_id.keys() == PATHS.keys() and graph.switches.keys() == SWITCHES
    assert [finding.without_advice for finding in graph.findings] == [
        "these hosts are linked to no switch: gpu3"
    ]


@pytest.mark.parametrize(
    ("params", "says"),
    [
        ({}, "does not tell hosts from switches"),
        ({"switches": "tor"}, "matches none of the devices"),
        ({"switches": "."}, "matches all of the devices"),
    ],
)
def test_unknown_roles_are_refused(params, says):
    with pytest.raises(BadInput, match=f"cables.txt.*{says}"):
        folded(Wiring(CABLES), **params)


def test_cables_of_switches_that_are_not_selected_are_not_kept():
    cables = [*CABLES, Cable("gpu1", "mgmt", "oob", "1"), Cable("gpu2", "mgmt", "oob", "2")]
    graph = folded(Wiring(cables, hosts=PATHS), switchSelector={"exclude": ["oob"]})
    assert len(graph.cables.cables) == 4 and "oob" in graph.switches
