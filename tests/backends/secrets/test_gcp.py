import flask
import pytest

from fabricmap.backends.secrets import read_secret
from fabricmap.errors import BadInput, Permanent, Transient
from tests.standins.gcp.cloud import signed_in

gcp = pytest.fixture(signed_in)
SECRET = "projects/p/secrets/key"


@pytest.mark.parametrize("secret", [SECRET, "projects/p/locations/us-east1/secrets/key"])
def test_the_latest_version_unless_one_is_named(gcp, secret):
    gcp.secrets = {f"{secret}/versions/latest": b"new\r\n", f"{secret}/versions/1": b"old"}
    assert read_secret(secret).content == "new\n"
    assert read_secret(f"{secret}/versions/1").content == "old"


def test_failures_name_their_cause(gcp):
    with pytest.raises(BadInput, match="projects/P"):
        read_secret("projects/p/secrets/key?alt=media")
    with pytest.raises(Permanent, match=f"{SECRET}.*not found"):
        read_secret(SECRET)
    gcp.faults = [flask.Response('{"payload": {"data": "YQ==", "dataCrc32c": "1"}}')]
    with pytest.raises(Transient, match="damaged"):
        read_secret(SECRET)
    gcp.allows = lambda *_: False
    with pytest.raises(Permanent, match="permission secretmanager.versions.access"):
        read_secret(SECRET)
