"""The HTTP API: one WSGI app for every platform."""

from fabricmap.api.app import create_app

__all__ = ["create_app"]
