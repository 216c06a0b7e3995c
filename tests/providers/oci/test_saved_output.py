import json

import pytest

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.providers.oci import OciProvider

CLI = {"instance-id": "a", "local-block-id": "l", "network-block-id": "n", "hpc-island-id": "i"}
API = {"instanceId": "a", "localBlockId": "l", "networkBlockId": "n", "hpcIslandId": "i"}
CAPACITY = {key if key == "instance-id" else f"compute-{key}": v for key, v in CLI.items()}


def parse(document):
    provider = OciProvider(OciProvider.Params.parse({}), Context())
    return provider.parse(Text("hosts.json", json.dumps(document)))


@pytest.mark.fault("B25")
@pytest.mark.parametrize(
    "document",
    [
        {"data": {"items": [CLI, CLI | {"instance-id": None}]}},
        {"data": [CLI]},
        {"data": CLI, "etag": "e"},
        [CLI | {"instance-id": "a\n", "local-block-id": " l"}],
        {"items": [API]},
        {"data": {"items": [CAPACITY]}},
    ],
)
def test_each_form_of_output(document):
    assert [each[:3] for each in parse(document).instances] == [("a", "", ("l", "n", "i"))]


def test_a_single_hosts_record_tells_its_rack():
    more = {"gpu-memory-fabric-id": "f", "additional-data": {"locationDetails": {"rack": "r"}}}
    assert parse({"data": CLI | more}).instances[0][3:5] == ("f", "f.r")


@pytest.mark.fault("A20", "C8")
def test_neither_order_nor_a_new_block_renames_anything():
    first = CLI | {"instance-id": "0", "local-block-id": "0"}
    assert parse([CLI, first]) == parse([first, CLI])
    assert parse([first, CLI]).by_id["a"] == parse([CLI]).by_id["a"]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"data": [{"id": "ocid1.instance.x", "display-name": "a"}]}, "compute-host list"),
        ({"data": {"items": [CLI, "a"]}}, "compute-host list"),
        ({"data": None}, "compute-host list"),
        ({"data": {"items": []}}, "no compute host"),
        ([CLI, CLI | {"local-block-id": 7}], "host 2: local-block-id should be text"),
        ([CLI | {"local-block-id": "x" * 256}], "at most 255"),
        ([CLI, CLI | {"local-block-id": "k"}], "listed twice"),
        ([CLI, CLI | {"instance-id": "b", "network-block-id": "m"}], "two places"),
    ],
)
def test_what_is_refused(document, words):
    with pytest.raises(BadInput, match=f"^hosts.json: .*{words}"):
        parse(document)


def test_saved_output_needs_no_sdk_and_no_policy():
    assert list(OciProvider.Params.parse({"input": "f"}).needs()) == [(Need.READ, "f")]
