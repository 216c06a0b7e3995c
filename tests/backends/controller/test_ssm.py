"""The adapter and the module's document, around a script that shows what it was given."""

import base64
import gzip
import json
import os

import pytest
import yaml
from werkzeug import Response

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.backends.controller.params import Ssm
from fabricmap.backends.controller.ssm import SsmController
from fabricmap.errors import BadInput, OutOfTime, Permanent, Transient
from tests.rigs import PROJECT, require

pytest_plugins = ["tests.standins.aws.fixtures"]

PATH = "/etc/slurm/topology.conf"
SCRIPT = b'printf "%s|" "$@"; cat; echo said >&2; touch "$RAN"; exit 194'


@pytest.fixture
def head(aws, tmp_path):
    require("curl", "curl")
    text = (PROJECT / "infra/aws/ssm-document.yaml").read_text()
    for name, value in {
        "bucket_url": "https://maps.s3.us-east-1.amazonaws.com",
        "paths": json.dumps([PATH]),
        "script": base64.b64encode(gzip.compress(SCRIPT)).decode(),
    }.items():
        text = text.replace(f"${{{name}}}", value)
    content = json.dumps(yaml.safe_load(text))
    aws.client("ssm").create_document(Name="maps", Content=content, DocumentType="Command")
    aws.client("s3").create_bucket(Bucket="maps")
    (instance,) = aws.ec2.launch(None, tags={"role": "head"})
    aws.ssm.machines[instance["InstanceId"]] = {"RAN": str(tmp_path / "ran")}
    return instance["InstanceId"]


def controller(params, seconds=120):
    return SsmController(Ssm.parse(params), Context(Deadline(seconds), store_url="s3://maps"))


def left_in_the_bucket(aws):
    return aws.client("s3").list_objects_v2(Bucket="maps")["KeyCount"]


def test_megabytes_travel_both_ways_with_the_scripts_status(aws, head):
    data = os.urandom(2_000_000)
    done = controller(head).call("install", PATH, ["a=1", "b"], data)
    assert done == (194, f"install|{PATH}|a=1|b|".encode() + data, "said")
    assert left_in_the_bucket(aws) == 0


def test_tags_must_find_exactly_one_running_instance(aws, head):
    by_tags = {"tags": {"role": "head"}}
    assert controller(by_tags).call("observe", PATH).stdout == f"observe|{PATH}|".encode()
    with pytest.raises(Transient, match="no running instance has the tags role=other"):
        controller({"tags": {"role": "other"}}).call("observe", PATH)
    aws.ec2.launch(None, **by_tags)
    with pytest.raises(Permanent, match="2 running instances"):
        controller(by_tags).call("observe", PATH)


@pytest.mark.parametrize(
    ("verb", "path", "word"),
    [
        ("observe", "/etc/other", "a"),
        ("it's", PATH, "a"),
        ("trace", PATH, "it's"),
        ("trace", PATH, "$a"),
    ],
)
def test_the_document_refuses_other_paths_and_words(aws, head, verb, path, word):
    with pytest.raises(Permanent, match="InvalidParameters"):
        controller(head).call(verb, path, [word], b"text")
    assert left_in_the_bucket(aws) == 0


def test_damaged_input_never_reaches_the_script(aws, head, tmp_path):
    aws.faults["s3:GetObject"] = [Response("damaged")]
    with pytest.raises(Transient, match="Failed: the input does not match its checksum"):
        controller(head).call("install", PATH, stdin=b"text")
    assert not (tmp_path / "ran").exists()


def test_damaged_output_is_not_believed(aws, head):
    aws.faults["s3:GetObject"] = [Response("damaged", headers={"ETag": '"1"'})]
    with pytest.raises(Transient, match="does not match its checksum"):
        controller(head).call("observe", PATH)


def test_a_command_that_never_starts_ends_with_the_deadline_and_loses_its_input(aws, head):
    aws.faults["ssm:SendCommand"] = [Response('{"Command": {"CommandId": "%s"}}' % ("0" * 36))]
    aws.faults["ssm:GetCommandInvocation"] = [Response('{"Status": "Delayed"}')] * 99
    with pytest.raises(OutOfTime, match="deadline"):
        controller(head, seconds=2).call("install", PATH, stdin=b"text")
    assert left_in_the_bucket(aws) == 0


def test_an_instance_that_is_offline_or_a_store_that_is_no_bucket(aws, head):
    with pytest.raises(Transient, match="i-0abc is not online in Systems Manager"):
        controller("i-0abc").call("observe", PATH)
    with pytest.raises(BadInput, match="bucket of the AWS module"):
        SsmController(Ssm.parse(head), Context(store_url="/var/lib/fabricmap"))
