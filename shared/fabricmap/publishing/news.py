"""Tells whether an instance event concerns a target, without calling its scheduler."""

from fabricmap.backends.clock import WORST_SKEW
from fabricmap.errors import Permanent
from fabricmap.records.origins import read_head
from fabricmap.records.ownership import read_target
from fabricmap.records.runtime import Runtime


def has_news(runtime: Runtime, name: str) -> bool:
    """Return whether anything has changed since the target's last step, or a node is awaited.

    A change that somebody made at the scheduler does not count, since the schedule repairs that.
    When in doubt, return True.
    """
    config, now = runtime.config, runtime.clock()
    if (target := config.targets.get(name)) is None:
        return True
    try:
        state, override, *_ = read_target(config, runtime.records, name)
        head = read_head(config, runtime.records, target.source)
    except Permanent:
        return True  # the publication records the error
    changed_at = (
        *(version.at for version in (*head.history[-1:], *head.cables[-1:])),
        *head.arrived.values(),
        *head.missing_since.values(),
    )
    has_failed_to_publish = state.failure and head.current and head.current.digest != state.digest
    return bool(
        has_failed_to_publish
        or max(changed_at, default=0) > state.handled_until
        or state.recheck_until > now
        or override.revision != state.override_seen
        # The schedule has missed its turn, and the target would soon be stale.
        or not -WORST_SKEW <= now - state.handled_until <= config.max_age / 2
    )
