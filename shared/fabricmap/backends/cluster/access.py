"""What a cloud's sign-in adapter (`eks`, `gke`, `oke`) returns from `sign_in(name)`."""

from collections.abc import Callable
from typing import NamedTuple


class Access(NamedTuple):
    server: str
    ca_pem: str | None  # None: the certificate is publicly trusted
    token: Callable[[], str]  # called every second, so it caches and renews by itself
