"""`doctor`, `fit`, `explain` and `report`, on the real slurmctld and on saved jobs."""

import json
from types import SimpleNamespace

import pytest

from fabricmap.engines.slurm.accounting import one_job
from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text
from tests.rigs import wait_for
from tests.samples import model, one_target

WIRING = {"a": "n[01,03,05,07]", "b": "n[02,04,06,08]", "c": "n[09-14]"}


@pytest.fixture
def site(start_slurm, fabricmap, write):
    slurm = start_slurm("n[01-14]", SLURM_EXTRA="PartitionName=small Nodes=n[01-08]")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    config = one_target(write("model.yaml", model(**WIRING)), "slurm", params)

    def run(*args):
        return fabricmap(*args, "-c", write("config.yaml", config))

    def add_to_slurm_conf(line):
        with (slurm.folder / "slurm.conf").open("a") as file:
            file.write(f"{line}\n")
        slurm.run("scontrol", "reconfigure")

    assert run("apply").status == 0
    return SimpleNamespace(
        slurm=slurm, params=params, run=run, write=write, add_to_slurm_conf=add_to_slurm_conf
    )


def checks(site, *args):
    done = site.run("doctor", "--json", *args)
    found = json.loads(done.out)["checks"]
    assert done.status == 3 * any(each["result"] == "fail" for each in found)
    return found


def test_a_rollback_is_named_as_the_reason_why_a_node_has_no_place(site):
    assert "which starts no job" in checks(site)[-1]["message"]
    for nodes in ("n[01-13]", "n[01-14]"):
        site.write("model.yaml", model(a=nodes))
        assert site.run("apply", "--force").status == 0
    assert site.run("rollback").status == 0
    assert "until `fabricmap rollback --release`: n14" in site.run("status").out


def unload(site):
    ours = site.slurm.topology_file.read_text()
    site.slurm.topology_file.write_text("SwitchName=all Nodes=n[01-14]\n")
    site.slurm.run("scontrol", "reconfigure")
    site.slurm.topology_file.write_text(ours)


BREAKS = {
    "source": lambda site, _: site.write("model.yaml", "{"),
    "access": lambda _, env: env.setenv("SLURM_CONF", "/dev/null"),
    "join": lambda site, _: site.write("model.yaml", model(a="other[1-4]")),
    "published": lambda site, _: site.write("model.yaml", model(a="n[01-08]", c="n[09-14]")),
    "loaded": lambda site, _: unload(site),
    "policy": lambda site, _: site.add_to_slurm_conf("TopologyParam=TopoOptional"),
    "canary": lambda _, env: env.setenv("SBATCH_SPREAD_JOB", "1"),
}


@pytest.mark.parametrize("link", BREAKS)
def test_doctor_names_the_link_that_is_broken(site, monkeypatch, tmp_path, link):
    if link == "source":
        assert {each["link"]: each["result"] for each in checks(site)} == dict.fromkeys(
            [*BREAKS, "jobs"], "ok"
        )
    BREAKS[link](site, monkeypatch)
    files = [site.slurm.topology_file, *(tmp_path / "state").rglob("*.json")]
    before = [file.read_bytes() for file in files]
    first = next(each for each in checks(site) if each["result"] == "fail")
    assert first["link"] == link and first["remedy"], first
    assert [file.read_bytes() for file in files] == before


def test_idle_alone_is_not_free(site):
    site.slurm.run("scontrol", "update", "NodeName=n09", "State=DRAIN", "Reason=test")
    reservation = ("Users=root", "StartTime=now", "Duration=60", "Nodes=n10")
    site.slurm.run("scontrol", "create", "reservation", *reservation)
    site.slurm.start_job("-wn11")
    wait_for(lambda: "RESERVED" in site.slurm.run("scontrol", "show", "node", "n10"), "Slurm")
    found = json.loads(site.run("fit", 3, "--json").out)
    assert (found["free"], found["nodes"]) == (11, ["n12", "n13", "n14"])
    assert site.run("fit", 4, "--partition=small").out == "n[01,03,05,07]\n"
    assert site.run("fit", 12, "--check")[:2] == (3, "")


@pytest.mark.fault("D23")
def test_explain_gives_the_true_answer_or_says_why_it_cannot(site):
    def explain(job):
        done = site.run("explain", "--job", job)
        return done.out + done.err

    job, _ = site.slurm.start_job("-psmall", "-N6")
    assert "fewest possible" in explain(job), "leaf c would hold it, but is in another partition"
    site.slurm.run("scancel", job)

    site.write("model.yaml", model(**WIRING | {"c": "n[09-13]"}))
    site.run("apply")
    said = explain(site.slurm.start_job("-wn[13-14]")[0])
    assert "without a place      n14" in said and "fewest possible" not in said

    site.slurm.run("scontrol", "update", "NodeName=n01", "Topology=default:b")
    said = explain(site.slurm.start_job("-wn[01,03]")[0])
    assert "n01" in said and "Topology=" in said and "fewest possible" not in said

    site.write("model.yaml", model(a=WIRING["a"]))
    assert "held" in site.run("apply").err
    assert "the scheduler keeps its earlier place" in site.run("explain", "n09").out


@pytest.mark.fault("D23")
def test_the_tasks_of_an_array_are_not_one_job():
    table = "JobID|NodeList\n7_1|n[1-2]\n7_2|n[3-4]\n"
    with pytest.raises(BadInput, match="2 tasks that are placed apart; name one, such as 7_1"):
        one_job("7", Text("squeue", table))
    assert len(one_job("7", Text("squeue", table.replace("_", "+"))).nodes) == 4


def test_a_running_jobs_time_limit_is_not_its_end():
    table = "JobID|State|Start|End|NodeList\n7|RUNNING|1700000000|1700086400|n1\n"
    assert one_job("7", Text("squeue", table)).ended is None
    assert one_job("7", Text("sacct", table.replace("RUNNING", "COMPLETED"))).ended == 1700086400


JOBS = """JobID|JobName|Partition|State|Submit|Start|End|NodeList
1|a|b|gpu|COMPLETED|1700000000|1700000060|1700003660|n[01,03]
1.batch|batch|gpu|COMPLETED|1700000060|1700000060|1700003660|n01
2|wide|gpu|FAILED|1700000000|1700000120|1700007320|n[01-04]
3|one|gpu|COMPLETED|1700000000|1700000000|1700000100|n05
4|never|gpu|CANCELLED by 0|1700000000|None|1700000100|None assigned
5|lost|gpu|COMPLETED|1700000000|1700000000|1700003600|old[1-2]
"""


@pytest.mark.parametrize(
    "text",
    [
        JOBS,
        "\ufeff$ sacct -P\r\n\r\n" + JOBS.replace("\n", "\r\n") + "$ ",
        JOBS.replace("\n", "|\n").lower(),
    ],
    ids=["clean", "from a terminal", "sacct -p, in lower case"],
)
def test_report_counts_saved_jobs_with_no_store(fabricmap, write, tmp_path, text):
    flags = ("--provider=test", "--input", write("model.yaml", model(**WIRING)))
    flags += ("--jobs", write("jobs.txt", text))
    found = json.loads(fabricmap("report", *flags, "--json").out)
    counts = ("jobs", "on_fewest_leaves", "on_unknown_map", "node_hours", "wide_node_hours")
    assert [found[key] for key in counts] == [3, 1, 1, 12, 8]
    assert [(each["size"], each["median_wait"]) for each in found["by_size"]] == [
        ("2", 30),
        ("3-4", 120),
    ]
    said = fabricmap("report", *flags, "--html", tmp_path / "report.html").out
    assert "job 2: 4 nodes on 2 leaf groups, where 1 would do" in said
    assert "(50%) ran on as few leaf groups" in (tmp_path / "report.html").read_text()


def test_report_names_the_line_that_it_cannot_read(fabricmap, write):
    flags = ("report", "--provider=test", "--input", write("model.yaml", model(**WIRING)), "--jobs")
    done = fabricmap(*flags, write("jobs.txt", JOBS.replace("1700000120", "noon")))
    assert done.status == 2 and "jobs.txt, line 4: 'noon' is not a time" in done.err
    assert "sacct -aXPD" in fabricmap(*flags, write("jobs.txt", JOBS.replace("|", " "))).err
