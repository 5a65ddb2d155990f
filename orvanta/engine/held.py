"""A job whose lease this process holds, and how it ends."""

from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Raw, Struct

from orvanta.engine import ids
from orvanta.engine.instance import LiveInstance, News, to_text
from orvanta.errors import InvalidArgumentError
from orvanta.kernel.changes import JobInput
from orvanta.kernel.state import NO_RESULT, JobFailure
from orvanta.kernel.triggers import Fail, Resume
from orvanta.model.definition import Work
from orvanta.outbox import JobMessage, Lineage
from orvanta.values import encode
from orvanta_executors import Failure, Outcome


class Ending(Struct, frozen=True):
    """How a job ended: with a result, or with a failure."""

    result: Raw = NO_RESULT
    failure: JobFailure | None = None
    log: str = ""

    @classmethod
    def of(cls, outcome: Outcome) -> "Ending":
        if outcome.failure is not None:
            failure = JobFailure(outcome.failure, "timed_out" if outcome.timed_out else "crashed")
            return cls(failure=failure, log=outcome.log)
        try:
            return cls(encode(outcome.result, "the result"), log=outcome.log)
        except InvalidArgumentError as error:
            return cls.unrunnable("InvalidResult", str(error), outcome.log)

    @classmethod
    def unrunnable(cls, name: str, message: str, log: str = "") -> "Ending":
        return cls(failure=JobFailure(Failure(name, message), "unrunnable"), log=log)

    def news(self, job: Any) -> News:
        if self.failure is None:
            return Resume(job.token, job.number, self.result)
        return Fail(job.token, job.number, self.failure)

    def row(self, job: Any, now: float) -> dict[str, Any]:
        """The change to the job's row."""
        return {
            "instance_id": job.instance_id,
            "number": job.number,
            "status": "failed" if self.failure else "completed",
            "check_at": None,
            "input": None,
            "finished_at": now,
            "error": to_text(self.failure.error) if self.failure else None,
            "log": self.log or None,
        }


def lineage_of(job: Any, parent_id: str | None) -> Lineage:
    return Lineage(job.instance_id, job.process, job.root_task_id, parent_id)


def message_for(job: Any, task_id: str) -> JobMessage:
    job_id = ids.row_id(job.instance_id, job.number)
    return JobMessage(
        lineage_of(job, job.parent_task_id), job_id, task_id, job.element_id, job.queue
    )


@dataclass(slots=True, eq=False)
class Held:
    row: Any
    """The job's columns, as attributes."""
    given: JobInput
    claimed_at: float
    """By the monotonic clock, and no later than the lease began."""
    work: Work | None = None
    """None until the pinned version has been read."""


class Keeper(Protocol):
    """A worker slot that may claim a job in the very commit that creates it."""

    @property
    def worker(self) -> str: ...

    def keeps(self, queue: str, work: Work, load: float) -> float | None:
        """The job's load if it is to be kept, on top of `load` that this commit keeps already."""

    def take(self, kept: list[Held], instances: list[LiveInstance]) -> None:
        """The commit has happened, and has left the instances in this state."""
