"""`fabricmap serve`: keeps the map current, and answers the HTTP API."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options
from fabricmap.runner.server import serve


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_site(parser)
    parser.add_argument(
        "--host", metavar="ADDRESS", help="listen on this address, in place of `http.host`"
    )


def run(args: Namespace) -> int:
    config = options.config_of(args)
    if args.host:
        config = config.model_copy(
            update={"http": config.http.model_copy(update={"host": args.host})}
        )
    serve(config, options.site_of(args, config))
    return 0
