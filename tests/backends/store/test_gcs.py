import flask
import pytest

from fabricmap.backends.store import open_store
from fabricmap.errors import BadInput, Permanent, Transient
from tests.backends.store.contract import StoreContract
from tests.standins.gcp.cloud import signed_in
from tests.standins.gcp.errors import refuse

gcp = pytest.fixture(signed_in)


@pytest.fixture
def store(gcp):
    gcp.storage.buckets["bucket"] = {}
    return open_store("gs://bucket/team")


class TestGcs(StoreContract):
    pass


def test_quick_writes_to_one_object_all_land(gcp, store):
    version = store.create("v1/head.json", b"0")
    gcp.faults = [refuse(429, "The object exceeded the rate limit.", "rateLimitExceeded")]
    for data in (b"1", b"2"):
        version = store.replace("v1/head.json", data, version)
    assert gcp.storage.buckets["bucket"] == {"team/v1/head.json": (b"2", int(version))}


def test_a_list_has_every_page(gcp, store):
    gcp.storage.page_size = 2
    for number in range(5):
        gcp.storage.put("bucket", f"team/v1/{number}", b"")
    assert store.list("v1/") == [f"v1/{number}" for number in range(5)]


def test_a_large_object_keeps_its_precondition(store):
    data = bytes(9 * 2**20)  # past 8 MB, the SDK uploads in a session
    version = store.create("v1/graph", data)
    assert store.create("v1/graph", data) is None
    assert store.get("v1/graph") == (data, version)


@pytest.mark.parametrize(
    ("permission", "act"),
    [
        ("storage.objects.get", lambda store: store.get("v1/a")),
        ("storage.objects.list", lambda store: store.list("v1/")),
        ("storage.objects.create", lambda store: store.create("v1/a", b"")),
        ("storage.objects.delete", lambda store: store.delete("v1/a")),
    ],
)
def test_a_denied_call_names_its_permission(gcp, store, permission, act):
    gcp.allows = lambda *_: False
    with pytest.raises(Permanent, match=f"gs://bucket/team/v1/.*permission {permission}"):
        act(store)
    assert [asked for _, asked, _ in gcp.calls] == [permission]


def test_a_missing_bucket_is_not_an_empty_store(gcp):
    store = open_store("gs://absent")
    for act in (lambda: store.get("a"), lambda: store.list("a/"), lambda: store.create("a", b"")):
        with pytest.raises(Permanent, match="bucket does not exist"):
            act()


def test_an_outage_or_damage_is_transient(gcp, store):
    gcp.faults = [refuse(503, "Backend error", retry_after=0) for _ in range(6)]
    with pytest.raises(Transient, match="503"):
        store.create("v1/a", b"")
    gcp.faults = [flask.Response(b"data", headers={"X-Goog-Hash": "crc32c=AAAAAA=="})]
    with pytest.raises(Transient, match="damaged"):
        store.get("v1/a")


@pytest.mark.parametrize("url", ["gs://", "gs://Bucket/a", "gs://-a-"])
def test_a_bad_bucket_name_is_refused(url):
    with pytest.raises(BadInput, match="gs://BUCKET/PREFIX"):
        open_store(url)


@pytest.mark.fault("E46")
@pytest.mark.parametrize(
    "reason",
    ["Permission denied on Cloud KMS key.", "Request is prohibited by organization's policy."],
)
def test_a_denial_that_no_grant_would_mend_has_googles_own_reason(gcp, store, reason):
    gcp.faults = [refuse(403, reason)]
    with pytest.raises(Permanent, match=f"HTTP 403: {reason}"):
        store.create("v1/a", b"")
