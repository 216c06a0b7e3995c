"""`fabricmap check`: validates a configuration, without contacting any source or scheduler."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, terminal
from fabricmap.errors import BadInput


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, store=False)


def run(args: Namespace) -> int:
    if not options.config_location(args):
        raise BadInput("name a configuration with -c FILE")
    config = options.config_of(args)
    for name, target in config.targets.items():
        provider = config.sources[target.source].provider
        writes = target.destination or "text only"
        terminal.say(f"{name}: {target.source} ({provider}) -> {target.engine} ({writes})")
    terminal.say("The configuration is valid.")
    return 0
