"""A real kube-apiserver that asks a function whose a bearer token is, as EKS, GKE and OKE do."""

import json
from contextlib import contextmanager

import yaml
from werkzeug import Request, Response

from tests.rigs.kube import running_kube
from tests.rigs.tls import make_certificate
from tests.standins.server import serving


@contextmanager
def kube_with_token_webhook(folder, identify, **options):
    """`identify(token)` returns (user name, groups), or None to refuse. Yields a running Kube.

    Answers are not cached, so a token that `identify` stops accepting is refused at once.
    """

    @Request.application
    def webhook(request):
        review = request.get_json()
        identity = identify(review["spec"]["token"])
        review["status"] = {"authenticated": identity is not None}
        if identity is not None:
            review["status"]["user"] = {"username": identity[0], "groups": list(identity[1])}
        return Response(json.dumps(review), content_type="application/json")

    folder.mkdir(parents=True, exist_ok=True)
    certificate, key = make_certificate(folder)
    with serving(webhook, ssl_context=(certificate, key)) as url:
        cluster = {"server": url, "certificate-authority": certificate}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "webhook",
            "clusters": [{"name": "webhook", "cluster": cluster}],
            "users": [{"name": "webhook", "user": {}}],
            "contexts": [{"name": "webhook", "context": {"cluster": "webhook", "user": "webhook"}}],
        }
        (folder / "webhook.yaml").write_text(yaml.safe_dump(config))
        flags = (
            f"--authentication-token-webhook-config-file={folder / 'webhook.yaml'}",
            "--authentication-token-webhook-version=v1",
            "--authentication-token-webhook-cache-ttl=0s",
        )
        with running_kube(folder, api_flags=flags, **options) as kube:
            yield kube
