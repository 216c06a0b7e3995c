import os
import subprocess

import pytest
from werkzeug import Response

from fabricmap.backends.store import open_store
from fabricmap.errors import Permanent, Transient
from tests.backends.store.contract import StoreContract
from tests.rigs import free_port
from tests.rigs.minio import running_minio
from tests.samples import model, one_target
from tests.standins.aws import refusal

pytest_plugins = ["tests.standins.aws.fixtures"]


@pytest.fixture
def store(aws):
    aws.client("s3").create_bucket(Bucket="maps")
    return open_store("s3://maps/site/a")


class TestS3(StoreContract):
    pass


def test_keys_stay_below_the_prefix_and_every_page_is_listed(aws, store, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    keys = [f"v1/{number}" for number in range(5)]
    for key in keys:
        store.create(key, b"x")
    assert store.list("v1/") == keys
    assert len(aws.made("s3:ListBucket")) == 3
    assert open_store("s3://maps").list("site/") == [f"site/a/{key}" for key in keys]


def test_overlapping_writes_are_tried_again(aws, store):
    conflict = refusal("s3", "ConditionalRequestConflict", 409)
    aws.faults["s3:PutObject"] = [conflict]
    assert store.create("v1/key", b"1")
    aws.faults["s3:PutObject"] = [conflict] * 9
    with pytest.raises(Transient, match="other writes"):
        store.create("v1/other", b"1")


def test_a_missing_bucket_is_not_a_missing_key(aws):
    store = open_store("s3://absent")
    for call in (lambda: store.get("v1/key"), lambda: store.replace("v1/key", b"", '"1"')):
        with pytest.raises(Permanent, match="no such bucket"):
            call()


def test_a_denied_call_names_the_permission(aws, store):
    aws.policies["test"] = {"Statement": []}
    with pytest.raises(Permanent, match="s3://maps/site/a/v1/key: .* s3:GetObject and s3:ListB"):
        store.get("v1/key")
    with pytest.raises(Permanent, match="permission s3:PutObject"):
        store.create("v1/key", b"")


def test_an_outage_is_transient(aws, store, monkeypatch):
    aws.faults["s3:GetObject"] = [refusal("s3", "SlowDown", 503)] * 9
    with pytest.raises(Transient, match="SlowDown"):
        store.get("v1/key")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Transient, match="no answer from AWS"):
        open_store("s3://maps").get("v1/key")


@pytest.mark.parametrize("region", ["us-east-1", "eu-north-1"])
def test_urls_are_signed_for_the_host_that_the_ssm_document_uses(monkeypatch, region):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # signing sends nothing
    monkeypatch.setenv("AWS_DEFAULT_REGION", region)
    url = open_store("s3://maps/ssm").signed_url("put", "a.out", 9.5)
    assert url.startswith(f"https://maps.s3.{region}.amazonaws.com/ssm/a.out?")
    assert "X-Amz-Expires=10&X-Amz-SignedHeaders=host&" in url


@pytest.mark.fault("E19")
def test_a_real_minio_that_ignores_create_if_absent_is_refused(write, tmp_path):
    out = tmp_path / "out.json"
    config = one_target(write("m", model(a="n1")), "graph", {"topologyConfigPath": str(out)})
    command = ["fabricmap", "apply", "-c", write("config.yaml", config | {"store": "s3://maps"})]
    with running_minio(tmp_path / "minio") as env:
        refused = subprocess.run(command, env=os.environ | env, text=True, capture_output=True)
    assert refused.returncode == 1 and "ignores If-None-Match" in refused.stderr
    assert not out.exists()


@pytest.mark.fault("E19")
def test_a_server_that_ignores_if_match_is_refused_and_a_good_one_is_tried_once(aws, store):
    written = Response(headers={"ETag": '"1"'})
    aws.faults["s3:PutObject"] = [written, refusal("s3", "PreconditionFailed", 412), written]
    with pytest.raises(Permanent, match="ignores If-Match"):
        store.create("v1/key", b"1")
    before = len(aws.made("s3:PutObject"))
    for key in ("v1/one", "v1/two", "v1/three"):
        assert store.create(key, b"1")
    assert len(aws.made("s3:PutObject")) - before == 3 + 2


DENIED = "User: arn:aws:sts::1:assumed-role/f is not authorized to perform: {} on resource: r {}"


@pytest.mark.fault("E46")
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("AccessDenied", DENIED.format("kms:GenerateDataKey", "because no identity-based policy")),
        (
            "AccessDenied",
            DENIED.format("s3:PutObject", "with an explicit deny in a service control"),
        ),
        ("AccessDenied", DENIED.format("s3:PutObject", "because no permissions boundary allows")),
        ("AccessDenied", DENIED.format("s3:PutObject", "because no VPC endpoint policy allows")),
        ("KMS.DisabledException", "arn:aws:kms:us-east-1:1:key/k is disabled."),
    ],
)
def test_a_denial_that_no_grant_would_mend_has_awss_own_reason(aws, store, code, message):
    own = DENIED.format("s3:PutObject", "because no identity-based policy allows")
    aws.faults["s3:PutObject"] = [
        refusal("s3", code, 403, message),
        refusal("s3", "AccessDenied", 403, own),
    ]
    with pytest.raises(Permanent) as raised:
        store.create("a", b"")
    assert message in str(raised.value) and "grant" not in str(raised.value)
    with pytest.raises(Permanent, match="grant the permission s3:PutObject"):
        store.create("a", b"")
