"""Fixtures for a module that says `pytest_plugins = ["tests.standins.aws.fixtures"]`."""

import pytest

from tests.standins.aws import running_aws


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
