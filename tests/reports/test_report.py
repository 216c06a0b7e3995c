"""`report` on saved jobs: its figures, its words and its page."""

import json
import time

import pytest

from fabricmap.reports.placement_words import share
from tests.reports.test_page import browser  # noqa: F401
from tests.samples import DOMAIN, model, one_target

DAY = 1_700_006_400  # 2023-11-15T00:00:00Z
PACKED, SPREAD, UNKNOWN = "n[1-2]", "n[4-5]", "old[1-2]"
WIRING = model(a="n[1-4]", b="n[5-8]", c="n[9-16]")


def job(nodes, start=DAY, hours=1, name="", partition="gpu", state="COMPLETED", tres="", wait=60):
    times = f"{start - wait}|{start}|{start + hours * 3600}"
    return f"{partition}|{state}|{times}|{nodes}|{tres}|{name}"


def table(*jobs):
    rows = (f"{number}|{row}\n" for number, row in enumerate(jobs, 1))
    return "JobID|Partition|State|Submit|Start|End|NodeList|AllocTRES|JobName\n" + "".join(rows)


@pytest.fixture
def report(fabricmap, write):
    """Returns the report as JSON, and as text."""

    def run(jobs, *flags, wiring=WIRING):
        flags += ("--provider=test", "--input", write("model.yaml", wiring))
        flags += ("--jobs", write("jobs.txt", jobs))
        done = fabricmap("report", *flags)
        assert done.status == 0, done.err
        return json.loads(fabricmap("report", *flags, "--json").out), done.out

    return run


@pytest.mark.fault("E57")
def test_the_headline_says_how_many_jobs_could_not_be_judged(report):
    found, said = report(table(*[job(PACKED)] * 10, *[job(UNKNOWN)] * 290))
    assert (found["judged"], found["not_judged"]) == (10, 290)
    assert said.startswith("300 jobs of two or more nodes, of which 290 could not be checked. ")
    headline = report(table(*[job(PACKED)] * 299, job(SPREAD)))[1].splitlines()[0]
    assert "299 of 300 (99%) ran on as few leaf groups" in headline and "100%" not in headline
    assert [share(n, 10_000) for n in (0, 1, 9_999, 10_000)] == ["0%", "<1%", "99%", "100%"]


@pytest.mark.fault("E57")
def test_a_job_that_is_split_only_across_domains_is_named(report):
    blocks = [
        {"switch": "leaf", "nodes": [nodes], "annotations": {DOMAIN: nodes[2]}}
        for nodes in ("n[1-4]", "n[5-8]")
    ]
    wiring = {"switches": {"spine": {"switches": ["leaf"]}}, "blocks": blocks}
    found, said = report(table(job(PACKED), job(SPREAD)), wiring=wiring)
    assert [worst["job"] for worst in found["worst"]] == ["2"]
    assert "job 2: 2 nodes on 2 accelerator domains, where 1 would do" in said
    assert "1 of 2 (50%) ran on as few accelerator domains" in said.splitlines()[0]


@pytest.mark.fault("E57")
def test_offline_it_can_be_told_the_partitions(report, write):
    jobs = table(job("n[1-8]", partition="small"), job("n[8-9]", partition="small"))
    found, said = report(jobs)
    assert found["packed"] == 0 and "--partitions FILE" in said
    saved = "PartitionName=small\n   AllocNodes=ALL MaxNodes=2\n   Nodes=n[1-8]\n"
    found, _ = report(jobs, "--partitions", write("partitions.txt", saved))
    assert [worst["job"] for worst in found["worst"]] == ["2"]
    assert found["unknown_partitions"] == ["small"], "n9 has left the partition since job 2"


def test_a_cut_node_list_counts_as_not_judged(report):
    found, said = report("JobID NodeList\n----- --------\n1       n[1-2]\n2     n[1,5,9+\n")
    assert (found["jobs"], found["judged"], found["on_unknown_map"]) == (2, 1, 0)
    assert "probably too high" in said


def test_the_split_the_partitions_and_the_gpu_hours(report):
    jobs = table(
        job(SPREAD, DAY - 1, hours=2, tres="cpu=4,gres/gpu=16"),
        job(PACKED, DAY, hours=3, tres="gres/gpu=4"),
        job(PACKED, DAY + 7200, partition="cpu", tres="cpu=4"),
    )
    found, said = report(jobs, "--split=2023-11-15T00:00:00Z")
    assert found["before"].keys() == found["after"].keys() < found.keys()
    figures = ("jobs", "packed", "node_hours", "gpu_hours", "wide_gpu_hours", "median_run")
    assert [found[key] for key in figures] == [3, 2, 12, 44, 32, 7200]
    assert [found["before"][key] for key in figures] == [1, 0, 4, 32, 32, 7200]
    assert [found["after"][key] for key in figures] == [2, 2, 8, 12, 0, 7200]
    partitions = [(row["partition"], row["gpu_hours"]) for row in found["by_partition"]]
    assert partitions == [("cpu", None), ("gpu", 44)]
    steps = [(step["jobs"], step["packed"]) for step in found["timeline"]]
    assert steps == [(1, 0), (1, 1), (0, 0), (1, 1)]
    assert "GPU-hours are those of the 2 jobs" in said


def test_only_completed_runs_of_the_same_job_are_compared(report):
    runs = [job(PACKED, hours=hours, name="llm", wait=600) for hours in (2, 3, 7)]
    runs += [job(SPREAD, hours=hours, name="llm") for hours in (4, 6)]
    others = [
        job(SPREAD, name="llm", state="FAILED"),
        job(SPREAD, name="llm", partition="old"),
        job("n[3-5]", name="llm"),
        *(job(nodes, name=name) for nodes in (PACKED, SPREAD) for name in ("wrap", "")),
    ]
    found, said = report(table(*runs, *others))
    (compared,) = found["comparisons"]
    assert compared["packed"] == {"runs": 3, "median_run": 3 * 3600, "median_wait": 600}
    assert compared["spread"] == {"runs": 2, "median_run": 5 * 3600, "median_wait": 60}
    assert "These figures show no cause" in said


@pytest.mark.fault("E58")
def test_a_trial_judges_jobs_and_the_first_publication_is_the_split(fabricmap, write, tmp_path):
    config = one_target(write("m", WIRING), "graph", {"topologyConfigPath": f"{tmp_path}/out.json"})
    jobs = [job(SPREAD)]

    def run(*args):
        done = fabricmap(*args, "-c", write("config.yaml", config))
        assert done.status == 0, done.err
        return done.out

    def apply_and_start_a_job():
        run("apply")
        jobs.append(job(SPREAD, int(time.time())))
        time.sleep(1.05)  # Slurm counts in seconds
        return json.loads(run("report", "--jobs", write("jobs.txt", table(*jobs)), "--json"))

    config["targets"]["out"]["observeOnly"] = True
    apply_and_start_a_job()
    assert "had not written it to target out" in run("explain", SPREAD)
    write("m", model(a="n[1-5]", b="n[6-8]", c="n[9-16]"))
    found = apply_and_start_a_job()
    assert (found["judged"], found["packed"], found["before_first_map"]) == (3, 1, 1)
    assert "split" not in found

    for observed in tmp_path.glob("state/v1/targets/out/observed/*"):
        observed.unlink()  # as in the store of an earlier release
    assert "1, the fewest possible" in run("explain", SPREAD)

    config["targets"]["out"]["observeOnly"] = False
    found = apply_and_start_a_job()
    assert (found["before"]["judged"], found["after"]["judged"], found["packed"]) == (3, 1, 2)


@pytest.mark.fault("E63")
@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (390, "dark")])
def test_the_page_is_whole_and_keeps_names_as_text(report, browser, tmp_path, width, scheme):  # noqa: F811
    name = "<script>alert(1)</script>" + "x" * 80
    jobs = [job(PACKED, DAY + day * 86400, name=name) for day in range(20)]
    jobs += [job(SPREAD, name=name, tres="gres/gpu=8"), job(UNKNOWN)]
    flags = ("--html", tmp_path / "report.html", "--cluster=<b>atlas", "--split=2023-11-20T00:00Z")
    report(table(*jobs), *flags)
    page, errors = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", errors.append)
    page.emulate_media(color_scheme=scheme)
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert page.inner_text("h1") == "Job placement on <b>atlas"
    assert "2023-11-15 00:00 UTC to 2023-12-04 01:00 UTC" in text and name in text
    assert "Job 21: 2 nodes on 2 leaf groups" in page.inner_text(
        "section:has-text('worst-placed') ol"
    )
    bars = [page.locator(f".plot .{kind}").count() for kind in ("packed", "spread", "unjudged")]
    assert bars == [20, 1, 1]
    overflowing = "all => all.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, .table").evaluate_all(overflowing) == 0 and not errors
    page.close()


@pytest.mark.fault("E63")
def test_show_writes_the_page_beside_json_and_takes_no_host_list_for_a_file(
    fabricmap, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    done = fabricmap("show", "--provider=test", "--html", "gpu[1-4]")
    assert done.status == 2 and "is a host list" in done.err and not list(tmp_path.glob("gpu*"))
    done = fabricmap("show", "--provider=test", "--json", "--html", "page.html")
    assert json.loads(done.out) and "<html" in (tmp_path / "page.html").read_text()
    assert fabricmap("show", "--provider=test", "--json", "--html").status == 2
