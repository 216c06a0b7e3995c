import pytest

from fabricmap.backends.secrets import read_secret
from fabricmap.errors import BadInput, Permanent

pytest_plugins = ["tests.standins.aws.fixtures"]


@pytest.mark.parametrize(
    "value", [{"SecretString": "k: é\r\n"}, {"SecretBinary": "k: é\n".encode()}]
)
def test_a_secret_is_read_in_its_own_region(aws, value):
    arn = aws.client("secretsmanager", "eu-west-1").create_secret(Name="key", **value)["ARN"]
    assert read_secret(arn).content == "k: é\n"


def test_failures_name_their_cause(aws):
    arn = "arn:aws:secretsmanager:us-east-1:123456789012:secret:absent"
    with pytest.raises(Permanent, match="no such secret"):
        read_secret(arn)
    aws.policies["test"] = {"Statement": []}
    with pytest.raises(Permanent, match="permission secretsmanager:GetSecretValue"):
        read_secret(arn)
    with pytest.raises(BadInput, match="not an ARN"):
        read_secret("arn:aws")
