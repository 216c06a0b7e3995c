"""Request signatures and policy statements, as Oracle documents them."""

import base64
import hashlib
import re
import time
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import jwt
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

VERBS = ["inspect", "read", "use", "manage"]
_TOKEN_SECRET = "only the stand-in signs session tokens with this"
_STATEMENT = re.compile(
    r"Allow any-user to (\w+) ([\w-]+) in (tenancy|compartment id \S+) where (.+)"
)
_TOKEN = re.compile(r"(all|any) ?\{|\}|([\w.]+) ?= ?('[^']*')")


class Fault(Exception):
    def __init__(self, status, code, message="refused by the stand-in"):
        self.status, self.code, self.message = status, code, message


class Principal(NamedTuple):
    id: str
    type: str


@cache
def key():
    return rsa.generate_private_key(65537, 2048)


def key_pem(passphrase=None):
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    form = serialization.PrivateFormat.PKCS8
    return key().private_bytes(serialization.Encoding.PEM, form, encryption).decode()


def session_token(subject, tenancy, kind="fnfunc", seconds=3600):
    now = int(time.time())
    claims = {"sub": subject, "res_type": kind, "res_tenant": tenancy, "iat": now}
    return jwt.encode(claims | {"exp": now + seconds}, _TOKEN_SECRET)


def authenticate(method, target, headers, body=None):
    """`headers` has lower-case keys. A given `body` must be covered by the signature."""
    try:
        fields = dict(re.findall(r'(\w+)="([^"]*)"', headers["authorization"]))
        names = fields["headers"].split()
        values = {**headers, "(request-target)": f"{method.lower()} {target}"}
        signed = "\n".join(f"{name}: {values[name]}" for name in names).encode()
        signature = base64.b64decode(fields["signature"])
        key().public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        assert {"date", "host", "(request-target)"} <= set(names)
        assert abs(parsedate_to_datetime(headers["date"]).timestamp() - time.time()) < 300
        if body is not None:
            digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
            assert "x-content-sha256" in names and headers["x-content-sha256"] == digest
        if not fields["keyId"].startswith("ST$"):
            return Principal(fields["keyId"].split("/")[1], "user")
        claims = jwt.decode(fields["keyId"][3:], _TOKEN_SECRET, ["HS256"])
        return Principal(claims["sub"], claims["res_type"])
    except (KeyError, AssertionError, InvalidSignature, jwt.InvalidTokenError):
        raise Fault(401, "NotAuthenticated") from None


def allows(statement, verb, resource, compartment, variables):
    match = _STATEMENT.fullmatch(statement)
    return bool(
        match
        and VERBS.index(match[1]) >= VERBS.index(verb)
        and match[2] == resource
        and match[3] in ("tenancy", f"compartment id {compartment}")
        and _holds(match[4], variables)
    )


def _holds(condition, variables):
    """A variable that the request lacks makes its comparison false."""
    stack = [(all, [])]
    for token in _TOKEN.finditer(condition):
        if token[1]:
            stack.append((all if token[1] == "all" else any, []))
        elif token[2]:
            value, wanted = variables.get(token[2], "").lower(), token[3][1:-1].lower()
            is_pattern = token[2] == "target.object.name"
            # Oracle documents a wildcard only at the ends.
            assert not is_pattern or "*" not in wanted.strip("*"), f"bad pattern {wanted}"
            matches = fnmatchcase(value, wanted) if is_pattern else value == wanted
            stack[-1][1].append(bool(value) and matches)
        else:
            combine, results = stack.pop()
            stack[-1][1].append(combine(results))
    ((_, (result,)),) = stack
    return result
