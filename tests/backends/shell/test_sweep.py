import pytest

from fabricmap.backends.clock import Deadline
from fabricmap.backends.shell.sweep import SweepParams, sweep
from fabricmap.errors import BadInput, Permanent, Transient
from tests.rigs import require
from tests.rigs.ssh_hosts import running_hosts


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with running_hosts(tmp_path_factory.mktemp("hosts"), "/usr/bin:/bin") as hosts:
        yield hosts


@pytest.fixture(params=["pdsh", "ssh"])
def run(request, hosts, monkeypatch):
    require("sshd", request.param)
    monkeypatch.setenv("PATH", hosts.path)
    login = {"ssh": {}} if request.param == "ssh" else {}

    def run(names, *argv, seconds=600, **params):
        return sweep(names.split(), argv, SweepParams.parse(login | params), Deadline(seconds))

    return run


@pytest.mark.fault("A17", "B25")
def test_silent_hosts_are_named_and_the_others_answer(run):
    script = "set -- $SSH_CLIENT; [ $1 != 127.0.0.3 ] || { echo broken >&2; exit 3; }; printf $1"
    answers = run("n1 n2 n3 dead hung.lab", "sh", "-c", script, timeout="8s")
    assert answers.outputs == {"n1": "127.0.0.1", "n2": "127.0.0.2"}
    assert "exit status 3: broken" in answers.failures["n3"]
    (finding,) = answers.findings("the test")
    assert (finding.kind, finding.nodes) == ("unanswered", ("dead", "hung.lab", "n3"))


def test_arguments_and_host_names_stay_text(run):
    words = ["100%h %u %% a  b", "$HOME;`id`", "it's"]
    answers = run("n1 -V ^file n[1-2] root@n1", "printf", "%s\n", *words)
    assert answers.outputs == {"n1": "".join(f"{word}\n" for word in words)}
    assert all("is not a host name" in cause for cause in answers.failures.values())


@pytest.mark.fault("A17")
def test_no_answer_at_all_is_an_error(run):
    with pytest.raises(Transient, match="none of 2 hosts answered true; dead1: "):
        run("dead1 dead2", "true")


def test_hosts_that_the_deadline_leaves_no_time_for_are_not_asked(run):
    with pytest.raises(Transient, match="none of 300 hosts"):
        run(" ".join(f"hung{n}" for n in range(300)), "true", seconds=1, concurrency=2)


def test_concurrency_is_bounded(run, tmp_path):
    alone = f"mkdir {tmp_path}/lock && sleep 0.2 && rmdir {tmp_path}/lock"
    assert not run("n1 n2 n3", "sh", "-c", alone, concurrency=1).failures


def test_a_missing_pdsh_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Permanent, match="cannot run pdsh.*set `ssh: {}`"):
        sweep(["n1"], ["true"], SweepParams.parse({}), Deadline(60))


def test_a_timeout_of_zero_is_refused():
    with pytest.raises(BadInput, match="timeout: should be more than 0s"):
        SweepParams.parse({"timeout": "0s"})
