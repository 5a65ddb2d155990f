"""The life of a job on a worker: claim it, run it, and record its outcome with the next pass."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Raw, Struct

from orvanta.engine import ids
from orvanta.engine.core import Caller, Core, logger
from orvanta.engine.definitions import UnreadableVersionError
from orvanta.engine.execution import Claimed, Executor, NotRunError, Visible, decode_input
from orvanta.engine.instance import News, to_text
from orvanta.engine.transaction import Transaction
from orvanta.engine.watch import Watcher
from orvanta.errors import ConfigurationError, DatabaseUnavailableError, InvalidArgumentError
from orvanta.kernel.state import NO_RESULT, JobFailure
from orvanta.kernel.triggers import Fail, Resume
from orvanta.model.definition import CeleryCall, Work
from orvanta.outbox import ForeignTask, Lineage, PassMessage
from orvanta.store import leases
from orvanta.values import decode, encode
from orvanta_executors import Failure, Outcome

T = TypeVar("T")

OUTAGE_PATIENCE_SECONDS = 600
FIRST_LOOKUP_SECONDS = 2.0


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

    def columns(self, now: float) -> dict[str, Any]:
        return {
            "status": "failed" if self.failure else "completed",
            "finished_at": now,
            "error": to_text(self.failure.error) if self.failure else None,
            "log": self.log or None,
        }


def lineage_of(job: Any, parent_id: str | None) -> Lineage:
    return Lineage(job.instance_id, job.process, job.root_task_id, parent_id)


class Jobs:
    def __init__(self, core: Core, executor: Executor) -> None:
        self.core = core
        self.executor = executor
        self.watcher = Watcher(core.database, core.lease_seconds)

    def run(self, caller: Caller, job_id: str, worker: str) -> Ending | None:
        """Run the job. None if it is not this message's to run, or if it goes on elsewhere."""
        core = self.core
        instance_id, number = ids.parse_row_id(job_id, "job")
        claim = {"worker": worker, "task_id": caller.task_id, "started_at": core.timestamp()}
        job = core.database.write(
            lambda connection: leases.claim(
                connection, instance_id, number, core.lease_seconds, **claim
            )
        )
        if job is None:
            return None
        with self.watcher.watching(job) as watch:
            try:
                given = decode_input(job.input)
                claimed = Claimed(
                    job,
                    _patiently(lambda: self.work_of(job)),
                    given,
                    Visible(core, instance_id, given),
                    watch,
                    lambda outcome: self.record(caller, job, Ending.of(outcome)),
                )
                outcome = self.perform(caller, claimed)
                if outcome is None or watch.stop.is_set():
                    return None
                ending = Ending.of(outcome)
            except NotRunError as error:
                ending = Ending(failure=error.failure)
            except (UnreadableVersionError, ConfigurationError) as error:
                ending = Ending.unrunnable(type(error).__name__, str(error))
            return ending if _patiently(lambda: self.record(caller, job, ending)) else None

    def perform(self, caller: Caller, job: Claimed) -> Outcome | None:
        if isinstance(job.work.call, CeleryCall) and self.executor.is_foreign(job):
            return self._forward(caller, job, job.work.call)
        return self.executor.perform(job)

    def work_of(self, job: Any) -> Work:
        definitions = self.core.definitions
        definition = definitions.cached(job.version_id) or self.core.database.read(
            lambda connection: definitions.load(connection, job.version_id)
        )
        work = definition.nodes[job.element_id].detail
        if not isinstance(work, Work):
            raise UnreadableVersionError(f'"{job.element_id}" is bound to no work')
        return work

    def record(self, caller: Caller, job: Any, ending: Ending) -> bool:
        """Store the outcome with the pass that it causes, and tell whether it counted."""
        core = self.core

        def work(transaction: Transaction) -> tuple[bool, bool]:
            # The instance is tried first: nobody may wait for it while holding a job's row.
            claimed = transaction.claim([job.instance_id], wait=False)
            counts = leases.finish(
                transaction.connection, job, **ending.columns(transaction.timestamp)
            )
            news = [ending.news(job)] if counts else []
            if not claimed and counts:
                transaction.post(job.instance_id, job.workspace, news[0])
            elif claimed and (news or claimed[0].news):
                transaction.advance(claimed[0], *news)
            return counts, counts and not claimed

        counts, is_in_inbox = core.transact(caller, work)
        # Whoever held the instance may have looked at its inbox before this outcome was there.
        if is_in_inbox and not core.run_passes(caller, [job.instance_id]):
            core.send([PassMessage(lineage_of(job, caller.task_id))])
        return counts

    def finish(self, caller: Caller, job_id: str, ending: Ending, *statuses: str) -> bool:
        """Record an outcome that does not come from the job's own worker."""
        key = ids.parse_row_id(job_id, "job")
        job = self.core.database.read(lambda connection: leases.find(connection, *key))
        return job is not None and job.status in statuses and self.record(caller, job, ending)

    def _forward(self, caller: Caller, job: Claimed, call: CeleryCall) -> Outcome | None:
        """Hand the job to the user's own Celery task, which holds no lease."""
        core, row = self.core, job.row
        job_id = ids.row_id(row.instance_id, row.number)
        task_id = ids.foreign_task_id(job_id)
        arguments = {name: decode(value) for name, value in job.given.inputs.items()}
        lineage = lineage_of(row, caller.task_id)
        status = "forwarded"
        try:
            if row.claims > 1 and (outcome := core.dispatcher.outcome_of(task_id)):
                return outcome
            core.dispatcher.forward(
                ForeignTask(lineage, job_id, task_id, call.name, call.queue, arguments)
            )
        except ConnectionError as error:
            logger.warning("could not send the task %s, and will try again: %s", call.name, error)
            status = "ready"
        delay = min(FIRST_LOOKUP_SECONDS, job.timeout)
        _patiently(
            lambda: core.database.write(
                lambda connection: leases.renew(
                    connection, row, delay, status=status, task_id=task_id
                )
            )
        )
        return None


def _patiently(action: Callable[[], T]) -> T:
    """Wait out a database outage, so that finished work is not done again."""
    deadline, pause = time.monotonic() + OUTAGE_PATIENCE_SECONDS, 0.05
    while True:
        try:
            return action()
        except DatabaseUnavailableError as error:
            if time.monotonic() > deadline:
                raise
            logger.warning("%s; trying again", error)
            time.sleep(pause := min(pause * 2, 1.0))
