import json
import os
import pty
import subprocess
import time
from contextlib import suppress

import pytest

from fabricmap.cli import VERBS, build_parser
from fabricmap.graph import Instance
from fabricmap.reports.locality import spans, verdicts
from tests.samples import large_model, model, one_target


@pytest.fixture
def cluster(fabricmap, write, tmp_path):
    """Runs verbs on a configuration that writes out.json. `wire` changes the fabric."""
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = write("config.yaml", one_target(f"{tmp_path}/model.yaml", "graph", params))

    def run(verb, *args):
        return fabricmap(verb, *args, "-c", config)

    def wire(**leaves):
        write("model.yaml", model(**leaves))
        assert run("apply").status == 0

    run.wire = wire
    run.size = lambda: len(json.loads((tmp_path / "out.json").read_text())["instances"])
    return run


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help_with_an_example_that_parses(fabricmap, verb):
    assert f"\n  {verb} " in fabricmap("--help").out
    said = fabricmap(verb, "--help").out
    assert said.startswith(f"usage: fabricmap {verb}")
    example = said.partition("example:\n  fabricmap ")[2].splitlines()[0].partition(">")[0]
    assert build_parser([verb]).parse_args(example.split()).run


@pytest.mark.parametrize(("typed", "offered"), [("ro", "rollback"), ("plan --pa", "--patch")])
def test_bash_completes_verbs_and_flags(fabricmap, write, typed, offered):
    script = write("completion", fabricmap("completion", "bash").out)
    press_tab = (
        f"source {script}; COMP_WORDS=(fabricmap {typed}); COMP_CWORD={len(typed.split())}; "
        "$(complete -p fabricmap | grep -o '_shtab[^ ]*'); echo ${COMPREPLY[@]}"
    )
    assert subprocess.check_output(["bash", "-c", press_tab], text=True).split() == [offered]


def test_render_and_plan_leave_no_trace(cluster, write, tmp_path):
    write("model.yaml", model(a="n1"))
    assert [cluster(*args).status for args in (["render"], ["plan"], ["plan", "--check"])] == [
        0,
        0,
        3,
    ]
    assert (
        json.loads(cluster("plan", "--json").out)["targets"]["out"]["changes"][0]["action"] == "add"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "model.yaml"]


def test_status_goes_stale(cluster, write, tmp_path, fabricmap):
    assert "out: not published" in cluster("status").out
    cluster.wire(a="n[1-2]")
    assert cluster("status", "--check").status == 0
    assert "out: current" in fabricmap("status").out
    strict = (tmp_path / "config.yaml").read_text() + "maxAge: 1ms\n"
    result = fabricmap("status", "--check", "-c", write("strict.yaml", strict))
    assert result.status == 3 and "out: stale" in result.out


def test_a_copy_written_elsewhere_does_not_pass_for_the_configured_target(cluster, write, tmp_path):
    write("model.yaml", model(a="n1"))
    assert cluster("apply", f"--set=engine.topologyConfigPath={tmp_path}/copy.json").status == 0
    assert (tmp_path / "copy.json").exists() and "out: not published" in cluster("status").out


@pytest.mark.parametrize("engine", ["graph", "slurm"])
@pytest.mark.parametrize("spelling", ["link/file", "real/../real/file", "real//./file"])
def test_two_targets_never_share_a_file(fabricmap, write, tmp_path, engine, spelling):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")

    def apply(second, *flags):
        paths = {"a": f"{tmp_path}/real/file", "b": f"{tmp_path}/{second}"}
        targets = {
            name: {"source": "s", "engine": engine, "params": {"topologyConfigPath": path}}
            for name, path in paths.items()
        }
        config = write("config.yaml", {"sources": {"s": {"provider": "test"}}, "targets": targets})
        return fabricmap("apply", "-c", config, *flags)

    flag = f"--set=engine.topologyConfigPath={tmp_path}/{spelling}"
    for result in apply(spelling), apply("other", flag), apply("other", flag, "--target=b"):
        assert result.status == 2 and f"{tmp_path}/real/file" in result.err
    assert not any((tmp_path / "real").iterdir())


def test_history_and_diff(cluster):
    cluster.wire(a="n[1-4]", b="n[5-8]")
    cluster.wire(a="n[1-2]", b="n[3-7]", c="n9")
    cluster.wire(a="n[1-2]", b="n[3-7]", c="n[9-10]")
    said = cluster("history").out
    assert "graph 2      1 node added (n9), 2 nodes moved (n[3-4]), 1 node removed (n8);" in said
    assert "from graph 3 back to graph 2; `fabricmap diff 3 2` shows" in said
    assert "named as in the source" in cluster("diff", "3", "2").out
    graphs = json.loads(cluster("history", "--json", "-n2").out)["graphs"]
    assert [each["seq"] for each in graphs] == [3, 2]
    assert cluster("diff").out.splitlines()[1:-1] == [
        "  + n10 added at c < spine, domain nvl-c",
        "1 added",
    ]
    assert cluster("diff", "1", graphs[1]["digest"][:8]).out.splitlines()[1:-1] == [
        "  + n9 added at c < spine, domain nvl-c",
        "  ~ n[3-4] moved from a, domain nvl-a to b, domain nvl-b",
        "  - n8 removed from b < spine, domain nvl-b",
        "1 added, 2 moved, 1 removed",
    ]
    assert json.loads(cluster("diff", graphs[0]["at"], "now", "--json").out)["changes"] == []


def test_rollback_goes_further_each_time_and_holds_until_released(cluster, tmp_path):
    def leaf():
        return json.loads((tmp_path / "out.json").read_text())["instances"][0]["network_layers"][0]

    for name in "abc":
        cluster.wire(**{name: "n1"})
    for expected, seq in ("b", 2), ("a", 1):
        assert f"back to graph {seq};" in cluster("history").out
        done = cluster("rollback")
        assert done.status == 0 and leaf() == expected
        assert done.err.startswith(f"fabricmap keeps target out pinned to graph {seq}, so nodes")
    assert "no earlier graph" in cluster("rollback").err
    assert "would take" not in cluster("history").out
    cluster.wire(d="n1")
    assert leaf() == "a" and "pinned to graph 1" in cluster("status").out
    assert cluster("rollback", "3").status == 0 and leaf() == "c"
    assert cluster("rollback", "--release").status == 0 and leaf() == "d"


def test_unpublish_happens_once_and_holds_until_released(cluster, tmp_path):
    cluster.wire(a="n1")
    assert cluster("unpublish").err.startswith("fabricmap stops updating target out until")
    (tmp_path / "out.json").write_text('{"instances":[]}')
    assert "suspended" in cluster("apply").out
    assert cluster("unpublish").status == 0
    assert cluster.size() == 0 and cluster("status", "--check").status == 3
    assert cluster("unpublish", "--release").status == 0 and cluster.size() == 1


def test_a_target_made_by_flags_is_found_again_from_another_folder(
    fabricmap, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    flags = ["--provider=test", "--engine=graph", "--set=engine.topologyConfigPath=out.json"]
    fabricmap("apply", *flags)
    small = (tmp_path / "out.json").read_text()
    fabricmap("apply", *flags, "--set=provider.modelFileName=medium")
    monkeypatch.chdir("/")
    assert fabricmap("rollback").status == 0
    first = json.loads(small)["instances"][0]
    assert first in json.loads((tmp_path / "out.json").read_text())["instances"]


def test_diff_and_rollback_follow_a_target_from_one_input_file_to_the_next(
    fabricmap, write, tmp_path
):
    out = tmp_path / "out.json"
    flags = ["--provider=test", "--engine=graph", f"--set=engine.topologyConfigPath={out}"]
    for day in ("mon", "tue", "wed"):
        fabricmap("apply", *flags, "--input", write(day, model(**{day: "n1"})))
    assert "n1 moved from tue, domain nvl-tue to wed" in fabricmap("diff").out
    for day in ("tue", "mon"):
        assert fabricmap("rollback").status == 0 and f'["{day}","spine"]' in out.read_text()
    assert "no earlier graph" in fabricmap("rollback").err


def test_a_target_with_nothing_to_undo_holds_up_no_rollback(fabricmap, write, tmp_path):
    out = tmp_path / "out.json"
    config = one_target(f"{tmp_path}/model.yaml", "graph", {"topologyConfigPath": str(out)})
    elsewhere = {"params": {"topologyConfigPath": f"{tmp_path}/other.json"}, "observeOnly": True}
    config["targets"]["beside"] = config["targets"]["out"] | elsewhere
    path = write("config.yaml", config)
    for leaf in ("old", "new"):
        write("model.yaml", model(**{leaf: "n1"}))
        fabricmap("apply", "-c", path)
    assert fabricmap("rollback", "-c", path, "--target=out", "--target=beside").status == 2
    status, _, err = fabricmap("rollback", "-c", path)
    assert status == 0 and "beside has no earlier graph" in err and '"old"' in out.read_text()


def test_explain(cluster):
    cluster.wire(a="n[1-4]", b="n[5-6],n10", c="n7")
    evidence = json.loads(cluster("explain", "n[1,5,7,10]", "--json").out)
    assert [(s["level"], s["spanned"], s["fewest"]) for s in evidence["spans"]] == [
        ("leaves", 3, 1),
        ("spines", 1, 1),
        ("accelerator domains", 3, 1),
    ]
    assert "leaf groups          2, the fewest possible" in cluster("explain", "n[1-5]").out
    assert cluster("explain", "n7,n10,n1,n5", "--order").out == "n1\nn5\nn10\nn7\n"
    between = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    time.sleep(1)
    cluster.wire(a="n[1-7],n10")
    assert "This is based on graph 2" in cluster("explain", "n[1,5]").out
    assert (
        json.loads(cluster("explain", "n[1,5,7,10]", "--at", between, "--json").out)["spans"]
        == evidence["spans"]
    )


def test_explain_names_the_tiers_above_the_spines():
    places = {"n1": Instance("i", path=("leaf", "spine", "core", "site"))}
    levels = [level for level, *_ in verdicts(spans(["n1"], places), {}, is_certain=True)]
    assert levels == ["leaf groups", "spine groups", "1 tier above spines", "top switches"]


def test_explain_passes_over_a_target_that_publishes_nothing(fabricmap, write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = one_target(write("model.yaml", model(a="n1")), "graph", params)
    config["targets"]["printed"] = {"source": "fabric", "engine": "slurm"}
    fabricmap("apply", "-c", path := write("config.yaml", config))
    assert "which target out had at" in fabricmap("explain", "n1", "-c", path).out


def test_apply_prunes_what_earlier_runs_left(fabricmap, write, tmp_path):
    config = write("config.yaml", {"engine": "graph", "retention": {"requests": "1ms"}})
    fabricmap("apply", "--engine=graph", "--provider=test")
    earlier = list((tmp_path / "state/fabricmap/v1").glob("*/*"))
    fabricmap("apply", "-c", config, "--provider=test", "--set=provider.modelFileName=medium")
    assert [each.exists() for each in earlier] == [False, False]


def test_a_store_that_cannot_be_listed_is_not_taken_for_empty(fabricmap, write):
    status, _, err = fabricmap("status", "--store", write("a-file", ""))
    assert status == 1 and "Not a directory" in err


def test_explain_and_show_need_no_store(fabricmap):
    assert (
        "leaf groups          2, where 1 would do"
        in fabricmap("explain", "node[4-5]", "--provider=test").out
    )
    assert fabricmap("show", "node1", "--provider=test").out.splitlines()[1:] == [
        "spine (8)",
        "├─ leaf1 (4)",
        "│  ├─ node1  [domain nvl1, selected]",
        "│  └─ node[2-4]  [domain nvl1]",
        "└─ leaf2 (4)",
        "   └─ node[5-8]  [domain nvl2]",
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["status", "--target=ot"], "did you mean 'out'"),
        (["rollback", "9"], "no graph is kept for '9'. Kept: 1 ("),
        (["diff", "yesterdayish"], "is not a time"),
        (["history", "--source=x"], "Known: fabric"),
        (["explain", "n[2-3]"], "unknown node n3. Known: n[1-2]"),
        (["explain", "n1", "--at=3d"], "its record begins at"),
        (["explain", "n1", "--at=9999-12-31T23:59-23:00"], "is in the future"),
        (["explain", "--job=7"], "Targets: out"),
        (["show", "--input=saved.json"], "need --provider"),
        (["explain", "n1", "--set=provider.trimTiers=1"], "need --provider"),
        (["show", "n1", "--source=x"], "Known: fabric"),
        (["apply", "--set=plugin=x"], "write provider.KEY=VALUE"),
        (["serve", "--site=x"], "unknown site"),
    ],
)
def test_what_is_unknown_is_named_with_what_exists(cluster, args, message):
    cluster.wire(a="n[1-2]")
    status, out, err = cluster(*args)
    assert (status, out) == (2, "") and message in err


def test_names_stay_text_in_the_terminal(fabricmap, write):
    path = write("model.yaml", model(**{"\x1b[2Jleaf": "n1"}))
    out = fabricmap("show", "--provider=test", "--input", path).out
    assert "\x1b" not in out and "\\x1b[2Jleaf" in out


def test_a_plan_of_5000_changes_is_short_and_coloured_only_on_a_terminal(start_slurm, write):
    slurm = start_slurm("node[000001-005000]")
    command = ["fabricmap", "plan", "--provider=test", "--engine=slurm"]
    command += ["--input", write("model.yaml", large_model(5000)), "--set=engine.adopt=true"]
    command.append(f"--set=engine.topologyConfigPath={slurm.topology_file}")
    piped = subprocess.run(command, text=True, capture_output=True, check=True)
    assert len(piped.stdout.splitlines()) < 25 and "5,000 nodes with a place" in piped.stdout
    assert "\x1b" not in piped.stdout + piped.stderr
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs), open(ours, "rb", 0) as terminal:  # noqa: PTH123
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal tells its end
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"\x1b[33m  ~ " in shown
