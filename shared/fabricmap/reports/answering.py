"""Answers a question from a target's scheduler, for the command or as its publisher."""

from typing import Any

from fabricmap.errors import BadInput, Transient, Unfinished, unknown
from fabricmap.pipeline import logs
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.publish import Obeyed, obeyed_key
from fabricmap.pipeline.records import Failure, Question
from fabricmap.pipeline.runtime import Runtime
from fabricmap.reports.archive import Archive
from fabricmap.reports.doctor import examine
from fabricmap.reports.fit import fit
from fabricmap.reports.outcome import summarize
from fabricmap.reports.placement import maps_of, placement
from fabricmap.reports.questions import (
    Answer,
    Answers,
    answers_key,
    read_answers,
    recent_questions,
    send_to_publisher,
)
from fabricmap.requests.steps import publish_target


def answer(
    runtime: Runtime, name: str, question: Question, seconds: float | None = None
) -> dict[str, Any]:
    config, archive = runtime.config, Archive(runtime.config, runtime.records, runtime.clock())
    if question.kind == "outcome":
        spec, outcome = archive.target(name), publish_target(runtime, name, seconds)
        summary = summarize(runtime, name, spec.destination if spec else None, outcome)
        obeyed = None if summary.changes else runtime.records.read(obeyed_key(name), Obeyed)
        if spec and obeyed and obeyed.given == question.number:
            done = {"note": "", "is_applied": True, "destination": spec.destination or ""}
            summary = summary.model_copy(update=done | {"changes": list(obeyed.changes)})
        return summary.model_dump()
    if name not in config.targets:
        raise BadInput(unknown("configured target", name, config.targets))
    if question.kind == "doctor":
        return {"checks": [each._asdict() for each in examine(runtime, name, question.subject)]}
    engine = config.open_engine(name, config.targets[name], runtime.deadline(seconds))
    if question.kind == "workload":
        job = engine.find_workload(question.subject)
        return job._asdict() | {"eligible": None if job.eligible is None else sorted(job.eligible)}
    if question.kind == "fit":
        found = archive.map_of(name, archive.publication(name, archive.now))
        size = None if question.number is None else int(question.number)
        return fit(found, engine.read_capacity(question.subject), size)
    since = question.number or 0
    jobs = engine.list_workloads(since, question.subject)
    return placement(jobs, maps_of(archive, name, since), archive.now)


def answer_waiting(runtime: Runtime, name: str, seconds: float | None) -> None:
    """One question to a step, since each may take all of its time."""
    override = runtime.records.override(name)
    waiting, answered = recent_questions(override, runtime.clock()), read_answers(runtime, name)
    if not (open_ids := [id_ for id_ in waiting if id_ not in answered]):
        return
    try:
        given = Answer(document=answer(runtime, name, waiting[open_ids[0]], seconds))
    except (Busy, Unfinished) as error:
        raise Transient(str(error)) from None
    except Exception as caught:
        given = Answer(failure=Failure.of(logs.expected(caught), runtime.clock(), None))

    def change(stored: Answers | None) -> Answers:
        """The first answer stays: a repeated publication would only say that nothing changed."""
        asked = runtime.records.override(name).questions
        kept = {id_: each for id_, each in (stored or Answers()).by_id.items() if id_ in asked}
        return Answers(by_id={open_ids[0]: given} | kept)

    runtime.records.update(answers_key(name), Answers, change)
    if open_ids[1:] and (target := Archive(runtime.config, runtime.records, 0).target(name)):
        send_to_publisher(runtime, name, target.engine)
