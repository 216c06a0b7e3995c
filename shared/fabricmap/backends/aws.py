"""What the AWS adapters share: clients that keep to a deadline, and errors that name a cause."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from fabricmap import __version__
from fabricmap.backends.clock import Deadline
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.errors import Refused as Refused

Keys = Mapping[str, str | None]

_READ_SECONDS = 20
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
_NOT_SIGNED_IN = {
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_PASSING = {
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
}
_NOT_REACHED = (
    exceptions.ConnectionError,
    exceptions.CredentialRetrievalError,
    exceptions.FlexibleChecksumError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)
_NOT_AUTHORIZED = re.compile(r"not authorized to perform:? ([\w:-]+)")
# Matches the causes of a denial that granting the action to the caller would not mend.
_OTHER_CAUSE = re.compile(r"\bKMS\b|explicit deny|because no (?!identity-based)", re.IGNORECASE)
_creating = threading.Lock()  # clients are safe across threads; their session is not


@cache
def session() -> Any:
    """Return the process's one session, so that credentials and service models are loaded once."""
    return boto3.Session()


def client(
    service: str,
    region: str | None = None,
    *,
    deadline: Deadline | None = None,
    attempts: int = 3,
    read_timeout: float = _READ_SECONDS,
    keys: Keys | None = None,
    **settings: Any,
) -> Any:
    """Create a client for an AWS service, whose calls keep to the deadline.

    Without a deadline, a call to a service that hangs ends within about a minute.
    """
    config = Config(
        connect_timeout=5,
        read_timeout=read_timeout,
        retries={"mode": "standard", "total_max_attempts": attempts},
        user_agent_extra=f"fabricmap/{__version__}",
        **settings,
    )
    with calling(service), _creating:
        made = session().client(service, region_name=region, config=config, **(keys or {}))
    if deadline:

        def shorten(request: Any, **_: Any) -> None:
            request.context["read_timeout"] = deadline.remaining(_READ_SECONDS)

        made.meta.events.register("before-send", shorten)
    return made


def assume_role(
    role: str, region: str | None, deadline: Deadline | None = None, keys: Keys | None = None
) -> Keys:
    """Assume a role, and return its keys for `client`. They last an hour."""
    denied = "denied; allow the caller in the role's trust policy, and grant it sts:AssumeRole"
    sts = client("sts", region, deadline=deadline, keys=keys)
    with calling("sts:AssumeRole", role, AccessDenied=denied):
        given = sts.assume_role(RoleArn=role, RoleSessionName="fabricmap")["Credentials"]
    return {
        "aws_access_key_id": given["AccessKeyId"],
        "aws_secret_access_key": given["SecretAccessKey"],
        "aws_session_token": given["SessionToken"],
    }


def region_of(arn: str) -> str | None:
    parts = arn.split(":", 5)
    if len(parts) < 6:
        raise BadInput(f"{arn[:200]!r} is not an ARN (arn:aws:SERVICE:REGION:ACCOUNT:NAME)")
    return parts[3] or None


@contextmanager
def calling(action: str, subject: str = "", **advice: str) -> Iterator[None]:
    """Translate the SDK's errors into fabricmap's.

    `action` is the IAM action, and `advice` gives the words to use for an error code. AWS's own
    message may echo a session token or a signed URL, so it is quoted only for a denial.
    """
    what = f"{action} on {subject}" if subject else action
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")[:100]
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if code in _PASSING or status == 429 or status >= 500:
            raise Transient(f"{what}: AWS answered {code or status}, after retries") from None
        if reason := _other_reason(action, code, error.response.get("Error", {}).get("Message")):
            raise Refused(f"{what}: AWS says: {reason} ({code})", status, code) from None
        if code in _NOT_SIGNED_IN:
            problem = "the credentials are wrong or have expired"
        elif code in _DENIED or status == 403:
            problem = f"denied; grant the permission {action}"
        else:
            problem = "refused"
        message = f"{what}: {advice.get(code, problem)} ({code or status})"
        raise Refused(message, status, code) from None
    except _NOT_REACHED as error:
        raise Transient(
            f"{what}: no answer from AWS ({type(error).__name__}); "
            "a private subnet needs a NAT gateway or an endpoint for this service"
        ) from None
    except exceptions.NoCredentialsError:
        raise Permanent(f"{what}: found no AWS credentials; set AWS_PROFILE or a role") from None
    except exceptions.NoRegionError:
        raise BadInput(f"{what}: no region is set; name one, or set AWS_DEFAULT_REGION") from None
    except exceptions.ParamValidationError:
        raise BadInput(f"{what}: AWS does not take such a name or value") from None
    except exceptions.BotoCoreError as error:
        raise Permanent(f"{what}: {error}") from None
    except ResponseParserError:
        raise Transient(f"{what}: the answer is not AWS's; is a proxy in the way?") from None


def _other_reason(action: str, code: str, message: str | None) -> str:
    """Return AWS's reason for a denial that granting `action` would not mend, or else ""."""
    reason = (message or "").partition(" Encoded authorization failure message")[0][:600]
    lacking = _NOT_AUTHORIZED.search(reason)
    has_other_cause = _OTHER_CAUSE.search(reason) or (lacking and lacking[1] != action)
    return reason if code.upper().startswith("KMS") or (code in _DENIED and has_other_cause) else ""
