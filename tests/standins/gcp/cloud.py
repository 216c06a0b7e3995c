"""Google Cloud's APIs on loopback, as far as fabricmap calls them. Each checks IAM."""

import base64
import json
import re
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import flask
import google_crc32c
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt
from google.protobuf.json_format import Parse

from tests.standins.gcp.compute import Compute
from tests.standins.gcp.errors import refuse
from tests.standins.gcp.storage import Storage
from tests.standins.server import serving

PROJECT = "demo-project"
TESTER = f"tester@{PROJECT}.iam.gserviceaccount.com"
SERVICES = ("compute", "storage", "cloudtasks", "secretmanager", "container", "iamcredentials")


class GoogleCloud:
    """An access token is `access:ACCOUNT:N`, and an ID token is a JWT without a signature."""

    def __init__(self):
        self.app = flask.Flask(__name__)
        self.url = None
        self.allows = lambda account, permission, resource: True
        self.calls = []  # (account, permission, resource)
        self.faults = []  # responses that the next calls get instead; None lets one through
        self.tokens = {}  # -> account
        self.token_seconds = 3600
        self.secrets = {}  # name of a version -> bytes
        self.clusters = {}
        self.queues = {}  # name -> tasks, as the vendor's own messages
        self.lock = threading.Lock()
        self.compute = Compute(self)
        self.storage = Storage(self)
        route = self.app.add_url_rule
        route("/token", view_func=self._exchange, methods=["POST"])
        route("/", view_func=self._metadata, defaults={"account": "", "path": ""})
        route("/as/<account>/computeMetadata/v1/<path:path>", view_func=self._metadata)
        route("/v1/<path:name>:access", view_func=self._secret)
        route("/v1/projects/<project>/locations/<where>/clusters/<name>", view_func=self._cluster)
        route("/v2/<path:queue>/tasks", view_func=self._create_task, methods=["POST"])
        route("/v1/<path:name>:generateIdToken", view_func=self._id_token, methods=["POST"])

    def authorize(self, permission, resource):
        token = flask.request.headers.get("Authorization", "").removeprefix("Bearer ")
        account = self.tokens.get(token)
        if account is None and token.count(".") == 2:  # the SDK signs a key's token itself
            account = jwt.decode(token, _key()[1])["iss"]
        if account is None:
            flask.abort(refuse(401, "Request had invalid authentication credentials."))
        with self.lock:
            self.calls.append((account, permission, resource))
            fault = self.faults.pop(0) if self.faults else None
        if fault is not None:
            flask.abort(fault)
        if not self.allows(account, permission, resource):
            flask.abort(refuse(403, "The caller does not have permission", "forbidden"))

    def endpoints(self):
        return {
            f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{name.upper()}": f"{self.url}/{name}/v1/"
            for name in SERVICES
        }

    def key_environment(self, folder, account=TESTER):
        """Variables for a machine outside the cloud that has a service account's key."""
        key = {
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": account,
            "private_key": _key()[0],
            "token_uri": f"{self.url}/token",
        }
        file = Path(folder) / f"{account}.json"
        file.write_text(json.dumps(key))
        return self.endpoints() | {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}

    def cloud_run_environment(self, account):
        """Variables for a new process, whose metadata server is this stand-in."""
        address = self.url.removeprefix("http://")
        return self.endpoints() | {
            "GCE_METADATA_IP": address,
            "GCE_METADATA_HOST": f"{address}/as/{account}",
            "NO_GCE_CHECK": "false",
            "CLOUDSDK_CONFIG": "/nonexistent",
        }

    def add_cluster(self, name, kube):
        self.clusters[name] = {
            "status": "RUNNING",
            "endpoint": kube.server.removeprefix("https://"),
            "masterAuth": {"clusterCaCertificate": _base64(kube.ca_file.read_bytes())},
        }

    def identify(self, token):
        """For a cluster's token webhook."""
        return (self.tokens[token], []) if token in self.tokens else None

    def _access_token(self, account):
        with self.lock:
            token = f"access:{account}:{len(self.tokens)}"
            self.tokens[token] = account
        return {"access_token": token, "expires_in": self.token_seconds}

    def _exchange(self):
        form = flask.request.form
        if "refresh_token" in form:
            if form["refresh_token"] == "revoked":
                return {"error": "invalid_grant", "error_description": "Token was revoked."}, 400
            return self._access_token("user") | {"id_token": id_token("user", form["client_id"])}
        claims = jwt.decode(form["assertion"], _key()[1])
        if "target_audience" in claims:
            return {"id_token": id_token(claims["iss"], claims["target_audience"])}
        return self._access_token(claims["iss"])

    def _id_token(self, name):
        self.authorize("iam.serviceAccounts.getOpenIdToken", name)
        return {"token": id_token(name.rpartition("/")[2], flask.request.json["audience"])}

    def _metadata(self, account, path):
        assert flask.request.headers["Metadata-Flavor"] == "Google"
        flavor = {"Metadata-Flavor": "Google"}
        if path.endswith("/token"):
            return self._access_token(account), flavor
        if path.startswith("instance/service-accounts/"):
            return {"email": account, "scopes": []}, flavor
        known = {"": "", "project/project-id": PROJECT}
        return known.get(path, ""), 200 if path in known else 404, flavor

    def _secret(self, name):
        self.authorize("secretmanager.versions.access", name)
        if name not in self.secrets:
            return refuse(404, f"Secret [{name}] not found or has no versions.")
        data = self.secrets[name]
        return {"payload": {"data": _base64(data), "dataCrc32c": str(google_crc32c.value(data))}}

    def _cluster(self, project, where, name):
        name = f"projects/{project}/locations/{where}/clusters/{name}"
        self.authorize("container.clusters.get", name)
        return self.clusters.get(name) or refuse(404, f"Not found: {name}.")

    def _create_task(self, queue):
        from google.cloud.tasks_v2 import CreateTaskRequest

        self.authorize("cloudtasks.tasks.create", queue)
        task = Parse(flask.request.data, CreateTaskRequest.pb()()).task  # refuses unknown fields
        invoker = task.http_request.oidc_token.service_account_email
        self.authorize("iam.serviceAccounts.actAs", f"projects/{PROJECT}/serviceAccounts/{invoker}")
        if queue not in self.queues:
            return refuse(404, "Queue does not exist.")
        if not re.match("https://", task.http_request.url) or task.ByteSize() > 100_000:
            return refuse(400, "The task is too large, or its token would go over plain HTTP.")
        self.queues[queue].append(task)
        return {"name": f"{queue}/tasks/{len(self.calls)}"}


def id_token(account, audience):
    claims = {"email": account, "aud": audience, "exp": int(time.time()) + 3600}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


@contextmanager
def google_cloud():
    cloud = GoogleCloud()
    with serving(cloud.app) as cloud.url:
        yield cloud


def signed_in(tmp_path, monkeypatch):
    """For `gcp = pytest.fixture(signed_in)`: the stand-in, which this process calls as TESTER."""
    with google_cloud() as cloud:
        for name, value in cloud.key_environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield cloud


def _base64(data):
    return base64.b64encode(data).decode()


@cache
def _key():
    """(private, public), as PEM."""
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public
