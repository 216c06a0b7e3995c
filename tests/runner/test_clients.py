"""A real `serve` beside clients that are idle, slow, too large or in a browser."""

import http.client
import socket
import ssl
from contextlib import ExitStack

import pytest
import urllib3
import yaml

from fabricmap.limits import MAX_REQUEST_BYTES
from tests.rigs.tls import make_certificate
from tests.serving import running_serve

REQUEST = b'{"provider": {"name": "test"}, "engine": {"name": "slurm"}}'
BEARER = {"Authorization": "Bearer letmein"}
POST = b"POST /v1/generate HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer letmein\r\n"


class Served:
    def __init__(self, server, certificate):
        self.server, self.certificate, self.address = (
            server,
            certificate,
            ("127.0.0.1", server.port),
        )
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.port}"

    def connect(self):
        plain = socket.create_connection(self.address, timeout=60)
        if not self.certificate:
            return plain
        context = ssl.create_default_context(cafile=self.certificate)
        return context.wrap_socket(plain, server_hostname="127.0.0.1")

    def ask(self, method, path, **options):
        with urllib3.PoolManager(ca_certs=self.certificate, retries=False, timeout=60) as pool:
            return pool.request(method, self.url + path, **options)


@pytest.fixture(scope="module", params=["open", "tls-and-token"])
def served(request, tmp_path_factory):
    folder, certificate = tmp_path_factory.mktemp("serve"), None
    settings = {"http": {"port": 0, "host": "127.0.0.1"}, "store": str(folder / "store")}
    if request.param == "open":
        settings["auth"] = "none"
    else:
        certificate, key = make_certificate(folder)
        settings["http"]["ssl"], settings["ssl"] = True, {"cert": certificate, "key": key}
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    env = {"FABRICMAP_TOKEN": "letmein"} if certificate else {}
    with running_serve("-c", folder / "config.yaml", env=env) as server:
        yield Served(server, certificate)


def status_of(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status


@pytest.mark.fault("D24")
@pytest.mark.parametrize("sent", [None, 0, 20, -1], ids=["no-hello", "silent", "header", "body"])
def test_it_answers_while_100_clients_keep_it_waiting(served, sent):
    """One of them is still served afterwards, so the answers waited for no timeout."""
    whole = POST + b"Content-Length: %d\r\n\r\n%s" % (len(REQUEST), REQUEST)
    with ExitStack() as stack:
        for number in range(100):
            if sent is None and number != 80:
                stack.enter_context(socket.create_connection(served.address, timeout=60))
                continue
            client = stack.enter_context(served.connect())
            client.sendall(whole[: sent or 0])
            if number == 80:
                witness = client
        assert served.ask("GET", "/healthz").status == 200
        assert served.ask("POST", "/v1/generate", body=REQUEST, headers=BEARER).status == 202
        witness.sendall(whole[sent or 0 :])
        assert status_of(witness) == 202


def test_a_body_is_read_whole_however_it_is_sent(served):
    form = BEARER | {"Content-Type": "multipart/form-data"}
    answers = [
        served.ask("POST", "/v1/generate", body=REQUEST, headers=form),
        served.ask("POST", "/v1/generate", body=iter([REQUEST[:9], REQUEST[9:]]), headers=BEARER),
    ]
    assert [each.status for each in answers] == [202, 202] and answers[0].data == answers[1].data


def test_a_body_over_the_limit_is_refused_without_waiting_for_its_end(served):
    with served.connect() as announced:
        announced.sendall(POST + b"Content-Length: 99999999999\r\n\r\n")
        assert status_of(announced) == 413
    with served.connect() as chunked:
        chunked.sendall(POST + b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n")
        chunked.sendall(b" " * (MAX_REQUEST_BYTES + 1))
        assert status_of(chunked) == 413
    assert "ERROR" not in served.server.log_text()


@pytest.mark.fault("D29")
@pytest.mark.parametrize("path", ["/v1/generate?force=true", "/v1/lookup"])
def test_a_page_of_another_site_may_not_post(served, path):
    remembered = urllib3.make_headers(basic_auth="me:letmein")  # a browser adds it by itself

    def status(**headers):
        return served.ask("POST", path, body=REQUEST, headers=remembered | headers).status

    for origin in ("https://example.com", "null", "http://127.0.0.1:1", "http://[", ""):
        assert status(Origin=origin) == 403
    assert status(Origin="http://example.com", Host="example.com") == 403  # a name turned to us
    assert status() in (200, 202) and status(Origin=served.url) in (200, 202)
    with_bearer = status(Origin="https://example.com", authorization="Bearer letmein")
    assert with_bearer in ((200, 202) if served.certificate else (403,))
