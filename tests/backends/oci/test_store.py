import pytest

from fabricmap.backends.store import open_store
from fabricmap.errors import BadInput, Permanent, Transient
from tests.backends.store.contract import StoreContract
from tests.standins.oci.iam import Fault


@pytest.fixture
def store(cloud):
    return open_store("oci://state@testspace/some/prefix")


class TestObjectStorage(StoreContract):
    pass


def test_keys_stay_below_the_prefix_and_keep_odd_characters(cloud, store):
    store.create("v1/a b+c%2F?#é", b"")
    assert list(cloud.storage.buckets["state"]) == ["some/prefix/v1/a b+c%2F?#é"]
    assert store.get("v1/a b+c%2F?#é").data == b""


def test_a_list_follows_its_pages(cloud, store):
    keys = [f"v1/{number:04}" for number in range(2001)]
    for key in keys:
        cloud.storage.put("state", f"some/prefix/{key}", b"")
    assert store.list("v1/") == keys
    assert cloud.calls["list_objects"] == 3


@pytest.mark.fault("B31")
@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, "TooManyRequests"),
        Fault(503, "Unavailable"),
        Fault(409, "ConcurrentObjectUpdate"),
    ],
)
def test_a_throttled_write_is_repeated(cloud, store, fault):
    cloud.faults["put_object"] = [fault]
    version = store.create("v1/key", b"data")
    assert store.get("v1/key") == (b"data", version)


def test_a_write_whose_answer_was_lost_is_there_to_read_back(cloud, store):
    cloud.faults["put_object"] = [lambda write: write() and ("", 500)]
    assert store.create("v1/key", b"mine") is None
    assert store.get("v1/key").data == b"mine"


def test_a_lasting_outage_is_transient(cloud, store, monkeypatch):
    monkeypatch.setattr("fabricmap.backends.store.oci.CALL_SECONDS", 1.5)
    cloud.faults["get_object"] = [Fault(503, "Unavailable")] * 20
    with pytest.raises(Transient, match="get_object"):
        store.get("v1/key")


def test_half_an_object_is_a_transient_failure(cloud, store):
    cloud.faults["get_object"] = [
        lambda _: (iter([b"half"]), {"content-length": "8", "etag": "e", "connection": "close"})
    ]
    with pytest.raises(Transient):
        store.get("v1/key")


def test_a_denial_is_not_taken_for_a_missing_key(cloud, store):
    cloud.statements = []
    with pytest.raises(Permanent, match=r"read objects in the bucket state \(some/prefix/v1/key"):
        store.get("v1/key")
    with pytest.raises(Permanent, match="manage objects in the bucket state"):
        store.delete("v1/key")
    with pytest.raises(Permanent, match="manage objects in the bucket state"):
        store.replace("v1/key", b"", "version")


def test_the_namespace_is_required():
    with pytest.raises(BadInput, match="BUCKET@NAMESPACE"):
        open_store("oci://state/prefix")


@pytest.mark.fault("E46")
def test_a_denial_by_the_key_has_ocis_own_reason(cloud, store):
    cloud.faults["put_object"] = [Fault(404, "NotAuthorizedOrFoundKmsKey", "The key is gone")]
    with pytest.raises(Permanent, match="NotAuthorizedOrFoundKmsKey: The key is gone$"):
        store.create("v1/key", b"")
