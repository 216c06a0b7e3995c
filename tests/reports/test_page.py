"""In headless Chromium."""

import json
import os
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rigs import require, wait_for
from tests.rigs.genfabric import two_tiers
from tests.samples import large_model, model, one_target
from tests.standins.server import serving

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    program = require("browser", "chromium")
    with sync_playwright() as playwright:
        args = [*QUIET, NO_NETWORK, "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=program, args=args)


@pytest.fixture
def show(browser, fabricmap, tmp_path):
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(*args):
        result = fabricmap("show", *args, "--html", tmp_path / "page.html")
        assert result.status == 0, result.err
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == [] and len(requests) == 1


def test_tiers_domains_changes_findings_and_a_selection(show, fabricmap, write, tmp_path):
    params = {"topologyConfigPath": f"{tmp_path}/out.json"}
    config = one_target(write("m", model(a="n[1-4]", b="n[5-8]")), "graph", params)
    config["sources"]["fabric"]["grace"] = "1h"
    path = write("config.yaml", config)
    fabricmap("apply", "-c", path)
    write("m", model(a="n[1-3]", b="n[4-7]"))
    fabricmap("apply", "-c", path)
    page = show("n[1-2]", "-c", path)

    def names(selector):
        return page.locator(f"main {selector}").all_inner_texts()

    assert names("details details:last-child .node") == ["n4", "n5", "n6", "n7", "n8"]
    assert (names(".marked"), names(".changed"), names(".flagged")) == (
        ["n1", "n2"],
        ["n4"],
        ["n8"],
    )
    colours = page.eval_on_selector_all(
        "main .node", "nodes => nodes.map(node => node.style.getPropertyValue('--colour'))"
    )
    assert len(set(colours[:3])) == len(set(colours[3:])) == 1 and colours[0] != colours[3]
    page.click("#changes button")
    assert (names(".found"), names(".marked")) == (["n4"], ["n1", "n2"])
    assert "b < spine" in page.inner_text("#details")
    assert page.inner_text("#changes button") in fabricmap("diff", "-c", path).out
    assert "2 leaf groups · 2 tiers" in page.inner_text("#caption")
    page.click("#findings button")
    assert page.inner_text("#details h2") == "n8"


def test_search_among_10000_nodes(show, write):
    page = show("--provider=test", "--input", write("model.yaml", large_model(10_000)))
    assert page.locator("main .node").count() == 10_000
    page.fill("#search", "NODE009999")
    assert "nvl-555" in page.inner_text("#details")
    assert 0 < page.locator("main .found").bounding_box()["y"] < page.viewport_size["height"]
    page.fill("#search", "t1-1")
    assert page.inner_text("#found") == "1 group found"


def test_names_stay_text(show, write):
    name = "</script><img src=x onerror=alert(1)><!--$data"
    page = show("--provider=test", "--input", write("model.yaml", model(**{name: "<b>"})))
    assert page.locator("img, b").count() == 0
    page.click("main .node")
    assert name in page.inner_text("#details") and "<b>" in page.inner_text("main")


@pytest.fixture
def fabric(write, tmp_path):
    """With a slow link, and a node that has moved."""
    fabric, params = two_tiers(units=3, rails=4), {"topologyConfigPath": f"{tmp_path}/out.json"}
    source = {"provider": "infiniband", "params": {"input": write("scan", fabric.capture())}}
    fabric.config = {
        "sources": {"ib": source},
        "targets": {"out": {"source": "ib", "engine": "graph", "params": params}},
    }

    def change():
        fabric.slow(fabric.named["n7 mlx5_3"])
        for rail in range(4):
            fabric.move(f"n4 mlx5_{rail}", f"su3-leaf{rail}")
        write("scan", fabric.capture())

    fabric.change = change
    return fabric


@pytest.fixture
def page(show, fabric, fabricmap, write):
    config = write("config.yaml", fabric.config)
    fabricmap("apply", "-c", config)
    fabric.change()
    fabricmap("apply", "-c", config)
    fabricmap("rollback", "-c", config)
    explained = json.loads(fabricmap("explain", "n[1-2,5]", "--json", "-c", config).out)
    write("scan", "")
    fabricmap("apply", "-c", config)
    page = show("n[1-2,5]", "-c", config)
    page.verdicts = explained["verdicts"]
    return page


def test_the_top_tells_the_state_and_a_job_is_as_explain_tells_it(page):
    states = page.inner_text("#states")
    assert "pinned to graph 1" in states and "Discovery fails" in states and "ago)" in states
    assert page.evaluate("new Date(data.observedAt * 1000).toLocaleString()") in states
    assert page.locator("#job dd").all_inner_texts() == [words for _, words, _ in page.verdicts]
    for leaf in ("su1", "su2", "su1"):
        page.click("#job button")
        assert page.inner_text("#details h2") == leaf
    assert page.locator("main .marked").count() == 3


def test_search_takes_host_lists_switch_names_and_guids(page, fabric):
    guid = fabric.named["su2-leaf3"].guid
    for query, said, chosen in [
        ("n7", "1 node found", ["n7"]),
        ("n[1-3],n[12-13]", "4 nodes found; not known: n13", []),
        ("SU2-leaf3", "1 switch found", ["su2-leaf3"]),
        (f"{guid:#x}", "1 switch found", ["su2-leaf3"]),
        ("su2", "1 group found", ["su2"]),
        ("mlx5_3", "3 switches found", []),
        ("nobody", "not known: nobody", []),
    ]:
        page.fill("#search", query)
        assert page.inner_text("#found") == said
        assert page.locator("#details h2").all_inner_texts() == chosen


def test_a_cable_fault_leads_to_its_node_and_nothing_is_cut_off(show, fabric, write):
    for host in range(1, 12):
        fabric.slow(fabric.named[f"n{host} mlx5_{host % 4}"])
    page = show("--provider=infiniband", "--input", write("scan", fabric.capture()))
    assert page.locator("#faults button").count() == 11
    page.click("#faults button:last-child")
    assert page.inner_text("#details h2") == "n11" and "1xSDR" in page.inner_text("#details")


def test_long_labels_keep_the_part_that_differs(show, write):
    nodes = "dgx-hall-two-row-nine-[1-3].cluster.example.com"
    page = show("--provider=test", "--input", write("model.yaml", model(a=nodes)))
    labels = page.locator("main .node").all_inner_texts()
    assert len(set(labels)) == 3 and max(map(len, labels)) <= 18


CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const behind = (element) => {
    const [r, g, b, a = 1] = parts(getComputedStyle(element).backgroundColor);
    const tinted = (c, n) => c + a * ([r, g, b][n] - c);
    return a === 1 ? [r, g, b] : behind(element.parentElement).map(tinted);
  };
  const light = (rgb) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, n) => {
    const c = rgb[n] / 255;
    return sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const all = [...document.querySelectorAll("body :not(script)")];
  const texts = all.filter((e) => e.firstChild?.data?.trim());
  return Math.min(...texts.map((e) => {
    const pair = [light(parts(getComputedStyle(e).color)), light(behind(e))];
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


def test_by_keyboard_on_a_phone_and_in_both_colour_schemes(page):
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for _ in range(20):
        if not page.locator("main .node:focus").count():
            page.keyboard.press("Tab")
    first = page.locator("main .node:focus")
    following = first.evaluate("node => node.nextElementSibling.title")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#details h2") == following
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5


@pytest.mark.fault("E61")
@pytest.mark.fault("E62")
def test_a_served_page_keeps_itself_current(browser, fabric, stepper):
    steps, page = stepper(fabric.config), browser.new_page()
    steps.now = time.time()
    steps.tick()
    page.clock.install()
    with serving(steps.client.application) as url:
        page.goto(f"{url}/v1/page")
        assert page.inner_text("#states .good") == "out: current"
        page.click("main summary[title=su2]")
        page.click("main .node[title=n4]")
        fabric.change()
        steps.tick()
        page.clock.run_for(15_000)
        expect(page.locator("#details")).to_contain_text("su3")
        assert page.inner_text("#details h2") == "n4" and "1xSDR" in page.inner_text("#faults")
        assert page.get_attribute("main :focus", "title") == "n4"
        assert page.get_attribute("details:not([open]) > summary", "title") == "su2"
    wait_for(
        lambda: page.clock.run_for(15_000) or "has not answered" in page.inner_text("#states"),
        "the page to miss its server",
    )
    assert page.locator("#states .good").count() == 0
    assert "(it was current)" in page.inner_text("#states")
    page.close()


@pytest.mark.fault("E61")
def test_a_saved_page_goes_out_of_date_by_the_clock(show, fabric, fabricmap, write):
    config = write("config.yaml", fabric.config)
    fabricmap("apply", "-c", config)
    page = show("-c", config)
    assert page.inner_text("#states .good") == "out: current"
    page.clock.set_fixed_time(time.time() + 86_400)
    page.evaluate("showStates()")
    assert page.locator("#states .good").count() == 0
    assert page.inner_text("#states .bad") == "out: out of date (it was current)"


@pytest.mark.fault("E61")
def test_a_refused_token_is_not_called_a_dead_server(browser, fabric, stepper):
    steps, page = stepper(fabric.config), browser.new_page()
    steps.tick()
    apps = [steps.client.application, stepper(fabric.config, token="t" * 32).client.application]
    page.clock.install()
    with serving(lambda *request: apps[0](*request)) as url:
        page.goto(f"{url}/v1/page")
        del apps[0]
        page.clock.run_for(15_000)
        expect(page.locator("#states")).to_contain_text("(HTTP 401)", timeout=30_000)
    assert "has not answered" not in page.inner_text("#states")
    page.close()


@pytest.mark.fault("E61")
def test_after_a_rollback_the_served_page_judges_nodes_as_explain_does(browser, fabric, stepper):
    steps = stepper(fabric.config | {"allow": {"overrides": True}})
    steps.tick()
    fabric.change()
    steps.tick()
    with serving(steps.client.application) as url:
        page = browser.new_page()
        page.goto(f"{url}/v1/page?nodes=n[3-4]")
        assert page.locator("#job dd").first.inner_text().startswith("2, where 1 would do")
        assert steps.client.post("/v1/overrides", json={"verb": "rollback"}).status_code == 202
        steps.tick()
        page.reload()
        assert page.locator("#job dd").first.inner_text() == "1, the fewest possible: su1 (2)"
    page.close()


@pytest.fixture
def troubled(kube, show, fabric, fabricmap, write, stepper):
    """A cluster with a node in quarantine, one that is not cabled, and an unnamed adapter."""
    for name in (*(f"n{number}" for number in range(1, 13)), "stranger"):
        kube.add_node(name, gpus=8)
    params = {"quarantine": {"kinds": ["slow-link"]}}
    fabric.config["targets"] = {"cluster": {"source": "ib", "engine": "k8s", "params": params}}
    config = write("config.yaml", fabric.config)
    fabric.slow(fabric.named["n11 mlx5_3"])
    fabric.adapter("localhost mlx5_0", fabric.named["su3-leaf2"])
    steps, scan = stepper(fabric.config), write("scan", fabric.capture())
    for seconds_ago in (330, 30):  # A fault takes a node only once a later scan confirms it.
        steps.now = time.time() - seconds_ago
        os.utime(scan, (steps.now, steps.now))
        steps.tick()
    page = show("-c", config)
    (page.status,) = json.loads(fabricmap("status", "--json", "-c", config).out)["targets"]
    return page


IS_SEEN = """(element) => {
  const { left, top, width, height } = element.getBoundingClientRect();
  const onTop = document.elementFromPoint(left + Math.min(width / 2, 9), top + height / 2);
  return element.contains(onTop);
}"""


@pytest.mark.fault("E61")
@pytest.mark.fault("E62")
def test_all_that_status_knows_is_listed_and_leads_to_something_in_view(troubled):
    page, status = troubled, troubled.status
    assert status["quarantined"]["n11"] in page.inner_text("#quarantined")
    assert status["unplaced"]["stranger"] in page.inner_text("#unplaced")
    assert status["findings"] and all(f in page.inner_text("#findings") for f in status["findings"])
    assert page.locator("main .quarantined").all_inner_texts() == ["n11"]
    assert page.locator("main .unplaced").all_inner_texts() == ["stranger"]
    assert "12 leaf switches in 3 leaf groups · 14 switches in all" in page.inner_text("#caption")
    page.click("#findings button:has-text('names no host')")
    assert page.inner_text("#details h2") == "su3-leaf2"
    assert "su3-leaf2/" in page.inner_text("#details") and "mlx5_2" in page.inner_text("#details")

    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for button in page.locator("aside button").all():
            before = button.evaluate("button => button.offsetTop")
            button.press("Enter")
            assert button.evaluate("button => button.offsetTop") == before, "the list stays put"
            led_to = page.locator("main .chosen, main .node.found, main .found > summary").all()
            assert any(thing.evaluate(IS_SEEN) for thing in led_to), button.inner_text()
            assert page.locator("#details .note").first.evaluate(IS_SEEN)
            assert page.locator(":focus").evaluate(IS_SEEN)
    page.keyboard.press("Escape")
    assert button.evaluate("button => button === document.activeElement")
    page.locator("main .nodes .node").first.click()
    for _ in range(6):
        page.keyboard.press("Tab")
        assert page.locator(":focus").evaluate(IS_SEEN), "the details never cover the focus"
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5
