import json
import re
from contextlib import suppress

import jsonschema
import pytest
import yaml

from fabricmap.config.loading import parse_config
from fabricmap.inputs.text import Text
from tests.docs.reference import generated
from tests.rigs import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]
SCHEMA = PROJECT / "docs/config.schema.json"


def test_the_reference_is_current():
    for name, text in generated().items():
        assert (PROJECT / name).read_text() == text, "run `make reference`"


def configurations():
    """Whole ones: they have sources, and are no Helm values."""
    for page in PAGES:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            if re.search("^sources:", block, re.MULTILINE) and page.name != "extending.md":
                yield pytest.param(block, id=page.stem)


@pytest.mark.parametrize("example", list(configurations()))
def test_example_configurations_load_and_fit_the_schema(example):
    assert parse_config(Text("example", example)).sources
    jsonschema.validate(yaml.safe_load(example), json.loads(SCHEMA.read_text()))


def test_the_schema_knows_each_engines_parameters():
    config = {"targets": {"t": {"source": "s", "engine": "slurm", "params": {"blockSise": [1]}}}}
    with pytest.raises(jsonschema.ValidationError, match="blockSise"):
        jsonschema.validate(config, json.loads(SCHEMA.read_text()))


@pytest.mark.fault("E31")
def test_every_documented_part_of_a_configuration_fits_the_schema():
    schema, checked = json.loads(SCHEMA.read_text()), []
    for page in PAGES:
        text = page.read_text()
        blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
        for part in blocks + re.findall(r"`(\w+: \{[^`]*\})`", text):
            with suppress(yaml.YAMLError):
                part = yaml.safe_load(part)
                is_ours = isinstance(part, dict) and part.keys() <= schema["properties"].keys()
                # `provider` and `engine` also begin requests and the chart's values.
                if is_ours and not any(
                    isinstance(part.get(key), dict) for key in ("provider", "engine")
                ):
                    checked.append(part)
                    if page.name != "extending.md":
                        jsonschema.validate(part, schema)
    assert {"auth": {"tokenFile": "FILE"}} in checked


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_every_page_is_linked():
    linked, broken = set(), []
    for page in PAGES:
        for link in re.findall(r"\]\(([^)\s:]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert set(PAGES[1:]) - linked == set()


def test_every_known_fault_has_a_test_or_a_reason():
    rows = re.findall(
        r"^\| ([A-E]\d+) \|.*\|(.*)\|$", (PROJECT / "tests/faults.md").read_text(), re.MULTILINE
    )
    tests = "".join(path.read_text() for path in (PROJECT / "tests").rglob("test_*.py"))
    marks = re.findall(r"fault(?:\(|=\[)([^)\]]*)", tests)
    marked = set(re.findall(r"[A-E]\d+", " ".join(marks)))
    assert {id_ for id_, answer in rows if "Cannot occur" not in answer} - marked == set()
    assert marked <= {id_ for id_, _ in rows}
