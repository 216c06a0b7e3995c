"""Runs and checks the first refresh after Terraform deploys a new configuration or new code."""

import time
from collections.abc import Callable

from fabricmap import logs
from fabricmap.backends.store import open_store
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.operations.first_refresh import FirstRefresh
from fabricmap.operations.refusals import Platform, check_deployable

__all__ = ["Platform", "run_first_refresh"]

_PAUSE = 2


def run_first_refresh(
    config_url: str,
    platform: Platform,
    dispatcher: Callable[[], Dispatcher],
    *,
    seconds: float,
    wait: bool = True,
    since: float | None = None,
) -> str:
    """Check the configuration, start a refresh, and return what is still wrong after `seconds`.

    Failures are tried again meanwhile, since a new role or bucket takes a while to work. Without
    `wait`, only the start must succeed. A fault in the configuration raises BadInput at once.
    """
    logs.log_as_json()
    began, refresh = time.time(), None
    while True:
        try:
            if refresh is None:
                _check_configuration(config_url, platform)
                ready = _started(dispatcher)
                refresh = FirstRefresh(ready, since or began, ready.queue_examination)
            problems = list(refresh.problems()) if wait else []
        except BadInput:
            raise
        except FabricmapError as error:
            problems = [str(error)]
        if not problems:
            return ""
        if time.time() + _PAUSE > began + seconds:
            return "\n".join(
                ["fabricmap is deployed, but its first refresh has not passed:", *problems]
            )
        time.sleep(_PAUSE)


def _check_configuration(config_url: str, platform: Platform) -> None:
    """Check the whole configuration, which `terraform plan` cannot do with prebuilt packages."""
    store_url, _, name = config_url.rpartition("/config/")
    if (stored := open_store(store_url).get(f"config/{name}")) is None:
        # S3 may report a new object as missing for a while after versioning is turned on.
        raise Transient(f"{config_url}: the bucket does not show the configuration yet")
    check_deployable(stored.data.decode(), platform)


def _started(dispatcher: Callable[[], Dispatcher]) -> Dispatcher:
    try:
        ready = dispatcher()
    except BadInput as error:  # the configuration was just checked, so this read missed it
        raise Transient(str(error)) from None
    ready.on_deployment()
    return ready
