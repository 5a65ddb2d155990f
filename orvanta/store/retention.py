"""Deletes finished instances, in transactions of bounded size."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Table, exists, select, tuple_

from orvanta.kernel.state import LIVE
from orvanta.store.tables import instances, messages, metadata, receipts, waiters

# The instance's own row goes last, so that a prune that is cut short leaves no orphan.
DEPENDENTS = [t for t in metadata.tables.values() if "instance_id" in t.c and t is not instances]


def finished_before(
    connection: Connection, workspace: str, process: str | None, cutoff: float
) -> Sequence[str]:
    unanswered = exists().where(
        waiters.c.instance_id == instances.c.instance_id, waiters.c.send_at.is_not(None)
    )
    query = select(instances.c.instance_id).filter_by(workspace=workspace)
    if process is not None:
        query = query.filter_by(process=process)
    query = query.where(
        instances.c.status.not_in(LIVE), instances.c.ended_at <= cutoff, ~unanswered
    )
    return connection.scalars(query.order_by(instances.c.instance_id)).all()


def _delete_some(
    connection: Connection, table: Table, limit: int, *conditions: ColumnElement[bool]
) -> int:
    some = select(*table.primary_key).where(*conditions).limit(limit)
    return connection.execute(table.delete().where(tuple_(*table.primary_key).in_(some))).rowcount


def delete_instances(connection: Connection, ids: Sequence[str], limit: int) -> bool:
    """Delete up to `limit` of the instances' rows, and tell whether all are gone."""
    for table in DEPENDENTS:
        limit -= _delete_some(connection, table, limit, table.c.instance_id.in_(ids))
        if limit <= 0:
            return False
    connection.execute(instances.delete().where(instances.c.instance_id.in_(ids)))
    return True


def delete_expired(connection: Connection, workspace: str, cutoff: float, limit: int) -> bool:
    """Delete expired messages and the receipts of no instance, and tell whether all are gone."""
    expired = (messages.c.workspace == workspace, messages.c.expires_at <= cutoff)
    loose = (receipts.c.workspace == workspace, receipts.c.instance_id.is_(None))
    deleted = _delete_some(connection, messages, limit, *expired)
    deleted += _delete_some(connection, receipts, limit, *loose, receipts.c.created_at <= cutoff)
    return deleted < limit
