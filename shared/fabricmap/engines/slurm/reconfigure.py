"""Finds what a reconfigure would undo, since it rebuilds every partition from slurm.conf."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from fabricmap.engines.slurm.conf_syntax import Settings
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.reading import host_names
from fabricmap.plugin import BadInput
from fabricmap.plugin.hosts import abbreviate

_KEEP_STATE, _KEEP_ALL = "KeepPartState", "KeepPartInfo"
# Settings that operators change by hand and that read back as written, with their defaults.
_LISTS = {"AllowGroups": "ALL", "AllowAccounts": "ALL", "AllowQos": "ALL", "Topology": ""}
_SHOWN = 5


class Loss(NamedTuple):
    what: str
    flag: str = _KEEP_ALL  # of ReconfigFlags, which prevents it; "" if none does
    grave: bool = False  # enough to hold the reconfigure


def losses(now: ControllerState) -> list[Loss]:
    """List what a reconfigure would undo, grave losses first.

    The list is empty if part of slurm.conf could not be read.
    """
    conf = now.slurm_conf
    if conf.unreadable:
        return []
    members = _Members(now)
    found = [
        Loss(f"bring back partition {name}, which only slurm.conf has", flag="")
        for name in conf.partitions
        if name not in now.report.partitions
    ]
    if conf.has_flag(_KEEP_ALL):
        return found
    for name, live in now.report.partitions.items():
        if (written := conf.partitions.get(name)) is None:
            found.append(Loss(f"delete partition {name}, which is not in slurm.conf", grave=True))
        else:
            found += _setting_losses(name, live, written)
            found += members.losses(name, written)
    found = [loss for loss in found if not conf.has_flag(loss.flag)]
    return sorted(found, key=lambda loss: not loss.grave)


def describe(found: list[Loss], now: ControllerState) -> str:
    """Complete the sentence "A reconfigure would ...", and say how to prevent the losses."""
    what = ", and ".join(loss.what for loss in found[:_SHOWN])
    if len(found) > _SHOWN:
        what += f", and make {len(found) - _SHOWN} more changes to partitions"
    agree = "make the `PartitionName=` lines of slurm.conf agree with `scontrol show partition`"
    if not all(loss.flag for loss in found):
        return f"{what}. To prevent that, {agree}"
    flag = _KEEP_STATE if all(loss.flag == _KEEP_STATE for loss in found) else _KEEP_ALL
    flags = ",".join([*now.slurm_conf.reconfig_flags, flag])
    return f"{what}. To prevent that, set `ReconfigFlags={flags}` in slurm.conf, or {agree}"


def _setting_losses(name: str, live: Mapping[str, str], written: Settings) -> Iterator[Loss]:
    state, next_state = live.get("State", "UP"), written.get("state", "UP").upper()
    if not next_state.startswith(state):  # Slurm takes DRAINED for DRAIN
        effect = " (its queued jobs would start)" if next_state == "UP" else ""
        what = f"change partition {name} from {state} to {next_state}{effect}"
        yield Loss(what, _KEEP_STATE, grave=True)
    for key, default in _LISTS.items():
        value, next_value = live.get(key, default), written.get(key.lower(), default)
        if set(value.lower().split(",")) != set(next_value.lower().split(",")):
            yield Loss(f"change {key} of partition {name} to {next_value or 'the default'}")
    limit, next_limit = live.get("MaxTime", "UNLIMITED"), written.get("maxtime", "UNLIMITED")
    if _minutes(limit) != _minutes(next_limit):
        yield Loss(f"change MaxTime of partition {name} from {limit} to {next_limit}")


def _minutes(time: str) -> int | None:
    """Parse a Slurm time limit into minutes, rounded up as Slurm does. None means no limit."""
    match = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", time)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    if not match[1] and len(parts) < 3:
        parts.insert(0, 0)
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return (int(match[1] or 0) * 24 + hours) * 60 + minutes + -(-seconds // 60)


class _Members:
    """The nodes that slurm.conf gives a partition, by name or through node sets."""

    def __init__(self, now: ControllerState) -> None:
        self._now = now
        self._node_sets = now.slurm_conf.node_sets

    def losses(self, name: str, written: Settings) -> Iterator[Loss]:
        if written.get("nodes") == self._now.report.partitions[name].get("Nodes"):
            return
        try:
            after = self._resolve(written.get("nodes", ""))
        except BadInput:  # Slurm may read a host list that we cannot, and that is not a loss
            return
        before, settings = self._now.members[name], self._now.report.node_settings
        # Slurm 22.05 lists powered-down nodes only in their partitions, so we cannot judge those.
        leaving = (before - after) & self._now.known
        dynamic = {node for node in leaving if node in settings and settings[node].dynamic}
        if dynamic:
            what = f"take the dynamic nodes {abbreviate(dynamic)} out of partition {name}"
            yield Loss(what, grave=True)
        if others := leaving - dynamic:
            yield Loss(f"take {abbreviate(others)} out of partition {name}")
        if joining := (after & self._now.known) - before:
            yield Loss(f"add {abbreviate(joining)} to partition {name}")

    def _resolve(self, hostlist: str) -> set[str]:
        nodes = self._named(hostlist)
        for name in nodes & self._node_sets.keys():
            node_set = self._node_sets[name]
            nodes |= self._named(node_set.get("nodes", ""))
            for feature in re.split(r"[,&|()\[\]]", node_set.get("feature", "")):
                nodes.update(self._by_feature.get(feature, ()))
        return nodes

    def _named(self, hostlist: str) -> set[str]:
        names = set(host_names(",".join(hostlist.split())))
        return names | self._now.known if {"ALL", "All", "all"} & names else names

    @cached_property
    def _by_feature(self) -> Mapping[str, list[str]]:
        nodes = defaultdict(list)
        for node, settings in self._now.report.node_settings.items():
            for feature in filter(None, settings.features.split(",")):
                nodes[feature].append(node)
        return nodes
