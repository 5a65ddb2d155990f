"""Callers of `orvanta.run`: each is a row, and gets one final answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from orvanta.engine import views
from orvanta.engine.instance import LiveInstance, Waiter, to_text
from orvanta.kernel.state import ROOT
from orvanta.outbox import Answer
from orvanta.store import listings, live, tables
from orvanta.store.sql import Row
from orvanta.values import decode

if TYPE_CHECKING:
    from orvanta.engine.transaction import Transaction

RESEND_SECONDS = 10.0


def add(transaction: Transaction, instance: LiveInstance, waiter: Waiter) -> None:
    """Register the caller; or, if its message has come before, repeat what it was told."""
    known = [] if instance.status is None else live.waiters_of(transaction.connection, instance.id)
    for row in known:
        if row.task_id == waiter.task_id:
            if row.status is not None:
                transaction.outbox.answers.append((instance.id, replay(row)))
            return
    _unanswered(transaction, instance).append(waiter)
    transaction.writes.insert(
        tables.waiters,
        {
            "instance_id": instance.id,
            "task_id": waiter.task_id,
            "workspace": instance.workspace,
            "request": to_text(waiter.request),
            "waits_out_incidents": waiter.waits_out_incidents,
        },
    )


def replay(row: Row) -> Answer:
    final = row.task_id, decode(row.request), row.status, decode(row.answer)
    return Answer(*final, is_replay=True, was_delivered=row.send_at is None)


def answer_due(transaction: Transaction, instance: LiveInstance) -> None:
    """Answer the callers that the instance's status has ended the wait of."""
    status = instance.status
    if status in (None, "running", "suspended") or instance.waiters == []:
        return
    waiting = _unanswered(transaction, instance)
    due = [waiter for waiter in waiting if status != "incident" or not waiter.waits_out_incidents]
    if due:
        value = _outcome(transaction, instance)
        for waiter in due:
            answer(transaction, instance, waiter.task_id, str(status), value)


def answer(
    transaction: Transaction, instance: LiveInstance, task_id: str, status: str, value: Any
) -> None:
    waiting = _unanswered(transaction, instance)
    for waiter in [waiter for waiter in waiting if waiter.task_id == task_id]:
        waiting.remove(waiter)
        row = {"instance_id": instance.id, "task_id": task_id, "status": status}
        row |= {"answer": to_text(value)}
        transaction.writes.update(tables.waiters, {**row, "send_at": RESEND_SECONDS})
        final = Answer(task_id, waiter.request, status, value, is_replay=False)
        transaction.outbox.answers.append((instance.id, final))


def _unanswered(transaction: Transaction, instance: LiveInstance) -> list[Waiter]:
    if instance.waiters is None:
        instance.waiters = [
            Waiter(row.task_id, decode(row.request), row.waits_out_incidents)
            for row in transaction.look_up(lambda c: live.waiters_of(c, instance.id))
            if row.status is None
        ]
    return instance.waiters


def _outcome(transaction: Transaction, instance: LiveInstance) -> Any:
    name = f'instance {instance.id} of "{instance.process}"'
    if instance.status == "cancelled":
        return f"{name} was cancelled"
    variables = instance.state.scopes[ROOT].variables
    if instance.status != "incident" and not (variables.large or variables.index):
        return {name: decode(text) for name, text in variables.small.items()}
    transaction.flush()
    if instance.status != "incident":
        return views.variables_of(transaction.connection, {instance.id: variables})[instance.id]
    return _report(transaction, name, instance.id)


def alarm(transaction: Transaction, called: Row) -> None:
    """Answer those who wait for the outermost caller of an instance that has an incident."""
    rows: Sequence[Row] = [called]
    while rows and rows[0].parent_id is not None:
        rows = live.find(transaction.connection, [rows[0].parent_id])
    if called.status != "incident" or not rows or not rows[0].has_waiters:
        return
    for instance in transaction.claim([rows[0].instance_id], wait=True):
        name = f'instance {instance.id} of "{instance.process}" waits for'
        name += f' instance {called.instance_id} of "{called.process}", which'
        report = _report(transaction, name, called.instance_id)
        for waiter in list(_unanswered(transaction, instance)):
            if not waiter.waits_out_incidents:
                answer(transaction, instance, waiter.task_id, "incident", report)
        transaction.advance(instance)


def _report(transaction: Transaction, name: str, instance_id: str) -> str:
    incidents = map(views.incident, listings.open_incidents(transaction.connection, [instance_id]))
    found = [f'{i.id} at "{i.element_id}" ({i.cause}): {i.message}' for i in incidents]
    return f"{name} has the incident {'; '.join(found[:5])}"
