"""The error body that Google's JSON APIs share."""

import json

import flask


def refuse(status, message, reason=None, retry_after=None):
    error = {"code": status, "message": message}
    if reason:
        error["errors"] = [{"message": message, "domain": "global", "reason": reason}]
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return flask.Response(json.dumps({"error": error}), status, headers, "application/json")
