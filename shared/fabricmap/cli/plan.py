"""`fabricmap plan`: reads the source, the store and the scheduler, and writes to none."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import options, terminal
from fabricmap.cli.outcomes import Outcomes
from fabricmap.cli.patch import Patch, with_adopt
from fabricmap.discovery.preview import preview_source
from fabricmap.errors import BadInput
from fabricmap.foreground import runtime_for
from fabricmap.operations.summary import summarize
from fabricmap.publishing.preview import preview_target
from fabricmap.requests.resolve import Work


def add_arguments(parser: ArgumentParser) -> None:
    options.add_work(parser)
    options.add_site(parser)
    output = parser.add_mutually_exclusive_group()
    options.add_json(output)
    output.add_argument(
        "--patch", action="store_true", help="print only a diff, for `patch` or `git apply`"
    )
    parser.add_argument("--check", action="store_true", help="exit 3 if anything differs")
    parser.add_argument("--diff", action="store_true", help="also print each file's unified diff")
    parser.add_argument("--force", action="store_true", help="show what `apply --force` would do")


def run(args: Namespace) -> int:
    config = options.config_of(args)
    work = options.work_of(args, config)
    if args.patch:
        work = Work(work.sources, {name: with_adopt(spec) for name, spec in work.targets.items()})
    runtime = runtime_for(config, work, options.site_of(args, config))
    if not any(target.destination for target in work.targets.values()):
        raise BadInput("nothing would be written: set engine.topologyConfigPath, or use `render`")
    report, patch, drifted, held = Outcomes(args.json), Patch(), False, False
    for source in work.sources:
        targets = {name: spec for name, spec in work.targets.items() if spec.source == source}
        with report.attempt(list(targets)):
            with terminal.progress(f"discovering {source}"):
                preview = preview_source(runtime, source, args.force)
            terminal.tell_findings(preview.graph.findings)
            for name, target in targets.items():
                if not (runtime.runs_here(target) and target.destination):
                    note = "runs elsewhere" if target.destination else "writes nothing"
                    if args.patch:
                        terminal.tell(f"{name}: {note}")
                    else:
                        report.note(name, note)
                    continue
                with report.attempt([name]):
                    with terminal.progress(f"reading {target.destination}"):
                        result = preview_target(runtime, name, preview, args.force)
                    summary = summarize(result, is_plan=True)
                    shows_files = args.diff and summary.changes
                    plan = result.assessment.plan if result.assessment else None
                    if args.patch:
                        patch.add(name, summary, plan)
                    else:
                        report.show(name, summary, plan.files if plan and shows_files else {})
                    drifted |= bool(summary.changes)
                    held |= bool(summary.hold)
    if args.patch and not report.status:
        patch.print()
    return report.close() or (3 if args.check and (drifted or held) else int(held))
