"""Stores questions that only a target's scheduler can answer.

The command answers such a question itself. The API cannot reach a scheduler, so it leaves the
question in the store for the target's publisher.
"""

import secrets
from typing import Any

from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Failure, Override, Question, Record
from fabricmap.records.store import override_key
from fabricmap.requests.submit import TooMany

PATIENCE = 360  # seconds after which a question is dropped
_MOST_WAITING = 20


class Answer(Record):
    document: dict[str, Any] = {}
    failure: Failure | None = None


class Answers(Record):
    by_id: dict[str, Answer] = {}


def answers_key(target: str) -> str:
    return f"v1/targets/{target}/answers.json.gz"


def leave_question(runtime: Runtime, name: str, question: Question) -> str:
    """Store a question for a target's publisher, and return its id."""
    id_, now = secrets.token_hex(8), runtime.clock()
    answered = read_answers(runtime, name)

    def change(stored: Override | None) -> Override:
        override = stored or Override()
        waiting = recent_questions(override, now)
        if len(waiting.keys() - answered.keys()) >= _MOST_WAITING:
            raise TooMany(
                f"{_MOST_WAITING} questions are waiting for target {name}: try again shortly"
            )
        kept = dict(list(waiting.items())[-2 * _MOST_WAITING :])
        return override.model_copy(
            update={"questions": kept | {id_: question.model_copy(update={"at": now})}}
        )

    runtime.records.update(override_key(name), Override, change)
    return id_


def recent_questions(override: Override, now: float) -> dict[str, Question]:
    return {
        id_: question
        for id_, question in override.questions.items()
        if abs(now - question.at) < PATIENCE
    }


def has_unseen_override(runtime: Runtime, name: str, override: Override) -> bool:
    """Return whether the override has changed, and no step will read it to answer a question."""
    *_, last = override.questions.values()
    if last.kind == "outcome" and last.number == override.revision:
        return False
    return override.revision != runtime.records.state(name).override_seen


def read_answers(runtime: Runtime, name: str) -> dict[str, Answer]:
    return (runtime.records.read(answers_key(name), Answers) or Answers()).by_id
