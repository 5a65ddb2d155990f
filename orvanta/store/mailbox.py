"""Queries on subscriptions and buffered messages."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from orvanta.store.sql import Row, is_postgresql, lock_names
from orvanta.store.tables import messages, subscriptions

STANDING_SIGNAL = "standing signal"


def lock_addresses(connection: Connection, workspace: str, pairs: list[tuple[str, str]]) -> None:
    """Sender and subscriber both take this lock before they look for each other."""
    lock_names(connection, [("message", workspace, name, key) for name, key in pairs])


def sees_later_commits(connection: Connection) -> bool:
    return not is_postgresql(connection) or connection.get_isolation_level() == "READ COMMITTED"


def oldest_subscription(
    connection: Connection, workspace: str, name: str, key: str | None, **place: str
) -> Row | None:
    query = select(subscriptions).filter_by(workspace=workspace, kind="message", name=name, key=key)
    query = query.filter_by(**place)
    oldest = query.order_by(subscriptions.c.created_at, *subscriptions.primary_key).limit(1)
    return connection.execute(oldest).first()


def two_subscriptions(connection: Connection, workspace: str, name: str) -> Sequence[Row]:
    """Enough to tell whether exactly one catch waits for the message, whatever its key."""
    query = select(subscriptions).filter_by(workspace=workspace, kind="message", name=name)
    return connection.execute(query.limit(2)).all()


def take_signal_subscriptions(
    connection: Connection, workspace: str, name: str, sender: str | None
) -> list[Row]:
    """Those of every instance but the sender. A standing one is left for the next signal."""
    found = subscriptions.c
    named = found.workspace == workspace, found.name == name, found.instance_id != (sender or "")
    delete = subscriptions.delete().where(*named, found.kind == "signal")
    standing = select(subscriptions).where(*named, found.kind == STANDING_SIGNAL)
    return [*connection.execute(delete.returning(subscriptions)), *connection.execute(standing)]


def buffer(connection: Connection, **row: Any) -> None:
    connection.execute(messages.insert(), row)


def oldest_buffered(
    connection: Connection, workspace: str, name: str, key: str | None, instance_id: str, now: float
) -> int | None:
    """The id of the oldest unexpired message for this catch."""
    addresses = [messages.c.instance_id == instance_id]
    addresses += [] if key is None else [messages.c.key == key]
    query = select(messages.c.id).filter_by(workspace=workspace, name=name)
    query = query.where(messages.c.expires_at > now).order_by(messages.c.id).limit(1)
    # One query for each address, so that each uses its own index.
    ids = [found for address in addresses if (found := connection.scalar(query.where(address)))]
    return min(ids, default=None)


def oldest_set(
    connection: Connection, workspace: str, names: list[str], now: float, key: str | None = None
) -> list[int]:
    """The ids of one message of each name that share a key, by default any key; or none."""
    found = messages.c
    named = [found.workspace == workspace, found.name.in_(names), found.expires_at > now]
    named += [] if key is None else [found.key == key]
    keys = select(found.key).where(*named).group_by(found.key).order_by(func.min(found.id))
    keys = keys.having(func.count(found.name.distinct()) == len(names))
    if (full := connection.execute(keys.limit(1)).first()) is None:
        return []
    oldest = select(func.min(found.id)).where(*named, found.key == full.key).group_by(found.name)
    return list(connection.scalars(oldest))


def take_buffered(connection: Connection, number: int) -> Row | None:
    """Consume the message, and give its payload and key."""
    delete = messages.delete().filter_by(id=number)
    return connection.execute(delete.returning(messages.c.payload, messages.c.key)).first()


def forget(connection: Connection, subscription: Row) -> None:
    key = {"instance_id": subscription.instance_id, "number": subscription.number}
    connection.execute(subscriptions.delete().filter_by(**key))
