"""Cuts an answer of `DescribeInstances` down to what the join needs, before the SDK parses it.

A GPU instance has up to 32 interfaces. Making Python values of them all is most of the work of a
discovery, and with thousands of instances outlasts a function's deadline.
"""

from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

_KEPT = {"instanceId", "operator", "privateDnsName", "privateIpAddress", "ipv6Address", "tagSet"}


def trim_listing(response_dict: dict[str, Any], **_: Any) -> None:
    """Trim an answer, as a handler of the SDK's `before-parse` event.

    Bad XML is left as it is, for the SDK to refuse.
    """
    with suppress(ElementTree.ParseError):
        answer = ElementTree.fromstring(response_dict["body"])
        space = answer.tag[: answer.tag.find("}") + 1]
        device = f"{space}attachment/{space}deviceIndex"
        for instance in answer.iterfind("{*}reservationSet/*/{*}instancesSet/*"):
            for field in list(instance):
                name = field.tag.removeprefix(space)
                if name == "networkInterfaceSet":
                    # Keep only the primary interface. The others come and go with pods, and no
                    # scheduler knows a node by them.
                    field[:] = [element for element in field if element.findtext(device) == "0"]
                elif name not in _KEPT:
                    instance.remove(field)
        response_dict["body"] = ElementTree.tostring(answer)
