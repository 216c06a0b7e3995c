"""Questions that need a target's scheduler.

The command answers them itself. The API cannot reach a scheduler, so it leaves them in the store
for the target's publisher.
"""

import secrets
from typing import Any

from fabricmap.backends.queue import Message
from fabricmap.pipeline.records import Failure, Override, Question, Record, override_key
from fabricmap.pipeline.runtime import Runtime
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
    """Returns its id."""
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
    return {id_: each for id_, each in override.questions.items() if abs(now - each.at) < PATIENCE}


def send_to_publisher(runtime: Runtime, name: str, engine: str) -> None:
    runtime.queue.send(Message(step="publish", name=name, kind=engine, asks=True), 0)


def read_answers(runtime: Runtime, name: str) -> dict[str, Answer]:
    return (runtime.records.read(answers_key(name), Answers) or Answers()).by_id
