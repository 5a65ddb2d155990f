"""Chores that run beside every engine worker, with no leader.

Each claims its rows with `SKIP LOCKED`, so any number of housekeepers share the work.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orvanta.engine import errands, ids, schedules, waiters
from orvanta.engine.core import BATCH, Caller, logger
from orvanta.engine.effects import FIRST_RESEND_SECONDS
from orvanta.engine.held import Ending, message_for
from orvanta.engine.instance import decode_state
from orvanta.engine.jobs import FIRST_LOOKUP_SECONDS, Jobs, post
from orvanta.engine.transaction import PASS_GRACE_SECONDS, Transaction
from orvanta.errors import DatabaseUnavailableError
from orvanta.kernel.changes import IncidentReport
from orvanta.kernel.triggers import Fault, Repair, Resume
from orvanta.store import leases, live, tables
from orvanta_executors import Failure, Outcome

TICK_SECONDS = 0.18
MAX_LAPSES = 5
MAX_RESEND_SECONDS = 30.0
MAX_LOOKUP_SECONDS = 30.0
SWEEP_ROWS = 500
AUDIT_ROWS = 100
OUTAGE_SECONDS = 1.0
FREE_LOCK_SECONDS = 0.1
WARY_SECONDS = 30.0
ERRAND_RETRY_SECONDS = 1.0


def resend(transaction: Transaction, job: Any, **columns: Any) -> None:
    job_id, sends = ids.row_id(job.instance_id, job.number), job.sends + 1
    task_id = ids.job_task_id(job_id, sends)
    delay = min(FIRST_RESEND_SECONDS * 2 ** min(job.sends, 10), MAX_RESEND_SECONDS)
    row = {"instance_id": job.instance_id, "number": job.number, "status": "ready", **columns}
    transaction.writes.update(
        tables.jobs, row | {"sends": sends, "task_id": task_id, "check_at": delay}
    )
    transaction.outbox.messages.append(message_for(job, task_id))


@dataclass
class Chore:
    run: Callable[[], object]
    seconds: float


class Housekeeper:
    def __init__(self, jobs: Jobs, caller: Caller) -> None:
        self.jobs = jobs
        self.core = jobs.core
        self.caller = caller
        self._audited_until = ""
        self._suspects: set[tuple[str, int, float]] = set()
        # The last tick's findings, which spare the slow chores a query each while all is well.
        self._jobs_are_due = self._answers_are_due = True
        self._reap_from = self._wary_until = 0.0

    def tick(self) -> float:
        """Do what cannot wait, and give the seconds until the next tick."""
        core = self.core
        began = time.monotonic()
        try:
            agenda = core.database.glance(live.agenda)
            self._jobs_are_due, self._answers_are_due = agenda.jobs, agenda.answers
            due_in = (
                TICK_SECONDS if agenda.next_timer is None else agenda.next_timer - core.timestamp()
            )
            moved = self.fire_timers() if due_in <= 0 else 0
            moved += self.run_overdue_passes() if agenda.passes or agenda.inboxes else 0
            moved += self.run_overdue_errands() if agenda.errands else 0
            if agenda.next_schedule is not None and agenda.next_schedule <= core.timestamp():
                moved += self.fire_schedule()
        except DatabaseUnavailableError:
            self._after_outage()
            raise
        if core.database.is_sqlite and time.monotonic() - began > core.lease_seconds / 2:
            self._after_outage()
        return 0.0 if moved else min(TICK_SECONDS, due_in if due_in > 0 else TICK_SECONDS / 9)

    def slow_chores(self) -> list[Chore]:
        """These may wait on the broker, so they must not share a thread with `tick`."""
        return [
            Chore(self.reap_leases, min(1.0, self.core.lease_seconds / 4)),
            Chore(self.resend_lost_jobs, 1.0),
            Chore(self.look_up_forwarded_jobs, 1.0),
            Chore(self.repeat_answers, 2.0),
            Chore(self.repair_stranded, 10.0),
        ]

    def _after_outage(self) -> None:
        """Healthy workers could not renew their leases either, so give them one lease to do it."""
        self._reap_from = time.monotonic() + self.core.lease_seconds + OUTAGE_SECONDS

    def fire_timers(self, limit: int = BATCH) -> int:
        now = self.core.timestamp()
        triggers = defaultdict(list)
        for timer in self.core.database.glance(lambda c: live.due_timers(c, now, limit)):
            triggers[timer.instance_id].append(Resume(timer.token, timer.number))
        return self.core.run_passes(self._wary_caller(), triggers, triggers=triggers)

    def fire_schedule(self) -> bool:
        return self.core.transact(self._wary_caller(), schedules.fire_next)

    def run_overdue_errands(self, early: float = 0.0) -> int:
        """`early` is how many seconds before its time an errand is taken."""
        take = partial(
            live.try_overdue_errands, limit=BATCH, delay=early + ERRAND_RETRY_SECONDS, early=early
        )
        senders = self.core.database.single(take)
        errands.run(self.core, self._wary_caller(), sorted(senders))
        return len(senders)

    def run_overdue_passes(self) -> int:
        core = self.core
        inboxes = core.database.glance(lambda connection: live.overdue_inboxes(connection, BATCH))
        moved = core.run_passes(self._wary_caller(), inboxes)
        # A pass that has been tried before runs alone, so that it can harm no other.
        for limit, again in (BATCH, False), (1, True):
            take = partial(
                live.try_overdue_passes, limit=limit, delay=PASS_GRACE_SECONDS, again=again
            )
            tries = {row.instance_id: row.tries for row in core.database.single(take)}
            if max(tries.values(), default=0) <= MAX_LAPSES:
                moved += core.run_passes(self.caller, tries)
            else:
                problem = f"the pass killed the process that ran it {MAX_LAPSES} times"
                faults = {key: [Fault(IncidentReport(problem))] for key in tries}
                core.run_passes(replace(self.caller, runs_passes=False), faults, triggers=faults)
        return moved

    def after_crash(self) -> None:
        """A pass may have killed the last housekeeper, so for a while only counted ones run."""
        self._wary_until = time.monotonic() + WARY_SECONDS

    def _wary_caller(self) -> Caller:
        return replace(self.caller, runs_passes=time.monotonic() >= self._wary_until)

    def reap_leases(self) -> None:
        began = time.monotonic()

        def reap(transaction: Transaction) -> None:
            due = leases.due(transaction.connection, "running", SWEEP_ROWS)
            if self.core.database.is_sqlite:
                due = self._still_due(due, waited=time.monotonic() - began)
            for job in due:
                logger.warning(
                    "the lease of job %s-%s on %s lapsed", job.instance_id, job.number, job.worker
                )
                if job.lapses + 1 < MAX_LAPSES:
                    resend(transaction, job, lapses=job.lapses + 1)
                    continue
                problem = f"the job's worker died or froze {MAX_LAPSES} times while running it"
                post(transaction, job, Ending.unrunnable("WorkerLost", problem))

        if time.monotonic() >= self._reap_from and self._any_due("running"):
            self.core.transact(self.caller, reap)

    def _still_due(self, due: Sequence[Any], waited: float) -> list[Any]:
        """On SQLite a renewal may be waiting for the write lock, so it is given a free turn."""
        earlier = self._suspects if waited < FREE_LOCK_SECONDS else set()
        self._suspects = {(job.instance_id, job.number, job.check_at) for job in due}
        return [job for job in due if (job.instance_id, job.number, job.check_at) in earlier]

    def resend_lost_jobs(self) -> None:
        """Resend only as many as a queue is short of, so a long one never fills with duplicates."""
        if not self._any_due("ready"):
            return
        for queue, ready in self.core.database.read(leases.ready_counts).items():
            missing = ready - self.core.dispatcher.backlog(queue)
            if missing > 0:
                self._resend_oldest(queue, missing)

    def _resend_oldest(self, queue: str, count: int) -> None:
        def work(transaction: Transaction) -> None:
            for job in leases.overdue_among_oldest(
                transaction.connection, queue, count, SWEEP_ROWS
            ):
                resend(transaction, job)

        self.core.transact(self.caller, work)

    def look_up_forwarded_jobs(self) -> None:
        """A user's task is never resent for being slow; but its link may have been lost."""

        def take(transaction: Transaction) -> list[Any]:
            due = list(leases.due(transaction.connection, "forwarded", SWEEP_ROWS))
            for job in due:
                age = transaction.timestamp - job.started_at
                delay = min(max(age / 4, FIRST_LOOKUP_SECONDS), MAX_LOOKUP_SECONDS)
                row = {"instance_id": job.instance_id, "number": job.number, "check_at": delay}
                transaction.writes.update(tables.jobs, row)
            return due

        for job in self.core.transact(self.caller, take) if self._any_due("forwarded") else ():
            outcome = self.core.dispatcher.outcome_of(job.task_id) or self._timeout_of(job)
            if outcome is not None:
                self.jobs.record(self.caller, [(job, Ending.of(outcome))])
                if outcome.timed_out:
                    self.core.dispatcher.revoke(job.task_id)

    def _timeout_of(self, job: Any) -> Outcome | None:
        timeout = self.jobs.work_of(job).timeout
        if timeout is None:
            return None
        left = job.started_at + timeout.total_seconds() - self.core.timestamp()
        if left <= 0:
            message = f"the Celery task gave no outcome within {timeout.total_seconds():g} s"
            return Outcome(failure=Failure("TimeoutError", message), timed_out=True)
        if left < MAX_LOOKUP_SECONDS:
            self.core.database.write(lambda connection: leases.check_within(connection, job, left))
        return None

    def repeat_answers(self) -> None:
        def take(transaction: Transaction) -> None:
            for row in live.overdue_answers(transaction.connection, SWEEP_ROWS):
                key = {"instance_id": row.instance_id, "task_id": row.task_id}
                transaction.writes.update(tables.waiters, key | {"send_at": waiters.RESEND_SECONDS})
                transaction.outbox.answers.append((row.instance_id, waiters.replay(row)))

        if self._answers_are_due:
            self.core.transact(self.caller, take)

    def repair_stranded(self) -> None:
        """Audit the next page of instances: something must explain the wait of every token."""

        def suspects(connection: Any) -> list[str]:
            rows, self._audited_until = live.live_after(connection, self._audited_until, AUDIT_ROWS)
            stored = (
                live.stored_waits(connection, [row.instance_id for row in rows]) if rows else {}
            )
            return [
                row.instance_id
                for row in rows
                if _repair(stored[row.instance_id], row.pass_at).stranded(decode_state(row.state))
            ]

        def repair(transaction: Transaction, instance_id: str) -> None:
            connection = transaction.connection
            for row in live.lock(connection, [instance_id], wait=False):
                # Read before the inbox is taken, so that no outcome is missed in between.
                guard = _repair(
                    live.stored_waits(connection, [instance_id])[instance_id], row.pass_at
                )
                for instance in transaction.claim([instance_id], wait=False):
                    transaction.advance(instance, guard)

        for instance_id in self.core.database.read(suspects):
            logger.error("instance %s was stranded, and is being repaired", instance_id)
            self.core.transact(self.caller, lambda t, key=instance_id: repair(t, key))  # type: ignore[misc]

    def _any_due(self, status: str) -> bool:
        """Looking first spares SQLite's write lock."""
        glance = self.core.database.glance
        return self._jobs_are_due and glance(lambda connection: leases.any_due(connection, status))


def _repair(stored: set[int], pass_at: float | None) -> Repair:
    return Repair(frozenset(stored), has_pass=pass_at is not None)
