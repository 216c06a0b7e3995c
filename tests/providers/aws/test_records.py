"""Saved output of the AWS command line."""

import json

import pytest

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.graph import Instance
from fabricmap.inputs.text import decode_text
from fabricmap.providers.aws import AwsProvider

RECORD = {
    "InstanceId": "i-1",
    "NetworkNodes": ["nn-top", "nn-leaf"],
    "AvailabilityZone": "us-east-1-atl-2a",
    "CapacityBlockId": "cr-1",
}
PARSED = (Instance("i-1", "us-east-1", ("nn-leaf", "nn-top"), "cr-1"),)
parse_saved = AwsProvider(AwsProvider.Params.parse({}), Context()).parse


def parse(document):
    return parse_saved(decode_text("saved.json", json.dumps(document).encode()))


def test_the_whole_answer_or_only_its_list():
    assert parse({"Instances": [RECORD]}).instances == parse([RECORD]).instances == PARSED


def test_as_powershell_saves_it_below_a_prompt():
    text = "PS> aws ec2 describe-instance-topology\r\n" + json.dumps({"Instances": [RECORD]})
    assert parse_saved(decode_text("saved.json", text.encode("utf-16"))).instances == PARSED


@pytest.mark.fault("B25", "C10")
def test_ids_are_trimmed():
    spaced = {"InstanceId": "i-1\n", "NetworkNodes": [" nn-top", "nn-leaf "]}
    assert parse([RECORD | spaced | {"CapacityBlockId": " cr-1"}]).instances == PARSED


@pytest.mark.parametrize("nodes", [{}, {"NetworkNodes": None}, {"NetworkNodes": []}])
def test_an_instance_without_layers_stays(nodes):
    assert parse([{"InstanceId": "i-2", **nodes}]).instances == (Instance("i-2"),)


@pytest.mark.fault("E30")
def test_an_instance_lacks_a_domain_only_if_others_of_its_type_have_one():
    records = [
        RECORD | {"InstanceId": f"i-{number}", "InstanceType": kind, "CapacityBlockId": domain}
        for number, (kind, domain) in enumerate(
            [("trn3.48xlarge", "cr-1"), ("trn3.48xlarge", "null"), ("p5.48xlarge", None)]
        )
    ]
    assert [(found.kind, found.nodes) for found in parse(records).findings] == [
        ("no-domain", ("i-1",))
    ]


def test_one_page_of_several_is_reported():
    (finding,) = parse({"Instances": [RECORD], "NextToken": "more"}).findings
    assert "NextToken" in finding.message


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ({"Reservations": []}, "describe-instance-topology"),
        ([{"InstanceId": "i-1", "State": {}}], "not its topology"),
        ({"Instances": []}, "no instances"),
        ({"Instances": {"a": 1}}, "no list"),
        ({"Instances": [7]}, r"Instances\[0\]: has no InstanceId"),
        ([RECORD | {"NetworkNodes": "nn-a"}], "list of ids"),
        ([RECORD | {"NetworkNodes": [None]}], "list of ids"),
        ([RECORD | {"CapacityBlockId": 7}], "CapacityBlockId"),
        ([RECORD | {"CapacityBlockId": "a\nb"}], "CapacityBlockId"),
        ([RECORD, RECORD | {"CapacityBlockId": "cr-2"}], "listed twice"),
        ([RECORD | {"NetworkNodes": ["a", "b", "a"]}], "two places"),
        ("INSTANCES i-1", "--output json"),
    ],
)
def test_other_documents_are_refused(document, says):
    with pytest.raises(BadInput, match=f"saved.json: .*{says}"):
        parse(document)
