"""Files as people keep them."""

import pytest

from fabricmap.engines.slurm.reading import parse_file, read_loaded
from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text, decode_text

pytestmark = pytest.mark.fault("D8")
INCLUDED = {
    "a.conf": "SwitchName=a Nodes=n[1-2]\nInclude b.conf\n",
    "b.conf": "SwitchName=b Nodes=n3",
    "loop.conf": "Include loop.conf\n",
}
LOADABLE = [
    "INCLUDE a.conf # the racks\nswitchname = top  SWITCHES = a,b\n",
    "SwitchName=a Nodes=n1,\\  # one more\nn2\n",
    "SwitchName=a Nodes=n1 # no continuation \\\nSwitchName=b Nodes=n2\n",
    'SwitchName=a LinkSpeed=9 \\\r\n\tNodes="n[1-2]"\r\n',
    "SwitchName=a\\#1 Nodes=n3 Nodes=n1\nSwitchName=b Nodes+=n2",
    "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\nSwitchName=top Switches=a,b\n",
]


def parsed(text, yaml=False):
    def includes(name):
        return Text(name, INCLUDED[name]) if name in INCLUDED else None

    return parse_file(decode_text("file", text.encode()), yaml=yaml, includes=includes)


def switches(topology):
    return {each.name: (list(each.children), list(each.nodes)) for each in topology.switches}


def test_the_reader_finds_what_slurm_loads(start_slurm):
    slurm = start_slurm("n[1-3]")
    for name, text in INCLUDED.items():
        (slurm.folder / name).write_text(text)
    for text in LOADABLE:
        slurm.topology_file.write_bytes(text.encode())
        slurm.run("scontrol", "reconfigure")
        loaded = read_loaded("", slurm.run("scontrol", "show", "topology"))
        assert switches(parsed(text)["default"]) == switches(loaded), text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\nInclude gone.conf", "file, line 2: the included file gone.conf cannot be read"),
        ("Include loop.conf", "loop.conf, line 1: .* include itself"),
        ("SwitchName=a \\\nNodes=n1\nSwitchName=b Node=n2", "line 3: 'Node=n2' is not a setting"),
        ("SwitchName=a\nNodes=n1", "line 2: SwitchName or BlockName is missing"),
        ("SwitchName=a Nodes=n[1-", "file, line 1: "),
        ("SwitchName=a Nodes=", "line 1: 'Nodes=' has no value"),
        ("BlockSizes=two", "line 1: BlockSizes takes numbers"),
    ],
)
def test_a_fault_has_its_file_and_line(text, problem):
    with pytest.raises(BadInput, match=problem):
        parsed(text)


def test_other_yaml_is_named_as_such():
    with pytest.raises(BadInput, match=r"file: this is not a topology\.yaml"):
        parsed("switches: []", yaml=True)
