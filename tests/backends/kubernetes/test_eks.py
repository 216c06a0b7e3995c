"""tests/infra/aws/test_deployed.py takes these tokens to a real kube-apiserver."""

import time

import pytest

from fabricmap.backends.kubernetes.eks import sign_in
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.errors import BadInput, Permanent, Transient
from tests.standins.aws.calls import ACCOUNT, SECOND_ACCOUNT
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
    aws.eks.clusters[ACCOUNT, "train"] = {"status": "CREATING", "certificateAuthority": {}}
    with pytest.raises(Transient, match="CREATING"):
        sign_in("train")


def test_a_role_signs_in_to_its_own_accounts_cluster_and_is_assumed_again_in_time(
    aws, foreign_role, tmp_path, monkeypatch
):
    (tmp_path / "ca").write_text("PEM")
    aws.eks.add("train", "https://127.0.0.1:1", tmp_path / "ca")
    aws.eks.add("train", "https://127.0.0.1:2", tmp_path / "ca", SECOND_ACCOUNT)
    with pytest.raises(BadInput, match="another account than the caller; give cluster.roleArn"):
        sign_in(f"arn:aws:eks:us-east-1:{SECOND_ACCOUNT}:cluster/train")
    access = sign_in("train", foreign_role("eks:DescribeCluster"))
    assert (access.server, signer_of(access.token(), "train")) == ("https://127.0.0.1:2", "as-far")
    before, later = len(aws.made("sts:AssumeRole")), time.time() + 2700
    monkeypatch.setattr(time, "time", lambda: later)
    access.token()
    assert len(aws.made("sts:AssumeRole")) == before + 1


def test_a_cluster_is_known_by_its_account_and_not_by_the_role():
    def identity(eks, role):
        return ClusterParams.parse({"eks": eks, "roleArn": role}).identity

    a, b = (f"arn:aws:iam::{SECOND_ACCOUNT}:role/{name}" for name in "ab")
    arn = f"arn:aws:eks:us-east-1:{SECOND_ACCOUNT}:cluster/train"
    assert identity("train", a) == identity("train", b) != identity("train", None) == "train"
    assert identity(arn, a) == identity(arn, None) == arn
    with pytest.raises(BadInput, match="roleArn is used only with eks"):
        identity(None, a)
    with pytest.raises(BadInput, match="a role of the cluster's own account"):
        identity(arn.replace(SECOND_ACCOUNT, ACCOUNT), a)
