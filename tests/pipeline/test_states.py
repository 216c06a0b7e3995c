"""A target's states, as the command, the API, the metrics and the health line tell them."""

import json
import logging
import os
import threading
import time

import pytest
from werkzeug import Response

from fabricmap.config import Source, Target
from fabricmap.errors import Permanent, Transient
from fabricmap.publishing.status import ALARMING, describe
from fabricmap.records import overrides
from fabricmap.records.schema import Failure, Head, Override, TargetState
from fabricmap.records.store import head_key, target_key
from fabricmap.runner.workers import Poller
from tests.rigs import wait_for
from tests.rigs.genfabric import two_tiers
from tests.samples import model, one_target
from tests.standins.server import serving


@pytest.fixture
def config(write, tmp_path):
    path = write("model.yaml", model(a="n[1-4]", b="n[5-8]"))
    return one_target(path, "graph", {"topologyConfigPath": str(tmp_path / "out.json")})


@pytest.fixture
def check(fabricmap, write):
    def run(config):
        return fabricmap("status", "-c", write("config.yaml", config), "--check")

    return run


def states(steps):
    steps.now += 3  # scrapes that are closer share a reading
    (entry,) = steps.client.get("/v1/status").json["targets"]
    metrics = steps.client.get("/metrics").text
    raised = [state for state in ALARMING if f'target_{state}{{target="out"}} 1' in metrics]
    assert raised == [state for state in entry["states"] if state in ALARMING]
    return entry["states"]


@pytest.mark.fault("D15")
@pytest.mark.parametrize("step", ["discovery", "publication"])
def test_a_failing_target_fails_the_check(fabricmap, check, write, config, tmp_path, step):
    file = write("config.yaml", config)
    assert (fabricmap("apply", "-c", file).status, check(config).status) == (0, 0)
    if step == "discovery":
        write("model.yaml", "blocks: [")
    else:
        (tmp_path / "out.json").unlink()
        (tmp_path / "out.json").mkdir()
    assert fabricmap("apply", "-c", file).status
    result = check(config)
    assert (result.status, result.out.splitlines()[0]) == (3, "out: failing")
    assert ("model.yaml" if step == "discovery" else "cannot read") in result.out


def test_an_observing_target_is_stale_only_when_its_comparisons_stop(stepper, config, caplog):
    caplog.set_level(logging.INFO, "fabricmap.publishing.publish")
    config["targets"]["out"]["observeOnly"] = True
    steps = stepper(config)
    for _ in range(5):
        steps.tick(300)
        assert states(steps) == ["drift"]
    assert set(caplog.messages) >= {"compared"} and "published" not in caplog.messages
    steps.now += 901
    assert states(steps) == ["stale", "drift"]
    assert "not been compared with the source" in steps.dispatcher.statuses()[0].stale_cause


def test_status_of_an_observing_target(fabricmap, check, write, config):
    def apply(*, observe_only):
        config["targets"]["out"]["observeOnly"] = observe_only
        fabricmap("apply", "-c", write("config.yaml", config))

    apply(observe_only=True)
    for said in check(config), fabricmap("status", "--check"):  # with only the store, too
        assert said.status == 3 and said.out.startswith("out: 1 change not applied (only observ")
        assert "  compared   20" in said.out and "8 placed" in said.out
    config["targets"]["out"]["observeOnly"] = False
    assert check(config).out.startswith("out: not published"), "a comparison is no publication"
    apply(observe_only=False)
    apply(observe_only=True)
    said = check(config)
    assert said.status == 0 and said.out.startswith("out: current (only observing)\n")


def test_one_passing_failure_is_not_failing_but_two_are(stepper, config):
    steps = stepper(config)
    steps.tick()
    failure = None
    for expected in ([], ["failing"], ["failing"]):
        failure = Failure.of(Transient("no answer"), steps.now, failure)
        head = steps.records.head("fabric").model_copy(update={"failure": failure})
        steps.records.put(head_key("fabric"), head)
        assert (states(steps), steps.dispatcher.statuses()[0].error) == (expected, "no answer")
    steps.tick()
    assert states(steps) == []
    assert Failure.of(Permanent("refused"), 0, None).lasting


def test_a_suspended_target_does_not_fail_with_its_source(stepper, config, write):
    steps = stepper(config)
    steps.tick()
    overrides.suspend(steps.records, "out", steps.now)
    write("model.yaml", "blocks: [")
    steps.tick()
    assert states(steps) == ["suspended"]


EDITS = {
    "destination": lambda c, to: c["targets"]["out"]["params"].update(topologyConfigPath=to),
    "source": lambda c, to: (
        c["sources"].update(other=c["sources"]["fabric"]),
        c["targets"]["out"].update(source="other"),
    ),
    "scope": lambda c, to: c["sources"]["fabric"]["params"].update(trimTiers=1),
}


@pytest.mark.fault("D15")
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_stale_until_it_is_published(fabricmap, check, write, config, tmp_path, edit):
    fabricmap("apply", "-c", write("config.yaml", config))
    EDITS[edit](config, str(tmp_path / "elsewhere.json"))
    result = check(config)
    assert result.status == 3
    assert "has changed since the last publication; run `fabricmap apply`" in result.out
    fabricmap("apply", "-c", write("config.yaml", config))
    assert check(config).status == 0


def test_ignore_is_no_edit_and_must_be_a_host_list(fabricmap, check, write, config):
    fabricmap("apply", "-c", write("config.yaml", config))
    before = Target.parse(config["targets"]["out"]).identity
    config["targets"]["out"]["ignore"] = "n[9-12]"
    assert (check(config).status, Target.parse(config["targets"]["out"]).identity) == (0, before)
    config["targets"]["out"]["ignore"] = "n[9-"
    result = check(config)
    assert result.status == 2 and "targets.out.ignore" in result.err


def test_a_state_without_the_later_fields_is_current(stepper, config):
    steps = stepper(config)
    steps.tick()
    state = steps.records.state("out")
    assert state.verified_for
    steps.records.put(target_key("out", "state"), state.model_copy(update={"verified_for": ""}))
    assert states(steps) == []


def test_the_health_line_has_every_alarm_and_the_causes(stepper, config, caplog):
    with caplog.at_level(logging.INFO, "fabricmap"):
        stepper(config).dispatcher.on_schedule()
    (fields,) = (each.fields for each in caplog.records if each.msg == "target health")
    assert {state: fields[state] for state in ALARMING} == dict.fromkeys(ALARMING, 0) | {"stale": 1}
    assert fields["causes"][0].startswith("stale: nothing has been published yet")
    assert "or run `fabricmap plan`" in fields["causes"][0]


@pytest.mark.fault("D16")
def test_an_observation_in_the_future_is_stale_until_the_next_tick(stepper, config):
    steps = stepper(config)
    steps.tick()
    steps.now -= 30  # machines differ a little
    assert states(steps) == []
    steps.now -= 3600
    (status,) = steps.dispatcher.statuses()
    assert (states(steps), status.age) == (["stale"], None)
    assert "dated in the future" in status.stale_cause
    steps.tick()
    assert states(steps) == []


@pytest.mark.fault("D16")
def test_requests_and_force_work_after_the_clock_was_set_back(stepper, config):
    steps = stepper(config)
    assert steps.run().status_code == 200
    steps.now -= 3600
    assert steps.run().status_code == 200
    used = TargetState(forced=steps.now + 3600)
    assert overrides.Force.pending(Override(force=steps.now), used, steps.now)
    assert not overrides.Force.pending(Override(force=steps.now + 3600), TargetState(), steps.now)


@pytest.mark.fault("D16")
def test_the_schedule_ticks_on_after_the_clock_was_set_back(stepper, config):
    steps = stepper(config | {"schedule": "20ms", "requestAggregationDelay": "10ms"})
    stop, behind = threading.Event(), 0
    steps.dispatcher.clock = lambda: time.time() - behind
    thread = threading.Thread(target=Poller(steps.dispatcher).run, args=(stop,))
    thread.start()
    try:
        wait_for(lambda: len(steps.sent) > 8, "the first ticks")
        behind, before = 3600, len(steps.sent)
        wait_for(lambda: len(steps.sent) > before + 3, "further ticks")
    finally:
        stop.set()
        thread.join()


@pytest.mark.fault("D15")
def test_slurm_is_unused_until_loaded_and_incomplete_without_its_gpu_nodes(
    start_slurm, stepper, write
):
    gpus = [f"NodeName=g{n} NodeAddr=127.0.0.1 State=EXTERNAL Gres=gpu:h100:8" for n in range(1, 5)]
    first = "# Written by fabricmap, which overwrites changes made here.\nSwitchName=s Nodes=c1\n"
    slurm = start_slurm("c1", first, SLURM_EXTRA="\n".join(["GresTypes=gpu", *gpus]))
    path = write("model.yaml", model(a="g1", b="g2"))
    steps = stepper(one_target(path, "slurm", {"topologyConfigPath": str(slurm.topology_file)}))
    steps.tick()
    assert states(steps) == ["unused", "incomplete"], "the loaded tree lacks the GPU nodes"
    slurm.run("scontrol", "reconfigure")
    steps.tick()
    assert states(steps) == []
    steps.advance(600)
    assert states(steps) == ["incomplete"]
    assert steps.dispatcher.statuses()[0].incomplete.endswith('ignore: "g[3-4]"')


@pytest.mark.parametrize(("gres", "told"), [("h100", ["incomplete"]), ("a100", [])])
def test_blocks_are_incomplete_without_many_nodes_like_their_own(
    start_slurm, stepper, write, gres, told
):
    line = "NodeName=g{} NodeAddr=127.0.0.1 State=EXTERNAL Gres=gpu:{}:8"
    gpus = [line.format(n, "h100" if n < 5 else gres) for n in range(1, 9)]
    first = "# Written by fabricmap, which overwrites changes made here.\nBlockName=b Nodes=c1\n"
    slurm = start_slurm("c1", first, SLURM_EXTRA="\n".join(["GresTypes=gpu", *gpus]))
    half_known = model(a="g[1-2]", b="g[3-4]", c="g[5-8]")
    del half_known["blocks"][2]["annotations"]
    path = write("model.yaml", half_known)
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True}
    steps = stepper(one_target(path, "slurm", params | {"plugin": "topology/block"}))
    steps.tick()
    assert states(steps) == []
    steps.advance(600)
    assert states(steps) == told


@pytest.mark.parametrize(
    ("told", "verdict", "status"),
    [
        ({"error": "refused", "failing": True}, "failing", 3),
        ({"error": "no answer", "failing": False}, "current", 0),
        ({"unused": "not loaded", "incomplete": "n1"}, "unused, incomplete", 3),
    ],
)
def test_a_remote_status_is_judged_alike(fabricmap, told, verdict, status):
    answer = Response(json.dumps({"targets": [{"target": "out", "stale": False, **told}]}))
    with serving(answer) as url:
        result = fabricmap("status", "--check", "--remote", url)
    assert (result.status, result.out.splitlines()[0]) == (status, f"out: {verdict}")


@pytest.mark.fault("E18")
@pytest.mark.parametrize("old", ["scan", "scan in a merge", "model"])
def test_a_saved_scan_is_as_old_as_its_file_and_a_model_has_no_age(stepper, config, write, old):
    files = {"scan": write("scan.txt", two_tiers().capture()), "model": write("m", model(a="x1"))}
    sources = {
        "scan": {"provider": "infiniband", "params": {"input": files["scan"]}},
        "model": {"provider": "test", "params": {"input": files["model"]}},
    }
    merge = {"provider": "merge", "params": {"sources": list(sources)}}
    config["sources"] = sources | {"fabric": merge} if "merge" in old else {"fabric": sources[old]}
    file = files[old.split()[0]]
    os.utime(file, (time.time() - 60 * 86400,) * 2)
    steps = stepper(config)
    steps.tick()
    (status,) = steps.dispatcher.statuses()
    if old != "model":
        assert list(status.causes) == ["stale"] and round(status.age / 86400) == 60
        assert f"save a new scan to {file}" in status.stale_cause
        os.utime(file)
        steps.tick()
    assert not steps.dispatcher.statuses()[0].causes


@pytest.mark.parametrize(
    ("source", "said", "not_said"),
    [
        ({"provider": "aws"}, "regions", "cables"),
        ({"provider": "infiniband"}, "cables", "regions"),
        ({"provider": "merge", "params": {"sources": ["ib", "roce"]}}, "ib, roce", "regions"),
    ],
)
def test_the_advice_on_missing_nodes_fits_the_source(source, said, not_said):
    state = TargetState(unknown_since={"g1": 0})
    status = describe("out", state, Head(), Override(), 3600, source=Source.parse(source))
    assert said in status.incomplete and not_said not in status.incomplete
