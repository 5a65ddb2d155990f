"""Creates instances: for `start` and `orvanta.run`, one or many at once, and for start events."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from orvanta.engine import ids, waiters
from orvanta.engine.instance import LiveInstance, Waiter
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError, EntitlementError, NotFoundError, OrvantaError
from orvanta.kernel.state import State
from orvanta.kernel.triggers import Begin
from orvanta.store import catalogue, live
from orvanta.store.sql import Row
from orvanta.values import check_name, encode_variables, optional_key


def receipt_digest(*request: str) -> str:
    return hashlib.sha256(repr(request).encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Start:
    """A checked request to start an instance."""

    instance_id: str
    workspace: str
    process: str
    variables: dict[str, Raw]
    business_key: str | None
    digest: str | None
    task_id: str | None
    root_id: str | None
    waiter: Waiter | None

    @classmethod
    def checked(
        cls,
        workspace: str,
        process: str,
        variables: Mapping[str, Any] | None,
        business_key: str | None,
        idempotency_key: str | None,
        *,
        task_id: str | None = None,
        root_id: str | None = None,
        waiter: Waiter | None = None,
    ) -> "Start":
        key = optional_key(idempotency_key, "the idempotency key") or task_id
        return cls(
            ids.new_id(),
            check_name(workspace, "the workspace"),
            check_name(process, "the process"),
            encode_variables(variables),
            optional_key(business_key, "the business key"),
            None if key is None else receipt_digest("start", process, key),
            task_id,
            root_id or task_id,
            waiter,
        )


def not_deployed(workspace: str, process: str) -> NotFoundError:
    return NotFoundError(f'the process "{process}" is not deployed in the workspace "{workspace}"')


def refusal_to_start(process: Row, *, is_call: bool = False) -> OrvantaError | None:
    """A call is part of a live instance's work, which goes on without entitlement."""
    if not (process.entitled or is_call):
        problem = f'the workspace "{process.workspace}" is not entitled to start instances'
        return EntitlementError(problem)
    if process.archived:
        problem = f'the process "{process.process}" is archived, and takes no new starts'
        return ConflictError(problem)
    return None


def new_instance(instance_id: str, process: Row, business_key: str | None) -> LiveInstance:
    """An instance that is pinned to the process's latest version."""
    pin = process.workspace, process.process, process.version, process.version_id
    return LiveInstance(instance_id, *pin, business_key, State.new())


def start_all(transaction: Transaction, starts: Sequence[Start]) -> list[str]:
    """Give each request's instance id: a new one, or the one that its key has started before."""
    receipts = [
        {
            "workspace": start.workspace,
            "digest": start.digest,
            "instance_id": start.instance_id,
            "created_at": transaction.timestamp,
        }
        for start in starts
        if start.digest is not None
    ]
    fresh = live.add_receipts(transaction.connection, receipts)
    processes: dict[tuple[str, str], tuple[Row, tuple[str, ...]]] = {}
    started = []
    for start in starts:
        if start.digest is not None and start.instance_id not in fresh:
            started.append(_rejoin(transaction, start, start.digest))
            continue
        if (key := (start.workspace, start.process)) not in processes:
            processes[key] = startable(transaction, *key)
        row, elements = processes[key]
        instance = new_instance(start.instance_id, row, start.business_key)
        instance.root_task_id, instance.cause = start.root_id, start.task_id
        if start.waiter is not None:
            waiters.add(transaction, instance, start.waiter)
        transaction.advance(instance, Begin(elements, start.variables))
        started.append(instance.id)
    return started


def startable(
    transaction: Transaction, workspace: str, process: str, *, is_call: bool = False
) -> tuple[Row, tuple[str, ...]]:
    row = catalogue.process_to_start(transaction.connection, workspace, process)
    if row is None:
        raise not_deployed(workspace, process)
    if refusal := refusal_to_start(row, is_call=is_call):
        raise refusal
    elements = transaction.core.definitions.load(transaction.connection, row.version_id).body.starts
    if not elements:
        raise ConflictError(f'"{process}" has no plain start event; send it one of its triggers')
    return row, elements


def _rejoin(transaction: Transaction, start: Start, digest: str) -> str:
    first_id = live.receipt(transaction.connection, start.workspace, digest).instance_id
    if start.waiter is not None:
        transaction.flush()  # the first request may be in this very batch
        for instance in transaction.claim([first_id], wait=True):
            waiters.add(transaction, instance, start.waiter)
            transaction.advance(instance)
    return str(first_id)
