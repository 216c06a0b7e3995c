"""For a provider that asks a vendor's HTTP API."""

from fabricmap.backends.http import ATTEMPT_SECONDS, JsonApi, Refused
from fabricmap.backends.urls import Url

__all__ = ["ATTEMPT_SECONDS", "JsonApi", "Refused", "Url"]
