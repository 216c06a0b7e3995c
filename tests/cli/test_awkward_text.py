"""Names with line breaks or rare characters, and output that cannot be written."""

import json
import subprocess

import pytest

from fabricmap.errors import BadInput
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.text import Text
from tests.samples import one_target

pytestmark = pytest.mark.fault("D29")


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(
    "name", ["rack \U0001f680", "\\ud83d\\ude80 \U0001f680", "a\x7f\x90\uffff"]
)
def test_json_is_read_as_json_reads_it(name, ensure_ascii):
    document = {name: [name]}
    assert parse_yaml(Text("f", json.dumps(document, ensure_ascii=ensure_ascii))) == document


def test_a_pair_is_an_escape_only_in_double_quotes():
    assert parse_yaml(Text("f", r'- "\uD83D\uDE80"')) == ["\U0001f680"]
    assert parse_yaml(Text("f", r"- '\ud83d\ude80'")) == [r"\ud83d\ude80"]
    with pytest.raises(BadInput, match="line 2: .*Unicode"):
        parse_yaml(Text("f", '["\\ud83d\\ude80",\n"\\ud83d"]'))


def test_a_fault_after_a_pair_keeps_its_line(fabricmap, write):
    request = write("r.json", '{"provider": {"name": "\\ud83d\\ude80"},\n"a\\nforged": 1}')
    assert "line 2: a\\nforged: unknown key" in fabricmap("render", request).err


@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028"])
def test_no_name_starts_a_line(fabricmap, write, tmp_path, line_break):
    def save(leaf):
        name = f"{leaf}{line_break}forged"
        domain = {"accelerator.topology.test/domain": name}
        blocks = [{"switch": name, "nodes": ["n[1-2]"], "annotations": domain}]
        return write("model.json", json.dumps({"switches": {name: {}}, "blocks": blocks}))

    out = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = ["-c", write("config.yaml", one_target(save("a"), "graph", out))]
    runs = [fabricmap("apply", *config)]
    render = ["render", "--provider=test", "--input", save("b")]
    for verb in ("plan", "apply", "show", "diff", "history", "status", "explain n1"):
        runs.append(fabricmap(*verb.split(), *config))
    runs += [fabricmap(*render, f"--engine={each}") for each in ("slurm", "k8s", "nfd", "graph")]
    runs.append(fabricmap(*render, "--engine=slurm", "--set=engine.plugin=topology/block"))
    assert [run.err for run in runs if run.status] == []
    runs.append(fabricmap("explain", "n1", *config, "--at", f"{line_break}forged"))
    runs.append(fabricmap("check", "-c", f"absent{line_break}forged"))
    printed = "\n".join(run.out + run.err for run in runs)
    assert ascii(f"b{line_break}forged")[1:-1] in printed
    assert [line for line in printed.splitlines() if line.startswith("forged")] == []


RENDER = "render --provider=test --engine=slurm"


@pytest.mark.parametrize(
    "command",
    [
        f"{RENDER} >/dev/full",
        f"{RENDER} >&-",
        "show --provider=test --html >/dev/full",  # more than a buffer holds
        "--help >/dev/full",
    ],
)
def test_output_that_cannot_be_written_is_one_line(command, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run(f"fabricmap {command}", shell=True, text=True, capture_output=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("error: cannot write to standard output: ")


def test_a_full_standard_error_keeps_the_exit_status():
    assert subprocess.run("fabricmap check -c absent 2>/dev/full", shell=True).returncode == 2
