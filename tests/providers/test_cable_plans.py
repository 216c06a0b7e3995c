"""Sheets, topology.dot and .topo files, as people save them."""

import csv
import datetime
import json
import zipfile

import pytest
from openpyxl import Workbook

from fabricmap.errors import BadInput
from tests.graph.shapes import tiers
from tests.providers.cabling import parsed, provider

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
    "NDT with Fields": sheet("U,#Fields:StartDevice,StartPort,EndDevice,EndPort", ",{},{},{},{}"),
    "NetBox export": sheet("Device A,Termination A,Device B,Termination B", "{},{} (up),{},{}"),
    "non-breaking spaces": sheet(row="{},{}\xa0(up),\xa0{},{}"),
    "NetBox import": sheet("side_a_device,side_a_name,side_b_device,side_b_name"),
    "semicolons": sheet().replace(",", ";"),
    "tabs, as UTF-16": sheet().replace(",", "\t").encode("utf-16"),
    "title, BOM, CRLF, empty rows": "\ufeffHall 2, rev. 3\r\n,,,\r\n"
    + sheet().replace("\n", "\r\n,,,\r\n\r\n"),
    "one name in capitals": sheet().replace("leaf1,swp31", "LEAF1,swp31"),
    "one name with its domain": sheet().replace("leaf1,swp31", "leaf1.example.com,swp31"),
    "quoted, with a note of two lines": sheet(
        '"a";"a_port";"b";"b_port";"note"', '"{}";{};{};{};"5""\nlong"'
    ),
    "a failed formula in another column": sheet("Rack,a,a_port,b,b_port", "#N/A,{},{},{},{}"),
    "power, console and circuits": sheet("a,a_port,b,b_port,side_b_type,Type")
    + "leaf1,1,pdu,4,dcim.poweroutlet\nleaf1,2,pdu,5,,Power\n"
    + "leaf1,3,,c,circuits.circuittermination\n",
    "each cable from both ends": sheet() + sheet(row="{2},{3},{0},{1}"),
    "dot": dot(),
    "dot with CRLF": dot().replace("\n", "\r\n"),
    "dot in two graphs": dot().replace('"leaf1.', '}\ngraph H { /* spines\n */ "leaf1.'),
    "dot with a subgraph and defaults": dot().replace("{", "{ node [shape=box]; subgraph s {")
    + "}",
    "topo": topo(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cables(form):
    graph = parsed("cables", FORMS[form], switches="leaf|spine")
    assert sorted(cable[:4] for cable in graph.cables.cables) == ROWS
    assert (tiers(graph), graph.findings) == ([["gpu[1-2]", "gpu[3-4]"], ["gpu[1-4]"]], ())


def test_a_file_that_tells_the_roles_needs_no_pattern():
    typed = "A-Node,A-Type,A-Port,Z-Node,Z-Type,Z-Port\nn1,Host,eth0,sw,Switch,1\n"
    assert tiers(parsed("cables", typed)) == [["n1"]]
    assert tiers(parsed("cables", topo()))[0] == ["gpu[1-2]", "gpu[3-4]"]


@pytest.mark.fault("E21", "E22")
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (sheet(), "set the parameter `switches`"),
        (
            sheet() + "gpu1,eth1,leaf2,swp9\n",
            "line 8: gpu1 eth1 leads to leaf2 swp9, but on line 2",
        ),
        (sheet() + ",eth2,leaf1,swp9\n", "line 8: names a port but not its device"),
        (sheet() + "gpu9,eth1,lea", "line 8: has fewer cells"),
        (sheet() + "gpu9,eth,1,leaf1,9", "line 8: has more cells"),
        (sheet() + "gpu9,eth1,leaf1,03-Jan", "line 8: the port 03-Jan is a date"),
        (sheet().replace("gpu2", '"gpu2'), "line 3: a quote is stray"),
        (
            sheet("a,a_port,b,b_port,length").replace("p1\n", 'p1,"3\n', 1).replace("p4", 'p4,5"'),
            "line 2: a quote here is closed only on a later line",
        ),
        (sheet() + "gpu1.a,e,leaf1,8\ngpu1.b,e,leaf1,9\n", "line 2: gpu1 may be gpu1.a of line 8"),
        (dot().replace(" -- ", " - ", 1), "line 3: cannot be read at '-'"),
        (dot().replace(" -- ", " \u2013 ", 1), "line 3: cannot be read at '\u2013'"),
        (dot().replace(" -- ", " ", 1), "line 3: names only one end"),
        (dot().replace("];", "", 1), "lines 3-4: cannot be read"),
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


@pytest.mark.fault("E21")
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("TBD,eth1,leaf1,swp9", "it has 'TBD' in place of a device"),
        ("#N/A,eth1,leaf1,swp9", "it has '#N/A' in place of a device"),
        ("gpu9,eth1,#REF!,swp9", "it has '#REF!' in place of a device"),
        ("#gpu9,eth1,leaf1,swp9", "of its `#`"),
        ("leaf1,swp9,,", "one end is empty"),
        ("leaf1,swp9,,CID-7: Termination A", "one end is on no device"),
        ("gpu9,eth1,leaf1,swp9,Planned", "its status is planned"),
        ("gpu1,eth1,leaf2,swp9,Decommissioned", "its status is decommissioned"),
        ("leaf1,PSU1,strip,4", "it is a power or console cable"),
        (",,,,36 cables", "it names no device"),
    ],
)
def test_a_row_that_is_no_cable_of_the_fabric_is_left_out_and_named(row, reason):
    header = "Device A,Termination A,Device B,Termination B,Status"
    graph = parsed("cables", f"{sheet(header)}# a comment\n{row}\n", switches="leaf|spine")
    assert sorted(cable[:4] for cable in graph.cables.cables) == ROWS
    (finding,) = graph.findings
    assert finding.message.startswith(f"saved, line 9: left out, because {reason}")


@pytest.mark.fault("E21")
def test_the_rows_that_a_plan_leaves_out_are_told_with_the_comparison(fabricmap, write):
    source = ["--provider", "cables", "--set", "provider.switches=leaf|spine"]
    plan = write("plan.csv", sheet().replace("gpu4", "TBD"))
    result = fabricmap("cables", *source, "--input", write("built.csv", sheet()), "--plan", plan)
    assert "plan.csv, line 5: left out" in result.err and "gpu4 is not in the plan" in result.out


@pytest.mark.fault("E25")
def test_an_ndt_made_from_a_scan_has_descriptions_for_devices():
    rows = [
        "StartDevice,StartPort,EndDevice,EndPort,State,Domain",
        "MF0;leaf1:MQM8700/U1,Port 1,n1 mlx5_0,Port 1,Active,In-Scope",
        "MF0;leaf1:MQM8700/U1,Port 2,n1 mlx5_0,Port 2,Active,In-Scope",
        "MF0;leaf1:MQM8700/U1,Port 3,MT4123 ConnectX6 Mellanox Technologies,Port 1,Active,In-Scope",
        "MF0;leaf1:MQM8700/U1,Port 4,,,Disabled,Disconnected",
    ]
    graph = parsed("cables", "\n".join(rows), switches="^leaf")
    assert [cable[:4] for cable in graph.cables.cables] == [
        ("n1", "mlx5_0", "leaf1", "1"),
        ("n1", "mlx5_0:2", "leaf1", "2"),
    ]
    assert [finding.message[:13] for finding in graph.findings] == [
        "saved, line 4",
        "saved, line 5",
    ]


ROLES = "".join(
    f'"{name}" [function="{function}"]\n'
    for names, function in (
        ("gpu1 gpu2 gpu3 gpu4", "host"),
        ("leaf1 leaf2", "leaf"),
        ("spine", "spine"),
    )
    for name in names.split()
)


@pytest.mark.fault("E22")
def test_a_drawing_tells_roles_by_function_and_a_device_without_one_is_named():
    filler = '"filler" [function="fake"]\n"leaf1":"swp8" -- "filler":"1"\n'
    graph = parsed("cables", dot().replace("}", f'{ROLES}{filler}"leaf1":swp9 -- "what":1\n}}'))
    assert sorted(cable[:4] for cable in graph.cables.cables) == ROWS
    assert "line 18: left out, because nothing says whether" in graph.findings[0].message


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        added = book.create_sheet(title)
        added.sheet_state = "hidden" if title == "old" else "visible"
        for row in rows:
            added.append(row)
    book.save(path)
    return str(path)


def from_file(path):
    return provider("cables", input=path, switches="leaf|spine").parse_file(path)


def test_every_visible_sheet_of_a_workbook_is_read_and_the_rest_is_named(tmp_path, fabricmap):
    header = ["A-Node", "A-Port", "Z-Node", "Z-Port", "Note"]
    path = workbook(
        tmp_path / "Plan.XLSX",
        hosts=[["Hall 2"], [], header, *([*row, "a,\nb"] for row in ROWS[:4]), ["TBD", 1, "x", 2]],
        spines=[header, *ROWS[4:], ["leaf1", 32.0, "spine", 7]],
        racks=[["Rack", "Row"], ["r1", 1]],
        old=[header, ["gpu1", "eth1", "leaf2", "swp9"]],
    )
    graph = from_file(path)
    assert {cable[:4] for cable in graph.cables.cables} == {*ROWS, ("leaf1", "32", "spine", "7")}
    assert [finding.message.removeprefix(path)[:30] for finding in graph.findings] == [
        ", sheet 'hosts', line 8: left ",
        ", sheet 'old': left out, becau",
        ", sheet 'racks': has no header",
    ]
    source = ["--provider", "cables", "--set", "provider.switches=leaf|spine", "--input", path]
    assert fabricmap("cables", *source, "--plan", path, "--check").status == 0


def test_a_workbook_that_cannot_be_read_is_refused_with_the_cause(tmp_path, write):
    rows = [*csv.reader(sheet().splitlines()), ["gpu9", "eth1", "leaf1", datetime.date(2026, 1, 3)]]
    dated = workbook(tmp_path / "dated.xlsx", links=rows)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * (64 * 2**20 + 1))
    content = (tmp_path / "dated.xlsx").read_bytes()
    for path, words in {
        dated: "sheet 'links', line 8: the port 2026-01-03 is a date",
        str(tmp_path / "large.xlsx"): "over the limit of 64 MB",
        str(tmp_path / "absent.xlsx"): "No such file",
        write("cut.xlsx", content[:-99]): "is damaged",
        write("renamed.csv", content): "is a workbook or an archive",
    }.items():
        with pytest.raises(BadInput, match=words):
            from_file(path)


def test_a_plan_may_spell_a_device_in_another_case(fabricmap, write):
    source = ["--provider", "cables", "--set", "provider.switches=leaf|spine"]
    built, plan = write("built.csv", sheet()), write("plan.csv", sheet().replace("gpu", "GPU"))
    result = fabricmap("cables", *source, "--input", built, "--plan", plan, "--json")
    assert json.loads(result.out)["faults"] == []
