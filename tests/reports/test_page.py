"""In headless Chromium."""

import pytest
from playwright.sync_api import sync_playwright

from tests.rigs import require
from tests.samples import large_model, model, one_target

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND"


@pytest.fixture(scope="module")
def browser():
    program = require("Chromium", "chromium")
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
        "main .node", "nodes => nodes.map(node => getComputedStyle(node).backgroundColor)"
    )
    assert len(set(colours[:3])) == len(set(colours[3:])) == 1 and colours[0] != colours[3]
    page.click("#changes button")
    assert names(".marked") == ["n4"] and "b < spine" in page.inner_text("#details")


def test_search_among_10000_nodes(show, write):
    page = show("--provider=test", "--input", write("model.yaml", large_model(10_000)))
    assert page.locator("main .node").count() == 10_000
    page.fill("#search", "NODE009999")
    assert "nvl-555" in page.inner_text("#details")
    assert 0 < page.locator("main .marked").bounding_box()["y"] < page.viewport_size["height"]
    page.fill("#search", "t1-1")
    assert page.inner_text("#found") == "288 nodes found"


def test_names_stay_text(show, write):
    name = "</script><img src=x onerror=alert(1)><!--$data"
    page = show("--provider=test", "--input", write("model.yaml", model(**{name: "<b>"})))
    assert page.locator("img, b").count() == 0
    assert name in page.inner_text("main") and "<b>" in page.inner_text("main")
