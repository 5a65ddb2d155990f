"""Deletes finished instances, in transactions of bounded size."""

from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import Connection, Table, exists, func, select, tuple_

from orvanta.store.listings import Condition
from orvanta.store.tables import errands, instances, messages, metadata, receipts, values, waiters

# An instance's row goes last, so that a prune that is cut short leaves no orphan. Its large
# variables go with it, since the row cannot be read without them.
DEPENDENTS = [
    table
    for table in metadata.tables.values()
    if "instance_id" in table.c and table not in (instances, values)
]


def finished_before(cutoff: float) -> list[Condition]:
    unanswered = exists().where(
        waiters.c.instance_id == instances.c.instance_id, waiters.c.send_at.is_not(None)
    )
    owes = exists().where(errands.c.instance_id == instances.c.instance_id)
    return [instances.c.ended_at <= cutoff, ~unanswered, ~owes]


def count(connection: Connection, conditions: Sequence[Condition]) -> int:
    return connection.scalar(select(func.count()).select_from(instances).where(*conditions)) or 0


def next_ids(
    connection: Connection, conditions: Sequence[Condition], after: str, limit: int
) -> Sequence[str]:
    key = instances.c.instance_id
    query = select(key).where(*conditions, key > after)
    return connection.scalars(query.order_by(key).limit(limit)).all()


def _delete_some(connection: Connection, table: Table, limit: int, *conditions: Condition) -> int:
    some = select(*table.primary_key).where(*conditions).limit(limit)
    return connection.execute(table.delete().where(tuple_(*table.primary_key).in_(some))).rowcount


def delete_instances(connection: Connection, ids: Sequence[str], limit: int) -> bool:
    """Delete up to `limit` of the instances' rows, and tell whether all are gone."""
    key, left = instances.c.instance_id, limit
    large = select(func.count()).where(values.c.instance_id == key).scalar_subquery()
    # The lock keeps a repeated command from adding a receipt behind the deletion.
    query = select(key, large).where(key.in_(ids)).order_by(key).with_for_update(of=instances)
    sizes: dict[str, int] = {found: 1 + rows for found, rows in connection.execute(query)}
    for table in DEPENDENTS:
        left -= _delete_some(connection, table, left, table.c.instance_id.in_(ids))
        if left == 0:
            return False
    fitting = sum(total <= left for total in accumulate(sizes.values()))
    chosen = list(sizes)[: max(fitting, left == limit)]
    for table in (values, instances):
        connection.execute(table.delete().where(table.c.instance_id.in_(chosen)))
    return len(chosen) == len(sizes)


def delete_expired(
    connection: Connection, workspace: str, expired_by: float, received_by: float, limit: int
) -> bool:
    """Delete expired messages and the receipts of no instance, and tell whether all are gone."""
    expired = (messages.c.workspace == workspace, messages.c.expires_at <= expired_by)
    loose = (receipts.c.workspace == workspace, receipts.c.instance_id.is_(None))
    left = limit - _delete_some(connection, messages, limit, *expired)
    left -= _delete_some(connection, receipts, left, *loose, receipts.c.created_at <= received_by)
    return left > 0
