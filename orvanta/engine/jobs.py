"""The life of a job on a worker: claim it, run it, and record its outcome with the next pass."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from orvanta.engine import ids
from orvanta.engine.core import Caller, Core, logger
from orvanta.engine.definitions import UnreadableVersionError
from orvanta.engine.effects import FIRST_RESEND_SECONDS
from orvanta.engine.execution import Claimed, Executor, NotRunError, Visible, decode_input
from orvanta.engine.held import Ending, Held, lineage_of, message_for
from orvanta.engine.instance import LiveInstance
from orvanta.engine.transaction import Transaction
from orvanta.engine.watch import Watch, Watcher
from orvanta.errors import ConfigurationError, DatabaseUnavailableError
from orvanta.model.definition import CeleryCall, Work
from orvanta.outbox import ForeignTask, PassMessage
from orvanta.store import leases, tables
from orvanta.values import decode
from orvanta_executors import Outcome

T = TypeVar("T")
Ended = tuple[Any, Ending]
"""A job's row, and how the job ended."""

OUTAGE_PATIENCE_SECONDS = 600
FIRST_LOOKUP_SECONDS = 2.0


class Jobs:
    def __init__(self, core: Core, executor: Executor) -> None:
        self.core = core
        self.executor = executor
        self.watcher = Watcher(core.database, core.lease_seconds)

    def run(self, caller: Caller, job_id: str, worker: str) -> Ending | None:
        """Run one job. None if it is not this message's to run, or if it goes on elsewhere."""
        for job in self.claim(worker, {job_id: caller.task_id}):
            with self.watcher.watching(job.row) as watch:
                ending = self.perform(caller, job, watch)
                if ending is not None and self.record(caller, [(job.row, ending)]):
                    return ending
        return None

    def claim(self, worker: str, tasks: Mapping[str, str | None]) -> list[Held]:
        """Lease the jobs that are ready. `tasks` gives the Celery task of each, by job id."""
        core, claimed_at = self.core, time.monotonic()
        wanted = [(*ids.parse_row_id(job_id, "job"), task) for job_id, task in tasks.items()]
        rows = core.database.single(
            lambda c: leases.claim(c, wanted, core.lease_seconds, worker, core.timestamp())
        )
        return [Held(row, decode_input(row.input), claimed_at) for row in rows]

    def perform(self, caller: Caller, job: Held, watch: Watch) -> Ending | None:
        """None if the job was stopped, or handed to a user's own Celery task."""
        row = job.row
        try:
            work = job.work = job.work or patiently(lambda: self.work_of(row))
            claimed = Claimed(
                row,
                work,
                job.given,
                Visible(self.core, row.instance_id, job.given),
                watch,
                lambda outcome: self.record(caller.keeping(None), [(row, Ending.of(outcome))]),
            )
            if isinstance(work.call, CeleryCall) and self.executor.is_foreign(claimed):
                outcome = self._forward(caller, claimed, work.call)
            else:
                outcome = self.executor.perform(claimed)
            return None if outcome is None or watch.stop.is_set() else Ending.of(outcome)
        except NotRunError as error:
            return Ending(failure=error.failure)
        except (UnreadableVersionError, ConfigurationError) as error:
            return Ending.unrunnable(type(error).__name__, str(error))

    def work_of(self, job: Any) -> Work:
        definitions = self.core.definitions
        definition = definitions.cached(job.version_id) or self.core.database.read(
            lambda connection: definitions.load(connection, job.version_id)
        )
        work = definition.nodes[job.element_id].detail
        if not isinstance(work, Work):
            raise UnreadableVersionError(f'"{job.element_id}" is bound to no work')
        return work

    def record(self, caller: Caller, ended: Sequence[Ended]) -> int:
        """Store outcomes with the passes that they cause, and tell how many counted."""
        core, by_instance = self.core, _by_instance(ended)

        def work(transaction: Transaction) -> tuple[int, list[Any]]:
            # Instances are tried first: nobody may wait for one while holding a job's row.
            claimed = {i.id: i for i in transaction.claim(by_instance, wait=False)}
            unfenced = leases.lock_unfenced(transaction.connection, [job for job, _ in ended])
            posted = []
            for key, outcomes in by_instance.items():
                counting = [(j, e) for j, e in outcomes if (key, j.number) in unfenced]
                if key in claimed and (counting or claimed[key].news):
                    _advance(transaction, claimed[key], counting)
                elif counting:
                    posted.append(counting[0][0])
                    for job, ending in counting:
                        post(transaction, job, ending)
            return len(unfenced), posted

        try:
            counted, posted = patiently(lambda: core.transact(caller, work))
        except DatabaseUnavailableError:
            raise
        except Exception:
            if len(by_instance) == 1:
                raise
            return sum(self._record_alone(caller, outcomes) for outcomes in by_instance.values())
        for job in posted:
            # Whoever held the instance may have read its inbox before this outcome was there.
            if not patiently(lambda: core.run_passes(caller, [job.instance_id])):  # noqa: B023
                core.send([PassMessage(lineage_of(job, job.task_id))])
        return counted

    def _record_alone(self, caller: Caller, ended: Sequence[Ended]) -> int:
        try:
            return self.record(caller, ended)
        except Exception:
            logger.exception("could not record a job of instance %s", ended[0][0].instance_id)
            return 0

    def record_unlocked(
        self, caller: Caller, ended: Sequence[Ended], known: Mapping[str, LiveInstance]
    ) -> list[Ended]:
        """Record in one statement the outcomes of instances that are still as `known`.

        Gives back the others. The known instances are used up, whatever happens.
        """
        by_instance = _by_instance(ended)

        def work(transaction: Transaction) -> None:
            for key, instance in known.items():
                _advance(transaction, instance, by_instance[key])

        done: Collection[str] = self.core.transact_unlocked(caller, work) if known else ()
        return [pair for pair in ended if pair[0].instance_id not in done]

    def release(self, caller: Caller, unstarted: Sequence[Any]) -> None:
        """Hand back claimed jobs that never began, at no cost in attempts."""

        def work(transaction: Transaction) -> None:
            unfenced = leases.lock_unfenced(transaction.connection, unstarted)
            for job in unstarted:
                if (job.instance_id, job.number) in unfenced:
                    row = {"instance_id": job.instance_id, "number": job.number, "status": "ready"}
                    row |= {"check_at": FIRST_RESEND_SECONDS, "worker": None, "started_at": None}
                    transaction.writes.update(tables.jobs, row)
                    transaction.outbox.messages.append(message_for(job, job.task_id))

        patiently(lambda: self.core.transact(caller, work))

    def finish(self, caller: Caller, job_id: str, ending: Ending, *statuses: str) -> bool:
        """Record an outcome that does not come from the job's own worker."""
        key = ids.parse_row_id(job_id, "job")
        job = self.core.database.read(lambda connection: leases.find(connection, *key))
        return (
            job is not None and job.status in statuses and self.record(caller, [(job, ending)]) > 0
        )

    def _forward(self, caller: Caller, job: Claimed, call: CeleryCall) -> Outcome | None:
        """Hand the job to the user's own Celery task, which holds no lease."""
        core, row = self.core, job.row
        job_id = ids.row_id(row.instance_id, row.number)
        task_id = ids.foreign_task_id(job_id)
        arguments = {name: decode(value) for name, value in job.given.inputs.items()}
        task = ForeignTask(
            lineage_of(row, caller.task_id),
            job_id,
            task_id,
            call.name,
            call.queue,
            arguments,
            core.database.id,
        )
        columns = {"status": "forwarded", "task_id": task_id}
        try:
            if row.claims > 1 and (outcome := core.dispatcher.outcome_of(task_id)):
                return outcome
            core.dispatcher.forward(task)
        except ConnectionError as error:
            logger.warning("could not send the task %s, and will try again: %s", call.name, error)
            columns = {"status": "ready"}
        delay = min(FIRST_LOOKUP_SECONDS, job.timeout)
        patiently(lambda: core.database.single(lambda c: leases.renew(c, row, delay, **columns)))
        return None


def post(transaction: Transaction, job: Any, ending: Ending) -> None:
    """Finish a job whose instance is not claimed here."""
    transaction.writes.update(tables.jobs, ending.row(job, transaction.timestamp))
    transaction.post(job.instance_id, job.workspace, ending.news(job))


def _by_instance(ended: Sequence[Ended]) -> dict[str, list[Ended]]:
    groups: dict[str, list[Ended]] = {}
    for pair in ended:
        groups.setdefault(pair[0].instance_id, []).append(pair)
    return groups


def _advance(transaction: Transaction, instance: LiveInstance, ended: Sequence[Ended]) -> None:
    for job, ending in ended:
        transaction.writes.update(tables.jobs, ending.row(job, transaction.timestamp))
        instance.cause = job.task_id
    transaction.advance(instance, *[ending.news(job) for job, ending in ended])


def patiently(action: Callable[[], T]) -> T:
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
