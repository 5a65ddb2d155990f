"""A start event that needs all of its triggers. Those that come early wait in the buffer."""

from msgspec import Raw

from orvanta.engine.transaction import Transaction
from orvanta.kernel.listeners import merged
from orvanta.model import time
from orvanta.model.definition import Detail, Message, Node, Signal
from orvanta.store import mailbox
from orvanta.store.sql import Row


def _name(process: Row, entry: Node, trigger: Detail) -> str:
    """No catch waits for this name, and it is the same in each version that has the trigger."""
    what = trigger.name if isinstance(trigger, Message | Signal) else entry.triggers.index(trigger)
    return f"{process.process}/{entry.id}: {type(trigger).__name__.lower()} {what}"


def gather(
    transaction: Transaction,
    process: Row,
    entry: Node,
    trigger: Detail,
    payload: Raw,
    key: str | None = None,
    ttl: float = 0.0,
) -> tuple[Raw, str | None] | None:
    """The payload and key of the instance that the trigger starts; None while others are missing.

    `key` and `ttl` are those of a message. Of any other trigger, only the latest is kept.
    """
    if not entry.needs_all:
        return payload, key
    connection, workspace, now = transaction.connection, process.workspace, transaction.timestamp
    mailbox.lock_addresses(connection, workspace, [(process.process, entry.id)])
    names = {_name(process, entry, other): isinstance(other, Message) for other in entry.triggers}
    name = _name(process, entry, trigger)
    if not names[name]:
        ttl = time.LAST.timestamp() - now
        for number in mailbox.oldest_set(connection, workspace, [name], now):
            mailbox.take_buffered(connection, number)
    transaction.buffer(workspace, name, payload or Raw(b"null"), ttl, key=key)
    keyed, others = ([n for n in names if names[n] == wanted] for wanted in (True, False))
    found = [
        *mailbox.oldest_set(connection, workspace, keyed, now, key),
        *mailbox.oldest_set(connection, workspace, others, now),
    ]
    if len(found) < len(names):
        return None
    rows = [row for number in sorted(found) if (row := mailbox.take_buffered(connection, number))]
    payloads = [Raw(row.payload.encode()) for row in rows]
    return merged(payloads), next((row.key for row in rows if row.key is not None), None)
