import pytest

from fabricmap.backends.kubernetes.nodes import is_ready, node_of, region_of
from fabricmap.backends.kubernetes.params import NodeMetadata

USUAL = NodeMetadata()


def node(provider_id=None, status=None, **metadata):
    return {
        "metadata": {"name": "n", **metadata},
        "spec": {"providerID": provider_id},
        "status": status,
    }


@pytest.mark.parametrize(
    ("provider_id", "instance"),
    [
        ("aws:///us-east-1a/i-0abc", "i-0abc"),
        ("aws:////i-0abc", "i-0abc"),
        ("aws:///use1-az4/sagemaker/cluster/hyperpod-x7k2-i-0abc", "i-0abc"),
        ("aws:///us-east-1a/9f3c/fargate-ip-10-0-0-1.ec2.internal", ""),
        ("ocid1.instance.oc1.iad.a", "ocid1.instance.oc1.iad.a"),
        ("oci://ocid1.instance.oc1.iad.a", "ocid1.instance.oc1.iad.a"),
        ("nebius://computeinstance-e00", "computeinstance-e00"),
        ("lambda://0920", "0920"),
        ("crusoe://5f1e-77", "5f1e-77"),
        ("openstack:///5f1e-77", "5f1e-77"),
        ("azure:///subscriptions/s/virtualMachineScaleSets/v/virtualMachines/0", ""),
        ("gce://project/zone/name", ""),
        (None, ""),
    ],
)
def test_provider_ids(provider_id, instance):
    assert node_of(node(provider_id), USUAL).instance_id == instance


def test_gke_gives_a_numeric_id_and_the_instances_name():
    item = node("gce://p/z/vm-1", annotations={"container.googleapis.com/instance_id": "42"})
    assert node_of(item, USUAL)[:3] == ("n", "42", ("vm-1",))


@pytest.mark.fault("B25")
def test_the_annotation_wins_unless_node_metadata_names_another_place():
    annotations = {"topograph.run/instance": "i-2\n", "topograph.run/region": "r2", "r": "r3"}
    labels = {"id": "i-3", "topology.kubernetes.io/region": "r1"}
    item = node("aws:///z/i-1", annotations=annotations, labels=labels)
    assert (node_of(item, USUAL).instance_id, region_of(item, USUAL)) == ("i-2", "r2")
    assert region_of(node(labels=labels), USUAL) == "r1"
    named = NodeMetadata.parse(
        {"instanceID": {"type": "label", "key": "id"}, "region": {"type": "annotation", "key": "r"}}
    )
    assert (node_of(item, named).instance_id, region_of(item, named)) == ("i-3", "r3")
    assert node_of(node(annotations=annotations), named).instance_id == ""


def test_names_addresses_and_readiness():
    addresses = {
        "InternalIP": "10.0.0.1",
        "ExternalIP": "192.0.2.1",
        "InternalDNS": "h.lan",
        "Hostname": "h",
    }
    status = {
        "addresses": [{"type": kind, "address": text} for kind, text in addresses.items()],
        "conditions": [
            {"type": "DiskPressure", "status": "True"},
            {"type": "Ready", "status": "Unknown"},
        ],
    }
    item = node(status=status, labels={"kubernetes.io/hostname": "h"})
    assert node_of(item, USUAL)[:5] == ("n", "", ("h", "h.lan"), ("10.0.0.1",), True)
    assert not is_ready(item)
    assert is_ready(node(status={"conditions": [{"type": "Ready", "status": "True"}]}))
