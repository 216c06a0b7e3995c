"""Saved output of ibnetdiscover. test_live.py has the forms that only the real tool writes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.providers.infiniband import InfinibandProvider
from fabricmap.providers.infiniband.names import parse_name_map
from tests.graph.shapes import found, tiers
from tests.rigs.genfabric import UNNAMED, Fabric, add_unit, three_tiers, two_tiers

CLEAN = two_tiers(sharp=True).capture()
GROUPS = [["n[1-4]", "n[5-8]"], ["n[1-8]"]]


def parse(content, **params):
    provider = InfinibandProvider(InfinibandProvider.Params.parse(params), Context())
    return provider.parse(Text("capture", content))


def one_switch(*descriptions):
    fabric = Fabric()
    switch = fabric.switch("leaf")
    for description in descriptions:
        fabric.adapter(description, switch)
    return fabric


def test_groups_have_the_smallest_guid_of_their_switches():
    fabric, graph = two_tiers(sharp=True), parse(CLEAN)
    assert (tiers(graph), graph.findings, graph.switch_names) == (GROUPS, (), {})
    assert graph.by_id["n5"].path == (fabric.named["su2-leaf0"].id, fabric.named["spine1"].id)


@pytest.mark.fault("A7")
@pytest.mark.parametrize(
    "content",
    [
        "".join(reversed(two_tiers(sharp=True).records())).rstrip(),
        CLEAN[CLEAN.index("Switch") :],
        f"admin@head:~$ ibnetdiscover\n{CLEAN.expandtabs()}admin@head:~$",
        CLEAN.replace("\n", " \n\n    "),
        CLEAN.replace("]\t", "][ext 3]\t"),
        CLEAN + CLEAN,
    ],
    ids=["switch last", "no header", "pasted", "indented", "external ports", "twice"],
)
def test_layout_does_not_matter(content):
    assert parse(content) == parse(CLEAN)


def test_a_warning_in_the_middle_of_a_record_is_named_and_loses_nothing():
    graph = parse(CLEAN.replace("\n[2]", "\nibwarn: [1] it's slow\n[2]", 1))
    assert graph.instances == parse(CLEAN).instances
    assert [finding.kind for finding in graph.findings] == ["unread"]


@pytest.mark.fault("C8")
@settings(max_examples=20)
@given(st.randoms())
def test_the_order_of_records_does_not_matter(random):
    fabric = three_tiers(2, units=2, hosts=4, rails=3, spines=2, uplinks=2)
    fabric.move("n1 mlx5_0", "pod2-su1-leaf0")
    records = fabric.records()
    graph = parse("".join(random.sample(records, len(records))))
    assert graph == parse(fabric.capture())
    assert (list(map(len, tiers(graph))), found(graph)) == ([4, 2, 1], [("miscabled", "n1")])


def test_a_capture_that_lost_its_end_its_start_or_a_line_is_refused_or_means_the_same():
    whole, lines = parse(CLEAN), CLEAN.splitlines(keepends=True)
    parts = [CLEAN[:cut] for cut in range(0, len(CLEAN), 7)]
    parts += ["".join(lines[cut:]) for cut in range(len(lines))]
    parts += ["".join(lines[:cut] + lines[cut + 1 :]) for cut in range(len(lines))]
    refusals = []
    for part in parts:
        try:
            assert parse(part) == whole
        except BadInput as error:
            refusals.append(str(error))
    assert all(refusal.startswith("capture") for refusal in refusals)
    with pytest.raises(BadInput, match=r"capture, line \d+: H-\w+ .* cut short"):
        parse(CLEAN[: len(CLEAN) * 3 // 4])


@pytest.mark.fault("A9")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ('{"nodes": []}', "is not the output of ibnetdiscover"),
        ('Ca\t1 "H-0000000000000001"\t\t# "n1 mlx5_0"\n', "lists no switch"),
        (CLEAN.replace("\n", "\nn1: "), "pdsh -N"),
    ],
    ids=["empty", "other", "no switch", "pdsh"],
)
def test_other_text_is_refused_with_its_cause(content, message):
    with pytest.raises(BadInput, match=message):
        parse(content)


@pytest.mark.fault("A8", "B18")
def test_hosts_are_the_first_words_of_descriptions():
    fabric = one_switch(
        *("a", "b HCA-1", "nvidia-dgx1 mlx5_0", "intel1 qib0", "c mlx5_0 port 1"),
        *("d.lab.example mlx5_0", "d mlx5_1", "D mlx5_2", "e.one mlx5_0", "e.two mlx5_0"),
        'f "S-0000000000000001"[1] "H-0000000000000002"[1](2) "x"',
    )
    hosts = [each.id for each in parse(fabric.capture()).instances]
    assert hosts == ["a", "b", "c", "d", "e.one", "e.two", "f", "intel1", "nvidia-dgx1"]


@pytest.mark.fault("A8", "C24")
@pytest.mark.parametrize(
    "description",
    [
        UNNAMED,
        "localhost HCA-1",
        "localhost.localdomain mlx5_0",
        "ubuntu mlx5_0",
        " HCA-1",
        "",
        "QLogic Infiniband HCA",
        "(none) HCA-1",
        "n[1-9],x mlx5_0",
        "-oProxyCommand=x mlx5_0",
    ],
)
def test_placeholders_are_reported_and_are_no_host(description):
    graph = parse(one_switch("n1 mlx5_0", *[description] * 24).capture())
    (finding,) = graph.findings
    assert list(graph.by_id) == ["n1"]
    assert finding.kind == "unnamed" and "and 16 more. Jobs" in finding.message
    with pytest.raises(BadInput, match="no host is named .* left out: 0xe09d.* nodeNameMap"):
        parse(one_switch(description).capture())


@pytest.mark.fault("A8")
def test_a_name_map_names_adapters_by_either_guid(write):
    fabric = one_switch(UNNAMED, UNNAMED, "wrong mlx5_0", "ubuntu mlx5_0")
    switch, first, second, third, fourth = fabric.devices
    names = write(
        "map",
        f'# site\n{first.guid:#018x} "n1 HCA-1"\n{second.guid + 1:#x} n2 # by its port\n'
        f'{third.id}\tn3\n{fourth.id} ubuntu\n{switch.guid:#x} "IB1 (rack 2)"\n',
    )
    graph = parse(fabric.capture(), nodeNameMap=names, switchSelector={"include": ["rack 2"]})
    assert (list(graph.by_id), graph.findings) == (["n1", "n2", "n3", "ubuntu"], ())


@pytest.mark.parametrize(
    "content",
    [
        "GUIDs of hall 2\nguid,name\n0x0002C90300080E84,n1\n,\n",
        '"0x2c90300080e84";"n1"',
        "  0002c90300080e84 = 'n1'  ",
        "0002:c903:0008:0e84\tn1\n00:02:c9:03:00:08:0e:84 n1",
    ],
)
def test_name_maps_as_sites_write_them(content):
    assert parse_name_map(Text("map", content))[0] == {0x0002C90300080E84: "n1"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "holds no GUID"),
        ("n1 0x0002c90300080e84", "line 1: expected a GUID and a name"),
        ("0x1 n1\n0x2\n", "line 2: expected"),
        ('0x1 n1\n0x2 "n', "line 2: expected"),
        ("0x1 n1\nH-01 n2", "line 2: this GUID already has the name 'n1'"),
    ],
)
def test_bad_name_maps_are_refused(content, message):
    with pytest.raises(BadInput, match=message):
        parse_name_map(Text("map", content))


@pytest.mark.fault("A11")
@pytest.mark.parametrize("selector", [{"exclude": ["^storage"]}, {"include": [r"^su\d-leaf\d$"]}])
def test_the_selector_leaves_out_a_storage_fabric_that_would_win(selector):
    fabric = two_tiers(rails=1)
    add_unit(fabric, "storage", [f"n{n}" for n in range(1, 9)], 2, [fabric.named["spine1"]])
    assert tiers(parse(fabric.capture()))[0] == ["n[1-8]"]
    graph = parse(fabric.capture(), switchSelector=selector)
    assert (tiers(graph), graph.findings) == (GROUPS, ())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"switchSelector": {"include": ["^x"]}}, r"have hosts: su1-leaf\[0-1\],su2-leaf\[0-1\]"),
        ({"switchSelector": {"exclude": ["(?=x)"]}}, r"exclude\[0\]: should be a regular"),
        ({"switchSelector": {}}, "give include or exclude"),
        ({"modelFileName": "small"}, "as `input`"),
        ({"adapters": "--cache=file"}, r"adapters\[0\]"),
        ({"ssh": "-oProxyCommand=x"}, r"ssh\[0\].host"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(BadInput, match=message):
        parse(CLEAN, **params)


def test_needs_name_every_host_and_file():
    live = {"ssh": ["root@n1", "n2"], "nodeNameMap": "map"}
    needs = set(InfinibandProvider.Params.parse(live).needs())
    assert needs == {(Need.HOST, "n1"), (Need.HOST, "n2"), (Need.READ, "map")}
    needs = set(InfinibandProvider.Params.parse(live | {"ibnetdiscoverFileName": "saved"}).needs())
    assert needs == {(Need.READ, "saved"), (Need.READ, "map")}


@pytest.mark.fault("A10")
def test_topographs_request_for_infiniband_sim(fabricmap, write):
    request = {
        "provider": {
            "name": "infiniband-sim",
            "params": {"ibnetdiscoverFileName": write("f", CLEAN)},
        },
        "engine": {"name": "slurm"},
        "nodes": [{"region": "local", "instances": {"n1.lab": "n1.lab", "n5": "n5"}}],
    }
    result = fabricmap("render", write("request.yaml", request))
    lines = [line.partition(" Nodes=")[2] for line in result.out.splitlines() if "Nodes=" in line]
    assert (result.status, lines) == (0, ["n1.lab", "n5"])


@pytest.mark.timeout(60)
def test_a_huge_line_of_adapter_ids_is_refused_in_linear_time():
    with pytest.raises(BadInput):
        parse('Switch 1 "S-0000000000000001"\n' + '"H-0000000000000001"' * 200_000)
