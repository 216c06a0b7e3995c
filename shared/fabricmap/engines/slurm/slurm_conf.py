"""What slurm.conf says on disk, which is what the next reconfigure will load."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

Settings = Mapping[str, str]  # keys in lower case

_SETTING = re.compile(r'(?<!\S)(\w++)=(?:"([^"]*+)"|(\S*+))')


@dataclass(frozen=True)
class SlurmConf:
    partitions: Mapping[str, Settings]  # with what they inherit from `PartitionName=DEFAULT`
    node_sets: Mapping[str, Settings]
    reconfig_flags: tuple[str, ...]
    unreadable: tuple[str, ...]  # files; if there are any, the rest may be incomplete

    def has_flag(self, flag: str) -> bool:
        return flag.lower() in map(str.lower, self.reconfig_flags)


def read_slurm_conf(lines: str) -> SlurmConf:
    """From the controller script, which has followed includes and joined continued lines."""
    partitions, node_sets, unreadable = {}, {}, []
    defaults: dict[str, str] = {}
    flags = ""
    for line in lines.splitlines():
        keys = {key.lower(): quoted or bare for key, quoted, bare in _SETTING.findall(line)}
        if line.startswith("Unreadable="):
            unreadable.append(line.partition("=")[2])
        elif keys.get("partitionname", "").upper() == "DEFAULT":
            defaults |= keys
        elif "partitionname" in keys:
            partitions[keys["partitionname"]] = defaults | keys
        elif "nodeset" in keys:
            node_sets[keys["nodeset"]] = keys
        else:
            flags = keys.get("reconfigflags", flags)
    return SlurmConf(partitions, node_sets, tuple(re.findall(r"\w+", flags)), tuple(unreadable))
