"""A scan that lacks most of a fabric's switches, and every road by which force reaches it."""

import json
import time

import pytest

from fabricmap import registry
from fabricmap.plugin import Graph, Instance, Provider
from fabricmap.records.store import head_key
from tests.rigs.genfabric import Fabric, add_unit, two_tiers
from tests.standins.netq import topology
from tests.standins.server import serving

pytestmark = pytest.mark.fault("D3")
DAY = 86400


def units(count):
    """Each has two leaves and two hosts, below two spines."""
    return two_tiers(units=count, hosts=2).capture()


def lone_leaf():
    """What a port on su1-leaf0 sees once that has no uplink."""
    whole = two_tiers(units=1, hosts=2)
    leaf = whole.named["su1-leaf0"]
    whole.isolate("su1-leaf0")
    return "".join(each.record() for each in (leaf, *(peer for peer, _ in leaf.links.values())))


def hall(count, spines=True):
    """Another subnet, with a host on each leaf."""
    fabric = Fabric()
    for _ in range(1000):
        fabric.switch("only takes a GUID")
    upper = [fabric.switch("hall-spine")]
    fabric.devices = upper[:spines]
    for number in range(count):
        add_unit(fabric, f"hall{number}", [f"m{number}"], 1, upper[:spines])
    return fabric.capture()


@pytest.fixture
def config(write, tmp_path):
    output = {"topologyConfigPath": str(tmp_path / "out.json")}
    return {
        "sources": {"ib": {"provider": "infiniband", "params": {"input": write("scan", "")}}},
        "targets": {"out": {"source": "ib", "engine": "graph", "params": output}},
    }


@pytest.fixture
def scan(stepper, config, write):
    """Discovers this text with `config` as it now is. Returns the failure's message, if any."""

    def run(text, query="", later=0):
        write("scan", text)
        run.steps = steps = stepper(config)
        steps.now = run.now + later
        steps.run(query=query)
        run.now = steps.now
        failure = steps.records.head("ib").failure
        return failure.message if failure else ""

    run.now = 1_800_000_000.0
    return run


def test_a_partial_scan_fails_until_it_is_forced_and_force_is_used_up(scan, tmp_path):
    assert not scan(units(8))
    published = (tmp_path / "out.json").read_text()
    refusal = scan(units(2))
    assert "lacks 12 of the 18 known switches" in refusal
    assert "12 of its hosts (n[5-16])" in refusal and "`fabricmap apply --force`" in refusal
    assert scan(units(2), later=30 * DAY) == refusal
    assert (tmp_path / "out.json").read_text() == published
    assert not scan(units(2), "?force=true")
    assert not scan(units(2))
    assert "lacks 5 of the 6" in scan(lone_leaf())


def test_a_repeat_without_force_does_not_undo_one_that_waits(scan, write):
    scan(units(8))
    write("scan", lone_leaf())
    forced = scan.steps.generate(query="?force=true")
    scan.steps.run()
    assert scan.steps.result(forced).status_code == 200


def test_absent_hosts_alone_never_fail_it(scan):
    fabric = two_tiers(units=8, hosts=2)
    scan(fabric.capture())
    for name, device in fabric.named.items():
        if not device.is_switch and not name.startswith("n1 "):
            fabric.cut(device)
    assert not scan(fabric.capture())
    assert not scan(units(8))


def test_small_losses_add_up_for_a_day(scan):
    assert not scan(units(11)) and not scan(units(7))
    assert "lacks 14 of the 24" in scan(units(4))
    assert "lacks 14 of the 24" in scan(units(4), later=2 * DAY)
    assert not scan(units(7))
    assert not scan(units(4), later=DAY)


def test_each_subnet_is_weighed_by_itself(scan):
    assert not scan(units(8) + hall(4))
    refusal = scan(units(8) + hall(1, spines=False))
    assert "lacks 4 of the 5 known switches in the affected subnets" in refusal
    assert "lacks 18 of the 18" in scan(hall(4))
    assert not scan(units(8))  # a small hall that is down whole keeps its places by grace
    assert "lacks 4 of the 5" in scan(units(8) + hall(1, spines=False))


def test_a_changed_source_may_leave_out_subnets_but_not_cut_one_short(scan, config):
    params = config["sources"]["ib"]["params"]
    assert not scan(units(8) + hall(4))
    params["timeout"] = "1m"
    assert "lacks 17 of the 18" in scan(lone_leaf() + hall(4))
    params["switchSelector"] = {"exclude": ["su[2-8]"]}
    assert not scan(units(8) + hall(4))
    params["switchSelector"] = None
    assert not scan(units(8) + hall(4))
    params["timeout"] = "2m"
    assert not scan(hall(4)) and not scan(hall(4))


@pytest.mark.parametrize("hosts_off", [False, True])
def test_a_head_of_the_first_release_is_weighed_by_its_graph(scan, tmp_path, hosts_off):
    fabric = two_tiers(units=8, hosts=2)
    scan(fabric.capture())
    path = tmp_path / "state/fabricmap" / head_key("ib")
    head = json.loads(path.read_text())
    del head["switches"]
    path.write_text(json.dumps(head))
    assert "lacks 8 of the 9 known switch groups" in scan(lone_leaf())
    for number in range(3, 17) if hosts_off else ():
        for rail in (0, 1):
            fabric.cut(fabric.named[f"n{number} mlx5_{rail}"])
    assert not scan(fabric.capture())
    assert scan.steps.records.head("ib").current.seq == 1


def test_netq_goes_by_names_since_its_ids_shift(scan, config):
    def answer(leaves, hosts):
        links = [(f"leaf{n}", "spine") for n in range(leaves)]
        return json.dumps(topology(links + [(f"n{n}", f"leaf{n % 8}") for n in range(hosts)]))

    config["sources"]["ib"]["provider"] = "netq"
    assert not scan(answer(8, 40)) and not scan(answer(8, 1))
    assert "lacks 6 of the 9 known switches, such as leaf2" in scan(answer(2, 2))


class Outside(Provider):
    """Reads lines of a host and its path, and a line `seen` with switches, if there is one."""

    cabled = True

    def discover(self, scope):
        raise AssertionError("it is given a file")

    def parse(self, text):
        rows = {host: tuple(rest) for host, *rest in map(str.split, text.content.splitlines())}
        seen = dict.fromkeys(rows.pop("seen", ()), "subnet")
        return Graph.of((Instance(host, path=path) for host, path in rows.items()), switches=seen)


def test_an_outside_provider(scan, config, monkeypatch):
    point = registry.EntryPoint("outside", f"{__name__}:Outside", "fabricmap.providers")
    monkeypatch.setitem(registry.installed("provider"), "outside", point)
    config["sources"]["ib"]["provider"] = "outside"
    whole = "".join(f"n{n} leaf{n} spine\n" for n in range(6))
    assert not scan(whole)
    assert "lacks 6 of the 7 known switch groups" in scan("n0 leaf0")
    assert not scan("n0 leaf0 spine")  # hosts that are off look just like this
    assert not scan(f"{whole}seen spine {' '.join(f'leaf{n}' for n in range(6))}")
    assert "lacks 5 of the 7 known switches" in scan("n0 leaf0 spine\nseen leaf0 spine")


def test_the_command_weighs_another_file_against_what_its_target_was_fed(
    fabricmap, write, tmp_path
):
    def run(*verb, text):
        source = ("--provider", "infiniband", "--input", write(f"{len(text)}.txt", text))
        output = f"engine.topologyConfigPath={tmp_path}/out.json"
        return fabricmap(*verb, *source, "--engine", "graph", "--set", output)

    assert run("apply", text=units(8)).status == 0
    for verb in ("plan", "apply", "apply"):
        refused = run(verb, text=lone_leaf())
        assert refused.status == 1 and "lacks 17 of the 18" in refused.err
    assert run("plan", "--force", text=lone_leaf()).status == 0
    assert run("apply", text=lone_leaf()).status == 1
    assert run("apply", "--force", text=lone_leaf()).status == 0
    assert run("apply", text=lone_leaf()).status == 0


@pytest.mark.parametrize("road", ["api", "remote", "command"])
def test_force_reaches_a_source_at_another_site(stepper, config, write, fabricmap, road):
    config["sources"]["ib"]["runOn"] = "hall"
    centre, site = stepper(config), stepper(config, site="hall")
    centre.now = site.now = time.time() - 100
    for text in (units(8), lone_leaf()):
        write("scan", text)
        site.tick()
    assert site.records.head("ib").failure

    def follow():
        site.dispatcher.resume_requests(only_configured_sources=True)
        site.advance(200)
        centre.now = site.now
        centre.tick()

    centre.now = site.now
    if road == "api":
        centre.generate(query="?force=true")
    elif road == "command":
        assert fabricmap("apply", "--force", "-c", write("c.yaml", config)).status == 0
    else:
        app = centre.client.application
        app.after_request(lambda answer: follow() or answer)
        with serving(app) as url:
            assert fabricmap("apply", "--force", "--remote", url).status == 0
    follow()
    assert not site.records.head("ib").failure
