"""Input past each stated limit is refused within a cap on memory and CPU time."""

import json
import resource
import subprocess

import pytest

from fabricmap.limits import MAX_INPUT_BYTES, MAX_NODES, MAX_REQUEST_BYTES

MODEL = ["--provider=test", "--engine=slurm", "--input"]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 99))
TIERS = {"Instances": [{"InstanceId": "i-1", "NetworkNodes": list(map(str, range(33)))}]}
TOPOLOGY = {"topologies": {"t": {"plugin": "topology/tree", "nodes": ["n[1-9999]x[1-9999]"]}}}


def capped(*args, megabytes=1000):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = ["fabricmap", "render", *args]
    return subprocess.run(command, text=True, capture_output=True, preexec_fn=cap)


@pytest.mark.parametrize(
    ("flags", "content", "limit"),
    [
        (MODEL, f"blocks: [{{nodes: ['n[0-{MAX_NODES}]']}}]", "500,000 nodes"),
        (MODEL, "blocks: [{nodes: ['" + "[1-9]" * 50 + "']}]", "500,000 nodes"),
        (MODEL, "blocks: [{nodes: ['" + "n" * 10**5 + "[1-400000]']}]", "255 characters"),
        (MODEL, BOMB, "5,000,000 values"),
        (MODEL, "blocks: " + "[" * 99, "64 levels"),
        (MODEL, MAX_INPUT_BYTES + 1, "256 MB"),
        (["--provider=aws", "--engine=k8s", "--input"], json.dumps(TIERS), "limit of 32"),
        (["--provider=aws", "--engine=k8s", "--input"], "[" * 10**6, "nested too deeply"),
        ([], MAX_REQUEST_BYTES + 1, "32 MB"),
        (
            ["--provider=test", "--engine=slurm"],
            json.dumps({"engine": {"params": TOPOLOGY}}),
            "500,000",
        ),
        (["-c"], BOMB, "5,000,000 values"),
    ],
    ids=range(11),
)
def test_past_a_limit(tmp_path, flags, content, limit):
    with (tmp_path / "input").open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    done = capped(*flags, tmp_path / "input", megabytes=400)
    assert (done.returncode, done.stdout) == (2, "") and limit in done.stderr


def test_endless_input_is_cut_off():
    done = capped(*MODEL, "/dev/zero")
    assert done.returncode == 2 and "256 MB" in done.stderr


def test_at_the_limits(write):
    switches = {f"s{tier}": {"switches": [f"s{tier + 1}"]} for tier in range(31)}
    blocks = [{"switch": "s31", "nodes": [f"n[1-{MAX_NODES}]"]}]
    done = capped(*MODEL, write("model.yaml", {"switches": switches, "blocks": blocks}))
    assert done.returncode == 0 and done.stdout.endswith("458753-500000]\n")
