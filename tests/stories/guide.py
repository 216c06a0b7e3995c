"""Reads a guide's commands and files from its page, so that a test follows what a reader sees."""

import re

from tests.rigs import PROJECT


class Guide:
    def __init__(self, name):
        self.text = (PROJECT / f"docs/guides/{name}.md").read_text()
        lines = [line for block in self.blocks("sh") for line in block.splitlines()]
        self.commands = [re.sub(r"\s+# .*", "", line) for line in lines]
        # The guide's row in docs/tested.md ends with the beginnings of the commands not to run.
        tested = (PROJECT / "docs/tested.md").read_text()
        (row,) = re.findall(rf"^\| \[[^]]*\]\(guides/{name}\.md\) .*\|(.*)\|$", tested, re.M)
        not_run = tuple(re.findall(r"`([^`]+)`", row))
        self.remaining = [command for command in self.commands if not command.startswith(not_run)]

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def block(self, language, containing):
        """Return the only block of a language that contains the text."""
        (found,) = (block for block in self.blocks(language) if containing in block)
        return found

    def next_command(self, containing):
        """Return the page's next command, and fail if it is not the one that the test expects."""
        command = self.remaining.pop(0)
        assert containing in command, f"the guide's next command is `{command}`"
        return command
