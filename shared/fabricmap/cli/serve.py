"""`fabricmap serve`"""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options
from fabricmap.runner.server import serve


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_site(parser)


def run(args: Namespace) -> int:
    config = options.config_of(args)
    serve(config, options.site_of(args, config))
    return 0
