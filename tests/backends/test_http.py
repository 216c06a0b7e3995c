import gzip
import socketserver
import threading
from contextlib import contextmanager

import pytest
from werkzeug import Request, Response

from fabricmap.backends import http
from fabricmap.backends.clock import Deadline
from fabricmap.backends.http import JsonApi
from fabricmap.backends.paging import pages
from fabricmap.backends.retry import LONGEST_PAUSE
from fabricmap.errors import BadInput, OutOfTime, Permanent, Refused, Transient
from tests.rigs import free_port
from tests.rigs.tls import make_certificate
from tests.standins.server import serving


class Script:
    """Gives its answers in turn, and the last one from then on."""

    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def __call__(self, environ, start_response):
        request = Request(environ)
        request.get_data()
        self.seen.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return answer(environ, start_response)


def api(url, seconds=60, **options):
    headers = {"Authorization": "Bearer s3cret"}
    return JsonApi("the Test API", url, Deadline(seconds), **{"headers": headers, **options})


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(http.time, "sleep", waited.append)
    return waited


def test_sends_headers_query_and_body_and_reads_gzip():
    script = Script(Response(gzip.compress(b'{"a": 1}'), headers={"Content-Encoding": "gzip"}))
    with serving(script) as url:
        assert api(f"{url}/base/").post("/v1/x", {"b": 2}, {"q": "a&b", "no": None}) == {"a": 1}
    (request,) = script.seen
    assert (request.full_path, request.json) == ("/base/v1/x?q=a%26b", {"b": 2})
    assert request.headers["Authorization"] == "Bearer s3cret"


@pytest.mark.fault("B31")
def test_waits_as_told_up_to_a_cap_and_tries_again(waits):
    throttled = [Response(status=429, headers={"Retry-After": v}) for v in ("7", "9999", "soon")]
    with serving(Script(*throttled, Response(status=500), Response("[]"))) as url:
        assert api(url).get("/x") == []
    assert waits[:2] == [7, LONGEST_PAUSE] and len(waits) == 4


def test_gives_up_after_five_tries_or_when_the_wait_outlasts_the_deadline(waits):
    with serving(Script(Response(status=503, headers={"Retry-After": "25"}))) as url:
        with pytest.raises(Transient, match="Test API at 127.*GET /x: answered 503, in 5 tries"):
            api(url).get("/x")
        waits.clear()
        with pytest.raises(OutOfTime, match="answered 503, and no time is left"):
            api(url, 20).get("/x")
    assert waits == []
    with pytest.raises(Transient, match="cannot connect"):
        api(f"http://127.0.0.1:{free_port()}").get("/x")


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (Response("bad token s3cret", 401), Refused, "refused with 401; check the credentials"),
        (Response("s3cret", 404), Refused, "answered 404"),
        (Response("\n<!doctype html>s3cret"), Permanent, "answered HTML"),
        (Response('{"s3cret": '), Transient, "not valid JSON"),
        (Response("[" * 9000), Transient, "not valid JSON"),
        (Response(""), Transient, "is empty"),
        (Response(" " * 20_000), Permanent, "over 10,000 bytes"),
        (
            Response(gzip.compress(b" " * 10**6), headers={"Content-Encoding": "gzip"}),
            Permanent,
            "over 10,000 bytes",
        ),
        (Response(" " * 20_000, 302, {"Location": "/x"}), Permanent, "over 10,000 bytes"),
        (Response(status=302, headers={"Location": "/x"}), Permanent, "again and again"),
    ],
)
def test_names_the_api_and_the_cause_but_no_secret(answer, kind, words):
    with serving(Script(answer)) as url, pytest.raises(kind, match=f"Test API.*{words}") as caught:
        api(url, limit=10_000).get("/x")
    assert "s3cret" not in str(caught.value)


def test_follows_a_redirect_only_on_the_same_host():
    other = Script(Response("1"))
    with serving(other) as elsewhere:
        moves = [Response(status=307, headers={"Location": to}) for to in ("/y", elsewhere)]
        script = Script(moves[0], Response("2"), moves[1])
        with serving(script) as url:
            assert api(url).get("/x") == 2
            with pytest.raises(Permanent, match="credentials do not follow"):
                api(url).post("/login", {"password": "s3cret"})
    assert script.seen[1].path == "/y" and other.seen == []


@contextmanager
def dripping(start, drop):
    stop = threading.Event()

    class Drip(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(start)
            while not stop.wait(0.02):
                self.request.sendall(drop)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Drip) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            stop.set()
            server.shutdown()


@pytest.mark.parametrize(
    ("start", "drop"),
    [(b"", b""), (b"HTTP/1.1 200 OK\r\nX: ", b"x"), (b"HTTP/1.1 200 OK\r\n\r\n", b" ")],
    ids=["silent", "headers", "body"],
)
def test_a_server_that_hangs_or_drips_is_left_at_the_deadline(start, drop):
    with dripping(start, drop) as url, pytest.raises(OutOfTime, match="Test API.*hangs"):
        api(url, 0.4).get("/x")


def test_verifies_tls(tmp_path):
    pair = make_certificate(tmp_path)
    with serving(Script(Response("1")), ssl_context=pair) as url:
        assert api(url, ca_file=pair[0]).get("/x") == 1
        with pytest.raises(Permanent, match="certificate is not trusted"):
            api(url).get("/x")
        with pytest.raises(BadInput, match="PEM certificates"):
            api(url, ca_file=pair[1])


def test_goes_through_the_environments_proxy(monkeypatch):
    proxy, target = Script(Response("1")), f"127.0.0.1:{free_port()}"
    with serving(proxy) as url:
        monkeypatch.setenv("http_proxy", url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "")
        assert api(f"http://{target}").get("/x") == 1
    assert proxy.seen[0].host == target
    assert proxy.seen[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("url", ["127.0.0.1", "ftp://127.0.0.1", "http://u:s3cret@127.0.0.1", ""])
def test_refuses_what_is_no_plain_url(url):
    with pytest.raises(BadInput, match="address of the Test API should be a URL") as caught:
        api(url)
    assert "s3cret" not in str(caught.value)


def test_a_token_cannot_add_a_header():
    client = api(f"http://127.0.0.1:{free_port()}", headers={"Authorization": "a\r\nX: b"})
    with pytest.raises(BadInput, match="Authorization holds a line break"):
        client.get("/x")


@pytest.mark.fault("B22")
def test_pages_end_or_fail():
    assert list(pages("it", {"": (1, "t"), "t": (2, "")}.get)) == [1, 2]
    with pytest.raises(Transient, match="it gave the same page token twice"):
        list(pages("it", {"": (1, "t"), "t": (2, "u"), "u": (3, "t")}.get))
