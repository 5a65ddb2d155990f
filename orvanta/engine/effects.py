"""Turns what a pass changed into rows, and into messages to send after the commit."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from orvanta.engine import ids
from orvanta.engine.held import Held
from orvanta.engine.instance import LiveInstance, to_text
from orvanta.kernel.changes import (
    Changes,
    Closed,
    Errand,
    IncidentReport,
    JobInput,
    Opened,
    StartCall,
)
from orvanta.kernel.state import (
    CallWait,
    IncidentWait,
    JobWait,
    MessageWait,
    SignalWait,
    TimerWait,
    UserWait,
)
from orvanta.model.definition import Work
from orvanta.outbox import ENGINE_QUEUE, JobMessage
from orvanta.store import mailbox, tables

if TYPE_CHECKING:
    from orvanta.engine.transaction import Transaction

FIRST_RESEND_SECONDS = 2.0
ERRAND_GRACE_SECONDS = 0.5
"""How long an errand is left to the process that made it before housekeeping runs it."""


class Effects:
    def __init__(self, transaction: Transaction, instance: LiveInstance, pass_id: str) -> None:
        self.transaction = transaction
        self.writes = transaction.writes
        self.now = transaction.timestamp
        self.instance = instance
        self.pass_id = pass_id

    def write(self, changes: Changes) -> None:
        instance, writes = self.instance, self.writes
        if changes.history:
            entries = {"at": self.now, "entries": to_text(changes.history)}
            writes.insert(tables.history, self._row(instance.revision) | entries)
        for number, value in changes.values.items():
            writes.insert(tables.values, self._row(number) | {"value": bytes(value).decode()})
        for number in changes.dropped_values:
            writes.delete(tables.values, instance.key(number))
        for number, closed in changes.closed.items():
            self._close(instance.key(number), closed)
        for number, opened in changes.opened.items():
            self._open(self._wait_row(number, opened.token, opened.element), opened)
        for number, errand in changes.errands.items():
            self._dispatch(number, errand)
        for repair in changes.repairs:
            row = self._wait_row(repair.number, repair.token, repair.element)
            row |= {"cause": "stranded", "status": "resolved", "finished_at": self.now}
            writes.insert(
                tables.incidents, row | {"report": to_text(IncidentReport(repair.message))}
            )

    def _dispatch(self, number: int, errand: Errand) -> None:
        row = self._row(number) | {"errand": to_text(errand), "run_at": ERRAND_GRACE_SECONDS}
        self.writes.insert(tables.errands, row)
        self.transaction.outbox.senders.append(self.instance.id)

    def _row(self, number: int) -> dict[str, Any]:
        instance = self.instance
        return {"instance_id": instance.id, "number": number, "workspace": instance.workspace}

    def _wait_row(self, number: int, token: int, element: str) -> dict[str, Any]:
        row = self._row(number)
        row.update(
            token=token, process=self.instance.process, element_id=element, created_at=self.now
        )
        return row

    def _open(self, row: dict[str, Any], opened: Opened) -> None:
        insert = self.writes.insert
        match opened.wait, opened.detail:
            case JobWait(queue), JobInput() as job:
                self._open_job(row, queue, job)
            case TimerWait(due), _:
                insert(tables.timers, row | {"due": due})
            case MessageWait(name, key), _:
                insert(tables.subscriptions, row | {"kind": "message", "name": name, "key": key})
            case SignalWait(name, stands), _:
                kind = mailbox.STANDING_SIGNAL if stands else "signal"
                insert(tables.subscriptions, row | {"kind": kind, "name": name, "key": None})
            case CallWait(), StartCall() as call:
                self._dispatch(row["number"], call)
            case UserWait() as task, inputs:
                self._open_user_task(row, task, to_text(inputs))
            case IncidentWait(cause), IncidentReport() as report:
                row |= {"cause": cause, "status": "open", "report": to_text(report)}
                insert(tables.incidents, row)
                if report.job is not None:
                    dead = self.instance.key(report.job) | {"status": "dead_lettered"}
                    self.writes.update(tables.jobs, dead)
            case _:
                raise TypeError(f"an element cannot wait for {opened.wait!r}")

    def _open_job(self, row: dict[str, Any], queue: str, job: JobInput) -> None:
        instance, transaction = self.instance, self.transaction
        job_id = ids.row_id(instance.id, row["number"])
        row.update(
            version_id=instance.version_id,
            queue=queue,
            attempt=job.attempt,
            status="ready",
            sends=1,
            claims=0,
            lapses=0,
            check_at=FIRST_RESEND_SECONDS,
            task_id=ids.job_task_id(job_id, 1),
            root_task_id=instance.root_task_id,
            parent_task_id=self.pass_id,
            input=to_text(job),
        )
        if not self._keep(row, job):
            lineage = instance.lineage(self.pass_id)
            message = JobMessage(lineage, job_id, row["task_id"], row["element_id"], queue)
            transaction.outbox.messages.append(message)
        self.writes.insert(tables.jobs, row)

    def _keep(self, row: dict[str, Any], job: JobInput) -> bool:
        """Claim the job in this commit, if the worker that runs this pass will run it at once."""
        transaction = self.transaction
        keeper, outbox, core = transaction.caller.keeper, transaction.outbox, transaction.core
        if keeper is None:
            return False
        work = transaction.definition(self.instance).nodes[row["element_id"]].detail
        if not isinstance(work, Work):
            return False
        load = keeper.keeps(row["queue"], work, outbox.kept_load)
        if load is None:
            return False
        outbox.kept_load += load
        row.update(status="running", claims=1, check_at=core.lease_seconds)
        row.update(worker=keeper.worker, started_at=self.now)
        outbox.kept.append(Held(SimpleNamespace(**row), job, transaction.began, work))
        return True

    def _open_user_task(self, row: dict[str, Any], task: UserWait, inputs: str) -> None:
        candidates = {"user": task.candidate_users, "group": task.candidate_groups}
        row.update(name=task.name, status="open", assignee=task.assignee, due=task.due)
        self.writes.insert(
            tables.user_tasks, row | {"candidates": to_text(candidates), "inputs": inputs}
        )
        for kind, names in candidates.items():
            for name in names:
                candidate = self._row(row["number"]) | {"kind": kind, "name": name}
                self.writes.insert(tables.candidates, candidate)

    def _close(self, key: dict[str, Any], closed: Closed) -> None:
        writes = self.writes
        finished = key | {"finished_at": self.now}
        match closed.wait:
            case JobWait(queue) if closed.is_cancelled:
                finished |= {"status": "cancelled", "check_at": None, "input": None}
                writes.update(tables.jobs, finished)
                if queue == ENGINE_QUEUE:
                    job_id = ids.row_id(self.instance.id, key["number"])
                    revocation = self.instance.id, ids.foreign_task_id(job_id)
                    self.transaction.outbox.revocations.append(revocation)
            case TimerWait():
                writes.delete(tables.timers, key)
            case MessageWait() | SignalWait():
                writes.delete(tables.subscriptions, key)
            case UserWait():
                status = "cancelled" if closed.is_cancelled else "completed"
                writes.update(tables.user_tasks, finished | {"status": status})
            case IncidentWait():
                writes.update(tables.incidents, finished | {"status": "resolved"})
