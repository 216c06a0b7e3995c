"""Fixtures for a module that says `pytest_plugins = ["tests.standins.aws.fixtures"]`."""

import json

import pytest

from tests.standins.aws import running_aws
from tests.standins.aws.calls import ACCOUNT, SECOND_ACCOUNT


@pytest.fixture(scope="module")
def shared_aws():
    with running_aws() as aws:
        yield aws


@pytest.fixture
def aws(shared_aws, monkeypatch):
    """An empty account, which the SDK in this process and its children talks to."""
    shared_aws.reset()
    monkeypatch.setenv("AWS_ENDPOINT_URL", shared_aws.url)
    # The SDK's pauses between tries are real; their length is not what is tested.
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    return shared_aws


@pytest.fixture
def foreign_role(aws):
    """Makes a role in a second account that allows those actions, and returns its ARN."""

    def make(*actions, trusted=ACCOUNT):
        def policy(**statement):
            return json.dumps(
                {"Version": "2012-10-17", "Statement": [{"Effect": "Allow"} | statement]}
            )

        iam = aws.client("iam", key=aws.admin_of(SECOND_ACCOUNT))
        trust = policy(Action="sts:AssumeRole", Principal={"AWS": f"arn:aws:iam::{trusted}:root"})
        made = iam.create_role(RoleName="far", AssumeRolePolicyDocument=trust)
        allowed = policy(Action=actions, Resource="*")
        iam.put_role_policy(RoleName="far", PolicyName="only", PolicyDocument=allowed)
        return made["Role"]["Arn"]

    return make
