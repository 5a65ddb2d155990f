"""Queries that passes and housekeeping make on instances and their waits."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    BindParameter,
    Connection,
    Executable,
    bindparam,
    exists,
    func,
    select,
    true,
    tuple_,
    union_all,
)

from orvanta.kernel.state import LIVE
from orvanta.store import tables
from orvanta.store.sql import NOW, Row, as_json, insert_if_absent, inserting_absent, keyed, records
from orvanta.store.tables import errands, inbox, instances, jobs, receipts, timers, values, waiters

_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_rows = select(instances).where(instances.c.instance_id.in_(_IDS)).order_by(instances.c.instance_id)
_lock = {
    wait: _rows.with_for_update(key_share=True, skip_locked=not wait) for wait in (True, False)
}
_take_inbox = (
    inbox.delete()
    .where(inbox.c.instance_id.in_(_IDS))
    .returning(inbox.c.instance_id, inbox.c.number, inbox.c.trigger, inbox.c.pass_at)
)
_waiters = select(waiters).where(waiters.c.instance_id == bindparam("id"))


def find(connection: Connection, ids: Collection[str]) -> Sequence[Row]:
    return connection.execute(_rows, {"ids": list(ids)}).all()


def lock(connection: Connection, ids: Collection[str], *, wait: bool) -> Sequence[Row]:
    """Claim instances; without `wait`, only those that nobody else holds."""
    return connection.execute(_lock[wait], {"ids": list(ids)}).all()


def take_inbox(connection: Connection, ids: Collection[str]) -> list[Row]:
    """In the order of arrival, which decides between a job and its boundary event."""
    rows = connection.execute(_take_inbox, {"ids": list(ids)})
    return sorted(rows, key=lambda row: (row.pass_at, row.number))


def lock_errands(connection: Connection, instance_id: str, limit: int) -> Sequence[Row]:
    """This waits for whoever has the earlier ones, so an instance's errands keep their order."""
    query = select(errands).filter_by(instance_id=instance_id).order_by(errands.c.number)
    return connection.execute(query.limit(limit).with_for_update()).all()


def try_overdue_errands(connection: Connection, limit: int, delay: float, early: float) -> set[str]:
    """The instances that have some. They are put off beforehand, so a failing one cannot spin."""
    key = errands.c.instance_id, errands.c.number
    overdue = select(*key).where(errands.c.run_at <= NOW + early).order_by(errands.c.run_at)
    chosen = overdue.limit(limit).with_for_update(skip_locked=True).cte("chosen")
    update = errands.update().where(tuple_(*key).in_(select(chosen))).values(run_at=NOW + delay)
    return set(connection.scalars(update.returning(errands.c.instance_id)))


def status(connection: Connection, workspace: str, instance_id: str) -> str | None:
    query = select(instances.c.status).filter_by(workspace=workspace, instance_id=instance_id)
    found: str | None = connection.scalar(query)
    return found


@cache
def _values(dialect: str) -> Executable:
    keys = records(dialect, "keys", values.c.instance_id, values.c.number)
    return (
        select(values.c.instance_id, values.c.number, values.c.value)
        .select_from(keys)
        .join(values, keyed(dialect, values, keys))
    )


def large_values(
    connection: Connection, keys: Collection[tuple[str, int]]
) -> dict[tuple[str, int], str]:
    if not keys:
        return {}
    wanted = as_json([{"instance_id": key, "number": number} for key, number in keys])
    rows = connection.execute(_values(connection.dialect.name), {"keys": wanted})
    return {(row.instance_id, row.number): row.value for row in rows}


def waiters_of(connection: Connection, instance_id: str) -> Sequence[Row]:
    return connection.execute(_waiters, {"id": instance_id}).all()


def unanswered_waiters(connection: Connection, task_ids: Collection[str]) -> Sequence[Row]:
    query = select(waiters).where(waiters.c.task_id.in_(task_ids), waiters.c.status.is_(None))
    return connection.execute(query).all()


def overdue_answers(connection: Connection, limit: int) -> Sequence[Row]:
    query = select(waiters).where(waiters.c.send_at <= NOW).limit(limit)
    return connection.execute(query.with_for_update(key_share=True, skip_locked=True)).all()


def receipt(connection: Connection, workspace: str, digest: str) -> Row:
    return connection.execute(select(receipts).filter_by(workspace=workspace, digest=digest)).one()


def earlier_answer(connection: Connection, row: dict[str, Any]) -> str | None:
    """Store the receipt and give None, unless the request has been served before."""
    if insert_if_absent(connection, receipts, row):
        return None
    return str(receipt(connection, row["workspace"], row["digest"]).answer)


def add_receipts(connection: Connection, rows: list[dict[str, Any]]) -> set[str]:
    """Store the receipts that are new, and give their instances' ids."""
    if not rows:
        return set()
    statement = inserting_absent(connection.dialect.name, receipts, receipts.c.instance_id)
    # In one order everywhere, so that two batches with the same keys cannot deadlock.
    return set(connection.scalars(statement, sorted(rows, key=lambda row: row["digest"])))


def due_timers(connection: Connection, now: float, limit: int) -> Sequence[Row]:
    query = select(timers).where(timers.c.due <= now).order_by(timers.c.due, *timers.primary_key)
    return connection.execute(query.limit(limit)).all()


def overdue_inboxes(connection: Connection, limit: int) -> set[str]:
    query = select(inbox.c.instance_id).where(inbox.c.pass_at <= NOW).order_by(inbox.c.pass_at)
    return set(connection.scalars(query.limit(limit)))


def try_overdue_passes(
    connection: Connection, limit: int, delay: float, *, again: bool
) -> Sequence[Row]:
    """Count a try at each of these passes beforehand, since it may not survive to say so."""
    tried = instances.c.tries > 0 if again else instances.c.tries == 0
    overdue = select(instances.c.instance_id).where(instances.c.pass_at <= NOW, tried)
    overdue = overdue.order_by(instances.c.pass_at).limit(limit)
    chosen = overdue.with_for_update(key_share=True, skip_locked=True).cte("chosen")
    update = instances.update().where(instances.c.instance_id.in_(select(chosen)))
    update = update.values(tries=instances.c.tries + 1, pass_at=NOW + delay)
    return connection.execute(update.returning(instances.c.instance_id, instances.c.tries)).all()


_agenda = select(
    select(func.min(timers.c.due)).scalar_subquery().label("next_timer"),
    select(func.min(tables.schedules.c.due)).scalar_subquery().label("next_schedule"),
    exists().where(errands.c.run_at <= NOW).label("errands"),
    exists().where(instances.c.pass_at <= NOW).label("passes"),
    exists().where(inbox.c.pass_at <= NOW).label("inboxes"),
    exists().where(jobs.c.check_at <= NOW).label("jobs"),
    exists().where(waiters.c.send_at <= NOW).label("answers"),
)


def agenda(connection: Connection) -> Row:
    """The next due time, and what kinds of row are overdue, in one cheap query."""
    return connection.execute(_agenda).one()


def live_after(connection: Connection, cursor: str, limit: int) -> tuple[list[Row], str]:
    """The live ones among the next `limit` instances, and the next cursor."""
    ids = select(instances.c.instance_id).where(instances.c.instance_id > cursor)
    page = connection.scalars(ids.order_by(instances.c.instance_id).limit(limit)).all()
    rows = connection.execute(_rows.where(instances.c.status.in_(LIVE)), {"ids": list(page)})
    return list(rows), page[-1] if len(page) == limit else ""


def stored_waits(connection: Connection, ids: Collection[str]) -> dict[str, set[int]]:
    """For each instance, the waits that a row explains."""
    conditions = {
        inbox: true(),
        errands: true(),
        timers: true(),
        tables.subscriptions: true(),
        jobs: jobs.c.check_at.is_not(None),
        tables.user_tasks: tables.user_tasks.c.status == "open",
        tables.incidents: tables.incidents.c.status == "open",
    }
    queries = [
        select(table.c.instance_id, table.c.number).where(table.c.instance_id.in_(ids), is_open)
        for table, is_open in conditions.items()
    ]
    # A called instance explains its caller's wait until it has ended and said so.
    owes = exists().where(errands.c.instance_id == instances.c.instance_id)
    called = select(instances.c.parent_id, instances.c.parent_wait)
    queries.append(
        called.where(instances.c.parent_id.in_(ids), instances.c.ended_at.is_(None) | owes)
    )
    found: dict[str, set[int]] = {instance_id: set() for instance_id in ids}
    for instance_id, number in connection.execute(union_all(*queries)):
        found[instance_id].add(number)
    return found
