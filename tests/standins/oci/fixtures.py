import pytest

from tests.standins.oci import ocid, running_oci

FUNCTION = ocid("fnfunc", "tested")


@pytest.fixture(name="cloud")
def oci_cloud(tmp_path, monkeypatch):
    """The stand-in, with this process as a function in it."""
    with running_oci(tmp_path / "oci") as cloud:
        for name, value in cloud.function_environment(FUNCTION).items():
            monkeypatch.setenv(name, value)
        yield cloud


def become_a_user(cloud, monkeypatch):
    monkeypatch.delenv("OCI_RESOURCE_PRINCIPAL_VERSION")
    for name, value in cloud.user_environment().items():
        monkeypatch.setenv(name, value)


def granted(*policies, where="tenancy"):
    condition = f"request.principal.id = '{FUNCTION}'"
    return [f"Allow any-user to {policy} in {where} where {condition}" for policy in policies]
