"""`plan` and `apply` make the same decision, and a force, a pause and a pin mean what they say."""

import json
import random
import threading

import pytest

from fabricmap.runner.workers import Poller
from tests.samples import model, one_target


def losing(kept):
    """Of 40 nodes, the source still lists all, but places only the first few."""
    fabric = model(a=f"n[1-{kept}]")
    return fabric | {"blocks": [*fabric["blocks"], {"nodes": [f"n[{kept + 1}-40]"]}]}


WHOLE = model(a="n[1-20]", b="n[21-40]")
RECABLED = model(a="n[1-15]", b="n[16-40]")
MOST_LOST = losing(2)
FABRICS = (WHOLE, RECABLED, MOST_LOST, losing(10), losing(38))


@pytest.fixture
def site(fabricmap, write, tmp_path):
    class Site:
        out = tmp_path / "slurm/out.json"
        store = tmp_path / "state/fabricmap"

        def __init__(self):
            self.out.parent.mkdir()
            self.config = one_target(
                self.wire(WHOLE), "graph", {"topologyConfigPath": str(self.out)}
            )
            self.run("apply")

        def wire(self, fabric):
            return write("model.yaml", fabric)

        def run(self, *args):
            return fabricmap(*args, "-c", write("config.yaml", self.config))

        def target(self, *args):
            return json.loads(self.run(*args, "--json").out)["targets"]["out"]

        def status(self):
            return json.loads(self.run("status", "--json").out)["targets"][0]

        def published(self):
            return self.out.read_text() if self.out.exists() else None

    return Site()


def disturb(site, dice):
    """Plays one command or fault."""
    force = dice.choice(([], [], ["--force"]))
    match dice.choice(("wire",) * 4 + ("override",) * 5 + ("force", "break", "damage", "observe")):
        case "wire":
            site.wire(dice.choice(FABRICS))
        case "override":
            verb = dice.choice(("pause", "rollback", "unpublish"))
            site.run(verb, *dice.choice(([], ["--release"], ["--release"])), *force)
        case "force":  # it may meet a pause, or a source that fails
            site.run("apply", "--force")
        case "break":
            site.wire("switches: [")
        case "damage":
            kind = dice.choice(("graphs/*", "state.json", "head.json", "order.json"))
            for victim in sorted(site.store.rglob(kind))[-1:]:
                victim.unlink() if dice.random() < 0.8 else victim.write_text("garbled")
            if dice.random() < 0.3:
                site.out.unlink(missing_ok=True)
        case "observe":
            site.config["targets"]["out"]["observeOnly"] = dice.random() < 0.3


@pytest.mark.parametrize("seed", range(12))
def test_plan_predicts_apply_after_any_commands_and_faults(site, seed):
    dice = random.Random(seed)
    for step in range(25):
        for _ in range(dice.randint(1, 3)):
            disturb(site, dice)
        force, before = dice.choice(([], [], [], ["--force"])), site.published()
        planned = site.target("plan", *force)
        assert site.published() == before
        applied = site.target("apply", *force)
        if "error" in planned:
            assert applied == planned, step
            for garbled in site.store.rglob("*.json"):
                if garbled.read_bytes() == b"garbled":
                    garbled.unlink()
        elif "note" in planned:
            assert applied == {"note": planned["note"]}, step
        else:
            keys = ("changes", "hold", "placed", "unplaced")
            assert [applied.get(key) for key in keys] == [planned[key] for key in keys], step
        observes = site.config["targets"]["out"].get("observeOnly")
        if "note" in planned or observes or not planned.get("changes"):
            assert site.published() == before, step


@pytest.mark.fault("E1")
@pytest.mark.parametrize("obstacle", ["a pause", "a failure"])
def test_a_force_is_only_for_the_graph_that_it_was_given_for(site, obstacle):
    site.wire(losing(20))
    if obstacle == "a pause":
        site.run("pause", "--for", "1h")
        site.run("apply", "--force")
        order = site.store / "v1/targets/out/order.json"  # the hour passes
        order.write_text(json.dumps(json.loads(order.read_text()) | {"paused_until": 1}))
    else:
        away = site.out.parent.rename(site.out.parent.with_name("away"))
        assert site.run("apply", "--force").status
        away.rename(site.out.parent)
    assert "--force lets graph 2 pass" in site.status()["force"]
    assert "the guard is off" in site.run("plan").err

    site.wire(MOST_LOST)
    assert "38 of 40" in site.target("plan")["hold"]
    assert "38 of 40" in site.target("apply")["hold"]
    assert site.status()["placed"] == 40 and not site.status()["force"]


@pytest.mark.fault("E1")
@pytest.mark.parametrize("first_discovery", ["finds no change", "fails"])
def test_a_requests_force_is_only_for_its_own_discovery(site, stepper, first_discovery):
    steps = stepper(site.config)
    steps.tick()
    if first_discovery == "fails":
        site.wire("switches: [")
    steps.generate(query="?force=true")
    away = site.out.parent.rename(site.out.parent.with_name("away"))
    steps.advance()
    away.rename(site.out.parent)
    site.wire(MOST_LOST)
    steps.tick()
    assert "38 of 40" in steps.dispatcher.statuses()[0].hold


@pytest.mark.fault("E3")
def test_a_rollback_during_a_pause_is_made_and_does_not_end_the_pause(site):
    whole = site.published()
    site.wire(RECABLED)
    site.run("apply")
    site.run("pause")
    site.run("rollback")
    assert site.published() == whole
    assert {"paused", "pinned"} <= set(site.status()["states"])
    site.run("rollback", "--release")
    site.run("apply")
    assert site.published() == whole and "paused" in site.status()["states"]
    site.run("pause", "--release")
    assert site.published() != whole


@pytest.mark.fault("E3")
@pytest.mark.parametrize("ended", ["pause", "rollback", "unpublish"])
def test_releasing_one_override_leaves_the_others(site, ended):
    site.wire(RECABLED)
    site.run("apply")
    states = {"pause": "paused", "rollback": "pinned", "unpublish": "suspended"}
    for verb in states:
        site.run(verb)
    site.run(ended, "--release")
    if ended != "unpublish":  # a suspension hides a pause
        assert "suspended" in site.status()["states"]
        site.run("unpublish", "--release")
    expected = {"paused", "pinned"} - {states[ended]}
    assert set(site.status()["states"]) & set(states.values()) == expected


@pytest.mark.fault("E5")
def test_a_held_run_counts_the_nodes_that_keep_their_places(site):
    site.wire(MOST_LOST)
    for verb in ("plan", "apply"):
        assert "40 nodes with a place." in site.run(verb).out
    assert site.status()["placed"] == 40


@pytest.mark.fault("E5")
def test_a_suspended_target_fails_the_check_and_a_start_says_how_to_resume(site, stepper, caplog):
    site.run("unpublish")
    check = site.run("status", "--check")
    assert check.status == 3 and "unpublish --release" in check.out
    steps, stop = stepper(site.config), threading.Event()
    steps.send = lambda *_: stop.set()
    Poller(steps.dispatcher).run(stop)
    assert (
        "writes to target out are suspended" in caplog.text and "unpublish --release" in caplog.text
    )


@pytest.mark.fault("E5")
def test_observe_only_promises_no_reconfigure(site, start_slurm):
    slurm = start_slurm("n[1-40]")
    params = {"topologyConfigPath": f"{slurm.folder}/topology.conf", "reconfigure": True}
    params["adopt"] = True
    site.config["targets"] = {"s": {"source": "fabric", "engine": "slurm", "params": params}}
    assert "will be reconfigured" in site.run("plan").out
    site.config["targets"]["s"]["observeOnly"] = True
    for verb in ("plan", "apply"):
        said = site.run(verb).out
        assert "will be reconfigured" not in said and "changes nothing there" in said


@pytest.mark.parametrize("verb", ["rollback", "pause", "unpublish"])
def test_a_release_publishes_what_the_source_shows_now_and_not_what_it_last_showed(site, verb):
    right = site.published()
    site.wire(RECABLED)
    site.run("apply")
    site.run(verb)
    site.wire(WHOLE)
    assert site.run(verb, "--release").status == 0 and site.published() == right


def test_a_release_goes_ahead_with_a_warning_when_the_source_fails(site):
    right = site.published()
    site.run("unpublish")
    site.wire("not a model")
    done = site.run("unpublish", "--release")
    assert "goes ahead with the last stored graph" in done.err and site.published() == right
