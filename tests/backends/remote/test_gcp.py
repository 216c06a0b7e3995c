import json

import pytest
from google.auth import jwt
from werkzeug import Request, Response

from fabricmap.backends.gcp import default_credentials
from fabricmap.backends.remote.gcp import _from_iam, send
from fabricmap.errors import Permanent, Transient
from tests.rigs import free_port
from tests.standins.gcp.cloud import TESTER, signed_in
from tests.standins.server import serving

gcp = pytest.fixture(signed_in)


@Request.application
def echo(request):
    if request.path == "/closed":
        return Response("<h1>Error: Forbidden</h1>", 403, mimetype="text/html")
    claims = jwt.decode(request.authorization.token, verify=False)
    seen = [claims["email"], claims["aud"], request.method, request.args, request.data.decode()]
    return Response(json.dumps(seen), 403 if request.path == "/refused" else 202)


@pytest.fixture
def api(gcp):
    with serving(echo) as url:
        yield url


@pytest.fixture
def use_credentials(monkeypatch, write):
    def use(**credentials):
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
        file = write("credentials.json", json.dumps(credentials))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", file)

    return use


def test_a_key_signs_for_the_service_as_audience(api, monkeypatch, write):
    monkeypatch.setenv("NETRC", write("netrc", "default login someone password else"))
    status, body = send(f"{api}/", "POST", "/v1/generate", {"uid": "a b"}, b"{}")
    assert (status, json.loads(body)) == (202, [TESTER, api, "POST", {"uid": "a b"}, "{}"])


def test_a_person_sends_the_token_of_their_login(gcp, api, use_credentials, monkeypatch):
    # The SDK takes no other token endpoint from a person's file.
    monkeypatch.setattr(
        "google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{gcp.url}/token"
    )
    login = {"type": "authorized_user", "client_id": "gcloud", "client_secret": "s"}
    use_credentials(**login, refresh_token="good")
    assert json.loads(send(api, "GET", "/", {}, b"")[1])[:2] == ["user", "gcloud"]
    use_credentials(**login, refresh_token="revoked")
    with pytest.raises(Permanent, match="credentials were refused.*revoked"):
        send(api, "GET", "/", {}, b"")


def test_an_account_with_only_an_access_token_asks_iam(gcp):
    # The SDK impersonates only at Google's own address, so a key supplies the access token here.
    claims = jwt.decode(_from_iam(default_credentials()[0], "https://api.example"), verify=False)
    assert (claims["email"], claims["aud"]) == (TESTER, "https://api.example")


def test_a_federated_job_needs_a_service_account(gcp, api, use_credentials, write):
    federated = {
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{gcp.url}/token",
        "credential_source": {"file": write("token", "from the CI system")},
    }
    use_credentials(**federated)
    with pytest.raises(Permanent, match="only through a service account"):
        send(api, "GET", "/", {}, b"")


def test_cloud_runs_refusal_is_told_from_the_apis(api):
    with pytest.raises(Permanent, match="run.routes.invoke"):
        send(api, "GET", "/closed", {}, b"")
    assert send(api, "GET", "/refused", {}, b"")[0] == 403
    with pytest.raises(Transient, match="no answer"):
        send(f"http://127.0.0.1:{free_port()}", "GET", "/", {}, b"")
