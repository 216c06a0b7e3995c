"""`fabricmap render`: discovers and prints a map, without using a scheduler or the store."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, terminal
from fabricmap.discovery.asking import read_directly
from fabricmap.errors import BadInput
from fabricmap.publishing.reconcile import render_alone


def add_arguments(parser: ArgumentParser) -> None:
    options.add_work(parser)


def run(args: Namespace) -> int:
    config = options.config_of(args)
    work = options.work_of(args, config)
    if len(work.targets) > 1:
        raise BadInput(f"choose one with --target: {', '.join(work.targets)}")
    ((name, target),) = work.targets.items()
    with terminal.progress("discovering"):
        graph = read_directly(config, target.source, work.sources[target.source], work.inline)
    terminal.tell_findings(graph.findings)
    assessment = render_alone(target.engine_class(target.settings, config.context(name)), graph)
    terminal.tell_findings(assessment.findings)
    terminal.say_verbatim(assessment.output.text)
    return 0
