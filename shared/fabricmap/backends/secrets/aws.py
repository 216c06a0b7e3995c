"""AWS Secrets Manager."""

from fabricmap.backends.aws import calling, client, region_of

_ADVICE = {
    "AccessDeniedException": "denied; grant the permission secretsmanager:GetSecretValue, "
    "and kms:Decrypt if the secret has a key of its own",
    "InvalidRequestException": "the secret is marked for deletion",
    "ResourceNotFoundException": "there is no such secret, or it has no value yet",
}


def fetch(reference: str) -> bytes:
    secrets = client("secretsmanager", region_of(reference))
    with calling("secretsmanager:GetSecretValue", reference, **_ADVICE):
        answer = secrets.get_secret_value(SecretId=reference)
    value: bytes = answer.get("SecretBinary") or answer.get("SecretString", "").encode()
    return value
