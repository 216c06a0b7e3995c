"""When each resource of an apply is made, if the cloud answers at once.

Mocked providers accept any order. This replays the dependencies that Terraform recorded, in
which only a pause takes time, so that a test can refuse what the real cloud would.
"""

import re
from functools import cache


def resources_of(module):
    yield from module.get("resources", ())
    for child in module.get("child_modules", ()):
        yield from resources_of(child)


def _block(resource):
    return re.sub(r"\[[^]]*\]", "", resource["address"])


class Timeline:
    def __init__(self, resources):
        self._blocks = {_block(each): each for each in resources}
        self._start = cache(self._start)

    def seconds_between(self, earlier, later):
        """The least that Terraform's order guarantees. Negative if it guarantees no order."""
        return self._start(_block(later), _block(earlier))

    def _start(self, block, origin):
        starts = [-1]
        for each in self._blocks.keys() & self._blocks[block].get("depends_on", ()):
            if each == origin:
                starts.append(0)
            elif (start := self._start(each, origin)) >= 0:
                is_pause = each.endswith("time_sleep.pause")
                pause = self._blocks[each]["values"]["create_duration"] if is_pause else "0s"
                starts.append(start + int(pause.removesuffix("s")))
        return max(starts)
