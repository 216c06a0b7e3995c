"""`doctor --redact` keeps fabricmap's words, and none of the site's."""

import json

import pytest

from fabricmap.operations.redaction import Redactor
from tests.samples import model


@pytest.mark.parametrize(
    "secret",
    [
        "arn:aws:iam::123456789012:role/acme",
        "123456789012",
        "10.20.30.40",
        "fe80::1",
        "gpu[01-18,20]",
        "gpu01",
        "/srv/acme/topology.conf",
        "https://hooks.acme.example/T0/hunter2",
        "alice@acme.example",
        "Zürich",
        "ocid1.cluster.oc1.iad.aaaa",
        "team=research",
    ],
)
def test_a_private_word_goes_wherever_it_stands(secret):
    redactor = Redactor([])
    for text in ("denied: {}", "the source has {}.", "(see `{}`)", "no node '{}', and 1,200 nodes"):
        assert redactor.redact(text.format(secret)) == text.format("<1>")


def test_an_everyday_word_goes_if_it_is_a_name_here():
    text = "ec2:DescribeInstances on the cluster"
    assert Redactor([]).redact(text) == text
    assert Redactor(["Cluster"]).redact(text) == "ec2:DescribeInstances on the <1>"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_the_report_has_the_findings_without_the_names(fabricmap, write, tmp_path, flags):
    source = {"provider": "test", "params": {"input": write("m.yaml", model(acmeleaf="acme[1-4]"))}}
    params = {"topologyConfigPath": str(tmp_path / "acme.json")}
    target = {"source": "acmefabric", "engine": "graph", "params": params}
    config = write("c.yaml", {"sources": {"acmefabric": source}, "targets": {"acmeout": target}})
    command = ("doctor", "-c", config, "--node", "acme1", *flags)
    plain, redacted = fabricmap(*command), fabricmap(*command, "--redact")
    assert plain.status == redacted.status == 3
    assert "acme" in plain.out and str(tmp_path) in plain.out
    assert "acme" not in redacted.out + redacted.err and str(tmp_path) not in redacted.out
    assert "has a place for 4 of the 4 instances" in redacted.out
    assert "(from test to graph)" in redacted.out and "Python" in redacted.out
    if flags:
        assert len(json.loads(redacted.out)["checks"]) == len(json.loads(plain.out)["checks"])


def test_an_error_in_place_of_the_report_is_redacted_too(fabricmap, write):
    failed = fabricmap("doctor", "-c", write("acme.yaml", {"acmekey": 1}), "--redact")
    assert failed.status and "unknown key" in failed.err and "acme" not in failed.err
