"""The engine as a worker uses it: the operations, and what only workers do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from orvanta.engine import ids, views, waiters
from orvanta.engine.core import Caller
from orvanta.engine.engine import Engine
from orvanta.engine.execution import Executor
from orvanta.engine.held import Ending
from orvanta.engine.housekeeping import Housekeeper
from orvanta.engine.jobs import Jobs
from orvanta.engine.paces import Paces
from orvanta.engine.shift import Shift, Slot
from orvanta.engine.starts import Start, start_all
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConfigurationError
from orvanta.kernel.commands import Cancel
from orvanta.records import Instance
from orvanta.store import live
from orvanta_executors import Failure, Outcome


class WorkerEngine(Engine):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._caller = replace(self._caller, actor="celery", runs_passes=True)
        self._jobs = Jobs(self._core, Executor(self._core))
        self._paces = Paces()

    @property
    def database_id(self) -> str:
        return self._core.database.id

    def disconnect(self) -> None:
        self._core.database.close()

    def in_task(self, task_id: str, root_id: str | None, *, runs_passes: bool = True) -> Self:
        caller = self._caller
        return self._as(
            Caller(caller.workspace, caller.actor, runs_passes, task_id, root_id or task_id)
        )

    def housekeeper(self) -> Housekeeper:
        return Housekeeper(self._jobs, self._caller)

    def check_database(self, database_id: str) -> None:
        if database_id != self.database_id:
            raise ConfigurationError(
                f"this message belongs to the database {database_id}, but this worker uses "
                f"{self._core.database.name} ({self.database_id}). "
                "Give each Orvanta database a broker, or a Redis database, of its own"
            )

    @contextmanager
    def on_shift(self, slot: Slot | None, *, is_bold: bool) -> Iterator[Self]:
        """An engine whose passes keep jobs for the slot, which runs them as the block ends."""
        if slot is None:
            yield self
            return
        shift = Shift(self._jobs, self._paces, self._caller, slot, is_bold=is_bold)
        try:
            yield self._as(shift.caller)
        finally:
            shift.work()

    def start_all(self, starts: Sequence[Start]) -> list[str]:
        return self._core.transact(self._caller, lambda transaction: start_all(transaction, starts))

    def instances_by_id(self, instance_ids: Sequence[str]) -> list[Instance]:
        if not instance_ids:
            return []
        found = self._read(lambda c: views.instances(c, live.find(c, instance_ids)))
        by_id = {instance.id: instance for instance in found}
        return [by_id[key] for key in instance_ids]

    def run_pass(self, instance_id: str) -> None:
        self._core.run_passes(replace(self._caller, is_pass=True), [instance_id], wait=True)

    def run_job(self, job_id: str, worker: str) -> Ending | None:
        return self._jobs.run(self._caller, job_id, worker)

    def run_jobs(self, slot: Slot, tasks: Mapping[str, str]) -> None:
        """Run a group of jobs, given with their Celery task ids, and what follows from them."""
        shift = Shift(self._jobs, self._paces, self._caller, slot, is_bold=True)
        claimed = self._jobs.claim(slot.worker, tasks)
        if any(job.row.lapses for job in claimed):
            shift.end_soon()  # it may be what killed its last worker
        shift.take(claimed, ())
        shift.work()

    def is_short(self, process: str, element_id: str) -> bool:
        return self._paces.is_short(process, element_id)

    def task_returned(self, job_id: str, result: Any) -> None:
        """A user's own Celery task has succeeded."""
        self._task_ended(job_id, Outcome(result))

    def task_failed(self, job_id: str) -> None:
        """Celery tells a link on another worker only that the task failed; the backend says how."""
        unknown = Failure(
            "CeleryTaskFailed",
            "the task failed, and no result backend holds its exception; see its worker's log",
        )
        outcome = self._core.dispatcher.outcome_of(ids.foreign_task_id(job_id))
        self._task_ended(
            job_id, outcome if outcome and outcome.failure else Outcome(failure=unknown)
        )

    def _task_ended(self, job_id: str, outcome: Outcome) -> None:
        self._jobs.finish(self._caller, job_id, Ending.of(outcome), "ready", "running", "forwarded")

    def revoked(self, task_ids: Sequence[str], *, terminated: bool) -> None:
        """Someone has revoked these tasks, as Flower's buttons do."""
        ending = Ending.unrunnable("Revoked", "the job's Celery task was revoked")
        statuses = ("ready", "running") if terminated else ("ready",)
        for job_id in filter(None, map(ids.job_of_task, task_ids)):
            self._jobs.finish(self._caller, job_id, ending, *statuses)

        def cancel(transaction: Transaction) -> None:
            for waiter in live.unanswered_waiters(transaction.connection, task_ids):
                for instance in transaction.claim([waiter.instance_id], wait=True):
                    waiters.answer(transaction, instance, waiter.task_id, "revoked", "revoked")
                    commands = [] if instance.state.ending else [Cancel("revoke")]
                    transaction.advance(instance, *commands)
                    transaction.flush()

        self._core.transact(self._caller, cancel)
