"""One server for every service; and Vault, OKE and Functions, which have one call each."""

import base64
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import yaml
from flask import Flask, g, request

from tests.standins.oci import iam
from tests.standins.oci.compute import COMPARTMENT, REGION, TENANCY, Compute
from tests.standins.oci.iam import Fault
from tests.standins.oci.storage import Storage
from tests.standins.server import serving

USER = "ocid1.user.oc1..aaaauser"
FINGERPRINT = ":".join(["ab"] * 16)
MAX_BODY = 6 * 2**20


class OciCloud:
    def __init__(self, folder):
        self.folder = folder
        self.url = None
        self.calls = Counter()  # by operation
        self.faults = defaultdict(list)  # operation -> Faults or functions, one for each call
        self.statements = None  # None allows everything; a user is never limited
        self.used_statements, self.denials = set(), []
        self.secrets, self.clusters, self.functions = {}, {}, {}
        self.detached, self.failed_runs = [], []  # threads; (function, error)
        self.app = Flask(__name__)
        self.app.register_error_handler(
            Fault, lambda fault: ({"code": fault.code, "message": fault.message}, fault.status)
        )
        self.storage, self.compute = Storage(self), Compute(self)
        self.route("GET", "/<region>/20190301/secretbundles/<id_>", self.get_secret_bundle)
        kubeconfig = "/<region>/20180222/clusters/<id_>/kubeconfig/content"
        self.route("POST", kubeconfig, self.create_kubeconfig)
        self.route("POST", "/<int:region>/functions/<id_>/actions/invoke", self.invoke_function)

    def route(self, method, rule, handler):
        def serve(region, **parts):
            g.region, body = region, request.get_data()
            headers = {name.lower(): value for name, value in request.headers}
            # Uploads and invocations are streams, which Oracle exempts from signing.
            streamed = method != "POST" or handler == self.invoke_function
            target = request.environ["RAW_URI"]
            g.principal = iam.authenticate(method, target, headers, None if streamed else body)
            self.calls[handler.__name__] += 1
            if pending := self.faults[handler.__name__]:
                fault = pending.pop(0)
                if isinstance(fault, Fault):
                    raise fault
                return fault(lambda: handler(**parts))
            return handler(**parts)

        self.app.add_url_rule(rule, handler.__name__, serve, methods=[method])

    def region(self):
        return g.region

    def permits(self, verb, resource, compartment=COMPARTMENT, variables=None):
        if self.statements is None or g.principal.type == "user":
            return True
        who = {"request.principal.id": g.principal.id, "request.principal.type": g.principal.type}
        asked = (verb, resource, compartment, who | (variables or {}))
        found = {each for each in self.statements if iam.allows(each, *asked)}
        self.used_statements |= found
        if not found:
            self.denials.append(asked)
        return bool(found)

    def require(self, *args, **options):
        if not self.permits(*args, **options):
            raise Fault(404, "NotAuthorizedOrNotFound")

    def user_environment(self):
        """An API key in a config file, as on a user's own machine."""
        (self.folder / "key.pem").write_text(iam.key_pem())
        (self.folder / "config").write_text(
            f"[DEFAULT]\nuser={USER}\ntenancy={TENANCY}\nregion={REGION}\n"
            f"fingerprint={FINGERPRINT}\nkey_file={self.folder}/key.pem\n"
        )
        return {"OCI_CONFIG_FILE": str(self.folder / "config"), **self._endpoint()}

    def function_environment(self, id_, seconds=3600):
        """A resource principal, as OCI Functions mounts it. A second call renews its token."""
        (self.folder / "key.pem").write_text(iam.key_pem())
        (self.folder / id_).write_text(iam.session_token(id_, TENANCY, seconds=seconds))
        return {
            "OCI_RESOURCE_PRINCIPAL_VERSION": "2.2",
            "OCI_RESOURCE_PRINCIPAL_RPST": str(self.folder / id_),
            "OCI_RESOURCE_PRINCIPAL_PRIVATE_PEM": str(self.folder / "key.pem"),
            "OCI_RESOURCE_PRINCIPAL_REGION": REGION,
            **self._endpoint(),
        }

    def _endpoint(self):
        return {"FABRICMAP_OCI_ENDPOINT": f"{self.url}/{{region}}"}

    def get_secret_bundle(self, id_):
        self.require("read", "secret-bundles", variables={"target.secret.id": id_})
        if (g.region, id_) not in self.secrets:
            raise Fault(404, "NotAuthorizedOrNotFound")
        content = base64.b64encode(self.secrets[g.region, id_]).decode()
        return {"secretBundleContent": {"contentType": "BASE64", "content": content}}

    def create_kubeconfig(self, id_):
        """A cluster is its CA's PEM, and its servers by kind of endpoint, the default first."""
        self.require("use", "clusters", variables={"target.cluster.id": id_})
        if id_ not in self.clusters:
            raise Fault(404, "NotAuthorizedOrNotFound")
        authority, servers = self.clusters[id_]
        server = servers.get(request.json.get("endpoint", next(iter(servers))))
        if not server or request.json["tokenVersion"] != "2.0.0":
            raise Fault(
                400, "InvalidParameter", "Invalid endpoint: Target endpoint is not available"
            )
        data = base64.b64encode(authority.encode()).decode()
        cluster = {"server": server, "certificate-authority-data": data}
        kubeconfig = {"clusters": [{"name": "cluster", "cluster": cluster}]}
        return yaml.safe_dump(kubeconfig), {"content-type": "application/x-yaml"}

    def identify(self, token, cluster):
        """What OKE's token webhook does: (user, groups), or None."""
        try:
            url = urlsplit(base64.urlsafe_b64decode(token).decode())
            headers = {**dict(parse_qsl(url.query)), "host": url.netloc}
            principal = iam.authenticate("GET", url.path, headers)
        except (ValueError, Fault):
            return None
        expected = (f"containerengine.{REGION}.oraclecloud.com", f"/cluster_request/{cluster}")
        return (principal.id, []) if (url.netloc, url.path) == expected else None

    def add_function(self, id_, run):
        """`run(body, detached)` returns the answer, or raises. Returns the function's URL."""
        self.functions[id_] = run
        return f"{self.url}/20181201/functions/{id_}/actions/invoke"

    def invoke_function(self, id_):
        self.require("use", "fn-invocation", variables={"target.function.id": id_})
        if id_ not in self.functions:
            raise Fault(404, "NotAuthorizedOrNotFound")
        if len(request.get_data()) > MAX_BODY:
            raise Fault(413, "FunctionInvokeRequestContentTooLarge")
        if request.headers.get("fn-invoke-type") == "detached":
            self.start(id_, request.get_data())
            return "", 202
        answer = self._run(id_, request.get_data(), False)
        if answer is None:
            raise Fault(502, "FunctionInvokeExecutionFailed")
        if len(answer) > MAX_BODY:
            raise Fault(502, "FunctionInvokeResponseBodyTooLarge")
        return answer

    def start(self, id_, body):
        thread = threading.Thread(target=self._run, args=(id_, body, True), daemon=True)
        thread.start()
        self.detached.append(thread)

    def _run(self, id_, body, detached):
        try:
            return self.functions[id_](body, detached)
        except Exception as error:
            self.failed_runs.append((id_, error))


@contextmanager
def running_oci(folder):
    folder.mkdir(parents=True, exist_ok=True)
    cloud = OciCloud(folder)
    with serving(cloud.app) as cloud.url:
        yield cloud
