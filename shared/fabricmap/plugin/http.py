"""A JSON client and URL types, for a provider that calls a vendor's HTTP API."""

from fabricmap.backends.http import ATTEMPT_SECONDS, Form, JsonApi, Refused
from fabricmap.backends.urls import HttpsUrl, Url

__all__ = ["ATTEMPT_SECONDS", "Form", "HttpsUrl", "JsonApi", "Refused", "Url"]
