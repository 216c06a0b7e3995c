"""Sheets, topology.dot and .topo files, as people save them."""

import pytest

from fabricmap.errors import BadInput
from tests.graph.shapes import tiers
from tests.providers.cabling import parsed

ROWS = [
    *((f"gpu{n}", "eth1", f"leaf{(n + 1) // 2}", f"swp{n}") for n in range(1, 5)),
    *((f"leaf{n}", "swp31", "spine", f"swp{n}") for n in (1, 2)),
]


def sheet(header="a,a_port,b,b_port", row="{},{},{},{}"):
    return "".join(f"{line}\n" for line in (header, *(row.format(*each) for each in ROWS)))


def dot(edge='"{}.example.com":"{}" -- "{}":{} [note="a -- b"];'):
    return "// plan\ngraph G {\n" + "\n".join(edge.format(*each) for each in ROWS) + "\n}\n"


def topo():
    block = "{4} {0}\n  {1} -4x-50G-> MQM9700 {2} {3}\n\n"
    return "".join(block.format(*r, "HCA_1" if "gpu" in r[0] else "MQM9700") for r in ROWS)


FORMS = {
    "ours": sheet(),
    "CVT Ethernet": sheet("Rack,A-Node Name,A-Port,Z-Node Name,Z-Port", "r1,{},{},{},{}"),
    "CVT links": sheet("Z-PORT,z-node,Protocol,A-Port,A-Node", "{3},{2},ethernet,{1},{0}")
    + "1,nvsw,NVLink,1,gpu1\n",
    "CVT InfiniBand": sheet("Rack,U,Name,HCA/Port,Rack,U,Name,Port", "r,1,{},{},r,2,{},{}"),
    "NDT": sheet("#StartDevice,StartPort,EndDevice,EndPort", "{0},{0} {1},{2},{3}"),
    "NetBox export": sheet("Device A,Termination A,Device B,Termination B", "{},{} (up),{},{}"),
    "NetBox import": sheet("side_a_device,side_a_name,side_b_device,side_b_name"),
    "semicolons": sheet().replace(",", ";"),
    "tabs, as UTF-16": sheet().replace(",", "\t").encode("utf-16"),
    "title, BOM, CRLF, empty rows": "\ufeffHall 2, rev. 3\r\n,,,\r\n"
    + sheet().replace("\n", "\r\n,,,\r\n\r\n"),
    "one name in capitals": sheet().replace("leaf1,swp31", "LEAF1,swp31"),
    "each cable from both ends": sheet() + sheet(row="{2},{3},{0},{1}"),
    "dot": dot(),
    "dot with CRLF": dot().replace("\n", "\r\n"),
    "topo": topo(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cables(form):
    graph = parsed("cables", FORMS[form], switches="leaf|spine")
    assert sorted(cable[:4] for cable in graph.cables.cables) == ROWS
    assert tiers(graph) == [["gpu[1-2]", "gpu[3-4]"], ["gpu[1-4]"]]


def test_a_file_that_tells_the_roles_needs_no_pattern():
    typed = "A-Node,A-Type,A-Port,Z-Node,Z-Type,Z-Port\nn1,Host,eth0,sw,Switch,1\n"
    assert tiers(parsed("cables", typed)) == [["n1"]]
    assert tiers(parsed("cables", topo()))[0] == ["gpu[1-2]", "gpu[3-4]"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (sheet(), "set the parameter `switches`"),
        (
            sheet() + "gpu1,eth1,leaf2,swp9\n",
            "line 8: gpu1 eth1 leads to leaf2 swp9, but on line 2",
        ),
        (sheet() + "gpu9,eth1,,\n", "line 8: names only one of"),
        (sheet("ID,Termination A,Label,Termination B"), "no column for each end's devices"),
        (sheet("a,a_port,b,b_port,A-Node"), "columns 1 and 5 are headed alike"),
        ("name,rack\ngpu1,r1\n", "has no header that names both ends"),
        ("a,a_port,b,b_port\n", "lists no cable"),
        (dot()[:-3], "may have been cut short"),
        (dot('"{}":"{}" -- '), "expected a cable such as"),
        (topo() + "P1 -> leaf1\n", "line 19: expected `PORT -> TYPE NAME PORT`"),
        (sheet() + "\n" * 3_000_000, "more than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_file_names_its_row_and_the_cause(text, words):
    with pytest.raises(BadInput) as raised:
        parsed("cables", text)
    assert words in str(raised.value)
