"""Who signs, and the two adapters that only sign in and read: Vault and OKE."""

import pytest

from fabricmap.backends.kubernetes.oke import sign_in
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.secrets import read_secret
from fabricmap.errors import BadInput, Permanent
from tests.standins.oci import REGION, TENANCY, iam, ocid
from tests.standins.oci.fixtures import FUNCTION, become_a_user
from tests.standins.server import serving

SECRET = ocid("vaultsecret", "key")
CLUSTER = ocid("cluster", "train")


@pytest.fixture
def vault(cloud):
    cloud.secrets[REGION, SECRET] = b"hunter2\r\n"
    return cloud


@pytest.mark.fault("B29")
def test_a_function_signs_as_itself(vault):
    assert read_secret(SECRET).content == "hunter2\n"
    assert default_identity()[1:3] == (TENANCY, REGION)


@pytest.mark.fault("B29")
def test_a_user_signs_with_the_config_file(vault, monkeypatch):
    become_a_user(vault, monkeypatch)
    vault.statements = []
    assert read_secret(SECRET).content == "hunter2\n"


def test_a_profile_may_hold_a_session_token(vault, monkeypatch):
    become_a_user(vault, monkeypatch)
    (vault.folder / "token").write_text(iam.session_token("someone", TENANCY, "user") + "\n")
    with (vault.folder / "config").open("a") as config:
        config.write(f"[SSO]\nuser=\nsecurity_token_file={vault.folder}/token\n")
    monkeypatch.setenv("OCI_CLI_PROFILE", "SSO")
    assert read_secret(SECRET).content == "hunter2\n"


@pytest.mark.fault("B29")
def test_with_no_config_file_the_instance_is_asked(cloud, monkeypatch):
    asked = []

    def metadata(environ, start):
        asked.append(environ["PATH_INFO"])
        start("404 Not Found", [])
        return []

    monkeypatch.delenv("OCI_RESOURCE_PRINCIPAL_VERSION")
    monkeypatch.setenv("OCI_CONFIG_FILE", str(cloud.folder / "absent"))
    with serving(metadata) as url:
        monkeypatch.setenv("OCI_METADATA_BASE_URL", f"{url}/opc/v2")
        with pytest.raises(Permanent, match="by instance_principal.*~/.oci/config"):
            default_identity()
    assert asked == ["/opc/v2/identity/cert.pem"]


@pytest.mark.fault("B30")
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("fingerprint=", "finger=", "fingerprint is missing"),
        ("user=ocid1", "user=me ", "user is malformed"),
        ("key.pem", "absent.pem", "key_file names no file"),
        ("key.pem", "config", "not PEM"),
        ("[DEFAULT]", "", "not an OCI config file"),
    ],
)
def test_a_fault_in_the_config_file_is_named(cloud, monkeypatch, old, new, words):
    become_a_user(cloud, monkeypatch)
    config = cloud.folder / "config"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(BadInput, match=words):
        default_identity()


def test_an_unknown_method_is_named(cloud, monkeypatch):
    monkeypatch.setenv("OCI_CLI_AUTH", "resource-principal")
    with pytest.raises(BadInput, match="did you mean 'resource_principal'"):
        default_identity()


def test_a_warm_function_takes_up_its_renewed_token(vault):
    vault.function_environment(FUNCTION, seconds=-10)
    signer = default_identity().signer
    vault.function_environment(FUNCTION)
    assert read_secret(SECRET).content == "hunter2\n"
    assert default_identity().signer is signer


def test_an_expired_token_is_not_shown(vault):
    vault.function_environment(FUNCTION, seconds=-10)
    with pytest.raises(Permanent, match="401 NotAuthenticated: check the credentials") as raised:
        read_secret(SECRET)
    assert "ST$" not in str(raised.value)


def test_a_secret_is_read_in_its_own_region(cloud):
    secret = ocid("vaultsecret", "key", "eu-frankfurt-1")
    cloud.secrets["eu-frankfurt-1", secret] = b"weit weg"
    assert read_secret(secret).content == "weit weg"


def test_a_denied_secret_names_the_policy(vault):
    vault.statements = []
    with pytest.raises(Permanent, match="read secret-bundles"):
        read_secret(SECRET)


@pytest.fixture
def oke(cloud):
    servers = {"PUBLIC_ENDPOINT": "https://public:6443", "PRIVATE_ENDPOINT": "https://private:6443"}
    cloud.clusters[CLUSTER] = ("the authority", servers)
    return cloud


def test_the_token_names_the_function_and_this_cluster_only(oke):
    access = sign_in(CLUSTER)
    assert access[:2] == ("https://public:6443", "the authority")
    assert oke.identify(access.token(), CLUSTER) == (FUNCTION, [])
    assert oke.identify(access.token(), ocid("cluster", "other")) is None


def test_the_token_is_minted_again_with_the_functions_newest_own(oke):
    now = [0]
    oke.function_environment(FUNCTION, seconds=30)
    token = sign_in(CLUSTER, lambda: now[0]).token
    first = token()
    oke.function_environment(FUNCTION)
    assert token() == first
    now[0] = 50
    assert token() != first
    assert oke.identify(token(), CLUSTER) == (FUNCTION, [])


def test_the_private_endpoint_can_be_chosen(oke, monkeypatch):
    monkeypatch.setenv("FABRICMAP_OKE_ENDPOINT", "private")
    assert sign_in(CLUSTER).server == "https://private:6443"


def test_a_cluster_is_named_by_its_ocid(oke):
    with pytest.raises(BadInput, match=r"ocid1\.cluster"):
        sign_in("train")
    with pytest.raises(Permanent, match="use clusters"):
        sign_in(ocid("cluster", "other"))
