"""A renamed target or source takes its records along, or says what to do."""

import pytest

from fabricmap.records import overrides
from tests.samples import model
from tests.simulation.platform import SiteView

pytestmark = pytest.mark.fault("D27")


@pytest.fixture
def site(write, fabricmap, tmp_path):
    class Site:
        out = tmp_path / "out.json"
        source, target, engine = "gpu", "old", "graph"

        def __init__(self):
            self.params, self.run_on = {"topologyConfigPath": str(self.out)}, None

        @property
        def config(self):
            source = {"provider": "test", "params": {"input": str(tmp_path / "model.yaml")}}
            target = {"source": self.source, "engine": self.engine, "params": self.params}
            return {
                "sources": {self.source: source | {"grace": "1h", "runOn": self.run_on}},
                "targets": {self.target: target | {"runOn": self.run_on}},
            }

        def wire(self, **leaves):
            write("model.yaml", model(**leaves))

        def run(self, *args):
            result = fabricmap(*args, "-c", write("config.yaml", self.config))
            assert result.status == 0, result
            return result.out + result.err

        def apply(self, *leaves):
            for leaf in leaves:
                self.wire(**{leaf: "n[1-4]"})
                self.run("apply")

        def has(self, name):
            return f'"{name}"' in self.out.read_text()

    return Site()


@pytest.mark.parametrize("source", ["gpu", "renamed-too"])
def test_a_target_keeps_its_pin_and_its_publications(site, source):
    site.apply("first", "second", "third")
    site.run("rollback")
    site.target, site.source = "new", source
    assert "No changes" in site.run("plan") and "pinned to graph 2" in site.run("apply", "--force")
    assert site.has("second")
    site.run("rollback")
    assert site.has("first")
    site.target = "old"  # and back, where the pin was another
    site.run("apply")
    assert site.has("first")


def test_an_order_may_be_the_first_thing_that_a_new_name_gets(site):
    site.apply("first", "second")
    site.target = "new"
    site.run("rollback")
    assert site.has("first")
    site.target = "newer"
    site.run("rollback", "--release")
    site.run("apply")
    assert site.has("second")


def test_a_target_stays_suspended(site):
    site.apply("first")
    site.run("unpublish")
    site.out.write_text("somebody else's")
    site.target = "new"
    assert "suspended" in site.run("apply") and site.out.read_text() == "somebody else's"


def test_functions_on_the_old_name_and_the_new_agree_on_the_pin(site, stepper):
    old = stepper(site.config, deployed=True)
    for leaf in ("first", "second"):
        site.wire(**{leaf: "n1"})
        old.tick()
    overrides.pin(old.records, "old", "gpu", old.records.head("gpu").history[0])
    site.target = "new"
    new = stepper(site.config, deployed=True)
    for functions in (new, old, new):
        functions.now = max(old.now, new.now)
        functions.tick()
        assert site.has("first")


def test_a_target_still_owns_its_labels(site, kube):
    kube.add_node("n1")
    site.engine, site.params = "k8s", {"fabricLabels": ["example.com/leaf"]}
    site.apply("first")
    site.target, site.params = "new", {"fabricLabels": ["example.com/switch"]}
    site.run("apply")
    assert [key for key in kube.labels()["n1"] if "example" in key] == ["example.com/switch"]
    site.target = "newer"
    site.run("unpublish")
    assert kube.labels()["n1"] == {}


def test_a_target_that_cannot_be_recognised_says_how_to_pin_it_again(site):
    site.apply("first", "second")
    site.run("rollback")
    site.target, site.out = "new", site.out.with_name("moved.json")
    site.params = {"topologyConfigPath": str(site.out)}
    for verb in ("plan", "apply", "apply", "status"):
        assert "run `fabricmap rollback 1 --target new`" in site.run(verb)
    site.run("rollback", "1", "--target", "new")
    assert site.has("first")


def test_a_source_keeps_its_grace_period_and_no_longer(site, stepper):
    def tick(steps, at):
        steps.now = start + at
        steps.tick()
        return "n4" in site.out.read_text()

    before = stepper(site.config)
    start = before.now
    site.wire(leaf="n[1-4]")
    tick(before, 0)
    site.wire(leaf="n[1-3]")
    assert tick(before, 100)
    site.source = "renamed"
    after = stepper(site.config)
    assert tick(after, 3000) and tick(after, 3600)
    assert not tick(after, 3750)


def test_a_site_that_may_not_read_its_former_names_says_so(site, stepper, tmp_path):
    site.run_on = "lab"
    site.wire(leaf="n1")
    stepper(site.config, site="lab").tick()
    site.source, site.target = "ib", "new"
    steps = stepper(site.config, site="lab")
    own = ("v1/sources/ib/", "v1/targets/new/")
    steps.dispatcher.store = steps.records.store = SiteView(steps.records.store, own, ())
    steps.tick()
    findings = "\n".join(steps.dispatcher.statuses()[0].findings)
    assert "copy v1/sources/gpu/ over v1/sources/ib/" in findings
    assert "copy v1/targets/old/ over v1/targets/new/" in findings
