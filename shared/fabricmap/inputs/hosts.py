"""A host list, as a parameter."""

from typing import Annotated

from pydantic import AfterValidator

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import count_hosts


def check_host_list(hosts: str) -> str:
    """Raises ValueError, for pydantic to place."""
    try:
        count_hosts(hosts)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return hosts


HostList = Annotated[str, AfterValidator(check_host_list)]
