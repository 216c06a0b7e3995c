import json
import shutil
import ssl
import time
from pathlib import Path

import pytest
import yaml
from werkzeug import Response

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import NODES
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.errors import BadInput, Permanent, Transient
from tests.rigs import free_port
from tests.rigs.tls import make_certificate
from tests.standins.kube_front import kubeconfig
from tests.standins.server import serving


def list_nodes(**params):
    return connect(ClusterParams.parse(params), Context()).list(NODES)


def test_files_merge_as_for_kubectl_however_they_are_saved(kube, write, tmp_path, monkeypatch):
    shutil.copy(kube.ca_file, tmp_path / "ca.crt")
    config = kubeconfig(kube.server, {"token": kube.token}, **{"certificate-authority": "ca.crt"})
    users = {"current-context": "other", "users": config.pop("users")}
    first = write("first", yaml.safe_dump(config).replace("\n", "\r\n").encode("utf-16"))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent:{first}:{write('second', users)}")
    assert list_nodes().version


def test_a_credential_plugin_is_run(kube, write):
    version = "client.authentication.k8s.io/v1"
    answer = (
        f'{{"apiVersion":"{version}","kind":"ExecCredential","status":{{"token":"{kube.token}"}}}}'
    )
    user = {"exec": {"apiVersion": version, "command": "echo", "args": [answer]}}
    config = kubeconfig(kube.server, user, **{"certificate-authority": str(kube.ca_file)})
    assert list_nodes(kubeconfig=write("config", config)).version


def test_a_credential_plugin_that_hangs_ends_at_the_deadline(write):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["5"]}
    path = write("config", kubeconfig(f"https://127.0.0.1:{free_port()}", {"exec": plugin}))
    with pytest.raises(Transient, match="credential plugin"):
        connect(ClusterParams.parse({"kubeconfig": path}), Context(Deadline(1)))


def test_an_expired_token_is_renewed_but_not_for_each_call_nor_past_the_deadline(kube, write):
    version = "client.authentication.k8s.io/v1"
    status = {"token": kube.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    runs, pause = Path(write("runs", "")), Path(write("pause", "0"))
    script = f'echo >> {runs}; sleep "$(cat {pause})"; echo "$0"'
    user = {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script, answer]}}
    config = kubeconfig(kube.server, user, **{"certificate-authority": str(kube.ca_file)})
    params = ClusterParams.parse({"kubeconfig": write("config", config)})
    cluster = connect(params, Context(Deadline(6)))
    for _ in range(20):
        assert cluster.list(NODES).version
    assert 2 <= len(runs.read_text()) < 10
    pause.write_text("8")
    time.sleep(1)
    with pytest.raises(Transient, match="credential plugin"):
        cluster.list(NODES)


def test_a_client_certificate_is_presented(write, tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    user = {"client-certificate": certificate, "client-key": key}
    with serving(Response('{"metadata": {"resourceVersion": "7"}}'), ssl_context=tls) as url:
        config = kubeconfig(url, user, **{"certificate-authority": certificate})
        assert list_nodes(kubeconfig=write("config", config)).version == "7"


def test_a_pod_uses_its_service_account(kube, write, monkeypatch):
    module = "kubernetes.config.incluster_config"
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kube.server.rpartition(":")[2])
    monkeypatch.setattr(f"{module}.SERVICE_TOKEN_FILENAME", write("token", kube.token))
    monkeypatch.setattr(f"{module}.SERVICE_CERT_FILENAME", str(kube.ca_file))
    assert list_nodes().version


def test_refusals_name_their_cause(kube, write, tmp_path):
    trusted = {"certificate-authority": str(kube.ca_file)}
    stranger = {"certificate-authority": make_certificate(tmp_path)[0]}
    for config, error, words in [
        (kubeconfig(kube.server, **trusted), Permanent, "does not accept our credentials"),
        (kubeconfig(kube.server, **stranger), Permanent, "certificate verify failed"),
        (kubeconfig(f"https://127.0.0.1:{free_port()}"), Transient, "list nodes at .*refused"),
    ]:
        with pytest.raises(error, match=words):
            list_nodes(kubeconfig=write("config", config))
    with pytest.raises(BadInput, match="unknown context 'admn'; did you mean 'admin'"):
        list_nodes(context="admn")


SERVER, USER = "https://127.0.0.1:9", {"token": "s3cret"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no current-context"),
        ("[s3cret]", "not a kubeconfig"),
        ("users: [{token: s3cret}]", "not a kubeconfig"),
        ("users: {token: 's3cret", "bad YAML"),
        (kubeconfig(SERVER, USER) | {"users": [{"name": "u", **USER}]}, "Expected key user"),
        (kubeconfig(SERVER, USER) | {"clusters": []}, "name k"),
        (kubeconfig("127.0.0.1:9", USER), "no https:// server"),
        (kubeconfig(SERVER, USER, **{"certificate-authority": "absent"}), "does not exist"),
        (kubeconfig(SERVER, USER, **{"certificate-authority-data": "a"}), "damaged"),
        (
            kubeconfig(SERVER, USER, **{"certificate-authority-data": "YQ=="}),
            "cannot load the cert",
        ),
        (kubeconfig(SERVER, USER, **{"proxy-url": "ftp://u:s3cret@127.0.0.1:9"}), "proxy"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(write, monkeypatch, content, words):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name)
    for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, SERVER)
    with pytest.raises(BadInput, match=words) as caught:
        list_nodes(kubeconfig=write("config", content))
    assert "s3cret" not in str(caught.value)


def test_no_cluster_at_all():
    with pytest.raises(BadInput, match="set KUBECONFIG"):
        list_nodes()
