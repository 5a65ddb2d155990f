"""What a committed transaction owes the outside world, and the dispatcher that delivers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from orvanta_executors import Outcome

ENGINE_QUEUE = "orvanta"
HANDLER_QUEUE = "orvanta.handlers"


def language_queue(language: str) -> str:
    return f"orvanta.{language}"


@dataclass(frozen=True, slots=True)
class Lineage:
    """Where a pass or job stands among the Celery tasks of its instance."""

    instance_id: str
    process: str
    root_id: str | None
    parent_id: str | None


@dataclass(frozen=True, slots=True)
class PassMessage:
    lineage: Lineage


@dataclass(frozen=True, slots=True)
class JobMessage:
    lineage: Lineage
    job_id: str
    task_id: str
    element_id: str
    queue: str


@dataclass(frozen=True, slots=True)
class PassReport:
    """A pass that ran inside another task, and so crossed no broker."""

    lineage: Lineage
    task_id: str
    status: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Answer:
    """The final word to a caller of `orvanta.run`."""

    task_id: str
    request: Mapping[str, Any]
    status: str
    value: Any
    """The process result, or the text of the error."""
    is_replay: bool
    was_delivered: bool = False
    """Whether an earlier delivery is known to have run to its end."""


@dataclass(frozen=True, slots=True)
class ForeignTask:
    """A call of a user's own Celery task."""

    lineage: Lineage
    job_id: str
    task_id: str
    name: str
    queue: str | None
    arguments: Mapping[str, Any]
    database_id: str


class Dispatcher(Protocol):
    """Moves work between processes. Any message may be lost or repeated; SQL holds the truth."""

    def send(self, messages: Sequence[PassMessage | JobMessage], database_id: str) -> None: ...

    def report(self, passes: Sequence[PassReport]) -> None:
        """Show these passes to monitors."""

    def answer(self, answers: Sequence[Answer]) -> set[str]:
        """Give the ids of the tasks whose callers have been told."""

    def backlog(self, queue: str) -> int:
        """How many messages wait in the queue."""

    def forward(self, task: ForeignTask) -> None:
        """Send a user's task.

        Raises `ConnectionError` if that may work later, and `ConfigurationError` if it cannot.
        """

    def outcome_of(self, task_id: str) -> Outcome | None:
        """What the result backend knows of a user's task; None until it has finished."""

    def revoke(self, task_id: str) -> None:
        """Keep a user's task from starting."""

    def close(self) -> None: ...
