"""A proxy before the real kube-apiserver, which records calls and can answer some itself."""

from contextlib import contextmanager

import urllib3
from werkzeug import Request, Response

from tests.standins.server import serving


class Front:
    def __init__(self, kube):
        self.calls = []  # (method, path)
        self.intercept = lambda request: None  # may return a Response
        self.url = None
        self._kube = kube
        self._http = urllib3.PoolManager(ca_certs=str(kube.ca_file), maxsize=16)

    @property
    def writes(self):
        return [call for call in self.calls if call[0] != "GET"]

    def __call__(self, environ, start_response):
        request = Request(environ)
        self.calls.append((request.method, request.path))
        body = request.get_data()
        response = self.intercept(request)
        if response is None:
            headers = {"Authorization": f"Bearer {self._kube.token}"}
            headers["Content-Type"] = request.content_type or "application/json"
            url = self._kube.server + request.full_path
            answer = self._http.request(request.method, url, body=body, headers=headers)
            response = Response(answer.data, answer.status, content_type="application/json")
        return response(environ, start_response)


def kubeconfig(server, user=None, **cluster):
    return {
        "current-context": "c",
        "clusters": [{"name": "k", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user or {"token": "dummy"}}],
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
    }


@contextmanager
def fronted(kube):
    front = Front(kube)
    with serving(front) as front.url:
        yield front
