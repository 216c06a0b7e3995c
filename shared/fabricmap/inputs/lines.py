"""Accounts for every line of an input, so that no reader can drop one in silence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabricmap.errors import BadInput
from fabricmap.graph import Finding
from fabricmap.inputs.text import Text, printable

UNREAD = "unread"  # the kind of finding which names the lines that a reader left out

_MOST_RANGES = 20  # the most ranges of lines that one message names
_MOST_REASONS = 20  # the most reasons that get a message of their own


class Lines:
    """Keep a record of what became of each line of a text.

    A line is used, is of a kind that the reader knows to be irrelevant, or is named with its
    number. Being named is the default, so a reader that overlooks a case still reports it:

        lines = Lines(text, expected="`NODE RACK`", irrelevant="#.*")
        for number, line in lines:
            match line.split():
                case [node, "TBD"]:
                    lines.leave_out(number, "the rack is not decided")
                case [node, rack]:
                    lines.use(number)
                    instances.append(Instance(node, path=(rack,)))
        return Graph.of(instances, lines.findings())

    End with `findings` for a tool's saved output, in which a prompt or a warning does no harm.
    Call `refuse_unread` first for a file that people keep, where such a line is a typing error.

    Args:
        expected: What a line should be, to complete the words "expected ...".
        irrelevant: A regular expression for whole lines, without the spaces around them, that are
            known to say nothing that the reader needs. Blank lines are always irrelevant.
    """

    # A shell's prompt with its command, which is often pasted together with a tool's output.
    PROMPT = r"(?:[\w.-]++@[^\s$#]++|\[[\w.-]++@[^\]]++\])[$#](?: .*)?|\$ .*"

    def __init__(self, text: Text, expected: str, irrelevant: str = "") -> None:
        self.text = text
        self._expected = expected
        self._is_irrelevant = re.compile(f"(?:{irrelevant})?").fullmatch
        self._settled = bytearray(text.content.count("\n") + 2)  # by line number
        self._left_out: dict[str, list[int]] = defaultdict(list)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line that is not yet accounted for."""
        content, start = self.text.content, 0
        for number in range(1, self._settled.rfind(False) + 1):
            end = content.find("\n", start)
            end = len(content) if end < 0 else end
            if not self._settled[number]:
                line = content[start:end]
                if self._is_irrelevant(line.strip()):
                    self._settled[number] = True
                else:
                    yield number, line
            start = end + 1

    def matching(self, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
        """Use each line that the pattern matches whole, without the spaces around it."""
        for number, line in self:
            if found := pattern.fullmatch(line.strip()):
                self._settled[number] = True
                yield number, found

    def use(self, number: int, last: int | None = None) -> None:
        """Record that a line, or all lines from it to `last`, were understood."""
        if last is None:
            self._settled[number] = True
        else:
            self._settled[number : last + 1] = b"\1" * (last + 1 - number)

    def use_all_but(self, offsets: Iterable[int] = ()) -> None:
        """Use every line but those at these offsets, once a parser has read the whole text."""
        self.use(1, len(self._settled) - 1)
        number, counted = 1, 0
        for offset in sorted(offsets):
            number, counted = number + self.text.content.count("\n", counted, offset), offset
            self._settled[number] = False

    def leave_out(self, number: int, reason: str) -> None:
        """Record that a line is not used, for a reason that completes "left out, because ..."."""
        self._settled[number] = True
        self._left_out[reason].append(number)

    def refuse_unread(self) -> None:
        """Raise BadInput if any line was neither used, irrelevant, nor left out with a reason."""
        if unread := [number for number, _ in self]:
            raise BadInput(f"{self._place(unread)}: expected {self._expected}")

    def findings(self) -> list[Finding]:
        """Return findings that name the lines which were left out or not understood."""
        reasons = list(self._left_out.items())
        if rest := [number for _, numbers in reasons[_MOST_REASONS:] for number in numbers]:
            reasons[_MOST_REASONS:] = [("of further problems like the others in this file", rest)]
        messages = [
            f"{self._place(numbers)}: left out, because {reason}" for reason, numbers in reasons
        ]
        unread = iter(self)
        if first := next(unread, None):
            numbers = [first[0], *(number for number, _ in unread)]
            messages.append(
                f"{self._place(numbers)}: not understood, and left out; expected "
                f"{self._expected}, but found `{first[1].strip()[:60]}`"
            )
        return [Finding(UNREAD, printable(message)) for message in messages]

    def _place(self, numbers: list[int]) -> str:
        """Return words such as `plan.csv, lines 3, 7-9`."""
        ordered = sorted(set(numbers))
        ranges: list[list[int]] = []
        more = ""
        for count, number in enumerate(ordered):
            if ranges and ranges[-1][1] == number - 1:
                ranges[-1][1] = number
            elif len(ranges) < _MOST_RANGES:
                ranges.append([number, number])
            else:
                more = f" and {len(ordered) - count:,} more"
                break
        listed = ", ".join(f"{low}-{high}" if low < high else str(low) for low, high in ranges)
        return f"{self.text.origin}, line{'s' if ordered[1:] else ''} {listed}{more}"
