"""Slurm reads topology.yaml or topology.conf, so one target has both."""

import json

import pytest

from fabricmap.config.loading import parse_config
from fabricmap.config.names import target_name
from fabricmap.config.specs import Target
from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text
from fabricmap.requests.resolve import SharedDestination, Work, refuse_conflicts

pytestmark = pytest.mark.fault("D5")
SLINKY = {
    "namespace": "n",
    "podSelector": {"matchLabels": {"a": "b"}},
    "topologyConfigmapName": "m",
}


def target(engine, path, **keys):
    params = {"topologyConfigPath": path} | (SLINKY if engine == "slinky" else {})
    return {"source": "s", "engine": engine, "params": params} | keys


def config(**targets):
    document = {"sources": {"s": {"provider": "test"}}, "targets": targets}
    return parse_config(Text("config", json.dumps(document)))


@pytest.mark.parametrize("names", [("conf", "yaml"), ("yaml", "conf")])
@pytest.mark.parametrize(("engine", "folder"), [("slurm", "/etc/slurm/"), ("slinky", "")])
def test_no_target_or_request_may_write_the_other_file(engine, folder, names):
    first, second = (target(engine, f"{folder}topology.{name}") for name in names)
    with pytest.raises(BadInput, match="reads only one of the two"):
        config(a=first, b=second)
    requested = Target.parse(second)
    with pytest.raises(SharedDestination, match="the configured target a"):
        refuse_conflicts(config(a=first), Work({}, {target_name(requested): requested}))
    for apart in {"observeOnly": True}, {"runOn": "elsewhere"}:
        assert len(config(a=first | apart, b=second).targets) == 2
        refuse_conflicts(config(a=first | apart), Work({}, {"r": requested}))


def test_stored_names_still_hash_the_file_itself():
    paths = "/etc/slurm/topology.conf", "/etc/slurm/topology.yaml"
    assert [target_name(Target.parse(target("slurm", path))) for path in paths] == [
        "slurm-f0ac7d71e49f",
        "slurm-9bba62c389a9",
    ]
