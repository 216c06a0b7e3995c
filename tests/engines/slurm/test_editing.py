"""A site's file changes only in the lines whose meaning changes."""

import random
from dataclasses import replace

import pytest

from fabricmap.engines.slurm.conf_editing import edit_conf
from fabricmap.engines.slurm.editing import is_same_topology, respell
from fabricmap.engines.slurm.memory import Memory
from fabricmap.engines.slurm.reading import parse_file, read_loaded
from fabricmap.engines.slurm.site_file import SiteFile
from fabricmap.engines.slurm.topology import Block, Switch, Topology
from fabricmap.engines.slurm.yaml_editing import edit_yaml
from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import compress, expand
from fabricmap.inputs.text import Text

pytestmark = pytest.mark.fault("E13")
CONF = """\
# hall 2
switchname = a  NODES = "n[1-2]"   LinkSpeed=400 # rack 1

SwitchName=b Nodes=n4,\\  # spare
n3 \\
\tLinkSpeed=200
SwitchName=top Switches=b,a
"""
BLOCKS = "BlockSizes=2,4 # sizes\nBlockName=a Nodes=n[1-2] # rack 1\nBlockName=b Nodes=n[3-4]\n"
YAML = """\
---
# hall 2
- topology: default
  cluster_default: True
  tree:
    switches:
    -   nodes:    'n[1-2]'   # rack 1
        switch: a
    # spare
    - { switch: b, nodes: "n4,n3" }
    -
      switch: top
      children: b,a

- topology: loops   # not ours
  ring:
    rings:
      - ring: loop1
        nodes: n[1-4]
"""
YAML_BLOCKS = """\
- topology: default
  block:
    block_sizes:
      - 2
      - 4
    blocks:
      - block: a # rack 1
        nodes: >-
          n[1-2]
      - block: b
        nodes: n[3-4]
"""
JSON = """[{"topology": "default", "tree": {"switches": [
  {"switch": "a", "nodes": "n[1-2]"},
  {"switch": "b", "nodes": "n[3-4]"},
  {"switch": "top", "children": "a,b"}]}}]"""


def read(text):
    return parse_file(Text("file", text), yaml="topology" in text)


def edited(text, wanted):
    present = read(text)
    if "topology" not in text:
        return edit_conf(text, present["default"], wanted)
    wanted = replace(wanted, default=present["default"].default)
    return edit_yaml(text, present, {**present, "default": wanted})


def tree(**leaves):
    switches = [Switch(name, nodes=expand(nodes)) for name, nodes in leaves.items()]
    return Topology(switches=[*switches, Switch("top", list(leaves))])


def test_a_swap_changes_two_values_and_nothing_else():
    swapped = tree(a="n[1,3]", b="n[2,4]")
    assert edited(CONF, swapped) == CONF.replace("n[1-2]", "n[1,3]").replace("n3 ", "n2 ")
    assert edited(YAML, swapped) == YAML.replace("n[1-2]", "n[1,3]").replace("n4,n3", "n4,n2")


def test_a_new_switch_follows_its_siblings_and_a_lost_one_leaves_its_comment():
    wanted = tree(b="n[3-4]", c="n[1-2]")
    assert edited(CONF, wanted).splitlines() == [
        "# hall 2",
        "# rack 1",
        *CONF.splitlines()[2:6],
        "SwitchName=c Nodes=n[1-2]",
        "SwitchName=top Switches=b,c",
    ]
    assert edited(YAML, wanted).splitlines()[6:10] == [
        "    # rack 1",
        *YAML.splitlines()[8:10],
        '    - {"switch": "c", "nodes": "n[1-2]"}',
    ]


@pytest.mark.parametrize(
    ("old", "names", "new"),
    [
        ("n[1-3]", "n[1-4]", "n[1-4]"),
        ("n3,n1,n2", "n[2-4]", "n3,n2,n4"),
        ("login,gpu[01-04],cpu[1-2]", "login,gpu[02-05],cpu[1-2]", "login,gpu[02-05],cpu[1-2]"),
    ],
)
def test_a_host_list_keeps_its_order(old, names, new):
    assert respell(old, expand(names)) == new


def any_topology(pick):
    names = pick.sample(["a", "b", "c", "no", "010"], pick.randint(1, 4))
    members = {name: [] for name in names}
    for node in expand("n[1-6]"):
        members[pick.choice(names)].append(node)
    if pick.random() < 0.4:
        blocks = [Block(*pair) for pair in members.items()]
        return Topology(blocks=blocks, sizes=pick.choice([(), (1,), (2, 4)]))
    top, *leaves = names if names[1:] else ["top", *names]
    switches = [Switch(name, nodes=members[name] or ["n9"]) for name in leaves]
    return Topology(switches=[*switches, Switch(top, leaves)])


FILES = [CONF, BLOCKS, YAML, YAML_BLOCKS, JSON]
FILES += [text.replace("\n", "\r\n") for text in FILES] + [text.rstrip() for text in FILES]


@pytest.mark.parametrize("first", FILES, ids=range(len(FILES)))
def test_any_series_of_edits_reads_back_and_keeps_the_comments(first):
    comments = [word for word in ("hall 2", "rack 1", "spare", "not ours") if word in first]
    assert edited(first, read(first)["default"]) == first
    for seed in range(25):
        pick, text = random.Random(seed), first
        for _ in range(4):
            wanted, before = any_topology(pick), text
            text = edited(text, wanted)
            after = replace(read(text)["default"], default=False)
            assert is_same_topology(after, wanted), f"{before}\n{text}"
            assert all(comment in text for comment in comments), f"{before}\n{text}"
            assert "\r" not in first or text.count("\r\n") == text.count("\n")
            assert read(text).keys() == read(first).keys()


@pytest.mark.parametrize(("first", "name"), [(CONF, "topology.conf"), (YAML, "topology.yaml")])
def test_slurm_loads_what_the_edits_mean(start_slurm, first, name):
    slurm, pick, text = start_slurm("n[1-9]", first, name=name), random.Random(1), first
    for _ in range(8):
        if (wanted := any_topology(pick)).switches:
            slurm.topology_file.write_text(text := edited(text, wanted))
            slurm.run("scontrol", "reconfigure")
            loaded = read_loaded("default", slurm.run("scontrol", "show", "topology"))
            assert is_same_topology(loaded, wanted), text


@pytest.mark.parametrize("second_is_default", [False, True])
def test_of_two_topologies_with_one_name_we_edit_the_one_that_slurm_loads(
    start_slurm, second_is_default
):
    entry = "- topology: default\n  tree:\n    switches:\n    - switch: %s\n      nodes: n1\n"
    text = entry % "first" + entry % "second" + "  cluster_default: true\n" * second_is_default
    slurm = start_slurm("n[1-2]", text, name="topology.yaml")
    (name,) = read_loaded("", slurm.run("scontrol", "show", "topology", "default")).units
    assert read(text)["default"].units == {name}
    new = edited(text, Topology(switches=[Switch(name, nodes=["n2"])]))
    assert new == text.replace(f"{name}\n      nodes: n1", f"{name}\n      nodes: n2")


def test_a_ring_is_not_called_flat_and_one_block_size_is_one_number():
    assert read(YAML)["loops"].plugin == "topology/ring"
    blocks = read(YAML_BLOCKS.replace("\n      - 2\n      - 4", " 18"))["default"]
    assert (blocks.sizes, compress(blocks.places)) == ((18,), "n[1-4]")


@pytest.mark.fault("E11")
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\ufeff" + CONF, "line 1: Slurm cannot read a byte-order mark"),
        (CONF.replace("\n", "\r"), "line 1: its lines end with a carriage return"),
        ('SwitchName="a Nodes=n1"', "line 1: the quotes around the name"),
        (YAML.replace("children", "childen"), "line 13: .* did you mean 'children'"),
        (YAML.replace("'n[1-2]'", "[n1, n2]"), "line 7: `nodes` takes one value"),
        (YAML.replace("'n[1-2]'", "n[1-"), "line 7: host list"),
        (YAML.replace("'n[1-2]'", "&x n1").replace("n[1-4]", "*x"), "line 19: an alias"),
        (YAML.replace("rack", "r\udce9ck"), "line 7: not UTF-8"),
    ],
    ids=range(8),
)
def test_a_line_that_cannot_be_read_is_named(text, problem):
    with pytest.raises(BadInput, match=problem):
        read(text)


def test_an_edit_that_would_not_read_back_as_it_was_meant_is_held():
    text = "- topology: default\n  tree: {switches: [switch: a]}\n"  # a mapping without braces
    file = SiteFile(
        found=text,
        found_owner="other",
        yaml=True,
        stored=Memory(name="topology.yaml"),
        read=lambda version: parse_file(version, yaml=True),
    )
    wanted = {"default": Topology(switches=[Switch("a", (), ["n1"])])}
    assert "cannot edit safely" in file.revise(wanted, (), rewrite=True, forced=True).hold
