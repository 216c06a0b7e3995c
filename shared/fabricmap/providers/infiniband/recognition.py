"""Recognises an adapter that has lost its description, by its GUID and its switch port.

A host that boots without rdma-ndd has the factory's descriptions, but it has not moved.
"""

from collections.abc import Collection, Iterator, Mapping

from fabricmap.plugin import Finding
from fabricmap.providers.infiniband.capture import Capture, Listed
from fabricmap.providers.infiniband.names import host_and_adapter


def adapter_names(capture: Capture, hosts: Collection[str]) -> dict[str, str]:
    """Return the descriptions that name one of the hosts, to be remembered for later scans."""
    return {
        key: description
        for id_, listed in capture.items()
        for key, description in _adapters(id_, listed)
        if description.partition(" ")[0] in hosts
    }


def restore_names(capture: Capture, remembered: Mapping[str, str]) -> list[Finding]:
    """Give each unnamed adapter its earlier description, unless another adapter has that now."""
    in_use = {description for listed in capture.values() for description in listed.descriptions}
    hosts = set()
    for id_, listed in capture.items():
        descriptions = list(listed.descriptions)
        for index, (key, description) in enumerate(_adapters(id_, listed)):
            earlier = remembered.get(key)
            if earlier and earlier not in in_use and host_and_adapter(description, "") == ("", ""):
                descriptions[index] = earlier
                hosts.add(earlier.partition(" ")[0])
        capture[id_] = listed._replace(descriptions=tuple(descriptions))
    problem = "the adapters of these hosts have lost their descriptions"
    advice = (
        "The same GUIDs are on the same switch ports, so the hosts keep their places, and jobs "
        "are not affected. Run rdma-ndd on them"
    )
    return [Finding.about("recognised", problem, hosts, advice)] if hosts else []


def _adapters(switch: str, listed: Listed) -> Iterator[tuple[str, str]]:
    for guid, socket, name in zip(listed.ports, listed.sockets, listed.descriptions, strict=False):
        yield f"{guid:x} {switch}/{socket[0]}", name
