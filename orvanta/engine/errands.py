"""Carries out what passes want of other instances: calls, their answers, messages and signals.

A pass only stores an errand. A later transaction deletes the row and does the work, so each is
done once, in order, and while no lock on the sender is held.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw

from orvanta.engine import mail, views, waiters
from orvanta.engine.definitions import UnreadableVersionError
from orvanta.engine.instance import News, decode_state
from orvanta.engine.starts import new_instance, startable
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError, NotFoundError
from orvanta.kernel import calls
from orvanta.kernel.changes import (
    Alarm,
    Broadcast,
    CancelCall,
    Errand,
    Escalate,
    Return,
    Send,
    StartCall,
    UpdateCall,
)
from orvanta.kernel.state import LIVE, ROOT, JobFailure, Parent
from orvanta.kernel.triggers import Begin, Fail, Resume, Trigger
from orvanta.store import live, tables
from orvanta.store.database import is_outage
from orvanta.store.sql import Row
from orvanta_executors import Failure

if TYPE_CHECKING:
    from orvanta.engine.core import Caller, Core

CALLS_PER_TRANSACTION = 50
SECONDS = 0.25
"""After this, the rest is left to housekeeping, since errands can beget errands without end."""

logger = logging.getLogger("orvanta")
_decode = msgspec.json.Decoder(Errand).decode


def run(core: Core, caller: Caller, senders: Iterable[str]) -> dict[str, None]:
    """Gives the senders that there was no time for. Housekeeping also repeats whatever fails."""
    if caller.senders is not None:
        caller.senders.update(dict.fromkeys(senders))
        return {}
    queue, deadline = dict.fromkeys(senders), time.monotonic() + SECONDS
    caller = replace(caller, senders=queue, keeper=None, is_pass=False)
    while queue and time.monotonic() < deadline:
        del queue[sender := next(iter(queue))]
        for limit in CALLS_PER_TRANSACTION, 1:
            try:
                has_more, woken = core.transact(caller, partial(_run_next, sender, limit))
                core.run_passes(caller, woken, wait=len(woken) == 1)
            except Exception as error:
                logger.warning("an errand of instance %s failed: %r", sender, error)
                if is_outage(error):
                    return {}
            else:
                queue |= {sender: None} if has_more else {}
                break
    return queue


def _run_next(sender: str, limit: int, transaction: Transaction) -> tuple[bool, list[str]]:
    """Tells whether the sender has further errands, and which instances have news."""
    rows = live.lock_errands(transaction.connection, sender, limit + 1)
    if not rows:
        return False, []
    decoded = (_decode(row.errand) for row in rows[:limit])
    starts = [
        e
        for e in takewhile(lambda e: isinstance(e, StartCall), decoded)
        if isinstance(e, StartCall)
    ]
    taken = rows[: len(starts) or 1]
    for row in taken:
        transaction.writes.delete(tables.errands, {"instance_id": sender, "number": row.number})
    [origin] = live.find(transaction.connection, [sender])
    if starts:
        woken = _start_calls(transaction, origin, starts)
    else:
        woken = _carry_out(transaction, origin, _decode(rows[0].errand))
    return len(rows) > len(taken), woken


def _carry_out(transaction: Transaction, origin: Row, errand: Errand) -> list[str]:
    match errand:
        case CancelCall(instance_id):
            _tell(transaction, instance_id, calls.CallerLeft())
        case UpdateCall(instance_id, catches):
            _tell(transaction, instance_id, calls.CatchesChanged(catches))
        case Escalate(parent, code):
            _tell(transaction, parent.instance_id, calls.Escalated(parent.token, parent.wait, code))
        case Return(parent):
            if live.status(transaction.connection, origin.workspace, parent.instance_id) in LIVE:
                transaction.post(
                    parent.instance_id, origin.workspace, _answer(transaction, origin, errand)
                )
                return [parent.instance_id]
        case Alarm():
            waiters.alarm(transaction, origin)
        case Broadcast(name, payload):
            signal = mail.Letter(origin.workspace, name, payload, None)
            delivery = mail.broadcast(transaction, signal, origin.instance_id)
            return delivery.instance_ids if delivery.status == "delivered" else []
        case Send():
            _send(transaction, origin, errand)
    return []


def _tell(transaction: Transaction, instance_id: str, trigger: Trigger) -> None:
    for instance in transaction.claim([instance_id], wait=True):
        if not instance.state.ending:
            transaction.advance(instance, trigger)


def _send(transaction: Transaction, origin: Row, send: Send) -> None:
    key = send.key or origin.business_key
    letter = mail.Letter(
        origin.workspace, send.name, send.payload, key, may_start=not send.is_returned
    )
    if key is not None:
        mail.by_key(transaction, letter, key, is_a_guess=send.key is None)
    elif mail.unaddressed(transaction, letter) is None:
        problem = 'instance %s threw the message "%s" with no key, and no one receiver waits for it'
        logger.warning(problem, origin.instance_id, send.name)
        transaction.buffer(origin.workspace, send.name, send.payload, ttl=0)


def _refused(parent: Parent, name: str, problem: str) -> Fail:
    return Fail(parent.token, parent.wait, JobFailure(Failure(name, problem), "unrunnable"))


def _answer(transaction: Transaction, called: Row, errand: Return) -> News:
    parent, key = errand.parent, called.instance_id
    if errand.error is not None:
        return Fail(parent.token, parent.wait, JobFailure(errand.error, "crashed"))
    if called.status == "cancelled":
        return _refused(parent, "CallCancelled", f"the called instance {key} was cancelled")
    root = decode_state(called.state).scopes[ROOT].variables
    variables = views.variables_of(transaction.connection, {key: root})[key]
    return Resume(parent.token, parent.wait, Raw(msgspec.json.encode(variables)))


def _start_calls(transaction: Transaction, origin: Row, starts: Sequence[StartCall]) -> list[str]:
    waits = {token.wait_id for token in decode_state(origin.state).tokens.values() if token.wait}
    woken = []
    for call in starts:
        if call.parent.wait not in waits:
            continue  # the call activity has been cancelled meanwhile
        try:
            process, elements = startable(transaction, origin.workspace, call.process, is_call=True)
        except (NotFoundError, ConflictError, UnreadableVersionError) as error:
            refusal = _refused(call.parent, type(error).__name__, str(error))
            transaction.post(origin.instance_id, origin.workspace, refusal)
            woken = [origin.instance_id]
        else:
            instance = new_instance(call.instance_id, process, origin.business_key)
            instance.state.parent, instance.root_task_id = call.parent, origin.root_task_id
            transaction.advance(instance, Begin(elements, call.variables))
    return woken
