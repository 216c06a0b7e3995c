"""Answers questions from a target's scheduler, for the command or as the target's publisher."""

from typing import Any, NamedTuple

from fabricmap import logs
from fabricmap.backends.queue import Ask, Publish
from fabricmap.errors import BadInput, Transient, unknown
from fabricmap.operations.doctor import examine
from fabricmap.operations.questions import (
    Answer,
    Answers,
    answers_key,
    read_answers,
    recent_questions,
)
from fabricmap.operations.summary import summarize
from fabricmap.publishing.result import PublishResult
from fabricmap.records.lease import Busy
from fabricmap.records.origins import read_head
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Failure, OverrideChanges, Question
from fabricmap.records.store import override_changes_key
from fabricmap.reports.archive import Archive
from fabricmap.reports.day_map import maps_of
from fabricmap.reports.fit import fit
from fabricmap.reports.placement import placement
from fabricmap.requests.steps import publish_target


class AskResult(NamedTuple):
    has_more: bool = False  # further questions wait
    publication: PublishResult | None = None  # made to learn an override's outcome


def answer(
    runtime: Runtime, name: str, question: Question, seconds: float | None = None
) -> dict[str, Any]:
    """Answer a question that only reads the scheduler."""
    config, archive = runtime.config, Archive(runtime.config, runtime.records, runtime.clock())
    if name not in config.targets:
        raise BadInput(unknown("configured target", name, config.targets))
    if question.kind == "doctor":
        return {"checks": [check._asdict() for check in examine(runtime, name, question.subject)]}
    engine = config.open_engine(name, config.targets[name], runtime.deadline(seconds))
    if question.kind == "workload":
        job = engine.find_workload(question.subject)
        return job._asdict() | {"eligible": None if job.eligible is None else sorted(job.eligible)}
    if question.kind == "fit":
        found = archive.map_at(name, archive.now)
        size = None if question.number is None else int(question.number)
        faults = read_head(config, runtime.records, config.targets[name].source).faults
        return fit(found, engine.read_capacity(question.subject), size, faults)
    since = question.number or 0
    jobs = engine.list_workloads(since, question.subject)
    return placement(jobs, maps_of(archive, name, since), archive.now, question.split)


def answer_next_question(runtime: Runtime, message: Ask, seconds: float | None) -> AskResult:
    """Store the answer to one waiting question, since each may take all of a step's time."""
    name, publication = message.name, None
    asked = recent_questions(runtime.records.override(name), runtime.clock())
    answered = read_answers(runtime, name)
    if not (open_ids := [id_ for id_ in asked if id_ not in answered]):
        return AskResult()
    question = asked[open_ids[0]]
    try:
        if question.kind == "outcome":
            publication = publish_target(
                runtime, Publish(name=name, engine=message.engine), seconds
            )
            reply = Answer(document=_outcome(runtime, name, question, publication))
        else:
            reply = Answer(document=answer(runtime, name, question, seconds))
    except Busy:
        raise
    except Exception as caught:
        reply = Answer(failure=Failure.of(logs.expected(caught), runtime.clock(), None))
    if publication and publication.is_unfinished:
        raise Transient("the publisher ran out of time, and will go on shortly")

    def add(stored: Answers | None) -> Answers:
        """Add the reply, unless an answer is stored: a repeat would say that nothing changed."""
        questions = runtime.records.override(name).questions
        kept = {id_: old for id_, old in (stored or Answers()).by_id.items() if id_ in questions}
        return Answers(by_id={open_ids[0]: reply} | kept)

    runtime.records.update(answers_key(name), Answers, add)
    return AskResult(len(open_ids) > 1, publication)


def _outcome(
    runtime: Runtime, name: str, question: Question, result: PublishResult | None
) -> dict[str, Any]:
    """Summarize what an override did, even if an earlier step has carried it out."""
    if result and result.error:
        raise result.error
    summary = summarize(result)
    if result and not summary.changes:
        earlier = runtime.records.read(override_changes_key(name), OverrideChanges)
        if earlier and earlier.revision == question.number:
            destination, changes = result.view.target.destination or "", list(earlier.changes)
            done = {"note": "", "is_applied": True, "destination": destination, "changes": changes}
            summary = summary.model_copy(update=done)
    return summary.model_dump()
