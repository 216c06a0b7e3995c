"""Signature Version 4, as the receiving side works it out. Uses nothing of the SDK."""

import hashlib
import hmac
from urllib.parse import quote, urlencode


def signature(method, path, query, headers, body, date, scope, secret="test"):
    """`headers` are the signed ones, in lower case."""
    asked = "\n".join(
        [
            method,
            path,
            urlencode(sorted(query.items()), quote_via=quote),
            "".join(f"{name}:{value}\n" for name, value in sorted(headers.items())),
            ";".join(sorted(headers)),
            hashlib.sha256(body).hexdigest(),
        ]
    )
    statement = f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{hashlib.sha256(asked.encode()).hexdigest()}"
    digest = f"AWS4{secret}".encode()
    for part in *scope.split("/"), statement:
        digest = hmac.digest(digest, part.encode(), "sha256")
    return digest.hex()
