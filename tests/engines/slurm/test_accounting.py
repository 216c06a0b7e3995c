"""Saved sacct output in each of its forms. test_evidence_story.py has the real sacct."""

import json

import pytest

from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.text import Text

pytestmark = pytest.mark.fault("E24")


def read(content, partition=""):
    jobs, findings = read_jobs(Text("jobs", content), 0, partition)
    return list(jobs), [finding.message for finding in findings]


def nodes_of(content):
    jobs, messages = read(content)
    assert not messages
    return {job.name: ",".join(job.nodes) for job in jobs}


def test_a_bar_or_a_line_break_in_any_text_column_keeps_the_job():
    table = (
        "JobID|JobName|Partition|State|NodeList|Constraints\n"
        "1|a|b|gpu|COMPLETED|n[1-2]|\n"
        "2|wide|gpu|COMPLETED|n[3-4]|a100|h100\n"
        "3|two\nlines|gpu|CANCELLED by 0|n[5-6]|x\n"
        "4|50% done|gpu|FAILED|n[7-8]|x\n"
    )
    assert nodes_of(table) == {"1": "n1,n2", "2": "n3,n4", "3": "n5,n6", "4": "n7,n8"}
    assert [job.series for job in read(table)[0]] == ["a|b", "wide", "two\nlines", "50% done"]


def test_a_row_that_can_be_read_in_two_ways_is_named():
    jobs, (message,) = read("JobID|JobName|NodeList|Comment\n1|a|n1|n2|b\n2|a|n[1-2]|\n")
    assert [job.name for job in jobs] == ["2"] and "line 2: not understood" in message


@pytest.mark.parametrize("column", ["JobID", "JobIDRaw"])
def test_steps_are_no_jobs(column):
    table = f"{column}|NodeList\n9|n[1-2]\n9.batch|n1\n9.extern|n[1-2]\n9.0|n[1-2]\n"
    table += "7_1.batch|n1\n7+1.0|n1\n7_[2-9%2]|None assigned\n"
    assert nodes_of(table) == {"9": "n1,n2"}


def test_a_table_that_went_through_a_spreadsheet():
    for table in ('"JobID";"NodeList"\n1;"n[1,2]"\n', "JobID | NodeList\n1 | n[1,2]\n"):
        assert nodes_of(table) == {"1": "n1,n2"}
    with pytest.raises(BadInput, match="line 2: every id has a `.`"):
        read("JobID|NodeList\n1.0|n[1-2]\n")


def test_a_job_without_an_end_does_not_run_until_today():
    table = "JobID|State|Start|Elapsed|NodeList\n1|COMPLETED|1700000000|1-02:00:03|n1\n"
    assert [(job.run_time, job.ended) for job in read(table)[0]] == [(93603, 1700093603)]
    table = "JobID|State|Start|End|NodeList\n1|RUNNING|100|Unknown|n1\n2|FAILED|150|400|n1\n"
    assert read(table)[0][0].run_time == 300, "the export's last time is all that is known"


def test_overlapping_exports_count_each_run_once():
    header, requeued = "JobID|State|Start|End|NodeList\n", "1|REQUEUED|10|20|n1\n"
    early = header + requeued + "1|RUNNING|30|Unknown|n1\n2|RUNNING|30|Unknown|n2\n"
    late = header + requeued + "1|COMPLETED|30|90|n1\n"
    for both in (early + late, late + early):
        jobs, messages = read(both)
        runs = sorted((job.name, job.started, job.ended) for job in jobs)
        assert (runs, messages) == ([("1", 10, 20), ("1", 30, 90), ("2", 30, None)], [])


FIXED = """\
JobID           JobName  Partition      State        NodeList
------------ ---------- ---------- ---------- ---------------
1                 é  b        gpu  COMPLETED        n[01,05]
1.batch           batch             COMPLETED             n01
2            very-long+ interacti+ CANCELLED+ n[02,06,10,14,+
3                 waits        gpu    PENDING   None assigned
"""


def test_the_default_fixed_width_never_passes_a_cut_cell_for_a_whole_one():
    jobs, messages = read(FIXED)
    assert not messages
    assert [(job.nodes, job.series, job.outcome) for job in jobs] == [
        (("n01", "n05"), "é  b", "completed"),
        ((), "", "cut short"),
    ]
    with pytest.raises(BadInput, match="line 5: the partition 'interacti.' is cut short"):
        read(FIXED, "interactive")


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: {"set": True, "number": n}])
def test_json_of_older_and_newer_releases(wrap):
    job = {
        "job_id": 8,
        "array": {"job_id": 6, "task_id": wrap(2)},
        "name": "train",
        "partition": "gpu",
        "nodes": "n[1-2]",
        "state": {"current": "COMPLETED" if wrap(0) == 0 else ["COMPLETED"]},
        "time": {"submission": 5, "start": wrap(10), "end": wrap(70), "elapsed": 60},
        "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 16}]},
    }
    table = "JobID|Partition|State|Submit|Start|End|NodeList|AllocTRES|JobName\n"
    table += "6_2|gpu|COMPLETED|5|10|70|n[1-2]|cpu=2,gres/gpu:h100=16,gres/gpu=16|train\n"
    assert read(json.dumps({"jobs": [job]}, indent=2)) == read(table)
    with pytest.raises(BadInput, match="entry 2 of `jobs`"):
        read(json.dumps({"jobs": [job, job | {"nodes": 5}]}))
    with pytest.raises(BadInput, match="jobs may be missing"):
        read(json.dumps({"jobs": [job], "errors": [{"error": "Connection refused"}]}))


@pytest.mark.parametrize(
    "hostlist", ["n[8-11,099-101,127-129]", "n[1-300]", "n[0255-0256]", "r[1-2]n[1-2]", "a,b[1-2]"]
)
def test_host_lists_expand_as_everywhere_else(hostlist):
    assert nodes_of(f"JobID|NodeList\n1|{hostlist}\n") == {"1": ",".join(expand(hostlist))}


def test_a_few_rows_that_name_millions_of_nodes_are_refused_at_once():
    table = "JobID|NodeList\n" + "".join(f"{job}|n[1-60000]\n" for job in range(200))
    jobs, taken = read_jobs(Text("jobs", table), 0, "").jobs, []
    with pytest.raises(BadInput, match="5,000 nodes a job on average"):
        taken.extend(job.name for job in jobs)
    assert len(taken) < 10
