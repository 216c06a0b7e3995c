"""tests/infra/aws/test_deployed.py takes these tokens to a real kube-apiserver."""

import time

import pytest

from fabricmap.backends.kubernetes.eks import sign_in
from fabricmap.errors import Permanent, Transient
from tests.standins.aws.eks import signer_of

pytest_plugins = ["tests.standins.aws.fixtures"]


@pytest.mark.parametrize(
    ("name", "region"),
    [("train", "us-east-1"), ("arn:aws:eks:eu-west-1:123456789012:cluster/train", "eu-west-1")],
)
def test_a_token_is_signed_for_one_cluster_and_renewed(aws, tmp_path, name, region):
    (tmp_path / "ca").write_text("PEM")
    aws.eks.add("train", "https://127.0.0.1:1", tmp_path / "ca")
    access = sign_in(name)
    assert access[:2] == ("https://127.0.0.1:1", "PEM")
    assert [call.region for call in aws.calls] == [region]
    first = access.token()
    assert (signer_of(first, "train"), signer_of(first, "other")) == ("test", None)
    later = time.time() + 600
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        renewed = access.token()
        assert renewed is not first and access.token() is renewed


def test_a_cluster_that_is_missing_or_not_ready(aws):
    with pytest.raises(Permanent, match="no such cluster"):
        sign_in("train")
    aws.eks.clusters["train"] = {"status": "CREATING", "certificateAuthority": {}}
    with pytest.raises(Transient, match="CREATING"):
        sign_in("train")
